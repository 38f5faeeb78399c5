//! `probedex probe`, whose flags choose among seven actions, as those of `perf probe` do.

use anyhow::{Result, bail};
use probedex_query::{FunctionListing, VariableListing};

use super::action::{
    Action, Add, Define, DefinitionFormat, Delete, Destination, Functions, Lines, List, Probes, Variables,
};
use super::flags::ProbeFlags;
use super::positions::Positions;
use super::specs::{self, SpecSources};
use super::{explore, filters, targets};
use crate::errors::Usage;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Define,
    Add,
    Delete,
    List,
    Variables,
    Lines,
    Functions,
}

/// The one verb that the flags give. Bare words are a spec to add.
fn verb(flags: &ProbeFlags) -> Result<Verb> {
    let verbs = [
        ("--definition", Verb::Define, !flags.definition.is_empty() || !flags.specs.is_empty()),
        ("--add", Verb::Add, !flags.add.is_empty() || !flags.add_specs.is_empty()),
        ("--del", Verb::Delete, !flags.del.is_empty()),
        ("--list", Verb::List, !flags.list.is_empty()),
        ("--vars", Verb::Variables, !flags.vars.is_empty()),
        ("--line", Verb::Lines, !flags.line.is_empty()),
        ("--funcs", Verb::Functions, !flags.funcs.is_empty()),
    ];
    let mut given = verbs.into_iter().filter(|(.., is_given)| *is_given);
    let problem = match (given.next(), given.next(), flags.words.first()) {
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

pub fn action(flags: ProbeFlags, positions: &Positions) -> Result<Action> {
    let verb = verb(&flags)?;
    let mut options = specs::query_options(&flags.sites)?;
    let ProbeFlags { format, dry_run, tracefs, .. } = flags;
    if format.is_some() && verb != Verb::Define {
        bail!(Usage("--format and --bootconfig go with -D".into()));
    }
    if options.with.is_some() && matches!(verb, Verb::Delete | Verb::List | Verb::Lines) {
        bail!(Usage("--with goes with -D, --add, -V or -F".into()));
    }
    let is_bpftrace = format == Some(DefinitionFormat::Bpftrace);
    if flags.action.is_some() && !is_bpftrace {
        bail!(Usage("--action goes with --format bpftrace".into()));
    }
    if is_bpftrace && (options.fill || options.mark_faults || options.fprobes) {
        bail!(Usage(
            "--fill, --mark-faults and --fprobe are for tracefs events, and not for --format bpftrace".into()
        ));
    }
    let (picker, inputs) = targets::split(flags.target, positions);
    let destination = Destination { file: flags.output, json: flags.json };
    let strict = flags.sites.strict;

    Ok(match verb {
        Verb::Define => {
            options.at_boot =
                matches!(format, Some(DefinitionFormat::Cmdline | DefinitionFormat::Bootconfig));
            let sources = SpecSources {
                specs: positions.attach("definition", flags.definition),
                files: positions.attach("specs", flags.specs),
                words: Vec::new(),
            };
            let probes = Probes { specs: specs::read(sources, picker)?, inputs, options, strict };
            Action::Define(Define { probes, format, action: flags.action, destination })
        }
        Verb::Add => {
            // A loaded module that the index lacks may have a function of the same name.
            options.clash_proof = true;
            let sources = SpecSources {
                specs: positions.attach("add", flags.add),
                files: positions.attach("add_specs", flags.add_specs),
                words: positions.attach("words", flags.words),
            };
            let probes = Probes { specs: specs::read(sources, picker)?, inputs, options, strict };
            Action::Add(Add { probes, renumber: flags.force, dry_run, tracefs, destination })
        }
        Verb::Delete => {
            let filter = filters::any_of(&flags.del)?;
            Action::Delete(Delete { filter, filter_texts: flags.del, dry_run, tracefs, destination })
        }
        Verb::List => {
            let filter = filters::any_of(&flags.list)?;
            Action::List(List { filter, targets: picker.into_all(), inputs, tracefs, destination })
        }
        Verb::Variables => {
            let mut listing = VariableListing::default();
            listing.externs = flags.externs;
            listing.filter = filters::any_given(&flags.filter)?;
            let places = explore::places(positions.attach("vars", flags.vars), picker)?;
            let show_ranges = flags.range;
            Action::Variables(Variables { places, listing, show_ranges, inputs, options, destination })
        }
        Verb::Lines => {
            let ranges = explore::ranges(positions.attach("line", flags.line), picker)?;
            Action::Lines(Lines { ranges, inputs, options, destination })
        }
        Verb::Functions => {
            let values = positions.attach("funcs", flags.funcs);
            let mut common = FunctionListing::default();
            (common.mangled, common.inlined, common.with) = (flags.no_demangle, flags.inlined, options.with);
            let listings = explore::function_listings(values, picker, &flags.filter, &common)?;
            Action::Functions(Functions { listings, inputs, destination })
        }
    })
}
