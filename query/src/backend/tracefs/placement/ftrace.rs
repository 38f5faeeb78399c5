//! Whether ftrace can hook a function, as an fprobe needs.

use probedex_schema::Refusal;

use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::Site;
use crate::target::Target;

/// A function that is notrace in every kernel with tracing, since the tracer itself calls it.
const ALWAYS_NOTRACE: &str = "trace_clock_local";

/// Marks the functions that have no ftrace site. A kprobe is usually refused there too, but not
/// with `CONFIG_KPROBE_EVENTS_ON_NOTRACE`.
pub(super) fn mark_unhookable(target: &Target<'_>, sites: &mut [Site]) -> Result<()> {
    let is_undecidable = target.has_old_index() && takes_kprobes_in_notrace_functions(target)?;
    for site in sites {
        if site.obstacle.is_some() || !site.is_function_start() {
            continue;
        }
        if is_undecidable {
            site.obstacle = Some(SiteReason::OldIndex);
        } else if target.code_at(site.point.address)?.is_some_and(|code| code.has_ftrace_site == Some(false))
        {
            site.obstacle = Some(SiteReason::Refused(Refusal::Notrace));
        }
    }
    Ok(())
}

/// Format 1 records which functions are notrace only if the kernel refuses kprobes in them.
fn takes_kprobes_in_notrace_functions(target: &Target<'_>) -> Result<bool> {
    let symbols = target.index.symbols_named(ALWAYS_NOTRACE)?;
    match symbols.first().and_then(|symbol| symbol.address) {
        Some(address) => Ok(target.code_at(address)?.is_some_and(|code| code.refusal.is_none())),
        None => Ok(false),
    }
}
