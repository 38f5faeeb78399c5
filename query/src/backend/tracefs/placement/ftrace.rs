//! Whether ftrace can hook a function, as an fprobe needs.

use probedex_schema::Refusal;

use super::Candidate;
use crate::error::Result;
use crate::{SiteReason, Target};

/// A function that is notrace in every kernel with tracing, since the tracer itself calls it.
const ALWAYS_NOTRACE: &str = "trace_clock_local";

impl Target<'_> {
    /// Marks the functions that have no ftrace site. A kprobe is usually refused there too, but not
    /// with `CONFIG_KPROBE_EVENTS_ON_NOTRACE`.
    pub(super) fn mark_unhookable(&self, candidates: &mut [Candidate]) -> Result<()> {
        let is_undecidable = self.index.format_version() < 2 && self.takes_kprobes_in_notrace_functions()?;
        for candidate in candidates {
            if candidate.obstacle.is_some() || !candidate.is_function_start() {
                continue;
            }
            if is_undecidable {
                candidate.obstacle = Some(SiteReason::OldIndex);
            } else if self
                .code_at(candidate.point.address)?
                .is_some_and(|code| code.has_ftrace_site == Some(false))
            {
                candidate.obstacle = Some(SiteReason::Refused(Refusal::Notrace));
            }
        }
        Ok(())
    }

    /// Format 1 records which functions are notrace only if the kernel refuses kprobes in them.
    fn takes_kprobes_in_notrace_functions(&self) -> Result<bool> {
        let symbols = self.index.symbols_named(ALWAYS_NOTRACE)?;
        match symbols.first().and_then(|symbol| symbol.address) {
            Some(address) => Ok(self.code_at(address)?.is_some_and(|code| code.refusal.is_none())),
            None => Ok(false),
        }
    }
}
