//! The questions of `-V`, `-L` and `-F`.

use anyhow::Result;
use probedex_query::{Filter, FunctionListing, LineRange, Spec, SyntaxError};

use super::action::{RangeArg, SpecArg, TargetArg};
use super::filters;
use super::positions::{Positioned, positions_of};
use super::targets::TargetPicker;
use crate::errors::UserText;

/// The values of `-V`.
pub fn places(values: Vec<Positioned<String>>, picker: TargetPicker) -> Result<Vec<SpecArg>> {
    let picker = picker.for_exploring(&positions_of(&values))?;
    let place = |Positioned { position, value }| {
        let text = UserText::argument(value);
        let spec = text.parse(parse_place)?;
        Ok(SpecArg { target: picker.for_spec(position, &spec), text, spec })
    };
    values.into_iter().map(place).collect()
}

fn parse_place(text: &str) -> Result<Spec, SyntaxError> {
    let spec = Spec::parse(text)?;
    match spec.first_argument() {
        Some(span) => Err(SyntaxError { span, message: "-V takes a place and no arguments".into() }),
        None => Ok(spec),
    }
}

/// The values of `-L`.
pub fn ranges(values: Vec<Positioned<String>>, picker: TargetPicker) -> Result<Vec<RangeArg>> {
    let picker = picker.for_exploring(&positions_of(&values))?;
    let range = |Positioned { position, value }| {
        let text = UserText::argument(value);
        Ok(RangeArg { range: text.parse(LineRange::parse)?, text, target: picker.at(position) })
    };
    values.into_iter().map(range).collect()
}

/// The values of `-F`, as a listing like `common` for each target. A function is listed if it passes one of its
/// target's `-F` filters and one of `narrowing`, which are those of `--filter`.
pub fn function_listings(
    values: Vec<Positioned<String>>,
    picker: TargetPicker,
    narrowing: &[String],
    common: &FunctionListing,
) -> Result<Vec<(TargetArg, FunctionListing)>> {
    let picker = picker.for_exploring(&positions_of(&values))?;
    let mut by_target: Vec<(TargetArg, Vec<String>)> = Vec::new();
    for Positioned { position, value } in values {
        let target = picker.at(position);
        match by_target.iter_mut().find(|(known, _)| *known == target) {
            Some((_, texts)) => texts.push(value),
            None => by_target.push((target, vec![value])),
        }
    }
    let listing = |(target, texts): (TargetArg, Vec<String>)| {
        let mut listing = common.clone();
        listing.filter = match (filters::any_given(&texts)?, filters::any_given(narrowing)?) {
            (Some(wanted), Some(narrowing)) => Some(wanted.and(narrowing)),
            (Some(only), None) | (None, Some(only)) => Some(only),
            // Every mangled name starts with `_`, so perf's default filter would hide them all.
            (None, None) if common.mangled => None,
            (None, None) => Filter::parse("!_*").ok(),
        };
        Ok((target, listing))
    };
    by_target.into_iter().map(listing).collect()
}
