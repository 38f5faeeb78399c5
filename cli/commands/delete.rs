//! `--del`.

use anyhow::{Result, bail};
use serde_json::json;

use super::event::{Listed, any_of};
use super::removal::{Remover, by_event};
use super::tracefs::Tracefs;
use crate::args::ProbeArgs;
use crate::{failure, output, terminal};

pub fn run(args: &ProbeArgs) -> Result<()> {
    let filter = any_of(&args.del)?;
    let tracefs = Tracefs::find(args.tracefs.as_deref())?;
    let writer = (!args.dry_run).then(|| tracefs.writer()).transpose()?;
    let events = by_event(tracefs.probes()?.into_iter().filter(|probe| probe.passes(&filter)));
    if events.is_empty() {
        bail!("no event matches {}; --list shows those that exist", args.del.join(" or "));
    }
    // A removal cannot be taken back, so one busy event does not keep the others.
    let (mut removed, mut errors) = (Vec::new(), Vec::new());
    let remover = Remover::new(&tracefs, writer.as_ref());
    for probes in &events {
        let Listed { group, event, .. } = &probes[0];
        match remover.remove(probes) {
            Ok(()) if args.json => removed.push(json!({ "group": group, "event": event })),
            Ok(()) => terminal::say(format_args!("Removed event: {group}:{event}")),
            Err(error) => errors.push(error),
        }
    }
    if args.json {
        let written =
            output::deliver(args.output.as_deref(), |out| output::json(out, &json!({ "removed": removed })));
        errors.extend(written.err());
    }
    failure::all_of(errors)
}
