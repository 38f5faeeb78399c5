//! `--del`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::json;

use super::event::any_of;
use super::refusal;
use super::tracefs::Tracefs;
use crate::args::ProbeArgs;
use crate::{failure, output, terminal};

pub fn run(args: &ProbeArgs) -> Result<()> {
    let filter = any_of(&args.del)?;
    let tracefs = Tracefs::find(args.tracefs.as_deref())?;
    let writer = (!args.dry_run).then(|| tracefs.writer()).transpose()?;
    let (mut probes, mut seen) = (tracefs.probes()?, BTreeSet::new());
    probes.retain(|probe| probe.passes(&filter) && seen.insert((probe.group.clone(), probe.event.clone())));
    if probes.is_empty() {
        bail!("no event matches {}; --list shows those that exist", args.del.join(" or "));
    }
    // A removal cannot be taken back, so one busy event does not keep the others.
    let (mut removed, mut errors) = (Vec::new(), Vec::new());
    for probe in &probes {
        let (group, event) = (&probe.group, &probe.event);
        match writer.as_ref().map_or(Ok(()), |writer| writer.remove(probe.kind, group, event)) {
            Ok(()) if args.json => removed.push(json!({ "group": group, "event": event })),
            Ok(()) => terminal::say(format_args!("Removed event: {group}:{event}")),
            Err(error) => errors.push(refusal::of_removal(group, event, &error, &tracefs.path(""))),
        }
    }
    if args.json {
        let written =
            output::deliver(args.output.as_deref(), |out| output::json(out, &json!({ "removed": removed })));
        errors.extend(written.err());
    }
    failure::all_of(errors)
}
