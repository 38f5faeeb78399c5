//! Parsing the arguments of a probe.

use winnow::ascii::{alphanumeric1, digit1};
use winnow::combinator::{alt, cut_err, delimited, eof, opt, preceded, repeat, separated, terminated};
use winnow::error::{StrContext, StrContextValue};
use winnow::prelude::*;
use winnow::stream::LocatingSlice;
use winnow::token::{one_of, take_till, take_while};

use super::{PlaceSpec, Span, SyntaxError, c_number, is_identifier};
use crate::fetch::{Element, Fetch, FetchType, Format, Read, Source};
use crate::limits;

type Input<'a> = LocatingSlice<&'a str>;

#[derive(Clone, Debug)]
pub(crate) struct ArgumentSpec {
    pub(crate) name: Option<String>,
    pub(crate) expression: Expression,
    /// The text after `NAME=`.
    pub(crate) text: String,
    pub(crate) span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum Expression {
    Parameters,
    Variables,
    Path(Path),
    /// In the kernel's own syntax.
    Raw(Fetch, Option<FetchType>),
}

#[derive(Clone, Debug)]
pub(crate) struct Path {
    pub(crate) root: Root,
    pub(crate) steps: Vec<(Step, Span)>,
    pub(crate) cast: Option<Cast>,
    pub(crate) user: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Root {
    Variable(String),
    ReturnValue,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Dot(String),
    Arrow(String),
    Index(i64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cast {
    /// `:s`, `:u` or `:x`, which keep the size.
    Format(Format),
    Type(FetchType),
}

fn expecting(what: &'static str) -> StrContext {
    StrContext::Expected(StrContextValue::Description(what))
}

pub(super) fn parse(spec: &str, span: Span) -> Result<ArgumentSpec, SyntaxError> {
    let word = &spec[span.clone()];
    let (name, text) = word
        .split_once('=')
        .filter(|(name, _)| !name.contains('"'))
        .map_or((None, word), |(name, text)| (Some(name), text));
    if let Some(name) = name {
        check_name(name).map_err(|message| SyntaxError::new(span.start..span.start + name.len(), message))?;
    }
    let start = span.end - text.len();
    let mut expression = expression.parse(LocatingSlice::new(text)).map_err(|error| {
        let expected = error.inner().context().find_map(|context| match context {
            StrContext::Expected(what) => Some(what.to_string()),
            _ => None,
        });
        let expected = expected.unwrap_or_else(|| "`->`, `.`, `[`, `:` or the end of the argument".into());
        SyntaxError::new(error.offset()..text.len(), format!("expected {expected}")).shifted(start)
    })?;
    match &mut expression {
        Expression::Parameters | Expression::Variables if name.is_some() => {
            return Err(SyntaxError::new(
                span,
                format!("`{text}` stands for many arguments, so it takes no name"),
            ));
        }
        Expression::Path(path) => {
            path.steps.iter_mut().for_each(|(_, span)| *span = span.start + start..span.end + start)
        }
        _ => {}
    }
    Ok(ArgumentSpec { name: name.map(Into::into), expression, text: text.into(), span })
}

fn check_name(name: &str) -> Result<(), String> {
    match () {
        () if !is_identifier(name) => Err("an argument's name must be a C identifier".into()),
        () if name.len() > limits::ARGUMENT_NAME => {
            Err(format!("an argument's name may have at most {} characters", limits::ARGUMENT_NAME))
        }
        () if limits::RESERVED_NAMES.contains(&name) => {
            Err("the kernel keeps this name for a field of its own".into())
        }
        () => Ok(()),
    }
}

pub(super) fn check_together(arguments: &[ArgumentSpec], place: &PlaceSpec) -> Result<(), SyntaxError> {
    for (position, argument) in arguments.iter().enumerate() {
        let needs_return = match &argument.expression {
            Expression::Path(path) => matches!(path.root, Root::ReturnValue),
            Expression::Raw(fetch, _) => fetch.source == Source::ReturnValue,
            _ => false,
        };
        let problem = match () {
            () if position == limits::ARGUMENTS => {
                format!("a probe may have at most {} arguments", limits::ARGUMENTS)
            }
            () if needs_return && !place.is_return() => {
                "`$retval` needs a return probe; add `%return` to the function".into()
            }
            () if argument.name.is_some()
                && arguments[..position].iter().any(|other| other.name == argument.name) =>
            {
                "an earlier argument has this name".into()
            }
            () => continue,
        };
        return Err(SyntaxError::new(argument.span.clone(), problem));
    }
    Ok(())
}

fn expression(input: &mut Input<'_>) -> ModalResult<Expression> {
    let raw = (|input: &mut Input<'_>| fetch(input, 0), opt(preceded(':', fetch_type)));
    alt((
        terminated("$params", eof).value(Expression::Parameters),
        terminated("$vars", eof).value(Expression::Variables),
        path.map(Expression::Path),
        raw.map(|(fetch, fetch_type)| Expression::Raw(fetch, fetch_type)),
    ))
    .parse_next(input)
}

fn identifier<'a>(input: &mut Input<'a>) -> ModalResult<&'a str> {
    let first = one_of(|c: char| c.is_alphabetic() || c == '_');
    (first, take_while(0.., |c: char| c.is_alphanumeric() || c == '_' || c == '$')).take().parse_next(input)
}

fn unsigned(input: &mut Input<'_>) -> ModalResult<u64> {
    cut_err(alphanumeric1.verify_map(c_number)).context(expecting("a number")).parse_next(input)
}

fn signed(input: &mut Input<'_>) -> ModalResult<i64> {
    let number = (opt(one_of(['+', '-'])), unsigned).verify_map(|(sign, number)| match sign {
        Some('-') => 0i64.checked_sub_unsigned(number),
        _ => number.try_into().ok(),
    });
    cut_err(number).context(expecting("a number that fits in 63 bits")).parse_next(input)
}

fn path(input: &mut Input<'_>) -> ModalResult<Path> {
    let qualified = (opt("::"), separated::<_, _, (), _, _, _, _>(1.., identifier, "::")).take();
    let root =
        alt(("$retval".value(Root::ReturnValue), qualified.map(|name: &str| Root::Variable(name.into()))));
    // Rust's tuple fields are `__0`, `__1`… in the DWARF.
    let member = || {
        let name = alt((identifier.map(String::from), digit1.map(|number| format!("__{number}"))));
        cut_err(name).context(expecting("the name of a member"))
    };
    let step = alt((
        preceded("->", member()).map(Step::Arrow),
        preceded('.', member()).map(Step::Dot),
        delimited('[', signed, cut_err(']').context(expecting("`]`; an index is a constant")))
            .map(Step::Index),
    ));
    let cast = alt((
        terminated(format, winnow::combinator::peek(alt((eof, "@")))).map(Cast::Format),
        fetch_type.map(Cast::Type),
    ));
    let (root, steps, early, cast, late) =
        (root, repeat(0.., step.with_span()), opt("@user"), opt(preceded(':', cast)), opt("@user"))
            .parse_next(input)?;
    Ok(Path { root, steps, cast, user: early.or(late).is_some() })
}

fn format(input: &mut Input<'_>) -> ModalResult<Format> {
    alt(('u'.value(Format::Unsigned), 's'.value(Format::Signed), 'x'.value(Format::Hex))).parse_next(input)
}

fn fetch_type(input: &mut Input<'_>) -> ModalResult<FetchType> {
    let bits = || alt(("8".value(8u8), "16".value(16), "32".value(32), "64".value(64)));
    let small = || digit1.parse_to::<u8>();
    let bitfield =
        ('b', small(), '@', small(), '/', bits()).verify_map(|(_, width, _, offset, _, container)| {
            (width > 0 && u32::from(width) + u32::from(offset) <= container.into())
                .then_some(Element::Bitfield { width, offset, container })
        });
    let element = alt((
        (format, bits()).map(|(format, bits)| Element::Integer(format, bits)),
        bitfield,
        "string".value(Element::String),
        "ustring".value(Element::UserString),
        "symbol".value(Element::Symbol),
        "symstr".value(Element::SymbolString),
        "char".value(Element::Char),
        "%pd".value(Element::DentryName),
        "%pD".value(Element::FileName),
    ));
    let types =
        "a type: u8 to u64, s8 to s64, x8 to x64, string, ustring, symbol, symstr, char, %pd, %pD or bW@O/C";
    let length = digit1
        .verify_map(c_number)
        .verify_map(|length| (1..=limits::ARRAY_LENGTH).contains(&length).then_some(length as u8));
    let length =
        preceded('[', cut_err(terminated(length, ']')).context(expecting("a length from 1 to 64, then `]`")));
    (cut_err(element).context(expecting(types)), opt(length))
        .map(|(element, length)| FetchType { element, length })
        .parse_next(input)
}

fn fetch(input: &mut Input<'_>, depth: usize) -> ModalResult<Fetch> {
    let Some(sign) = opt(one_of(['+', '-']).verify(|_| depth < limits::FETCH_STEPS)).parse_next(input)?
    else {
        return source.map(|source| Fetch { source, reads: Default::default() }).parse_next(input);
    };
    let bracket =
        |bracket| cut_err(bracket).context(StrContext::Expected(StrContextValue::CharLiteral(bracket)));
    let inner = delimited(bracket('('), |input: &mut Input<'_>| fetch(input, depth + 1), bracket(')'));
    let (user, offset, mut fetch) = (opt('u'), unsigned, inner).parse_next(input)?;
    let offset = i64::try_from(offset).unwrap_or(i64::MAX);
    fetch.reads.push(Read { offset: if sign == '-' { -offset } else { offset }, user: user.is_some() });
    Ok(fetch)
}

fn source(input: &mut Input<'_>) -> ModalResult<Source> {
    let word = || take_while(1.., |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    let offset =
        opt(preceded(winnow::combinator::peek(one_of(['+', '-'])), signed)).map(Option::unwrap_or_default);
    let at = alt((
        preceded('+', signed).map(Source::FileOffset),
        preceded(winnow::combinator::peek(digit1), unsigned).map(Source::Address),
        (word(), offset).map(|(name, offset): (&str, _)| Source::Symbol(name.into(), offset)),
    ));
    let text = delimited('"', take_till(0.., |c: char| "\"#:".contains(c) || !c.is_ascii()), '"');
    let immediate = alt((
        text.map(|text: &str| Source::Text(text.into())),
        preceded('-', unsigned).map(|number| Source::Immediate(-i128::from(number))),
        unsigned.map(|number| Source::Immediate(number.into())),
    ));
    let number = || digit1.parse_to::<u32>();
    let sources = alt((
        ('%', word()).take().map(|name: &str| Source::Register(name.into())),
        preceded('@', at),
        preceded('\\', immediate),
        preceded("$stack", opt(number())).map(Source::Stack),
        preceded("$arg", number().verify(|&number| number > 0)).map(Source::Argument),
        "$retval".value(Source::ReturnValue),
        alt(("$comm", "$COMM")).value(Source::Comm),
    ));
    let what = "a variable, $params, $vars, $retval, or a fetch such as %di, +8(%sp), @symbol, $arg1, $stack, $comm or \\5";
    cut_err(sources).context(expecting(what)).parse_next(input)
}
