//! `probedex formats`, which either reads formats from tracefs or predicts them from specs.

use std::io::IsTerminal;

use anyhow::{Result, bail};

use super::action::{Action, PredictFormats, Probes, ReadFormats};
use super::flags::FormatsFlags;
use super::positions::Positions;
use super::specs::{self, SpecSources};
use super::targets;
use crate::errors::{Usage, UserText};

pub fn action(flags: FormatsFlags, positions: &Positions) -> Result<Action> {
    let FormatsFlags { output, tracefs, .. } = flags;
    if output.is_none() && std::io::stdout().is_terminal() {
        bail!(Usage("tracing data is not text; name a file with -o FILE, or redirect it".into()));
    }
    if !flags.filters.is_empty() {
        let filters = flags.filters.into_iter().map(UserText::argument).collect();
        return Ok(Action::ReadFormats(ReadFormats { filters, tracefs, output }));
    }
    let (picker, inputs) = targets::split(flags.target, positions);
    let sources = SpecSources {
        specs: positions.attach("definition", flags.definition),
        files: positions.attach("specs", flags.specs),
        words: Vec::new(),
    };
    let specs = specs::read(sources, picker)?;
    let probes =
        Probes { specs, inputs, options: specs::query_options(&flags.sites)?, strict: flags.sites.strict };
    Ok(Action::PredictFormats(PredictFormats { probes, output }))
}
