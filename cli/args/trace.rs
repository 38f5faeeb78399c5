//! `probedex trace`.

use std::process::Command;

use anyhow::{Result, bail};
use probedex_query::{Glob, PathQuestion};
use probedex_trace::{Settings, Subject};

use super::action::{Destination, Probes, SpecArg, Trace};
use super::flags::TraceFlags;
use super::positions::Positions;
use super::questions::Questions;
use super::specs::{self, SpecSources};
use super::targets;
use crate::errors::UserText;

/// A path takes a probe for each line and each branch, so it has a higher default for `--max-probes`.
const MAX_PATH_PROBES: usize = 2000;

pub fn action(mut flags: TraceFlags, positions: &Positions) -> Result<Trace> {
    let (picker, inputs) = targets::split(flags.target, positions);
    let sources = SpecSources {
        specs: match &flags.questions.path {
            Some(function) => positions.attach("path", vec![function.clone()]),
            None => positions.attach("spec", flags.spec),
        },
        files: positions.attach("specs", flags.specs),
        words: Vec::new(),
    };
    let mut options = probedex_trace::query_options(specs::query_options(&flags.sites)?);
    let (is_path, depth) = (flags.questions.path.is_some(), flags.questions.depth);
    let path_condition = flags.questions.condition.take_if(|_| is_path);
    let (mut specs, questions) = (specs::read(sources, picker)?, Questions::new(flags.questions)?);
    let roles = specs.iter_mut().map(|spec| questions.ask(spec)).collect::<Result<_>>()?;
    let path = is_path.then(|| path_question(&mut specs, path_condition, depth)).transpose()?;
    if is_path && (!positions.has("max_probes") || flags.sites.max_probes == 0) {
        options.max_sites = MAX_PATH_PROBES;
    }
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
        path,
        summing: questions.summing,
        settings,
        max_events: flags.max_events,
        tracefs: flags.tracefs,
        destination,
    })
}

fn path_question(
    specs: &mut [SpecArg],
    condition: Option<String>,
    depth: Option<u32>,
) -> Result<PathQuestion> {
    let [SpecArg { text, spec, .. }] = specs else { bail!("--path takes one function, or one glob") };
    let mut question = text.parse(|_| PathQuestion::new(spec))?;
    if let Some(condition) = condition {
        UserText::argument(condition).parse(|condition| question.set_condition(condition))?;
    }
    (question.depth, text.text) = (depth.unwrap_or(0), question.text().into());
    Ok(question)
}
