//! Adding all of a run's probes, or none.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow};
use probedex_query::Definition;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::refusal;
use super::tracefs::{Tracefs, Writer};
use crate::failure::{self, Several};
use crate::terminal::counted;

/// Writes `definitions`, whose events are all new, and then runs `finish`. If either fails, or a signal
/// asks the process to stop, the events are removed again.
pub fn add_all(
    tracefs: &Tracefs,
    writer: &Writer,
    definitions: &[&Definition],
    finish: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let caught = Arc::new(AtomicUsize::new(0));
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)?;
    }
    let signal = || Some(caught.load(Ordering::Relaxed) as i32).filter(|&signal| signal != 0);
    let error_log = || tracefs.read("error_log").unwrap_or_default();
    let (log_before, mut written) = (error_log(), 0);
    let outcome = definitions.iter().try_for_each(|definition| {
        let line = definition.to_string();
        let sent = writer.send(definition.kind, &line);
        sent.map_err(|error| refusal::of_definition(&line, &error, &log_before, &error_log()))?;
        written += 1;
        signal().map_or(Ok(()), |_| Err(anyhow!("interrupted")))
    });
    let Err(cause) = outcome.and_then(|()| finish()) else { return Ok(()) };

    let error = roll_back(tracefs, writer, &definitions[..written], &cause);
    if let Some(signal) = signal() {
        // A shell stops its loop only if the command dies of the signal.
        failure::report(&error);
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    Err(error)
}

fn roll_back(
    tracefs: &Tracefs,
    writer: &Writer,
    written: &[&Definition],
    cause: &anyhow::Error,
) -> anyhow::Error {
    let (mut events, mut errors) = (BTreeSet::new(), Vec::new());
    for Definition { kind, group, event, .. } in written {
        if events.insert((group, event))
            && let Err(error) = writer.remove(*kind, group, event)
        {
            errors.push(refusal::of_removal(group, event, &error, &tracefs.path("")));
        }
    }
    let outcome = match errors.len() {
        0 => "nothing was added".into(),
        left => format!("{} of this run could not be removed again", counted(left, "event")),
    };
    errors.insert(0, anyhow!("{cause:#}; {outcome}"));
    Several(errors).into()
}
