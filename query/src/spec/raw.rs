//! Parsing the kernel's own syntax for a fetch and for its type.

use winnow::ascii::digit1;
use winnow::combinator::{alt, cut_err, delimited, opt, peek, preceded, terminated};
use winnow::error::{StrContext, StrContextValue};
use winnow::prelude::*;
use winnow::token::{one_of, take_till, take_while};

use super::fetch::{Element, Fetch, FetchType, Format, Read, Source};
use super::input::{BAD_LENGTH, Input, expecting, signed, unsigned};
use super::words::c_number;

pub(super) fn format(input: &mut Input<'_>) -> ModalResult<Format> {
    alt(('u'.value(Format::Unsigned), 's'.value(Format::Signed), 'x'.value(Format::Hex))).parse_next(input)
}

pub(super) fn fetch_type(input: &mut Input<'_>) -> ModalResult<FetchType> {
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
    let types = "a type: u8 to u64, s8 to s64, x8 to x64, string, ustring, symbol, symstr, char, %pd, %pD, bW@O/C, ipv4 or ipv6";
    let lengths = 1..=u64::from(input.state.limits.array_length);
    let length =
        digit1.verify_map(c_number).verify_map(|length| lengths.contains(&length).then_some(length as u8));
    let length = preceded('[', cut_err(terminated(length, ']')).context(BAD_LENGTH));
    (cut_err(element).context(expecting(types)), opt(length))
        .map(|(element, length)| FetchType { element, length })
        .parse_next(input)
}

/// Whether `+OFFSET(` or the like comes next. Any other `+` or `-` is an operator of C.
pub(super) fn is_at_dereference(input: &Input<'_>) -> bool {
    let Some(rest) = input.strip_prefix(['+', '-']) else { return false };
    let number = rest.strip_prefix('u').unwrap_or(rest);
    number.starts_with(|c: char| c.is_ascii_digit())
        && number.trim_start_matches(|c: char| c.is_ascii_alphanumeric()).starts_with('(')
}

/// A fetch, which keeps the text that it was written with.
pub(super) fn raw_fetch(input: &mut Input<'_>) -> ModalResult<Fetch> {
    let (fetch, text) = (|input: &mut Input<'_>| fetch(input, 0)).with_taken().parse_next(input)?;
    Ok(fetch.spelled(text))
}

fn fetch(input: &mut Input<'_>, depth: usize) -> ModalResult<Fetch> {
    let may_nest = depth < input.state.limits.dereferences;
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
    let offset = opt(preceded(peek((one_of(['+', '-']), digit1)), signed)).map(Option::unwrap_or_default);
    let at = alt((
        preceded('+', signed).map(Source::FileOffset),
        preceded(peek(digit1), unsigned).map(Source::Address),
        (word(), offset).map(|(name, offset): (&str, _)| Source::Symbol(name.into(), offset)),
    ));
    let text = delimited(
        '"',
        take_till(0.., |c: char| "\"#:".contains(c) || !c.is_ascii() || c.is_whitespace()),
        '"',
    );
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
        "$current".value(Source::CurrentTask),
        alt(("$comm", "$COMM")).value(Source::Comm),
    ));
    let what = "a variable, a C expression, $params, $vars, $retval, or a fetch such as %di, +8(%sp), @symbol, $arg1, $stack, $comm or \\5";
    cut_err(sources).context(expecting(what)).parse_next(input)
}
