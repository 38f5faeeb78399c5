//! Adding all of a run's probes, or none.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use probedex_query::Definition;

use super::refusal;
use super::removal::{Remover, by_event};
use super::tracefs::{Tracefs, Writer};
use crate::failure::{self, Several};
use crate::signals;
use crate::terminal::counted;

/// Writes `definitions`, whose events are all new, and then runs `finish`. If either fails, or a signal
/// asks the process to stop, the events are removed again.
pub fn add_all(
    tracefs: &Tracefs,
    writer: &Writer,
    definitions: &[&Definition],
    finish: impl FnOnce() -> Result<()>,
) -> Result<()> {
    signals::postpone()?;
    let error_log = || tracefs.read("error_log").unwrap_or_default();
    let (log_before, mut written) = (error_log(), 0);
    let outcome = definitions.iter().try_for_each(|definition| {
        let line = definition.to_string();
        let sent = writer.send(definition.kind, &line);
        sent.map_err(|error| refusal::of_definition(&line, &error, &log_before, &error_log()))?;
        written += 1;
        signals::received().map_or(Ok(()), |_| Err(anyhow!("interrupted")))
    });
    let Err(cause) = outcome.and_then(|()| finish()) else { return Ok(()) };

    let error = roll_back(tracefs, writer, &definitions[..written], &cause);
    if let Some(signal) = signals::received() {
        failure::report(&error);
        signals::die_of(signal);
    }
    Err(error)
}

fn roll_back(
    tracefs: &Tracefs,
    writer: &Writer,
    written: &[&Definition],
    cause: &anyhow::Error,
) -> anyhow::Error {
    let names: BTreeSet<(&str, &str)> = written.iter().map(|own| (&*own.group, &*own.event)).collect();
    let mut probes = match tracefs.probes() {
        Ok(probes) => probes,
        Err(error) => {
            return anyhow!("{cause:#}; the events of this run could not be removed again: {error:#}");
        }
    };
    probes.retain(|probe| names.contains(&(&probe.group, &probe.event)));
    let remover = Remover::new(tracefs, Some(writer));
    let mut errors: Vec<_> =
        by_event(probes).iter().filter_map(|probes| remover.remove(probes).err()).collect();
    let outcome = match errors.len() {
        0 => "nothing was added".into(),
        left => format!("{} of this run could not be removed again", counted(left, "event")),
    };
    errors.insert(0, anyhow!("{cause:#}; {outcome}"));
    Several(errors).into()
}
