//! Parsing the place of a probe.

use std::ops::RangeInclusive;

use super::cxx_names;
use super::file_names;
use super::glob::Glob;
use super::go_names;
use super::limits::SpecLimits;
use super::syntax_error::{Span, SyntaxError};
use super::words::{Character, c_number, characters, is_identifier};

/// Where a spec puts its probe.
#[derive(Clone, Debug)]
pub(crate) enum PlaceSpec {
    Function(FunctionSpec, Position),
    /// The position is a line, a range of lines or a pattern.
    File(String, Position),
    /// A kernel address, or an offset in a program's file.
    Address {
        value: u64,
        is_return: bool,
    },
    Marker {
        provider: Option<Glob>,
        name: Glob,
        file: Option<String>,
    },
}

/// `NAME[@FILE]`, where the name can be a glob.
#[derive(Clone, Debug)]
pub(crate) struct FunctionSpec {
    pub(crate) name: Glob,
    /// The name without its quotes and escapes.
    pub(crate) text: String,
    /// Where the name ends in the text of the place.
    pub(crate) end: usize,
    pub(crate) file: Option<String>,
}

/// Where in a function or a file a probe goes.
#[derive(Clone, Debug)]
pub(crate) enum Position {
    Entry,
    Return,
    /// At each instruction that calls the function.
    Call,
    Offset(u64),
    /// In a function, counted from the line of its name.
    Line(u32),
    Lines(LineSpan),
    Pattern(Glob),
}

/// Consecutive lines. In a function, they are counted from the line of its name.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LineSpan {
    pub(crate) first: u32,
    /// `None` goes on to the end.
    pub(crate) last: Option<u32>,
}

impl LineSpan {
    /// Its lines in the file, if it counts `origin` as 0.
    pub(crate) fn lines_from(self, origin: u32) -> RangeInclusive<u32> {
        origin.saturating_add(self.first)..=self.last.map_or(u32::MAX, |last| origin.saturating_add(last))
    }
}

impl PlaceSpec {
    pub(crate) fn is_range(&self) -> bool {
        matches!(self, Self::Function(_, Position::Lines(_)) | Self::File(_, Position::Lines(_)))
    }

    pub(crate) fn is_return(&self) -> bool {
        matches!(self, Self::Function(_, Position::Return) | Self::Address { is_return: true, .. })
    }
}

/// Whether the `=` between `before` and `after` belongs to a C++ name such as `operator==`.
fn is_operator(before: &str, after: &str) -> bool {
    match before.strip_prefix("operator") {
        Some("") => {
            after.is_empty()
                || after.starts_with(['=', '@', ':', '+', '('])
                || ["%return", "%call"].contains(&after)
        }
        Some(sign) => sign.chars().all(|character| "!>+-*/%&|^".contains(character)),
        None => false,
    }
}

/// Splits `[[GROUP:]EVENT=]` from the word at `span`, and returns the span of the rest.
pub(super) fn split_name(
    text: &str,
    span: Span,
    limits: &SpecLimits,
) -> Result<(Option<String>, Option<String>, Span), SyntaxError> {
    let word = &text[span.clone()];
    let is_name = |name: &&str| !name.contains([';', '\\', '"', '\'', '<', '(']) && !name.contains("::");
    let name = word.split_once('=').filter(|&(name, rest)| !is_operator(name, rest)).map(|(name, _)| name);
    let Some(name) = name.filter(is_name) else { return Ok((None, None, span)) };
    let (group, event) = name.split_once(':').map_or((None, name), |(group, event)| (Some(group), event));
    let event_start = span.start + name.len() - event.len();
    for (what, part, start) in
        group.map(|group| ("group", group, span.start)).into_iter().chain([("event", event, event_start)])
    {
        let problem = if !is_identifier(part) {
            format!("the {what} name must be a C identifier")
        } else if part.len() > limits.event_name {
            format!("the {what} name may have at most {} characters", limits.event_name)
        } else {
            continue;
        };
        return Err(SyntaxError::new(start..start + part.len(), problem));
    }
    Ok((group.map(Into::into), Some(event.into()), span.start + name.len() + 1..span.end))
}

/// A run of a place's characters.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub(super) characters: &'a [Character],
    /// Where it ends in the text.
    pub(super) end: usize,
}

impl<'a> Field<'a> {
    pub(super) fn span(self) -> Span {
        self.characters.first().map_or(self.end, |first| first.at)..self.end
    }

    pub(super) fn text(self) -> String {
        self.characters.iter().map(|character| character.value).collect()
    }

    pub(super) fn error(self, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.span(), message)
    }

    fn glob(self, keep: impl Fn(char) -> bool, literal: bool) -> Result<Glob, SyntaxError> {
        let (mut pattern, mut origins) = (String::new(), Vec::new());
        for character in self.characters.iter().filter(|character| keep(character.value)) {
            if character.escaped || literal {
                pattern.push('\\');
            }
            pattern.push(character.value);
            origins.resize(pattern.len(), character.at);
        }
        Glob::parse(&pattern).map_err(|error| SyntaxError {
            span: origins[error.span.start]..origins[error.span.start] + 1,
            ..error
        })
    }

    pub(super) fn function(self, file: Option<String>) -> Result<FunctionSpec, SyntaxError> {
        let text = self.text();
        if text.is_empty() {
            return Err(self.error("expected the name of a function"));
        }
        // The `*` of a quoted `operator*` is no wildcard.
        let literal = self.characters[0].quoted && text.contains("operator");
        Ok(FunctionSpec {
            name: self.glob(|_| true, literal)?,
            text,
            end: self.end,
            file: file.filter(|file| file != "*"),
        })
    }

    /// Splits before the first of `separators` that is outside brackets. `::` is part of a name.
    pub(super) fn split(self, separators: &str) -> (Self, Option<(char, Self)>) {
        let (list, mut depth) = (self.characters, 0u32);
        let is_colon = |position: usize| list.get(position).is_some_and(|other| other.is(':'));
        let [last_angle, last_square] = ['>', ']'].map(|closing| list.iter().rposition(|c| c.is(closing)));
        for (position, character) in list.iter().enumerate().filter(|(_, character)| character.is_syntax()) {
            match character.value {
                '<' if last_angle > Some(position) => depth += 1,
                '[' if last_square > Some(position) => depth += 1,
                '>' | ']' => depth = depth.saturating_sub(1),
                ':' if is_colon(position + 1) || is_colon(position.wrapping_sub(1)) => {}
                separator if depth == 0 && separators.contains(separator) => {
                    let head = Self { characters: &list[..position], end: character.at };
                    return (head, Some((separator, Self { characters: &list[position + 1..], ..self })));
                }
                _ => {}
            }
        }
        (self, None)
    }

    pub(super) fn number<T: TryFrom<u64>>(self, what: &str) -> Result<T, SyntaxError> {
        let number = c_number(&self.text()).and_then(|number| number.try_into().ok());
        number.ok_or_else(|| self.error(format!("Semantic error: expected {what}")))
    }

    /// `FIRST[+COUNT|-LAST]`.
    pub(super) fn line_span(self) -> Result<LineSpan, SyntaxError> {
        let (first, end) = self.split("+-");
        let first: u32 = first.number("a line number")?;
        let last = match end {
            None => return Ok(LineSpan { first, last: None }),
            Some(('+', count)) => first.saturating_add(count.number("a number of lines")?).checked_sub(1),
            Some((_, last)) => Some(last.number("a line number")?),
        };
        let last = last
            .filter(|&last| last >= first)
            .ok_or_else(|| self.error("Semantic error: the range ends before it starts"))?;
        Ok(LineSpan { first, last: Some(last) })
    }

    /// A dot makes a name a file's, unless it starts one of the compiler's suffixes.
    pub(super) fn looks_like_file(self) -> bool {
        let text = self.text();
        let is_suffix = |end: &str| end == "cold" || end.bytes().all(|byte| byte.is_ascii_digit());
        (text.contains('/') || text.rsplit_once('.').is_some_and(|(_, end)| !is_suffix(end)))
            && !cxx_names::is_function(&text)
    }
}

/// The characters of `text`, where those that belong to a path or to a Go name count as escaped.
pub(super) fn characters_of_place(text: &str) -> Result<Vec<Character>, SyntaxError> {
    let mut characters = characters(text)?;
    file_names::protect(&mut characters);
    go_names::protect(&mut characters);
    Ok(characters)
}

/// Without `has_files`, a name with a dot or a slash is a function's too, as in Go.
pub(super) fn parse(text: &str, has_files: bool) -> Result<PlaceSpec, SyntaxError> {
    let characters = characters_of_place(text)?;
    let whole = Field { characters: &characters, end: text.len() };
    let is_marker = text.starts_with("sdt_")
        && text
            .split_once(':')
            .is_some_and(|(_, name)| !name.starts_with(|c: char| c.is_ascii_digit() || c == ':'));
    if text.starts_with('%') || is_marker {
        return parse_marker(Field { characters: &characters[usize::from(!is_marker)..], ..whole });
    }
    let (head, mut rest) = whole.split("@:+%;");
    let (mut file, mut position) = (None, None);
    while let Some((separator, tail)) = rest {
        let (field, next) = if separator == ';' { (tail, None) } else { tail.split("@:+%;") };
        rest = next;
        let found = match separator {
            '@' if file.is_some() => return Err(field.error("a place can name only one file")),
            '@' | ';' if field.characters.is_empty() => {
                return Err(field.error(format!("nothing follows the `{separator}`")));
            }
            '@' => {
                file = Some(field.text());
                continue;
            }
            ':' if field.text() == "*" => Position::Lines(LineSpan::default()),
            // Other tracers write `sched:sched_switch` and `kprobe:vfs_read`.
            ':' if field.text().starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') => {
                return Err(field.error(
                    "Semantic error: expected a line number; a place cannot be a tracepoint, and has no prefix such as `kprobe:`",
                ));
            }
            ':' => match field.line_span()? {
                LineSpan { first, last: None } => Position::Line(first),
                span => Position::Lines(span),
            },
            '+' => Position::Offset(field.number("an offset in bytes")?),
            '%' if field.text() == "return" => Position::Return,
            '%' if field.text() == "call" => Position::Call,
            '%' => return Err(field.error("only `%return` or `%call` can follow a name")),
            _ => Position::Pattern(field.glob(|character| !character.is_whitespace(), false)?),
        };
        if position.replace(found).is_some() {
            return Err(
                field.error("`:LINE`, `+OFFSET`, `;PATTERN`, `%call` and `%return` exclude each other")
            );
        }
    }
    let position = position.unwrap_or(Position::Entry);
    let is_in_source = matches!(position, Position::Line(_) | Position::Lines(_) | Position::Pattern(_));
    match file {
        Some(file) if head.characters.is_empty() && is_in_source => Ok(PlaceSpec::File(file, position)),
        None if has_files && head.looks_like_file() && is_in_source => {
            Ok(PlaceSpec::File(head.text(), position))
        }
        None if text.starts_with("0x") => match position {
            Position::Entry | Position::Return => Ok(PlaceSpec::Address {
                value: head.number("an address in hex")?,
                is_return: matches!(position, Position::Return),
            }),
            Position::Call => Err(whole.error("`%call` needs the name of a function")),
            _ => Err(whole.error("an address takes no line, offset or pattern")),
        },
        file => Ok(PlaceSpec::Function(head.function(file)?, position)),
    }
}

fn parse_marker(field: Field<'_>) -> Result<PlaceSpec, SyntaxError> {
    let (marker, file) = field.split("@");
    let (provider, name) = match marker.split(":") {
        (provider, Some((_, name))) => (Some(provider), name),
        (name, None) => (None, name),
    };
    if name.characters.is_empty() {
        return Err(name.error("expected the name of an SDT marker"));
    }
    let provider = provider.map(|provider| {
        let skipped = if provider.text().starts_with("sdt_") { "sdt_".len() } else { 0 };
        Field { characters: &provider.characters[skipped..], ..provider }.glob(|_| true, false)
    });
    Ok(PlaceSpec::Marker {
        provider: provider.transpose()?,
        name: name.glob(|_| true, false)?,
        file: file.map(|(_, file)| file.text()),
    })
}
