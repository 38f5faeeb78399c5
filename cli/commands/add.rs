//! `--add`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use anyhow::{Result, bail};
use clap::ArgMatches;
use probedex_query::{Argument, Definition, ImageKind, Options, Request, Site, Target};

use super::event::{Listed, report_line};
use super::tracefs::Tracefs;
use super::{builds, transaction};
use crate::args::ProbeArgs;
use crate::inputs::{Choice, Inputs};
use crate::probe::answers::{self, Answer};
use crate::probe::orders::{self, Order};
use crate::probe::{definitions, json};
use crate::{output, terminal};

pub fn run(args: &ProbeArgs, matches: &ArgMatches, mut options: Options) -> Result<()> {
    options.clash_proof = true;
    let orders = orders::read(matches, "add", "add_specs", &args.words)?;
    let tracefs = Tracefs::find(args.tracefs.as_deref())?;
    let writer = (!args.dry_run).then(|| tracefs.writer()).transpose()?;
    let existing = tracefs.probes()?;

    let inputs = Inputs::new(&args.target, orders.iter().map(|order| &order.choice));
    check_builds(&inputs, &orders)?;
    let mut request = Request::new(options);
    if args.force {
        existing.iter().for_each(|probe| request.reserve(&probe.event));
    }
    let answers = answers::resolve(&inputs, &orders, &mut request, args.sites.strict)?;
    let definitions: Vec<&Definition> = definitions(&answers).collect();
    check_names(&definitions, &existing)?;

    let finish = || if args.json { write_json(args, &answers) } else { Ok(()) };
    match writer {
        Some(writer) => {
            definitions.iter().try_for_each(|definition| writer.expect_support(definition.kind))?;
            transaction::add_all(&tracefs, &writer, &definitions, finish)?;
        }
        None => finish()?,
    }
    if !args.json && !terminal::is_quiet() {
        terminal::write_styled(&report(&answers, &definitions));
    }
    Ok(())
}

fn check_builds(inputs: &Inputs<'_>, orders: &[Order]) -> Result<()> {
    if let Some(kernel) = inputs.named_kernel()? {
        builds::check_loaded(&Target::new(kernel)?)?;
    }
    let mut checked: Vec<&Choice> = Vec::new();
    for Order { choice, .. } in orders {
        if !checked.contains(&choice) {
            builds::check(&inputs.target(choice)?, choice)?;
            checked.push(choice);
        }
    }
    Ok(())
}

/// The kernel would append the probe to the event that has the name. As in perf, the group does not count.
fn check_names(definitions: &[&Definition], existing: &[Listed]) -> Result<()> {
    let groups: BTreeMap<&str, &str> = existing.iter().map(|probe| (&*probe.event, &*probe.group)).collect();
    match definitions.iter().find_map(|definition| groups.get_key_value(definition.event.as_str())) {
        Some((event, group)) => bail!(
            "event \"{event}\" already exists; pass -f for a numbered name, choose one with EVENT=, or remove it with --del {group}:{event}"
        ),
        None => Ok(()),
    }
}

/// A reader that has gone is no reason to take the probes back.
fn write_json(args: &ProbeArgs, answers: &[Answer<'_>]) -> Result<()> {
    match output::deliver(args.output.as_deref(), |out| json::probes(out, answers)) {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => Ok(()),
        result => result,
    }
}

fn report(answers: &[Answer<'_>], definitions: &[&Definition]) -> String {
    let mut text = format!("Added new event{}:\n", if definitions.len() > 1 { "s" } else { "" });
    for Answer { order, target, probe } in answers {
        let home = match target.kind() {
            ImageKind::Kernel => None,
            ImageKind::Module => Some(target.object().name.clone()),
            ImageKind::Program => target.path().map(|path| path.display().to_string()),
        };
        for site in &probe.sites {
            let Definition { group, event, arguments, .. } = &site.definition;
            let arguments: Vec<String> = arguments.iter().map(|argument| as_typed(order, argument)).collect();
            text += &report_line(group, event, &place(order, site), home.as_deref(), &arguments);
        }
    }
    if let Some(Definition { group, event, .. }) = definitions.last() {
        text += "\nYou can now use it in all perf tools, such as:\n\n";
        text += &format!("\tperf record -e {group}:{event} -aR sleep 1\n\n");
    }
    text
}

/// The place as it was typed, with the function that a glob matched.
fn place(order: &Order, site: &Site) -> String {
    let typed = order.spec.place_text();
    let (name, rest) = typed.split_at(typed.find(['@', ':', '+', '%', ';']).unwrap_or(typed.len()));
    match site.spot.function().filter(|_| name.contains(['*', '?', '['])) {
        Some(function) => format!("{function}{rest}"),
        None => typed.into(),
    }
}

fn as_typed(order: &Order, Argument { name, expression, .. }: &Argument) -> String {
    let named = format!("{name}={expression}");
    if order.spec.text().contains(&format!(" {named}")) { named } else { expression.to_string() }
}
