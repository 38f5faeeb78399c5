//! What a trace says on stderr when it is over.

use std::collections::BTreeMap;

use probedex_live::running;
use probedex_schema::Features;
use probedex_trace::{Summary, TracedSite};

use crate::output::terminal::{self, counted};

/// Until Linux 5.14, `kprobe_fault_handler` added a fault inside a probe to that probe's misses.
fn counts_faults_as_misses() -> bool {
    Features::version_of(running::release().as_deref()).is_some_and(|version| version < (5, 14))
}

pub fn report(summary: &Summary, sites: &[TracedSite<'_>]) {
    if summary.lost > 0 {
        let bound = if summary.has_extra_records { " at most" } else { "" };
        terminal::warn(format_args!(
            "lost {}{bound}, which came faster than they could be read; narrow the trace, or raise --buffer-size",
            counted(summary.lost, "event")
        ));
    }
    if summary.too_large > 0 {
        let events = counted(summary.too_large, "event");
        terminal::warn(format_args!("lost {events} whose strings did not fit in one page of the buffer"));
    }
    let mut missed = BTreeMap::<&str, u64>::new();
    for &(site, count) in &summary.missed {
        *missed.entry(&sites[site].event).or_default() += count;
    }
    for (event, count) in missed {
        let faults =
            if counts_faults_as_misses() { "; this kernel also counts each read that faulted" } else { "" };
        terminal::warn(format_args!(
            "the kernel missed {} of {event}, in all processes together: another probe was running, or too many calls were in progress{faults}",
            counted(count, "hit")
        ));
    }
    if summary.unpaired > 0 {
        let returns = counted(summary.unpaired, "return");
        terminal::say(format_args!(
            "saw {returns} without the start of the call, which came before the trace or was lost"
        ));
    }
    if summary.undecided > 0 {
        let hits = counted(summary.undecided, "hit");
        terminal::warn(format_args!("left out at least {hits} whose condition could not be read"));
    }
    if let Some(status) = summary.status.filter(|status| !status.success()) {
        terminal::say(format_args!("the command ended with {status}"));
    }
    if let Some(pid) = summary.survivor {
        terminal::warn(format_args!("the command has not obeyed SIGTERM, and runs on as process {pid}"));
    }
}
