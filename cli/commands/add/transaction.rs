//! Adding all of a run's probes, or none.

use anyhow::{Error, Result, anyhow, bail};
use probedex_live::{EventGuard, NotRemoved};
use probedex_query::Definition;

use crate::errors::{self, Several};
use crate::output::terminal::counted;
use crate::system::signals;

/// Adds `definitions` and then runs `finish`. If either fails, or a signal asks the process to stop, the
/// events are removed again.
pub fn add_all(
    mut guard: EventGuard<'_>,
    definitions: &[&Definition],
    finish: impl FnOnce() -> Result<()>,
) -> Result<()> {
    for definition in definitions {
        guard.check_support(definition.kind)?;
    }
    signals::postpone()?;
    let Err(cause) = add_until_signal(&mut guard, definitions).and_then(|()| finish()) else {
        guard.keep();
        return Ok(());
    };
    let error = roll_back(guard, &cause);
    if let Some(signal) = signals::received() {
        errors::report(&error);
        signals::die_of(signal);
    }
    Err(error)
}

fn add_until_signal(guard: &mut EventGuard<'_>, definitions: &[&Definition]) -> Result<()> {
    for definition in definitions {
        guard.add(definition)?;
        if signals::received().is_some() {
            bail!("interrupted");
        }
    }
    Ok(())
}

/// Removes the events, and returns `cause` together with what is left in the kernel.
fn roll_back(guard: EventGuard<'_>, cause: &Error) -> Error {
    match guard.remove() {
        Ok(()) => anyhow!("{cause:#}; nothing was added"),
        Err(NotRemoved::CannotList(error)) => {
            anyhow!("{cause:#}; the events of this run could not be removed again: {error}")
        }
        Err(NotRemoved::Events(left)) => {
            let summary =
                anyhow!("{cause:#}; {} of this run could not be removed again", counted(left.len(), "event"));
            Several(std::iter::once(summary).chain(left.into_iter().map(Error::from)).collect()).into()
        }
    }
}
