//! What the parsers of arguments share: their input, their smallest parts, and their errors.

use winnow::ascii::alphanumeric1;
use winnow::combinator::{cut_err, opt, separated};
use winnow::error::{ContextError, ErrMode, StrContext, StrContextValue};
use winnow::prelude::*;
use winnow::stream::{LocatingSlice, Location, Stateful, Stream};
use winnow::token::{one_of, take_while};

use super::limits::SpecLimits;
use super::syntax_error::{Span, SyntaxError};
use super::words::c_number;

pub(super) type Input<'a> = Stateful<LocatingSlice<&'a str>, Progress>;

/// How deep brackets, casts and prefix operators may nest.
pub(super) const NESTING: usize = 32;
/// The operators of one expression. With [`NESTING`] this bounds every recursion over its tree.
pub(super) const OPERATORS: usize = 128;

/// These mark the errors whose messages have a limit in them, and so cannot be constants.
pub(super) const BAD_LENGTH: StrContext = StrContext::Label("length");
pub(super) const TOO_DEEP: StrContext = StrContext::Label("nesting");
pub(super) const TOO_MANY_OPERATORS: StrContext = StrContext::Label("operators");

/// What a parser keeps beside its position.
#[derive(Clone, Debug)]
pub(super) struct Progress {
    pub(super) limits: SpecLimits,
    pub(super) depth: usize,
    pub(super) operators: usize,
    /// Whether to read `(name)-x`, `(name)*x` and `(name)&x` as casts.
    pub(super) prefers_casts: bool,
    /// The name in the first of those.
    pub(super) doubtful_name: Option<String>,
}

/// The part `span` of `text`. Positions count from the start of `text`.
pub(super) fn input<'a>(text: &'a str, span: Span, limits: &SpecLimits) -> Input<'a> {
    let mut input = LocatingSlice::new(&text[..span.end]);
    input.next_slice(span.start);
    let state =
        Progress { limits: *limits, depth: 0, operators: 0, prefers_casts: true, doubtful_name: None };
    Stateful { input, state }
}

/// Runs `parser`, which has to take all of `input`. `next` says what else could follow where it stops early.
pub(super) fn parse_all<'a, T>(
    input: &mut Input<'a>,
    mut parser: impl Parser<Input<'a>, T, ErrMode<ContextError>>,
    next: &str,
) -> Result<T, SyntaxError> {
    let error = match parser.parse_next(input) {
        Ok(parsed) if input.is_empty() => return Ok(parsed),
        Ok(_) => ContextError::new(),
        Err(error) => error.into_inner().unwrap_or_default(),
    };
    let message = error.context().find_map(|context| match context {
        StrContext::Expected(what) => Some(format!("expected {what}")),
        &BAD_LENGTH => {
            Some(format!("expected a length from 1 to {}, then `]`", input.state.limits.array_length))
        }
        &TOO_DEEP => Some(format!("an expression may nest at most {NESTING} deep")),
        &TOO_MANY_OPERATORS => Some(format!("an expression may have at most {OPERATORS} operators")),
        _ => None,
    });
    let start = position(input);
    Err(SyntaxError::new(start..start + input.len(), message.unwrap_or_else(|| format!("expected {next}"))))
}

pub(super) fn position(input: &Input<'_>) -> usize {
    input.current_token_start()
}

pub(super) fn expecting(what: &'static str) -> StrContext {
    StrContext::Expected(StrContextValue::Description(what))
}

/// Ends the parse here, with the error that `context` describes.
pub(super) fn refuse<T>(input: &mut Input<'_>, context: StrContext) -> ModalResult<T> {
    cut_err(winnow::combinator::fail).context(context).parse_next(input)
}

pub(super) fn skip_spaces(input: &mut Input<'_>) {
    let spaces = input.len() - input.trim_start().len();
    input.next_slice(spaces);
}

/// Takes `token`, with the white space before it, if it comes next.
pub(super) fn eat(input: &mut Input<'_>, token: &str) -> bool {
    let rest = input.trim_start().strip_prefix(token).map(str::len);
    rest.map(|rest| input.next_slice(input.len() - rest)).is_some()
}

/// Takes `token`, which has to come next.
pub(super) fn expect(input: &mut Input<'_>, token: char) -> ModalResult<()> {
    skip_spaces(input);
    cut_err(token.void()).context(StrContext::Expected(StrContextValue::CharLiteral(token))).parse_next(input)
}

pub(super) fn identifier<'a>(input: &mut Input<'a>) -> ModalResult<&'a str> {
    let first = one_of(|c: char| c.is_alphabetic() || c == '_');
    (first, take_while(0.., |c: char| c.is_alphanumeric() || c == '_' || c == '$')).take().parse_next(input)
}

/// A name with any namespaces, such as `geo::count`.
pub(super) fn qualified_name<'a>(input: &mut Input<'a>) -> ModalResult<&'a str> {
    (opt("::"), separated::<_, _, (), _, _, _, _>(1.., identifier, "::")).take().parse_next(input)
}

pub(super) fn unsigned(input: &mut Input<'_>) -> ModalResult<u64> {
    cut_err(alphanumeric1.verify_map(c_number)).context(expecting("a number")).parse_next(input)
}

pub(super) fn signed(input: &mut Input<'_>) -> ModalResult<i64> {
    let number = (opt(one_of(['+', '-'])), unsigned).verify_map(|(sign, number)| match sign {
        Some('-') => 0i64.checked_sub_unsigned(number),
        _ => number.try_into().ok(),
    });
    cut_err(number).context(expecting("a number that fits in 63 bits")).parse_next(input)
}
