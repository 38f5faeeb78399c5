//! The variables of `-V`, in perf's form and as JSON.

use std::io::Write;

use anyhow::Result;
use probedex_query::{Address, AddressRange, SiteVariables, Skipped, Spec, Target};
use serde::Serialize;

use super::sites::{self, SiteFacts};
use crate::errors::query_advice;
use crate::output::terminal::printable;
use crate::output::{Text, json_array_in_line, json_part};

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
    pub fn write(&self, out: &mut dyn Write, with_ranges: bool) -> Result<()> {
        writeln!(out, "Available variables at {}", printable(self.spec.place_text()))?;
        self.sites.iter().try_for_each(|site| write_site(out, &self.target, site, with_ranges))
    }
}

#[derive(Serialize)]
struct SiteJson<'a> {
    #[serde(flatten)]
    facts: SiteFacts<'a>,
    place: String,
    variables: Vec<VariableJson<'a>>,
    refusal: Option<&'a str>,
}

#[derive(Serialize)]
struct VariableJson<'a> {
    name: &'a str,
    c_type: &'a str,
    available: bool,
    reason: Option<&'a str>,
    detail: Option<String>,
    ranges: Option<Vec<[Text<Address>; 2]>>,
}

/// `{"places": [{"spec", "sites", "skipped"}…]}`, written as it is made.
pub fn write_json(out: &mut dyn Write, places: &[PlaceVariables<'_>]) -> Result<()> {
    out.write_all(b"{\"places\":")?;
    json_array_in_line(out, places, |out, PlaceVariables { spec, target, sites, skipped }| {
        out.write_all(b"{\"spec\":")?;
        json_part(out, &spec.text())?;
        out.write_all(b",\"sites\":")?;
        json_array_in_line(out, sites, |out, site| json_part(out, &site_as_json(target, site)?))?;
        out.write_all(b",\"skipped\":")?;
        json_array_in_line(out, skipped, |out, site| json_part(out, &sites::left_out(target, site)?))?;
        Ok(out.write_all(b"}")?)
    })?;
    Ok(out.write_all(b"}\n")?)
}

fn site_as_json<'a>(target: &'a Target<'_>, listed: &'a SiteVariables) -> Result<SiteJson<'a>> {
    let pair = |range: &AddressRange| [Text(range.start), Text(range.end)];
    let variables = listed.variables.iter().map(|variable| {
        let reason = variable.unavailable.as_ref();
        VariableJson {
            name: &variable.name,
            c_type: &variable.type_name,
            available: reason.is_none(),
            reason: reason.map(|reason| reason.label()),
            detail: reason.map(query_advice::reason_text),
            ranges: variable.ranges.as_ref().map(|ranges| ranges.iter().map(pair).collect()),
        }
    });
    Ok(SiteJson {
        facts: sites::site_facts(target, &listed.site)?,
        place: target.label(listed.site.address())?,
        variables: variables.collect(),
        refusal: listed.refusal.map(|reason| reason.label()),
    })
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
        let (type_name, name) = (printable(&variable.type_name), printable(&variable.name));
        if !with_ranges {
            writeln!(out, "\t\t{type_name}\t{name}")?;
            continue;
        }
        let text = format!("{type_name}\t{name}");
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
