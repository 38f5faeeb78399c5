//! `probedex trace`.

use std::process::Command;

use anyhow::Result;
use probedex_query::Glob;
use probedex_trace::{Settings, Subject};

use super::action::{Destination, Probes, Trace};
use super::flags::TraceFlags;
use super::positions::Positions;
use super::questions::Questions;
use super::specs::{self, SpecSources};
use super::targets;
use crate::errors::UserText;

pub fn action(flags: TraceFlags, positions: &Positions) -> Result<Trace> {
    let (picker, inputs) = targets::split(flags.target, positions);
    let sources = SpecSources {
        specs: positions.attach("spec", flags.spec),
        files: positions.attach("specs", flags.specs),
        words: Vec::new(),
    };
    let options = probedex_trace::query_options(specs::query_options(&flags.sites)?);
    let (mut specs, questions) = (specs::read(sources, picker)?, Questions::new(flags.questions)?);
    let roles = specs.iter_mut().map(|spec| questions.ask(spec)).collect::<Result<_>>()?;
    let probes = Probes { specs, inputs, options, strict: flags.sites.strict };

    let mut settings = Settings::default();
    if let [program, arguments @ ..] = &flags.command[..] {
        let mut command = Command::new(program);
        command.args(arguments);
        settings.subject = Subject::Command(command.into());
    } else if !flags.pid.is_empty() {
        settings.subject = Subject::Processes(flags.pid);
    }
    settings.comm = flags.comm.map(|glob| UserText::argument(glob).parse(Glob::parse)).transpose()?;
    settings.stacks = questions.needs_stacks;
    settings.duration = flags.duration;
    settings.buffer_size = flags.buffer_size.map(|bytes| bytes.div_ceil(1024));

    let destination = Destination { file: flags.output, json: flags.json };
    Ok(Trace {
        probes,
        roles,
        summing: questions.summing,
        settings,
        max_events: flags.max_events,
        tracefs: flags.tracefs,
        destination,
    })
}
