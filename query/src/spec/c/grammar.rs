//! Parsing a C expression, by recursive descent.
//!
//! No parser here takes the white space after what it reads, so that a span ends where its term does.

use winnow::ascii::digit1;
use winnow::combinator::{alt, cut_err};
use winnow::prelude::*;
use winnow::stream::Stream;

use super::literals::{character, number, text};
use super::term::{Builtin, Infix, MemberOf, Prefix, Root, Step, Suffix, Term};
use super::type_name::{TypeName, required_type_name, type_name};
use crate::spec::fetch::Source;
use crate::spec::input::{
    Input, NESTING, OPERATORS, TOO_DEEP, TOO_MANY_OPERATORS, eat, expect, expecting, identifier, position,
    qualified_name, refuse, signed, skip_spaces,
};
use crate::spec::raw::{is_at_dereference, raw_fetch};
use crate::spec::syntax_error::Span;

/// The name of the parameter that has the type of [`Options::with`](crate::Options::with).
pub(crate) const IT: &str = "$it";

const PREFIXES: [(&str, Prefix); 6] = [
    ("+", Prefix::Plus),
    ("-", Prefix::Minus),
    ("~", Prefix::Complement),
    ("!", Prefix::Not),
    ("*", Prefix::Dereference),
    ("&", Prefix::AddressOf),
];

/// A whole expression: all of C's operators but assignment and the comma.
pub(in crate::spec) fn expression(input: &mut Input<'_>) -> ModalResult<Term> {
    let condition = operations(input, 0)?;
    if !eat(input, "?") {
        return Ok(condition);
    }
    let chosen = nested(input, expression)?;
    expect(input, ':')?;
    let other = nested(input, expression)?;
    let span = condition.span().start..position(input);
    Ok(Term::new(Root::Choice(Box::new([condition, chosen, other])), span))
}

/// Runs `parser` one level deeper.
fn nested(input: &mut Input<'_>, parser: fn(&mut Input<'_>) -> ModalResult<Term>) -> ModalResult<Term> {
    if input.state.depth == NESTING {
        return refuse(input, TOO_DEEP);
    }
    input.state.depth += 1;
    let term = parser(input);
    input.state.depth -= 1;
    term
}

fn count_operator(input: &mut Input<'_>) -> ModalResult<()> {
    input.state.operators += 1;
    if input.state.operators > OPERATORS { refuse(input, TOO_MANY_OPERATORS) } else { Ok(()) }
}

/// `++x` would otherwise be read as `+(+x)`, and record a value that C would not give.
fn refuse_increment(input: &mut Input<'_>) -> ModalResult<()> {
    if !["++", "--"].iter().any(|operator| input.trim_start().starts_with(operator)) {
        return Ok(());
    }
    skip_spaces(input);
    refuse(input, expecting("no `++` or `--`, since a probe cannot assign"))
}

/// Operands, joined by operators whose precedence is at least `lowest`.
fn operations(input: &mut Input<'_>, lowest: u8) -> ModalResult<Term> {
    let mut left = operand(input)?;
    loop {
        refuse_increment(input)?;
        let next = Infix::ALL.into_iter().find(|(_, text, _)| input.trim_start().starts_with(text));
        let Some((operator, text, precedence)) = next.filter(|&(.., precedence)| precedence >= lowest) else {
            return Ok(left);
        };
        count_operator(input)?;
        eat(input, text);
        let right = operations(input, precedence + 1)?;
        let span = left.span().start..position(input);
        left = Term::new(Root::Infix(operator, Box::new([left, right])), span);
    }
}

/// A term with any prefix operators and casts.
fn operand(input: &mut Input<'_>) -> ModalResult<Term> {
    refuse_increment(input)?;
    skip_spaces(input);
    let start = position(input);
    let prefix = PREFIXES.into_iter().find(|(text, _)| input.starts_with(text) && !is_at_dereference(input));
    let root = if let Some((text, prefix)) = prefix {
        eat(input, text);
        Root::Prefix(prefix, nested(input, operand)?.into())
    } else if let Some(root) = size_of(input)? {
        root
    } else if let Some(root) = cast(input)? {
        root
    } else {
        let root = primary(input)?;
        let mut term = Term::new(root, start..position(input));
        while let Some(suffix) = suffix(input)? {
            term.suffixes.push(suffix);
        }
        return Ok(term);
    };
    Ok(Term::new(root, start..position(input)))
}

/// Whether an operand can start here, and an operator cannot.
fn is_at_operand(input: &Input<'_>) -> bool {
    let rest = input.trim_start();
    !rest.starts_with("@user")
        && !rest.starts_with("!=")
        && (rest.starts_with("::")
            || rest.starts_with(|c: char| c.is_alphanumeric() || "_$@\\('\"~!".contains(c)))
}

/// `sizeof(TYPE)` or `sizeof OPERAND`. With nothing of the kind after it, the word is a variable of some
/// other language.
fn size_of(input: &mut Input<'_>) -> ModalResult<Option<Root>> {
    let start = input.checkpoint();
    let is_keyword = input.starts_with("sizeof") && identifier(input)? == "sizeof";
    if !is_keyword || !(is_at_operand(input) || input.trim_start().starts_with('*')) {
        input.reset(&start);
        return Ok(None);
    }
    let after_keyword = input.checkpoint();
    if eat(input, "(")
        && let Some(name) = type_name(input)?
        && eat(input, ")")
        && !is_at_suffix(input)
    {
        return Ok(Some(Root::SizeOfType(name)));
    }
    input.reset(&after_keyword);
    Ok(Some(Root::SizeOf(nested(input, operand)?.into())))
}

/// `(TYPE)OPERAND` or `(STRUCT,MEMBER)OPERAND`.
fn cast(input: &mut Input<'_>) -> ModalResult<Option<Root>> {
    let start = input.checkpoint();
    if eat(input, "(")
        && let Some(name) = type_name(input)?
    {
        if eat(input, ",") {
            let member = member_of(input, name)?;
            return Ok(Some(Root::MemberCast(member, nested(input, operand)?.into())));
        }
        if eat(input, ")") && is_cast(input, &name) {
            return Ok(Some(Root::Cast(name, nested(input, operand)?.into())));
        }
        // `(a * b)` also starts like a type, but `(struct a` can be nothing else.
        if name.has_keyword() {
            return expect(input, ')').map(|()| None);
        }
    }
    input.reset(&start);
    Ok(None)
}

/// Whether `(name)`, which has just been read, is a cast. C tells `(u8)-x` from `(count)-x` by knowing which
/// names are types. That is not known yet, so an argument with such a name is parsed both ways.
fn is_cast(input: &mut Input<'_>, name: &TypeName) -> bool {
    let Some(word) = name.as_word() else { return true };
    let rest = input.trim_start();
    let is_doubtful =
        rest.starts_with(['+', '-', '*', '&', '%']) && !rest.starts_with("->") && !rest.starts_with("&&");
    if !is_doubtful {
        return is_at_operand(input);
    }
    input.state.doubtful_name.get_or_insert_with(|| word.into());
    input.state.prefers_casts
}

/// The `MEMBER)` that follows a struct and a comma.
fn member_of(input: &mut Input<'_>, record: TypeName) -> ModalResult<MemberOf> {
    skip_spaces(input);
    let (first, span) = member_name.with_span().parse_next(input)?;
    let mut steps = vec![(Step::Dot(first), span)];
    loop {
        skip_spaces(input);
        let before = input.checkpoint();
        match suffix(input)? {
            None => return expect(input, ')').map(|()| MemberOf { record, steps }),
            Some((Suffix::Step(step @ (Step::Dot(_) | Step::Index(_))), span)) => steps.push((step, span)),
            Some(_) => {
                input.reset(&before);
                return refuse(
                    input,
                    expecting("`.`, `[NUMBER]` or `)`; the member has to lie in the struct itself"),
                );
            }
        }
    }
}

fn primary(input: &mut Input<'_>) -> ModalResult<Root> {
    if eat(input, "(") {
        let inner = nested(input, expression)?;
        return expect(input, ')').map(|()| Root::Group(inner.into()));
    }
    if eat(input, IT) {
        return Ok(Root::Variable(IT.into()));
    }
    match input.chars().next() {
        Some('0'..='9') => number.map(Root::Number).parse_next(input),
        Some('\'') => character.map(Root::Character).parse_next(input),
        Some('"') => text.map(Root::Text).parse_next(input),
        Some(first) if first.is_alphabetic() || first == '_' || input.starts_with("::") => {
            name_or_call(input)
        }
        _ => raw_fetch(input).map(|fetch| match (fetch.source(), fetch.reads()) {
            (Source::ReturnValue, []) => Root::ReturnValue,
            _ => Root::Raw(fetch),
        }),
    }
}

fn name_or_call(input: &mut Input<'_>) -> ModalResult<Root> {
    let start = input.checkpoint();
    let name = cut_err(qualified_name).context(expecting("a name")).parse_next(input)?;
    if !eat(input, "(") {
        return Ok(Root::Variable(name.into()));
    }
    let struct_and_member = |input: &mut Input<'_>| {
        let record = required_type_name(input)?;
        expect(input, ',')?;
        member_of(input, record)
    };
    let builtin = match name {
        "container_of" | "list_entry" | "hlist_entry" | "rb_entry" => {
            let pointer = nested(input, expression)?;
            expect(input, ',')?;
            return Ok(Root::ContainerOf(struct_and_member(input)?, pointer.into()));
        }
        "offsetof" => return struct_and_member(input).map(Root::OffsetOf),
        "this_cpu_ptr" => Builtin::ThisCpuPointer,
        "this_cpu_read" => Builtin::ThisCpuRead,
        "len" => Builtin::Size("len"),
        "cap" => Builtin::Size("cap"),
        "ntohs" | "htons" => Builtin::NetworkOrder(2),
        "ntohl" | "htonl" => Builtin::NetworkOrder(4),
        _ => {
            input.reset(&start);
            let known = "container_of, offsetof, sizeof, this_cpu_ptr, this_cpu_read, ntohs, ntohl, len or cap; \
                         a probe cannot call a function";
            return refuse(input, expecting(known));
        }
    };
    let argument = nested(input, expression)?;
    expect(input, ')').map(|()| Root::Call(builtin, argument.into()))
}

fn is_at_suffix(input: &Input<'_>) -> bool {
    let rest = input.trim_start();
    rest.starts_with(['.', '[']) || rest.starts_with("->")
}

/// `->MEMBER`, `.MEMBER` or `[SUBSCRIPT]`, if one comes next.
fn suffix(input: &mut Input<'_>) -> ModalResult<Option<(Suffix, Span)>> {
    if !is_at_suffix(input) {
        return Ok(None);
    }
    skip_spaces(input);
    let start = position(input);
    let suffix = if eat(input, "->") {
        Suffix::Step(Step::Arrow(member_name(input)?))
    } else if eat(input, ".") {
        Suffix::Step(Step::Dot(member_name(input)?))
    } else {
        eat(input, "[");
        skip_spaces(input);
        let subscript = if is_at_last_number(input) {
            Suffix::Step(Step::Index(signed(input)?))
        } else {
            count_operator(input)?;
            Suffix::Subscript(nested(input, expression)?)
        };
        expect(input, ']')?;
        subscript
    };
    Ok(Some((suffix, start..position(input))))
}

/// Whether all that is left of a subscript is a number with no suffix.
fn is_at_last_number(input: &Input<'_>) -> bool {
    let number = input.strip_prefix(['+', '-']).unwrap_or(input);
    let rest = number.trim_start_matches(|c: char| c.is_ascii_hexdigit() || c == 'x' || c == 'X');
    number.starts_with(|c: char| c.is_ascii_digit()) && rest.trim_start().starts_with(']')
}

fn member_name(input: &mut Input<'_>) -> ModalResult<String> {
    skip_spaces(input);
    // A length reads as a member, and Rust writes it as a call.
    if eat(input, "len()") {
        return Ok("len".into());
    }
    // Rust's tuple fields are `__0`, `__1`… in the DWARF.
    let name = alt((identifier.map(String::from), digit1.map(|number| format!("__{number}"))));
    cut_err(name).context(expecting("the name of a member")).parse_next(input)
}
