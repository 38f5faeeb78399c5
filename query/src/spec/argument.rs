//! Parsing the arguments of a probe.

use winnow::ascii::{alphanumeric1, digit1};
use winnow::combinator::{alt, cut_err, delimited, eof, opt, preceded, repeat, separated, terminated};
use winnow::error::{StrContext, StrContextValue};
use winnow::prelude::*;
use winnow::stream::{LocatingSlice, Stateful};
use winnow::token::{one_of, take_till, take_while};

use super::fetch::{Element, Fetch, FetchType, Format, Read, Source};
use super::limits::SpecLimits;
use super::place::PlaceSpec;
use super::syntax_error::{Span, SyntaxError};
use super::words::{c_number, is_identifier};

type Input<'a> = Stateful<LocatingSlice<&'a str>, &'a SpecLimits>;

/// Marks an error in an array's length. Its message has a limit in it, so it cannot be a constant.
const BAD_LENGTH: StrContext = StrContext::Label("length");

/// `[NAME=]EXPRESSION`.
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
    /// `$params`.
    Parameters,
    /// `$vars`.
    Variables,
    Path(PathSpec),
    /// In the kernel's own syntax.
    Raw(Fetch, Option<FetchType>),
}

/// A way from a variable to a value, as C writes it: `file->f_path.dentry->d_iname:string`.
#[derive(Clone, Debug)]
pub(crate) struct PathSpec {
    pub(crate) root: Root,
    pub(crate) steps: Vec<(Step, Span)>,
    pub(crate) cast: Option<Cast>,
    /// `@user`: its pointers lead to the memory of the current process.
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

/// The type that a spec gives a value after a `:`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cast {
    /// `:s`, `:u` or `:x`, which keep the size.
    Format(Format),
    /// A whole type, such as `:u8` or `:string`.
    Type(FetchType),
}

impl Expression {
    pub(super) fn reads_variables(&self) -> bool {
        match self {
            Self::Parameters | Self::Variables => true,
            Self::Path(path) => matches!(path.root, Root::Variable(_)),
            Self::Raw(..) => false,
        }
    }

    pub(super) fn reads_return_value(&self) -> bool {
        match self {
            Self::Parameters | Self::Variables => false,
            Self::Path(path) => matches!(path.root, Root::ReturnValue),
            Self::Raw(fetch, _) => fetch.source == Source::ReturnValue,
        }
    }
}

fn expecting(what: &'static str) -> StrContext {
    StrContext::Expected(StrContextValue::Description(what))
}

pub(super) fn parse(spec: &str, span: Span, limits: &SpecLimits) -> Result<ArgumentSpec, SyntaxError> {
    let word = &spec[span.clone()];
    let (name, text) = word
        .split_once('=')
        .filter(|(name, _)| !name.contains('"'))
        .map_or((None, word), |(name, text)| (Some(name), text));
    if let Some(name) = name {
        check_name(name, limits)
            .map_err(|message| SyntaxError::new(span.start..span.start + name.len(), message))?;
    }
    let start = span.end - text.len();
    let input = Stateful { input: LocatingSlice::new(text), state: limits };
    let mut expression = expression.parse(input).map_err(|error| {
        let expected = error.inner().context().find_map(|context| match context {
            StrContext::Expected(what) => Some(what.to_string()),
            &BAD_LENGTH => Some(format!("a length from 1 to {}, then `]`", limits.array_length)),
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

fn check_name(name: &str, limits: &SpecLimits) -> Result<(), String> {
    if !is_identifier(name) {
        Err("an argument's name must be a C identifier".into())
    } else if name.len() > limits.argument_name {
        Err(format!("an argument's name may have at most {} characters", limits.argument_name))
    } else if limits.reserved_names.contains(&name) {
        Err("the kernel keeps this name for a field of its own".into())
    } else {
        Ok(())
    }
}

/// The rules that an argument can only break together with the place or with other arguments.
pub(super) fn check_together(
    arguments: &[ArgumentSpec],
    place: &PlaceSpec,
    limits: &SpecLimits,
) -> Result<(), SyntaxError> {
    for (position, argument) in arguments.iter().enumerate() {
        let has_its_name = |other: &ArgumentSpec| other.name == argument.name;
        let problem = if position == limits.arguments {
            format!("a probe may have at most {} arguments", limits.arguments)
        } else if argument.expression.reads_return_value() && !place.is_return() {
            "`$retval` needs a return probe; add `%return` to the function".into()
        } else if argument.name.is_some() && arguments[..position].iter().any(has_its_name) {
            "an earlier argument has this name".into()
        } else {
            continue;
        };
        return Err(SyntaxError::new(argument.span.clone(), problem));
    }
    Ok(())
}

fn expression(input: &mut Input<'_>) -> ModalResult<Expression> {
    let raw = ((|input: &mut Input<'_>| fetch(input, 0)).with_taken(), opt(preceded(':', fetch_type)));
    alt((
        terminated("$params", eof).value(Expression::Parameters),
        terminated("$vars", eof).value(Expression::Variables),
        path.map(Expression::Path),
        raw.map(|((fetch, text), fetch_type)| Expression::Raw(fetch.spelled(text), fetch_type)),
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

fn path(input: &mut Input<'_>) -> ModalResult<PathSpec> {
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
    Ok(PathSpec { root, steps, cast, user: early.or(late).is_some() })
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
    let lengths = 1..=u64::from(input.state.array_length);
    let length =
        digit1.verify_map(c_number).verify_map(|length| lengths.contains(&length).then_some(length as u8));
    let length = preceded('[', cut_err(terminated(length, ']')).context(BAD_LENGTH));
    (cut_err(element).context(expecting(types)), opt(length))
        .map(|(element, length)| FetchType { element, length })
        .parse_next(input)
}

fn fetch(input: &mut Input<'_>, depth: usize) -> ModalResult<Fetch> {
    let may_nest = depth < input.state.dereferences;
    let Some(sign) = opt(one_of(['+', '-']).verify(|_| may_nest)).parse_next(input)? else {
        return source.map(Fetch::of).parse_next(input);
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
