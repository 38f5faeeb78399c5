//! `probedex probe`.

pub mod answers;
mod choices;
mod define;
mod explore;
pub mod json;
mod omissions;
pub mod orders;
mod shared_code;

use anyhow::{Result, bail};
use clap::ArgMatches;
use probedex_query::{Definition, Glob, Options};

use crate::args::{ProbeArgs, SiteArgs};
use crate::failure::{Typed, Usage};
use crate::live;

#[derive(Clone, Copy)]
enum Verb {
    Define,
    Add,
    Delete,
    List,
    Variables,
    Lines,
    Functions,
}

fn verb(args: &ProbeArgs) -> Result<Verb> {
    let given = [
        ("--definition", Verb::Define, !args.definition.is_empty() || !args.specs.is_empty()),
        ("--add", Verb::Add, !args.add.is_empty() || !args.add_specs.is_empty()),
        ("--del", Verb::Delete, !args.del.is_empty()),
        ("--list", Verb::List, !args.list.is_empty()),
        ("--vars", Verb::Variables, !args.vars.is_empty()),
        ("--line", Verb::Lines, !args.line.is_empty()),
        ("--funcs", Verb::Functions, !args.funcs.is_empty()),
    ];
    let mut given = given.into_iter().filter(|command| command.2);
    let problem = match (given.next(), given.next(), args.words.first()) {
        (Some((first, ..)), Some((second, ..)), _) => format!("{first} cannot be used with switch {second}"),
        (None | Some((_, Verb::Add, _)), _, Some(_)) => return Ok(Verb::Add),
        (Some((flag, ..)), _, Some(word)) => format!(
            "'{word}' is left over after {flag}; quote a spec that has spaces, and repeat {flag} for another"
        ),
        (Some((_, verb, _)), _, None) => return Ok(verb),
        (None, _, None) => "say what to do: -D, --add, --del, --list, -V, -L or -F".into(),
    };
    bail!(Usage(problem))
}

impl SiteArgs {
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        options.max_sites = Some(self.max_probes).filter(|&most| most > 0).unwrap_or(options.max_sites);
        options.inside =
            self.inside.iter().map(|glob| Typed::argument(glob).parse(Glob::parse)).collect::<Result<_>>()?;
        (options.inlines, options.fill, options.fprobes) = (!self.no_inlines, self.fill, self.fprobe);
        options.uretprobes = self.uretprobe;
        Ok(options)
    }
}

pub fn run(args: &ProbeArgs, matches: &ArgMatches) -> Result<()> {
    let (verb, options) = (verb(args)?, args.sites.options()?);
    if args.format.is_some() && !matches!(verb, Verb::Define) {
        bail!(Usage("--format and --bootconfig go with -D".into()));
    }
    match verb {
        Verb::Define => define::run(args, matches, options),
        Verb::Add => live::add::run(args, matches, options),
        Verb::Delete => live::delete::run(args),
        Verb::List => live::list::run(args),
        Verb::Variables => explore::variables(args, matches, &options),
        Verb::Lines => explore::lines(args, matches, &options),
        Verb::Functions => explore::functions(args, matches, &options),
    }
}

/// Every line that `answers` have for the kernel.
pub fn definitions<'a>(answers: &'a [answers::Answer<'_>]) -> impl Iterator<Item = &'a Definition> {
    answers.iter().flat_map(|answer| &answer.probe.sites).map(|site| &site.definition)
}
