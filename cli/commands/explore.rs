//! `-V`, `-L` and `-F`, in perf's shapes and as JSON.

use std::io::Write;

use anyhow::Result;
use clap::ArgMatches;
use probedex_query::{
    AddressRange, Filter, FunctionListing, LineRange, Listing, Options, SiteVariables, Spec, SyntaxError,
    Target, VariableListing,
};
use serde_json::json;

use super::choices::{Choices, positioned};
use super::{json as shapes, omissions};
use crate::args::ProbeArgs;
use crate::failure::Typed;
use crate::inputs::{Choice, Inputs};
use crate::terminal::{self, printable, printable_with};
use crate::{output, overwrite};

/// The columns of the bar that shows where a variable lives.
const BAR_WIDTH: u64 = 40;
/// The bytes of a list of functions that are handled together.
const PIECE_SIZE: usize = 8 << 10;

fn filter<'t>(texts: impl IntoIterator<Item = &'t String>) -> Result<Option<Filter>> {
    let filters = texts
        .into_iter()
        .filter(|text| !text.is_empty())
        .map(|text| Typed::argument(text).parse(Filter::parse));
    Ok(Some(filters.collect::<Result<Vec<_>>>()?).filter(|filters| !filters.is_empty()).map(Filter::any))
}

/// Each target that `-F` is given for, with what to list of it: what any of its `-F`s and `--filter` both pass.
fn function_listings(
    args: &ProbeArgs,
    matches: &ArgMatches,
    options: &Options,
) -> Result<Vec<(Choice, FunctionListing)>> {
    let choices = Choices::for_exploring(matches, "funcs")?;
    let mut asked: Vec<(Choice, Vec<&String>)> = Vec::new();
    for (at, text) in positioned::<String>(matches, "funcs") {
        let choice = choices.at(at);
        match asked.iter_mut().find(|(known, _)| *known == choice) {
            Some((_, texts)) => texts.push(text),
            None => asked.push((choice, vec![text])),
        }
    }
    let listing = |(choice, texts)| {
        let mut listing = FunctionListing::default();
        listing.filter = match (filter(texts)?, filter(&args.filter)?) {
            (Some(wanted), Some(narrowing)) => Some(wanted.and(narrowing)),
            (Some(only), None) | (None, Some(only)) => Some(only),
            (None, None) => Filter::parse("!_*").ok().filter(|_| !args.no_demangle),
        };
        (listing.mangled, listing.at_boot) = (args.no_demangle, options.at_boot);
        Ok((choice, listing))
    };
    asked.into_iter().map(listing).collect()
}

pub fn functions(args: &ProbeArgs, matches: &ArgMatches, options: &Options) -> Result<()> {
    let listings = function_listings(args, matches, options)?;
    let inputs = Inputs::new(&args.target, listings.iter().map(|(choice, _)| choice));
    if args.json {
        let mut names = Vec::new();
        for (choice, listing) in &listings {
            inputs.target(choice)?.each_function(listing, |name| names.push(name.to_owned()))?;
        }
        return output::deliver(args.output.as_deref(), |out| {
            output::json(out, &json!({ "functions": names }))
        });
    }
    // No name holds a NUL, so a whole piece of the list can be made printable at once.
    let (mut pieces, mut names) = (Vec::new(), String::with_capacity(PIECE_SIZE));
    let as_lines = |names: &str| printable_with(names, ['\0']).replace('\0', "\n");
    for (choice, listing) in &listings {
        inputs.target(choice)?.each_function(listing, |name| {
            if names.len() + name.len() >= PIECE_SIZE {
                pieces.push(as_lines(&names));
                names.clear();
            }
            names.push_str(name);
            names.push('\0');
        })?;
    }
    pieces.push(as_lines(&names));
    output::deliver(args.output.as_deref(), |out| {
        Ok(pieces.iter().try_for_each(|piece| out.write_all(piece.as_bytes()))?)
    })
}

pub fn lines(args: &ProbeArgs, matches: &ArgMatches, options: &Options) -> Result<()> {
    let (choices, mut orders) = (Choices::for_exploring(matches, "line")?, Vec::new());
    for (at, text) in positioned::<String>(matches, "line") {
        let typed = Typed::argument(text);
        orders.push((typed.parse(LineRange::parse)?, typed, choices.at(at)));
    }
    let inputs = Inputs::new(&args.target, orders.iter().map(|(_, _, choice)| choice));
    let mut listings = Vec::new();
    for (range, typed, choice) in &orders {
        let listing = inputs.target(choice)?.lines(range, options);
        let listing = listing.map_err(|error| typed.blame(error, typed.text.trim()))?;
        listing.source.as_deref().map(overwrite::check_input).transpose()?;
        listings.push(listing);
    }
    for listing in listings.iter().filter(|listing| listing.source.is_none()) {
        terminal::warn(format_args!(
            "cannot find {}, so only line numbers are shown; name its tree with -s DIR",
            listing.file
        ));
    }
    output::deliver(args.output.as_deref(), |out| match args.json {
        true => output::json(
            out,
            &json!({ "listings": listings.iter().map(listing_as_json).collect::<Vec<_>>() }),
        ),
        false => listings.iter().try_for_each(|listing| write_listing(out, listing)),
    })
}

fn listing_as_json(listing: &Listing) -> serde_json::Value {
    let lines = listing.lines.iter().map(|line| {
        json!({ "line": line.line, "number": line.line - listing.origin, "probeable": line.probeable, "text": line.text })
    });
    let source = listing.source.as_ref().map(|path| path.to_string_lossy());
    json!({ "function": listing.function, "file": listing.file, "source": source, "lines": lines.collect::<Vec<_>>() })
}

fn write_listing(out: &mut dyn Write, listing: &Listing) -> Result<()> {
    let path = listing.source.as_ref().map_or(listing.file.clone(), |path| path.display().to_string());
    let function = listing.function.as_ref().map(|function| format!("{function}@")).unwrap_or_default();
    writeln!(out, "{}", printable(&format!("<{function}{path}:{}>", listing.first)))?;
    for line in &listing.lines {
        let number = if line.probeable { (line.line - listing.origin).to_string() } else { String::new() };
        match &line.text {
            Some(text) => writeln!(out, "{number:>7}  {}", printable_with(text, ['\t']))?,
            None => writeln!(out, "{number:>7}")?,
        }
    }
    Ok(())
}

pub fn variables(args: &ProbeArgs, matches: &ArgMatches, options: &Options) -> Result<()> {
    let mut listing = VariableListing::default();
    (listing.externs, listing.filter) = (args.externs, filter(&args.filter)?);
    let parse = |text: &str| {
        let spec = Spec::parse(text)?;
        spec.first_argument().map_or(Ok(spec), |span| {
            Err(SyntaxError { span, message: "-V takes a place and no arguments".into() })
        })
    };
    let (choices, mut orders) = (Choices::for_exploring(matches, "vars")?, Vec::new());
    for (at, text) in positioned::<String>(matches, "vars") {
        let spec = Typed::argument(text).parse(parse)?;
        let choice = choices.for_spec(at, &spec);
        orders.push((spec, choice));
    }
    let inputs = Inputs::new(&args.target, orders.iter().map(|order| &order.1));
    let mut answers = Vec::new();
    for (spec, choice) in &orders {
        let target = inputs.target(choice)?;
        let found = target.variables_at(spec, &listing, options);
        let (sites, skipped) =
            found.map_err(|error| Typed::argument(spec.text()).blame(error, spec.place_text()))?;
        overwrite::check_searched_sources(&target, spec, sites.iter().map(|site| &site.spot))?;
        omissions::report_sites(&skipped);
        answers.push((spec, target, sites, skipped));
    }
    output::deliver(args.output.as_deref(), |out| {
        let mut places = Vec::new();
        for (spec, target, sites, skipped) in &answers {
            if args.json {
                let sites =
                    sites.iter().map(|site| variables_as_json(target, site)).collect::<Result<Vec<_>>>()?;
                let skipped =
                    skipped.iter().map(|site| shapes::left_out(target, site)).collect::<Result<Vec<_>>>()?;
                places.push(json!({ "spec": spec.text(), "sites": sites, "skipped": skipped }));
            } else {
                writeln!(out, "Available variables at {}", printable(spec.place_text()))?;
                sites.iter().try_for_each(|site| write_variables(out, target, site, args.range))?;
            }
        }
        if args.json { output::json(out, &json!({ "places": places })) } else { Ok(()) }
    })
}

fn variables_as_json(target: &Target<'_>, site: &SiteVariables) -> Result<serde_json::Value> {
    let variables = site.variables.iter().map(|variable| {
        let pair = |range: &AddressRange| [range.start.to_string(), range.end.to_string()];
        let (reason, ranges) = (
            variable.unavailable.as_ref(),
            variable.ranges.as_ref().map(|ranges| ranges.iter().map(pair).collect::<Vec<_>>()),
        );
        json!({
            "name": variable.name,
            "c_type": variable.type_name,
            "available": reason.is_none(),
            "reason": reason.map(|reason| reason.label()),
            "detail": reason.map(ToString::to_string),
            "ranges": ranges,
        })
    });
    let mut value = serde_json::to_value(shapes::whereabouts(target, &site.spot)?)?;
    (value["place"], value["variables"]) = (target.label(site.spot.address())?.into(), variables.collect());
    Ok(value)
}

fn write_variables(
    out: &mut dyn Write,
    target: &Target<'_>,
    site: &SiteVariables,
    with_ranges: bool,
) -> Result<()> {
    let label = target.label(site.spot.address())?;
    writeln!(out, "\t@<{}>", printable(&label))?;
    let (symbol, start) = target.holder(site.spot.address())?.unwrap_or_default();
    let mut shown =
        site.variables.iter().filter(|variable| with_ranges || variable.unavailable.is_none()).peekable();
    if shown.peek().is_none() {
        writeln!(out, "\t\t(No matched variables)")?;
    }
    for variable in shown {
        let text = format!("{}\t{}", printable(&variable.type_name), printable(&variable.name));
        let state = if variable.unavailable.is_none() { "VAL" } else { "INV" };
        match &variable.ranges {
            _ if !with_ranges => writeln!(out, "\t\t{text}")?,
            None => {
                writeln!(out, "\t\t[{}]\t{text}", if variable.unavailable.is_none() { "EXT" } else { state })?
            }
            Some(ranges) => {
                let offsets: Vec<_> = ranges
                    .iter()
                    .map(|range| {
                        format!("{}-{}", range.start.offset_from(start), range.end.offset_from(start))
                    })
                    .collect();
                writeln!(out, "\t\t[{state}]\t{text}\t@<{}+[{}]>", printable(&symbol), offsets.join(","))?;
                writeln!(out, "\t\t\t|{}|", bar(&site.extent, ranges))?;
            }
        }
    }
    Ok(())
}

/// The function's code from left to right: `#` where the variable lives, `+` where it does in part.
fn bar(extent: &[AddressRange], ranges: &[AddressRange]) -> String {
    let size: u64 = extent.iter().map(|range| range.size()).sum();
    let overlap = |a: (u64, u64), b: (u64, u64)| a.1.min(b.1).saturating_sub(a.0.max(b.0));
    // The parts of the function are laid end to end.
    let (mut live, mut before) = (Vec::new(), 0);
    for part in extent {
        let inside = |address: u64| before + address.saturating_sub(part.start.0).min(part.size());
        live.extend(ranges.iter().map(|range| (inside(range.start.0), inside(range.end.0))));
        before += part.size();
    }
    let cell = |column: u64| {
        let start = size * column / BAR_WIDTH;
        let bytes = (start, (size * (column + 1) / BAR_WIDTH).max(start + 1));
        match live.iter().map(|&range| overlap(range, bytes)).sum() {
            0 => '.',
            covered if covered >= bytes.1 - bytes.0 => '#',
            _ => '+',
        }
    };
    (0..BAR_WIDTH).map(cell).collect()
}
