//! Removing an event whole, or leaving it whole.
//!
//! The kernel removes an event's probes one by one. Until a recent fix it asks whether the event is busy
//! only at the last (`unregister_trace_kprobe`, `unregister_trace_uprobe`), so a busy event with three
//! probes is left with one, and a uprobe is even freed while it can still fire. The kernel is therefore
//! not asked to remove an event that is seen to be busy.

use std::io::ErrorKind;

use anyhow::{Result, anyhow, bail};
use probedex_query::ProbeKind;

use super::event::Listed;
use super::holders::Survey;
use super::refusal;
use super::tracefs::{Tracefs, Writer};
use crate::terminal::counted;

const HELD_BY_PERF: &str = "perf or a BPF program has it open; stop that program";

pub struct Remover<'a> {
    tracefs: &'a Tracefs,
    /// A dry run has none.
    writer: Option<&'a Writer>,
    survey: Survey<'a>,
}

impl<'a> Remover<'a> {
    pub fn new(tracefs: &'a Tracefs, writer: Option<&'a Writer>) -> Self {
        Self { tracefs, writer, survey: Survey::new(tracefs) }
    }

    /// Removes the event that has `probes`.
    pub fn remove(&self, probes: &[Listed]) -> Result<()> {
        let Some(Listed { kind, group, event, .. }) = probes.first() else { return Ok(()) };
        let holders = self.survey.holders(group, event);
        if !holders.is_empty() {
            let mut reasons: Vec<&str> = holders.iter().map(|holder| holder.reason).collect();
            reasons.sort_unstable();
            reasons.dedup();
            let remedies: Vec<&str> = holders.iter().map(|holder| holder.remedy.as_str()).collect();
            bail!(
                "{group}:{event} is busy: {}; to free it, run `{}`",
                reasons.join(", and "),
                remedies.join("; ")
            );
        }
        let Some(writer) = self.writer else { return Ok(()) };
        // A lost kprobe can be put back afterwards, but a uprobe that is freed in use cannot be made good.
        if *kind == ProbeKind::Uprobe && probes.len() > 1 && self.survey.perf_holds_uprobe(group, event) {
            bail!("{group}:{event} is busy: {HELD_BY_PERF}");
        }
        match writer.remove(*kind, group, event) {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == ErrorKind::ResourceBusy => match self.put_back(writer, probes)? {
                0 => bail!("{group}:{event} is busy: {HELD_BY_PERF}"),
                lost => bail!(
                    "{group}:{event} is busy, and the kernel dropped {} of it: {HELD_BY_PERF}",
                    counted(lost, "probe")
                ),
            },
            Err(error) => Err(anyhow!("cannot remove {group}:{event}: {}", refusal::explained(&error))),
        }
    }

    /// Adds those of `probes` that are gone, and returns how many the kernel would not take again.
    fn put_back(&self, writer: &Writer, probes: &[Listed]) -> Result<usize> {
        let remaining = self.tracefs.probes()?;
        let gone = probes.iter().filter(|probe| !remaining.contains(probe));
        Ok(gone.filter(|probe| writer.send(probe.kind, &probe.line).is_err()).count())
    }
}

/// `probes` by event, in the order in which each event first appears.
pub fn by_event(probes: impl IntoIterator<Item = Listed>) -> Vec<Vec<Listed>> {
    let mut positions = std::collections::BTreeMap::new();
    let mut events: Vec<Vec<Listed>> = Vec::new();
    for probe in probes {
        let position = *positions.entry((probe.group.clone(), probe.event.clone())).or_insert(events.len());
        if position == events.len() {
            events.push(Vec::new());
        }
        events[position].push(probe);
    }
    events
}
