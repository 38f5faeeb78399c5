//! Why a site or an argument is left out. That is data in an answer, and not an error.

mod bpftrace_limit;
mod dwarf;
mod kernel_rule;
mod renames;
mod shortlist;
mod site;
mod suggestions;
mod value;

pub use self::bpftrace_limit::{BpftraceLimit, Unattachable};
pub(crate) use self::dwarf::Gap;
pub use self::dwarf::{DebugPackage, NeedsDwarf};
pub use self::kernel_rule::KernelRule;
pub(crate) use self::renames::{Likeness, Renames};
pub use self::shortlist::shortlist;
pub use self::site::SiteReason;
pub(crate) use self::suggestions::{Misspelt, Suggestions, closest, similar};
pub use self::value::{Unavailable, UnknownMember};
