//! Whether what a user has written means a given function.

use probedex_schema::LAMBDA_PREFIX;

use super::syntax::{Item, Part, Phrase, Prototype};

/// What a user writes for any lambda.
pub(super) const ANY_LAMBDA: &str = "{lambda}";

/// How well a name fits, the worst first. Only the functions that fit best are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    None,
    /// It leaves out the `const` or `&` of a method, or a namespace or the template arguments of a parameter.
    Shortened,
    Exact,
}

impl Fit {
    fn exact_if(is_same: bool) -> Self {
        if is_same { Self::Exact } else { Self::None }
    }

    /// The worst of what `fit` gives for each pair, if the two lists have one length.
    pub(super) fn of_pairs<A, B>(wanted: &[A], actual: &[B], fit: impl Fn(&A, &B) -> Self) -> Self {
        let pairs = wanted.iter().zip(actual).map(|(wanted, actual)| fit(wanted, actual));
        pairs.fold(Self::exact_if(wanted.len() == actual.len()), Self::min)
    }
}

pub(super) fn of_type(wanted: &Phrase, actual: &Phrase) -> Fit {
    Fit::of_pairs(wanted, actual, |wanted, actual| match (wanted, actual) {
        (Item::Path(wanted), Item::Path(actual)) => of_path(wanted, actual, None),
        (Item::List(wanted), Item::List(actual)) => Fit::of_pairs(wanted, actual, of_type),
        _ => Fit::exact_if(wanted == actual),
    })
}

pub(super) fn of_qualifiers(wanted: &[Item], actual: &[Item]) -> Fit {
    if wanted.len() < actual.len() && wanted.iter().all(|qualifier| actual.contains(qualifier)) {
        Fit::Shortened
    } else {
        Fit::exact_if(wanted == actual)
    }
}

pub(super) fn of_prototype(wanted: &Prototype, actual: &Prototype) -> Fit {
    Fit::of_pairs(&wanted.parameters, &actual.parameters, of_type)
        .min(of_qualifiers(&wanted.qualifiers, &actual.qualifiers))
}

fn of_part(wanted: &Part, actual: &Part) -> Fit {
    if wanted.name != actual.name {
        return Fit::None;
    }
    let arguments = match (&wanted.arguments, &actual.arguments) {
        // The index has cut the name short.
        (Some(_), Some(actual)) if *actual == [[Item::sign("...")]] => Fit::Shortened,
        (Some(wanted), Some(actual)) => Fit::of_pairs(wanted, actual, of_type),
        (None, Some(_)) => Fit::Shortened,
        (wanted, _) => Fit::exact_if(wanted.is_none()),
    };
    arguments.min(match (&wanted.prototype, &actual.prototype) {
        (Some(wanted), Some(actual)) => of_prototype(wanted, actual),
        (wanted, _) => Fit::exact_if(wanted.is_none()),
    })
}

/// `held_by` is the variable that holds the innermost lambda of `actual`, and can stand for that. The lambdas around
/// that one can be left out.
pub(super) fn of_path(wanted: &[Part], actual: &[Part], held_by: Option<&str>) -> Fit {
    let is_whole = wanted.first().is_some_and(|first| first.name.is_empty());
    let (mut actual, mut fit, mut is_in_lambda) = (actual.iter().rev(), Fit::Exact, false);
    for wanted in wanted[usize::from(is_whole)..].iter().rev() {
        loop {
            let Some(part) = actual.next() else { return Fit::None };
            let is_lambda = part.name.starts_with(LAMBDA_PREFIX);
            let is_other_name =
                wanted.name == ANY_LAMBDA || !is_in_lambda && held_by == Some(wanted.name.as_str());
            let own = if is_lambda && is_other_name { Fit::Exact } else { of_part(wanted, part) };
            let can_be_left_out = is_lambda && is_in_lambda;
            is_in_lambda |= is_lambda;
            if own != Fit::None {
                fit = fit.min(own);
                break;
            } else if !can_be_left_out {
                return Fit::None;
            }
        }
    }
    match actual.next() {
        None => fit,
        Some(_) if is_whole => Fit::None,
        Some(_) => Fit::Shortened,
    }
}

#[cfg(test)]
mod tests {
    use super::super::syntax::parse_function;
    use super::*;

    #[test]
    fn a_name_can_be_shortened_but_not_changed() {
        for (wanted, actual, expected) in [
            ("a::f(a::X)", "a::f(a::X)", Fit::Exact),
            ("a::f(X)", "a::f(a::X)", Fit::Shortened),
            ("a::f(::X)", "a::f(a::X)", Fit::None),
            ("f(Box)", "f(Box<int>)", Fit::Shortened),
            ("f(Box<long>)", "f(Box<int>)", Fit::None),
            ("f(tuple<int>)", "f(tuple<int, int>)", Fit::None),
            ("f(int)", "f(int, ...)", Fit::None),
            ("f(char*)", "f(char const*)", Fit::None),
            ("f()", "f() const &", Fit::Shortened),
            ("f() &&", "f() const &", Fit::None),
            ("operator<", "operator<<", Fit::None),
            ("main::add::operator()", "main::{lambda:4}::operator()", Fit::Exact),
            ("main::add::operator()", "main::{lambda:3}::{lambda:4}::operator()", Fit::Exact),
            ("main::{lambda}::operator()", "main::{lambda:4}::operator()", Fit::Exact),
            ("main::{lambda:3}::operator()", "main::{lambda:3}::{lambda:4}::operator()", Fit::None),
            ("f(int)::{lambda#1}::operator()", "f(long)::{lambda()#1}::operator()() const", Fit::None),
        ] {
            let [a, b] = [wanted, actual].map(|text| parse_function(text).expect(text));
            assert_eq!(of_path(&a, &b, Some("add")), expected, "{wanted} for {actual}");
        }
    }
}
