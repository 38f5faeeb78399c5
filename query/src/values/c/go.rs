//! The expressions that mean more in Go than in C: a package's variable, `len`, a subscript of a slice, and the
//! comparison of a string.

use probedex_schema::{BinaryOp, Expr, Numeric};

use super::numbers::INT;
use super::setting::{Computed, Setting};
use crate::languages::go::names::packages_called;
use crate::languages::go::types::{Sequence, sequence_of};
use crate::reason::Unavailable;
use crate::spec::{Infix, Root, Span, Step, Suffix, Term};
use crate::values::globals::find_global;
use crate::values::go::own_global;
use crate::values::outcome::{Outcome, mismatch};
use crate::values::path::Walk;
use crate::values::scopes::find_local;
use crate::values::value::Value;

type Suffixes<'t> = &'t [(Suffix, Span)];

/// The text of `term` up to its last name, and what follows that. C reads the path `example.com/go-shop/cart`
/// as members, divisions and a subtraction.
fn as_path(term: &Term) -> Option<(String, Suffixes<'_>)> {
    match &term.root {
        Root::Variable(name) => Some((name.clone(), &term.suffixes)),
        Root::Infix(sign @ (Infix::Divide | Infix::Subtract), operands) => {
            let ((mut text, members), (last, rest)) = (as_path(&operands[0])?, as_path(&operands[1])?);
            for (member, _) in members {
                let Suffix::Step(Step::Dot(name)) = member else { return None };
                text = format!("{text}.{name}");
            }
            Some((format!("{text}{}{last}", if *sign == Infix::Divide { '/' } else { '-' }), rest))
        }
        _ => None,
    }
}

/// The variable that `term` starts with, if that is a package's, and the rest of the term. `io.EOF`,
/// `net/http.DefaultClient` and `http.DefaultClient` are such variables.
pub(super) fn package_variable<'t>(
    setting: Setting<'_>,
    term: &'t Term,
) -> Outcome<Option<(Value, Suffixes<'t>)>> {
    let Setting { context, target, .. } = setting;
    let is_hidden = matches!(&term.root, Root::Variable(name) if find_local(context, name).is_some());
    if is_hidden || !context.site.is_in_go() {
        return Ok(None);
    }
    let Some((package, [(Suffix::Step(Step::Dot(name)), _), rest @ ..])) = as_path(term) else {
        return Ok(None);
    };
    if let Some(value) = find_global(context, &format!("{package}.{name}"))? {
        return Ok(Some((value, rest)));
    }
    // The site's own package can have a variable of that name.
    if own_global(context, &package)?.is_some() {
        return Ok(None);
    }
    let mut found = Vec::new();
    for path in packages_called(target, &package)? {
        let whole = format!("{path}.{name}");
        found.extend(find_global(context, &whole)?.map(|value| (whole, value)));
    }
    if let [(first, _), (second, _), ..] = &found[..] {
        return Err(
            Unavailable::Ambiguous(format!("several variables have that name: {first}, {second}")).into()
        );
    }
    Ok(found.pop().map(|(_, value)| (value, rest)))
}

/// The name of the result that `~operand` means. Go's own tools call `ret0` `~r0`.
pub(super) fn unnamed_result(setting: Setting<'_>, operand: &Term) -> Option<String> {
    let Root::Variable(name) = &operand.root else { return None };
    let number: u32 = name.strip_prefix('r')?.parse().ok()?;
    (setting.context.site.is_in_go() && find_local(setting.context, name).is_none())
        .then(|| format!("ret{number}"))
}

fn member(setting: Setting<'_>, whole: Value, name: &str) -> Outcome<Value> {
    Walk::new(setting.context, setting.user).step(whole, &Step::Dot(name.into()), None)
}

fn kind_of(setting: Setting<'_>, value: &Value) -> Outcome<Option<Sequence>> {
    let found = value.type_id.map(|id| setting.target.stripped_type(id)).transpose()?.flatten();
    Ok(found.map(|found| sequence_of(setting.target, &found)).transpose()?.flatten())
}

/// The pointer to the elements of `container` if it is a string or a slice, and otherwise `container`.
pub(super) fn elements(setting: Setting<'_>, container: Value) -> Outcome<Value> {
    match kind_of(setting, &container)? {
        Some(kind) => member(setting, container, kind.members()[0]),
        None => Ok(container),
    }
}

/// `len(value)` or `cap(value)`, as `name` says.
pub(super) fn size(setting: Setting<'_>, value: Value, name: &str) -> Outcome<Value> {
    match kind_of(setting, &value)? {
        Some(kind) if kind.members().contains(&name) => member(setting, value, name),
        _ => mismatch(format!("{name}() takes a Go slice{}", if name == "len" { " or string" } else { "" })),
    }
}

/// Whether `value` is `text`, or `None` unless it is a Go string. No byte past its length is read.
pub(super) fn is_text(setting: Setting<'_>, value: &Value, text: &[u8]) -> Outcome<Option<Computed>> {
    if kind_of(setting, value)? != Some(Sequence::String) {
        return Ok(None);
    }
    let (arch, bits) = (setting.target.arch(), setting.word_bits().into());
    let word = |name| {
        Outcome::Ok(member(setting, value.clone(), name)?.storage.and_then(|part| part.expr(bits, arch)))
    };
    let (start, length) = match (word("str")?, word("len")?) {
        (Ok(start), Ok(length)) => (start, length),
        (Err(reason), _) | (_, Err(reason)) => return Ok(Some(Err(reason))),
    };
    let equals = |own, number| Expr::binary(BinaryOp::Equal, Numeric::U64, own, Expr::Constant(number));
    let (mut all, mut done) = (equals(length, text.len() as u64), 0);
    while done < text.len() {
        let run = &text[done..done + (1 << (text.len() - done).min(arch.word_size.into()).ilog2())];
        let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        let number = if arch.big_endian { run.iter().fold(0, push) } else { run.iter().rfold(0, push) };
        let own = start.clone().plus(done as i64).load(run.len() as u8, false);
        (all, done) = (Expr::binary(BinaryOp::LogicalAnd, INT, all, equals(own, number)), done + run.len());
    }
    Ok(Some(Ok(all)))
}
