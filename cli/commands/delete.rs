//! `probe --del`.

use anyhow::{Result, bail};
use probedex_live::{ListedProbe, Remover, by_event};
use serde_json::json;

use crate::args::action::Delete;
use crate::output::{self, terminal};
use crate::{errors, inputs};

pub fn run(Delete { filter, filter_texts, dry_run, tracefs, destination }: &Delete) -> Result<()> {
    let tracefs = inputs::open_tracefs(tracefs.as_deref())?;
    let remover = if *dry_run { Remover::dry_run(&tracefs) } else { Remover::new(&tracefs)? };
    let events = by_event(tracefs.probes()?.into_iter().filter(|probe| probe.passes(filter)));
    if events.is_empty() {
        bail!("no event matches {}; --list shows those that exist", filter_texts.join(" or "));
    }
    // A removal cannot be taken back, so this goes on past a busy event and reports it at the end.
    let (mut removed, mut failures) = (Vec::new(), Vec::new());
    for probes in &events {
        let ListedProbe { group, event, .. } = &probes[0];
        match remover.remove(probes) {
            Ok(()) if destination.json => removed.push(json!({ "group": group, "event": event })),
            Ok(()) => terminal::say(format_args!("Removed event: {group}:{event}")),
            Err(error) => failures.push(error.into()),
        }
    }
    if destination.json {
        let write = |out: &mut dyn std::io::Write| output::json(out, &json!({ "removed": removed }));
        if let Err(error) = output::deliver(destination.file.as_deref(), write) {
            failures.push(error);
        }
    }
    errors::all_of(failures)
}
