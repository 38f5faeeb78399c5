//! The expressions that mean more in Go than in C: a package's variable, and a result that has no name.

use super::setting::{Setting, Suffixes};
use crate::languages::go::names::packages_called;
use crate::reason::Unavailable;
use crate::spec::{Infix, Root, Step, Suffix, Term};
use crate::values::globals::find_global;
use crate::values::go::own_global;
use crate::values::outcome::Outcome;
use crate::values::scopes::find_local;
use crate::values::value::Value;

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
