//! Globs: `*`, `?`, `[a-z]`, `[!a-z]`, and `\` before any character that stands for itself.

use std::ops::RangeInclusive;

use probedex_schema::NameClues;

use super::syntax_error::SyntaxError;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Any,
    AnyRun,
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

/// A pattern that matches whole names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob {
    parts: Vec<Part>,
}

impl Glob {
    /// Parses a pattern.
    pub fn parse(pattern: &str) -> Result<Self, SyntaxError> {
        let (mut parts, mut characters) = (Vec::new(), pattern.char_indices().peekable());
        while let Some((position, character)) = characters.next() {
            let literal = match character {
                '*' if parts.last() == Some(&Part::AnyRun) => continue,
                '*' | '?' => {
                    parts.push(if character == '*' { Part::AnyRun } else { Part::Any });
                    continue;
                }
                '[' => {
                    let negated = characters.next_if(|&(_, next)| next == '!' || next == '^').is_some();
                    let ranges = parse_class(&mut characters.by_ref().map(|(_, member)| member));
                    let ranges =
                        ranges.map_err(|message| SyntaxError::new(position..position + 1, message))?;
                    parts.push(Part::Class { negated, ranges });
                    continue;
                }
                '\\' => characters.next().map_or('\\', |(_, escaped)| escaped),
                other => other,
            };
            match parts.last_mut() {
                Some(Part::Text(text)) => text.push(literal),
                _ => parts.push(Part::Text(literal.into())),
            }
        }
        Ok(Self { parts })
    }

    /// The one name that matches, if the pattern has no wildcard.
    pub fn as_literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// The text that every match starts with.
    pub fn prefix(&self) -> &str {
        if let Some(Part::Text(text)) = self.parts.first() { text } else { "" }
    }

    /// The longest text that every match contains.
    fn needle(&self) -> &str {
        let texts = self
            .parts
            .iter()
            .filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None });
        texts.max_by_key(|text| text.len()).unwrap_or_default()
    }

    pub(crate) fn clues(&self) -> NameClues<'_> {
        NameClues { prefix: self.prefix(), needle: self.needle(), ..NameClues::default() }
    }

    /// Whether the whole of `name` matches. Only the last `*` is ever retried, so the time is at
    /// most the product of the two lengths.
    #[inline]
    pub fn matches(&self, name: &str) -> bool {
        // Most names differ at once.
        self.prefix().bytes().next().is_none_or(|first| name.as_bytes().first() == Some(&first))
            && self.matches_all_parts(name)
    }

    fn matches_all_parts(&self, name: &str) -> bool {
        let (mut parts, mut rest) = (&self.parts[..], name);
        let mut retry: Option<(&[Part], &str)> = None;
        loop {
            let after = match parts {
                [] if rest.is_empty() => return true,
                [Part::AnyRun] => return true,
                [Part::AnyRun, Part::Text(text)] => return rest.ends_with(text.as_str()),
                [] => None,
                [Part::AnyRun, later @ ..] => Some(retry.insert((later, rest)).1),
                [Part::Text(text), ..] => rest.strip_prefix(text.as_str()),
                [Part::Any, ..] => rest.strip_prefix(|_| true),
                [Part::Class { negated, ranges }, ..] => rest.strip_prefix(|character| {
                    ranges.iter().any(|range| range.contains(&character)) != *negated
                }),
            };
            (parts, rest) = match (after, &mut retry) {
                (Some(after), _) => (&parts[1..], after),
                (None, Some((later, from))) if !from.is_empty() => {
                    *from = from.strip_prefix(|_| true).unwrap_or_default();
                    (*later, *from)
                }
                (None, _) => return false,
            };
        }
    }
}

/// Reads up to and including the closing bracket.
fn parse_class(
    characters: &mut impl Iterator<Item = char>,
) -> Result<Vec<RangeInclusive<char>>, &'static str> {
    const UNCLOSED: &str = "this `[` is never closed; write `\\[` for a bracket";
    let mut members: Vec<(char, bool)> = Vec::new();
    loop {
        match characters.next().ok_or(UNCLOSED)? {
            ']' if !members.is_empty() => break,
            '\\' => members.push((characters.next().ok_or(UNCLOSED)?, true)),
            member => members.push((member, false)),
        }
    }
    let (mut ranges, mut rest) = (Vec::new(), &members[..]);
    loop {
        let (first, last, after) = match rest {
            [(first, _), ('-', false), (last, _), after @ ..] => (*first, *last, after),
            [(only, _), after @ ..] => (*only, *only, after),
            [] => return Ok(ranges),
        };
        if first > last {
            return Err("a range in this class runs backwards");
        }
        ranges.push(first..=last);
        rest = after;
    }
}
