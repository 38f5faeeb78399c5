//! `probedex trace`.

mod consumer;
mod paths;
mod summary;

use anyhow::Result;
use probedex_live::Tracefs;
use probedex_query::Request;
use probedex_trace::{Follower, Item, Session, Settings, Subject, TracedSite};

use self::consumer::Consumer;
use self::paths::Paths;
use crate::answers;
use crate::args::action::{Destination, Probes, Trace};
use crate::inputs::builds::check_builds;
use crate::inputs::{self, Inputs};
use crate::output;
use crate::output::terminal::{self, counted};
use crate::system::signals;

pub fn run(
    Trace { probes, roles, path, summing, settings, max_events, tracefs, destination }: Trace,
) -> Result<()> {
    let Probes { specs, inputs: input_options, options, strict } = probes;
    let tracefs = inputs::open_tracefs(tracefs.as_deref())?;
    let inputs = Inputs::new(&input_options);
    check_builds(&inputs, &specs)?;
    if let (Some(question), [spec]) = (&path, &specs[..]) {
        let target = inputs.target(&spec.target)?;
        let probes = paths::resolve(&target, spec, question, &options, strict)?;
        let (follower, sites) = Follower::new(&target, &probes, question.depth)?;
        // It counts the calls itself, and only the event that ends the last one counts here.
        let consumer = Paths::new(follower, &probes.lines, destination.json, max_events);
        return record(&tracefs, &sites, settings, Box::new(consumer), Some(1), &destination);
    }
    let answers = answers::resolve(&inputs, &specs, &mut Request::new(options), strict)?;
    let mut sites = Vec::new();
    for (answer, roles) in answers.iter().zip(&roles) {
        sites.extend(TracedSite::all_of(&answer.target, &answer.probe, roles)?);
    }
    let without_condition = answers::definitions(&answers).count() - sites.len();
    if without_condition > 0 {
        terminal::say(format_args!(
            "left out {} where the condition cannot be read",
            counted(without_condition, "site")
        ));
    }
    let consumer = consumer::choose(&sites, summing, destination.json)?;
    record(&tracefs, &sites, settings, consumer, max_events, &destination)
}

/// Runs the trace, and gives its events to `consumer`.
fn record(
    tracefs: &Tracefs,
    sites: &[TracedSite<'_>],
    settings: Settings,
    mut consumer: Box<dyn Consumer + '_>,
    max_events: Option<u64>,
    destination: &Destination,
) -> Result<()> {
    let has_command = matches!(settings.subject, Subject::Command(_));

    signals::postpone()?;
    let mut session = Session::prepare(tracefs, sites, settings)?;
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
                Item::Event(event) => events_left -= u64::from(consumer.event(event, out)?),
                Item::Gap { until } => consumer.gap(until),
                Item::Pause => {
                    out.flush()?;
                    if signals::received().is_some() {
                        session.stop()?;
                    }
                }
            }
        }
        session.stop()?;
        consumer.finish(out)
    })?;
    summary::report(&session.finish()?, sites);
    Ok(())
}
