//! Where a clause's probe is, in the terms that bpftrace uses.

use std::fmt::{self, Display};
use std::sync::Arc;

use compact_str::CompactString;
use probedex_schema::{Address, ImageKind, Symbol, Uniqueness};

use crate::backend::tracefs::{Place, is_unique_beside_kernel};
use crate::error::{Error, Result};
use crate::reason::{SiteReason, Unattachable};
use crate::site::Site;
use crate::target::Target;

/// bpftrace refuses a return probe on these, since its own handlers take such locks and could hang the machine.
const SPIN_LOCKS: &[&str] =
    &["_raw_spin_lock", "_raw_spin_lock_irqsave", "_raw_spin_unlock_irqrestore", "queued_spin_lock_slowpath"];

/// An attach point. It displays as bpftrace takes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum AttachPoint {
    /// It names no module, which 0.17 would not take.
    Kernel { function: CompactString, offset: i64, is_return: bool },
    /// A name would let some versions move the probe past the prologue, so this has the link-time address.
    Program { path: Arc<str>, address: Address, is_return: bool },
}

/// The attach point for `site`, which tracefs would probe at `place`, or why it has none.
pub(super) fn attach_point(
    target: &Target<'_>,
    site: &Site,
    place: Place,
    is_return: bool,
) -> Result<std::result::Result<AttachPoint, SiteReason>> {
    let address = site.address();
    match place {
        Place::Program { semaphore: Some(_), .. } => {
            return Ok(Err(SiteReason::NoAttachPoint(Unattachable::Semaphore)));
        }
        Place::Program { path, .. } if path.contains(['"', '\\', '*', '?', '[', '$']) => {
            return Err(Error::Unsupported(
                "bpftrace takes no quote, backslash, $ or wildcard in a program's path; use a link to it",
            ));
        }
        Place::Program { path, .. } => return Ok(Ok(AttachPoint::Program { path, address, is_return })),
        Place::Kernel { .. } | Place::Function(_) => {}
    }
    // bpftrace looks the name up in ftrace's list, which has the first symbol of each function with an ftrace
    // site. It refuses an offset past the function's end, so `_stext+N` does not serve.
    let holders = target.holders(address)?;
    let Some((symbol, start)) = holders.first().and_then(|symbol| Some((symbol, symbol.address?))) else {
        return Ok(Err(SiteReason::NoAnchor));
    };
    let is_listed = !symbol.name.contains(".cold")
        && target.code_at(address)?.is_none_or(|code| code.has_ftrace_site != Some(false));
    let obstacle = if !is_listed {
        Unattachable::Unlisted
    } else if !is_only_one(target, symbol)? {
        Unattachable::SharedName
    } else if is_return && SPIN_LOCKS.contains(&symbol.name.as_str()) {
        Unattachable::SpinLock
    } else {
        let (function, offset) = (symbol.name.as_str().into(), address.offset_from(start));
        return Ok(Ok(AttachPoint::Kernel { function, offset, is_return }));
    };
    Ok(Err(SiteReason::NoAttachPoint(obstacle)))
}

/// Whether the name of `symbol` leads to it alone. An old kernel would silently probe the first of several.
fn is_only_one(target: &Target<'_>, symbol: &Symbol) -> Result<bool> {
    let is_plain = symbol.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
    // A lone module has no kernel to ask. The vmlinux often has the names of its statics, such as `init_once`.
    let is_unique = if target.kernel_index().image().kind == ImageKind::Module {
        symbol.external || symbol.name.starts_with(&target.object.name)
    } else {
        is_unique_beside_kernel(target, &symbol.name)?
    };
    Ok(is_plain && is_unique && symbol.uniqueness == Uniqueness::InIndex)
}

impl Display for AttachPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel { function, is_return: true, .. } => write!(f, "kretprobe:{function}"),
            Self::Kernel { function, offset: 0, .. } => write!(f, "kprobe:{function}"),
            Self::Kernel { function, offset, .. } => write!(f, "kprobe:{function}+{offset}"),
            Self::Program { path, address, is_return } => {
                write!(f, "{}:\"{path}\":{:#x}", if *is_return { "uretprobe" } else { "uprobe" }, address.0)
            }
        }
    }
}
