//! Lambdas. The body of one is the `operator()` of a class whose members are the captures.

use probedex_schema::{Declaration, LAMBDA_PREFIX, Variable, split_scope};

/// GCC's name for the pointer to the lambda itself. clang calls it `this`, which the source means otherwise.
pub(crate) const CLOSURE: &str = "__closure";

/// How the body of a lambda reaches what it has captured: as the members of one of its parameters.
#[derive(Clone, Copy)]
pub(crate) struct Closure {
    /// The position of the parameter that is the closure, or that points to it.
    pub(crate) position: u32,
    /// The name of the variable that a member has captured, from the member's own.
    pub(crate) name_of: fn(&str) -> Option<&str>,
}

/// Whether `function` is the body of a lambda.
pub(crate) fn is_lambda(function: &Declaration) -> bool {
    function.name.starts_with("operator()")
        && function.scope.as_deref().is_some_and(|scope| split_scope(scope).1.starts_with(LAMBDA_PREFIX))
}

/// Whether a lambda is part of `name`, in its scope or among its template's arguments. The index and the
/// demangler write one in braces, GCC writes `<lambda(int)>`, and clang `(lambda at a.cpp:3:14)`.
pub(super) fn mentions_lambda(name: &str) -> bool {
    ["{lambda", "<lambda(", "(lambda at "].iter().any(|spelling| name.contains(spelling))
}

/// How `function`, which has these `variables`, reaches its captures if it is the body of a lambda.
pub(crate) fn closure(function: &Declaration, variables: &[Variable]) -> Option<Closure> {
    let first = variables.first().filter(|first| first.parameter && is_lambda(function))?;
    let name_of: fn(&str) -> Option<&str> = match first.name.as_str() {
        // GCC calls the member for `count` `__count`.
        CLOSURE => |member| member.strip_prefix("__"),
        "this" => |member| Some(member),
        _ => return None,
    };
    Some(Closure { position: first.position, name_of })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_word_alone_is_no_lambda() {
        let names =
            ["main::{lambda:4}::operator()", "run<main()::<lambda(int)> >", "run<(lambda at a.cpp:3:14)>"];
        assert!(names.into_iter().all(super::mentions_lambda));
        assert!(!["Ridge::set_lambda", "lambda::Handler::run"].into_iter().any(super::mentions_lambda));
    }
}
