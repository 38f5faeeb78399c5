//! `probe --add`.

mod transaction;

use anyhow::Result;
use probedex_live::EventGuard;
use probedex_query::{Definition, Request};

use crate::answers::{self, Answer};
use crate::args::action::{Add, Destination, Probes};
use crate::errors::is_closed_pipe;
use crate::inputs::builds::check_builds;
use crate::inputs::{self, Inputs};
use crate::output::{self, terminal};
use crate::render::{added, sites};

pub fn run(Add { probes, renumber, dry_run, tracefs, destination }: Add) -> Result<()> {
    let Probes { specs, inputs: input_options, options, strict } = probes;
    let tracefs = inputs::open_tracefs(tracefs.as_deref())?;
    let guard = if dry_run { None } else { Some(EventGuard::new(&tracefs)?) };
    let names_in_use = match &guard {
        Some(guard) => guard.names_in_use(),
        None => &tracefs.names_in_use()?,
    };

    let inputs = Inputs::new(&input_options);
    check_builds(&inputs, &specs)?;
    let mut request = Request::new(options);
    if renumber {
        names_in_use.iter().for_each(|name| request.reserve(name));
    }
    let answers = answers::resolve(&inputs, &specs, &mut request, strict)?;
    let definitions: Vec<&Definition> = answers::definitions(&answers).collect();
    for definition in &definitions {
        names_in_use.check_free(&definition.event)?;
    }

    // If the JSON cannot be written, the caller would not learn of the events, so they are taken back.
    let finish = || if destination.json { write_json(&destination, &answers) } else { Ok(()) };
    match guard {
        Some(guard) => transaction::add_all(guard, &definitions, finish)?,
        None => finish()?,
    }
    if !destination.json && !terminal::is_quiet() {
        terminal::write_styled(&added::report(&answers, &definitions));
        terminal::write_styled(&added::trace_hint(&input_options, &specs));
    }
    Ok(())
}

/// A reader that has gone is no reason to take the probes back.
fn write_json(destination: &Destination, answers: &[Answer<'_>]) -> Result<()> {
    match output::deliver(destination.file.as_deref(), |out| sites::write_json(out, answers)) {
        Err(error) if is_closed_pipe(&error) => Ok(()),
        result => result,
    }
}
