//! The variables of `-V`, in perf's form and as JSON.

use std::io::Write;

use anyhow::Result;
use probedex_query::{AddressRange, SiteVariables, Skipped, Spec, Target};
use serde_json::json;

use super::sites;
use crate::errors::query_advice;
use crate::output::terminal::printable;

/// The columns of the bar that shows where a variable lives.
const BAR_WIDTH: u64 = 40;

/// The answer to one `-V`.
pub struct PlaceVariables<'a> {
    pub spec: &'a Spec,
    pub target: Target<'a>,
    pub sites: Vec<SiteVariables>,
    pub skipped: Vec<Skipped>,
}

impl PlaceVariables<'_> {
    pub fn as_json(&self) -> Result<serde_json::Value> {
        let Self { spec, target, sites, skipped } = self;
        let sites = sites.iter().map(|site| site_as_json(target, site)).collect::<Result<Vec<_>>>()?;
        let skipped = skipped.iter().map(|site| sites::left_out(target, site)).collect::<Result<Vec<_>>>()?;
        Ok(json!({ "spec": spec.text(), "sites": sites, "skipped": skipped }))
    }

    pub fn write(&self, out: &mut dyn Write, with_ranges: bool) -> Result<()> {
        writeln!(out, "Available variables at {}", printable(self.spec.place_text()))?;
        self.sites.iter().try_for_each(|site| write_site(out, &self.target, site, with_ranges))
    }
}

fn site_as_json(target: &Target<'_>, listed: &SiteVariables) -> Result<serde_json::Value> {
    let variables = listed.variables.iter().map(|variable| {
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
            "detail": reason.map(query_advice::reason_text),
            "ranges": ranges,
        })
    });
    let mut value = serde_json::to_value(sites::site_facts(target, &listed.site)?)?;
    (value["place"], value["variables"]) = (target.label(listed.site.address())?.into(), variables.collect());
    value["refusal"] = listed.refusal.map(|reason| reason.label()).into();
    Ok(value)
}

fn write_site(
    out: &mut dyn Write,
    target: &Target<'_>,
    listed: &SiteVariables,
    with_ranges: bool,
) -> Result<()> {
    let label = target.label(listed.site.address())?;
    writeln!(out, "\t@<{}>", printable(&label))?;
    let (symbol, start) = target.holder(listed.site.address())?.unwrap_or_default();
    let mut shown =
        listed.variables.iter().filter(|variable| with_ranges || variable.unavailable.is_none()).peekable();
    if shown.peek().is_none() {
        writeln!(out, "\t\t(No matched variables)")?;
    }
    for variable in shown {
        let text = format!("{}\t{}", printable(&variable.type_name), printable(&variable.name));
        if !with_ranges {
            writeln!(out, "\t\t{text}")?;
            continue;
        }
        // These are perf's marks: valid here, invalid here, and external, which is valid everywhere.
        let state = match (&variable.unavailable, &variable.ranges) {
            (None, Some(_)) => "VAL",
            (Some(_), _) => "INV",
            (None, None) => "EXT",
        };
        match &variable.ranges {
            None => writeln!(out, "\t\t[{state}]\t{text}")?,
            Some(ranges) => {
                let offsets: Vec<_> = ranges
                    .iter()
                    .map(|range| {
                        format!("{}-{}", range.start.offset_from(start), range.end.offset_from(start))
                    })
                    .collect();
                writeln!(out, "\t\t[{state}]\t{text}\t@<{}+[{}]>", printable(&symbol), offsets.join(","))?;
                writeln!(out, "\t\t\t|{}|", bar(&listed.extent, ranges))?;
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

#[cfg(test)]
mod tests {
    use probedex_query::Address;

    use super::*;

    #[test]
    fn the_bar_shows_where_in_the_function_a_variable_lives() {
        let ranges = |pairs: &[(u64, u64)]| -> Vec<AddressRange> {
            pairs
                .iter()
                .map(|&(start, end)| AddressRange { start: Address(start), end: Address(end) })
                .collect()
        };
        // The function has 80 bytes in two parts, so each column stands for two bytes.
        let extent = ranges(&[(100, 140), (500, 540)]);
        for (live, expected) in [
            (ranges(&[]), ".".repeat(40)),
            (ranges(&[(100, 105)]), format!("##+{}", ".".repeat(37))),
            (ranges(&[(500, 540)]), ".".repeat(20) + &"#".repeat(20)),
        ] {
            assert_eq!(bar(&extent, &live), expected);
        }
    }
}
