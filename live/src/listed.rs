//! A probe as the kernel lists it in `dynamic_events`, and how reports show one.

use std::fmt::Write;

use anyhow::Result;
use probedex_query::{Filter, ProbeKind};

use crate::failure::Typed;
use crate::terminal::printable;

/// One line of an events file.
#[derive(Debug, PartialEq, Eq)]
pub struct Listed {
    pub kind: ProbeKind,
    pub is_return: bool,
    pub group: String,
    pub event: String,
    /// Without any `%return`.
    pub place: String,
    /// Only their names.
    pub arguments: Vec<String>,
    pub line: String,
}

impl Listed {
    /// Synthetic, user and event probes share the file. They are not ours to list or delete.
    pub fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let (command, name) = words.next()?.split_once(':')?;
        let ((group, event), place) = (name.split_once('/')?, words.next()?);
        let letter = command.trim_end_matches(|c: char| c.is_ascii_digit());
        let kind = match letter {
            "p" | "r" if place.contains('/') => ProbeKind::Uprobe,
            "p" | "r" => ProbeKind::Kprobe,
            "f" | "t" => ProbeKind::Fprobe,
            _ => return None,
        };
        let returning = place.strip_suffix("%return");
        Some(Self {
            kind,
            is_return: letter == "r" || returning.is_some(),
            group: group.into(),
            event: event.into(),
            place: returning.unwrap_or(place).into(),
            arguments: words.map(|word| word.split_once('=').map_or(word, |named| named.0).into()).collect(),
            line: line.into(),
        })
    }

    pub fn passes(&self, filter: &Filter) -> bool {
        passes(filter, &self.group, &self.event)
    }
}

/// The filter that passes what any of `texts` does.
pub fn any_of(texts: &[String]) -> Result<Filter> {
    texts
        .iter()
        .map(|text| Typed::argument(text).parse(Filter::parse))
        .collect::<Result<Vec<_>>>()
        .map(Filter::any)
}

/// A filter names an event as `EVENT`, `GROUP:EVENT` or `GROUP/EVENT`.
pub fn passes(filter: &Filter, group: &str, event: &str) -> bool {
    filter.matches_any(&[event, &format!("{group}:{event}"), &format!("{group}/{event}")])
}

/// `  probe:vfs_read       (on vfs_read in TARGET with count)` and a line end.
pub fn report_line(
    group: &str,
    event: &str,
    place: &str,
    target: Option<&str>,
    arguments: &[String],
) -> String {
    let mut line = format!("  {:<20} (on {place}", format!("{group}:{event}"));
    // Writing to a string cannot fail.
    if let Some(target) = target {
        let _ = write!(line, " in {target}");
    }
    if !arguments.is_empty() {
        let _ = write!(line, " with {}", arguments.join(" "));
    }
    format!("{})\n", printable(&line))
}
