//! The probe language: what a user types, as values.
//!
//! The language includes the kernel's own syntax for fetches and their types (`fetch`), as perf's does.
//! What a kernel accepts of those is for a back end to say.

mod argument;
mod c;
mod cxx_names;
mod fetch;
mod file_names;
mod filter;
mod glob;
mod go_names;
mod input;
mod limits;
mod place;
mod range;
mod raw;
mod syntax_error;
mod words;

pub use self::argument::Cast;
pub(crate) use self::argument::{ArgumentSpec, Expression, IpVersion, PathSpec};
pub use self::c::TypeName;
pub(crate) use self::c::{
    BaseType, Builtin, IT, Infix, MemberOf, Number, Prefix, Root, Scalar, Step, Suffix, Tag, Term,
};
pub(crate) use self::cxx_names::{bracket_length, is_in_cxx_word, operator_sign};
pub use self::fetch::{Element, Fetch, FetchType, Format, Read, Source};
pub(crate) use self::fetch::{TextLength, write_offset};
pub use self::filter::Filter;
pub use self::glob::Glob;
pub use self::limits::SpecLimits;
pub(crate) use self::place::{FunctionSpec, LineSpan, PlaceSpec, Position};
pub use self::range::LineRange;
pub(crate) use self::range::RangeSubject;
pub use self::syntax_error::{Span, SyntaxError};
use self::words::split_words;
pub(crate) use self::words::{c_number, is_identifier};

/// A probe as a user writes it: `[[GROUP:]EVENT=]PLACE [ARGUMENT…]`.
#[derive(Clone, Debug)]
pub struct Spec {
    text: String,
    pub(crate) group: Option<String>,
    pub(crate) event: Option<String>,
    pub(crate) place: PlaceSpec,
    pub(crate) place_span: Span,
    pub(crate) arguments: Vec<ArgumentSpec>,
    pub(crate) pairing: Pairing,
}

/// When a return has a second probe at the entry of its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pairing {
    /// If one of its values needs that.
    AsNeeded,
    Always,
    /// Always, and all values but those of `$retval` are read there.
    ValuesAtEntry,
}

impl Spec {
    /// The most bytes in a spec.
    pub const MAX_LENGTH: usize = words::SPEC_LENGTH;

    /// Parses a spec for a back end that has these `limits`.
    pub fn parse_within(text: &str, limits: &SpecLimits) -> Result<Self, SyntaxError> {
        let mut words = split_words(text)?.into_iter();
        let first = words
            .next()
            .ok_or_else(|| SyntaxError::new(0..text.len(), "the spec is empty; name a function"))?;
        let (group, event, place_span) = place::split_name(text, first, limits)?;
        let place =
            place::parse(&text[place_span.clone()], true).map_err(|error| error.shifted(place_span.start))?;
        let arguments: Vec<_> =
            words.map(|span| argument::parse(text, span, limits)).collect::<Result<_, _>>()?;
        argument::check_together(&arguments, &place, limits)?;
        Ok(Self { text: text.into(), group, event, place, place_span, pairing: Pairing::AsNeeded, arguments })
    }

    /// Adds an argument that stands on its own, such as `count > 4096 && $comm == "dd"`, and so needs no
    /// parentheses around its spaces. Returns its position among the arguments.
    ///
    /// The span of a syntax error lies in `text`. On success the text is appended to [`Self::text`], in
    /// which the spans of later errors lie.
    pub fn add_argument_within(&mut self, text: &str, limits: &SpecLimits) -> Result<usize, SyntaxError> {
        words::check_text(text)?;
        let start = self.text.len() + 1;
        let whole = format!("{} {text}", self.text);
        let in_text = |error: SyntaxError| SyntaxError {
            span: error.span.start - start..error.span.end - start,
            ..error
        };
        let span = words::trimmed(&whole, start..whole.len());
        self.arguments
            .push(ArgumentSpec { is_added: true, ..argument::parse(&whole, span, limits).map_err(in_text)? });
        if let Err(error) = argument::check_together(&self.arguments, &self.place, limits) {
            self.arguments.pop();
            return Err(SyntaxError { span: 0..text.len(), ..error });
        }
        self.text = whole;
        Ok(self.arguments.len() - 1)
    }

    /// If it is a spec of returns, has each come with an [`EntryProbe`](crate::EntryProbe).
    pub fn pair_returns(&mut self) {
        if self.place.is_return() && self.pairing == Pairing::AsNeeded {
            self.pairing = Pairing::Always;
        }
    }

    /// Makes it a spec of whole calls, so that their time can be measured: its sites are returns, each with an
    /// [`EntryProbe`](crate::EntryProbe). A spec of entries still reads its values as the call begins.
    pub fn time_calls(&mut self) -> Result<(), SyntaxError> {
        match &mut self.place {
            place if place.is_return() => {
                self.pair_returns();
                return Ok(());
            }
            PlaceSpec::Function(_, position @ Position::Entry) => *position = Position::Return,
            PlaceSpec::Address { is_return, .. } => *is_return = true,
            _ => {
                return Err(SyntaxError::new(
                    self.place_span.clone(),
                    "only a whole call can be timed; name a function",
                ));
            }
        }
        self.pairing = Pairing::ValuesAtEntry;
        Ok(())
    }

    /// The parts of a list such as `a, container_of(p, struct s, m)->b`, without the spaces around them.
    pub fn split_list(text: &str) -> Result<Vec<Span>, SyntaxError> {
        let parts = words::split_expressions(text, 0, |character| character == ',')?;
        Ok(parts.into_iter().map(|span| words::trimmed(text, span)).collect())
    }

    /// The place, with what looks like a file's name taken for a function's.
    pub(crate) fn place_in_function(&self) -> Option<PlaceSpec> {
        place::parse(self.place_text(), false).ok()
    }

    /// The text that was parsed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The part of the text that names the place.
    pub fn place_text(&self) -> &str {
        &self.text[self.place_span.clone()]
    }

    /// If the place names its functions by a glob, the rest of its text, such as the `%return` of `vfs_*%return`.
    pub fn place_text_after_glob(&self) -> Option<&str> {
        let PlaceSpec::Function(function, _) = &self.place else { return None };
        function.name.as_literal().is_none().then(|| &self.place_text()[function.end..])
    }

    /// For `%MARKER@FILE`, the program that the marker is in.
    pub fn marker_file(&self) -> Option<&str> {
        if let PlaceSpec::Marker { file, .. } = &self.place { file.as_deref() } else { None }
    }

    /// The span of the first argument, if there is one.
    pub fn first_argument(&self) -> Option<Span> {
        self.arguments.first().map(|argument| argument.span.clone())
    }

    /// Whether an argument needs the variables of a site, by name or as `$params` or `$vars`.
    pub(crate) fn reads_variables(&self) -> bool {
        self.arguments.iter().any(|argument| argument.expression.reads_variables())
    }

    /// The span of the first argument that has the variable `name` in it.
    pub(crate) fn first_use_of(&self, name: &str) -> Option<Span> {
        let is_it = |root: &Root| matches!(root, Root::Variable(own) if own == name);
        self.arguments
            .iter()
            .find(|argument| argument.expression.has_root(is_it))
            .map(|argument| argument.span.clone())
    }

    /// Whether an argument starts from `$retval`.
    pub(crate) fn reads_return_value(&self) -> bool {
        self.arguments.iter().any(|argument| argument.expression.reads_return_value())
    }

    /// The specs in a file that has one on each line, with their line numbers. A `#` at the start of
    /// a word begins a comment.
    pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(text.lines().flat_map(|line| line.split('\r'))).filter_map(|(number, line)| {
            let line = line.trim_start_matches('\u{feff}');
            let starts_word =
                |&(at, _): &(usize, &str)| line[..at].chars().next_back().is_none_or(char::is_whitespace);
            let spec =
                line[..line.match_indices('#').find(starts_word).map_or(line.len(), |(at, _)| at)].trim();
            (!spec.is_empty()).then_some((number, spec))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_glob_is_told_apart_from_the_rest_of_its_place() {
        let cases = [
            ("name=vfs_*%return $retval", Some("%return")),
            ("vfs_rea?@fs/read_write.c:3", Some("@fs/read_write.c:3")),
            ("Shape*::area", Some("")),
            ("geo::Shape::*%return", Some("%return")),
            ("vfs_read+4", None),
            ("main.(*Queue).Push:2", None),
            ("read_write.c;*count*", None),
        ];
        for (text, rest) in cases {
            assert_eq!(Spec::parse(text).unwrap().place_text_after_glob(), rest, "{text}");
        }
    }
}
