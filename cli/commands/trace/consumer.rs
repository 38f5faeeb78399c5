//! What becomes of the events: a line each, or a table at the end.

use std::io::Write;

use anyhow::{Result, bail};
use probedex_trace::{Event, Key, Measure, Tally, TracedSite};

use crate::args::action::Summing;
use crate::output::terminal::{self, counted};
use crate::render::trace::{EventLines, Report};

/// A use of a trace's events.
pub trait Consumer {
    /// Takes the next event, and returns whether it counts towards `--max-events`.
    fn event(&mut self, event: &Event, out: &mut dyn Write) -> Result<bool>;

    /// Events are missing from here up to the time `until`.
    fn gap(&mut self, _until: u64) {}

    /// The trace is over.
    fn finish(self: Box<Self>, _out: &mut dyn Write) -> Result<()> {
        Ok(())
    }
}

pub fn choose<'a>(
    sites: &'a [TracedSite<'a>],
    summing: Option<Summing>,
    is_json: bool,
) -> Result<Box<dyn Consumer + 'a>> {
    Ok(match summing {
        Some(summing) if !has_integers(summing.table.measure, sites) => {
            bail!("--hist takes an integer or a pointer; --count-by counts other values")
        }
        Some(summing) => Box::new(Tables { summing, sites, is_json }),
        None => Box::new(EventLines::new(sites, is_json)?),
    })
}

/// Whether a histogram of `measure` would have anything to count.
fn has_integers(measure: Option<Measure>, sites: &[TracedSite<'_>]) -> bool {
    match measure {
        Some(Measure::Value(Key::Function | Key::Caller)) => false,
        Some(Measure::Value(Key::Column(position))) => {
            let mut values = sites.iter().filter_map(|site| site.column(position)).peekable();
            values.peek().is_none() || values.any(|value| value.is_integer())
        }
        _ => true,
    }
}

impl Consumer for EventLines {
    fn event(&mut self, event: &Event, out: &mut dyn Write) -> Result<bool> {
        out.write_all(self.line(event)?)?;
        Ok(true)
    }
}

struct Tables<'a> {
    summing: Summing,
    sites: &'a [TracedSite<'a>],
    is_json: bool,
}

impl Tables<'_> {
    /// The name of each key's value, or else the key as it was written.
    fn names(&self) -> Vec<String> {
        let Summing { table, key_texts } = &self.summing;
        let name = |(key, text): (&Key, &String)| match *key {
            Key::Column(position) if text != "$comm" => {
                let value = self.sites.iter().find_map(|site| site.column(position));
                value.filter(|value| value.has_name).map_or(text.clone(), |value| value.name.to_string())
            }
            _ => text.trim_start_matches('$').into(),
        };
        let names: Vec<String> = table.keys.iter().zip(key_texts).map(name).collect();
        let is_shared = |name: &String| names.iter().filter(|other| *other == name).count() > 1;
        names
            .iter()
            .zip(key_texts)
            .map(|(name, text)| if is_shared(name) { text } else { name })
            .cloned()
            .collect()
    }
}

impl Consumer for Tables<'_> {
    fn event(&mut self, event: &Event, _: &mut dyn Write) -> Result<bool> {
        self.summing.table.add(event, &self.sites[event.site]);
        Ok(true)
    }

    fn finish(self: Box<Self>, out: &mut dyn Write) -> Result<()> {
        let (names, table) = (self.names(), self.summing.table);
        let (unreadable, ungrouped) = (table.tally.unreadable(), table.tally.ungrouped());
        let report = Report { names: &names, measure: table.measure, groups: &table.tally.into_groups() };
        if report.groups.is_empty() {
            terminal::say("nothing was counted");
        } else if self.is_json {
            report.write_json(out)?;
        } else {
            report.write_text(out)?;
        }
        out.flush()?;
        if unreadable > 0 {
            terminal::warn(format_args!(
                "left out {} with a value that could not be read",
                counted(unreadable, "hit")
            ));
        }
        if ungrouped > 0 {
            let (hits, most) = (counted(ungrouped, "hit"), Tally::MOST_GROUPS);
            terminal::warn(format_args!("left out {hits}, since the table was full with {most} rows"));
        }
        Ok(())
    }
}
