//! Why a site or an argument is left out. That is data in an answer, and not an error.

mod kernel_rule;
mod site;
mod suggestions;
mod value;

pub use self::kernel_rule::KernelRule;
pub use self::site::SiteReason;
pub(crate) use self::suggestions::{Suggestions, closest, distance, similar};
pub use self::value::{Unavailable, UnknownMember};
