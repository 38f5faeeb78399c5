//! `probedex trace`.

mod summary;

use anyhow::Result;
use probedex_query::Request;
use probedex_trace::{Item, Session, Subject, TracedSite};

use crate::answers;
use crate::args::action::{Probes, Trace};
use crate::inputs::builds::check_builds;
use crate::inputs::{self, Inputs};
use crate::output;
use crate::output::terminal::{self, counted};
use crate::render::trace::EventLines;
use crate::system::signals;

pub fn run(Trace { probes, settings, max_events, tracefs, destination }: Trace) -> Result<()> {
    let Probes { specs, inputs: input_options, options, strict } = probes;
    let tracefs = inputs::open_tracefs(tracefs.as_deref())?;
    let inputs = Inputs::new(&input_options);
    check_builds(&inputs, &specs)?;
    let answers = answers::resolve(&inputs, &specs, &mut Request::new(options), strict)?;
    let mut sites = Vec::new();
    for answer in &answers {
        sites.extend(TracedSite::all_of(&answer.target, &answer.probe)?);
    }
    let mut lines = EventLines::new(&sites, destination.json)?;
    let has_command = matches!(settings.subject, Subject::Command(_));

    signals::postpone()?;
    let mut session = Session::prepare(&tracefs, &sites, settings)?;
    if session.abandoned() > 0 {
        terminal::say(format_args!(
            "removed the probes of {} that had been killed",
            counted(session.abandoned(), "trace")
        ));
    }
    if let Some(signal) = signals::received() {
        drop(session);
        signals::die_of(signal);
    }
    output::stream(destination.file.as_deref(), |out| {
        session.start()?;
        if !has_command {
            terminal::say(format_args!("tracing {}; press Ctrl-C to stop", counted(sites.len(), "site")));
        }
        let mut events_left = max_events.unwrap_or(u64::MAX);
        while events_left > 0
            && let Some(item) = session.next_item()?
        {
            match item {
                Item::Event(event) => {
                    out.write_all(lines.line(event)?)?;
                    events_left -= 1;
                }
                Item::Gap { .. } => {}
                Item::Pause => {
                    out.flush()?;
                    if signals::received().is_some() {
                        session.stop()?;
                    }
                }
            }
        }
        Ok(())
    })?;
    summary::report(&session.finish()?, &sites);
    Ok(())
}
