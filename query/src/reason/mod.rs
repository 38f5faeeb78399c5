//! Why a site or an argument is left out.

mod site;
mod suggestions;
mod value;

pub use site::SiteReason;
pub(crate) use suggestions::{Suggestions, closest, distance, similar};
pub use value::{Unavailable, UnknownMember};

const OLD_INDEX: &str =
    "an earlier probedex wrote this index, and it lacks the facts to vouch for this; index the binary again";
