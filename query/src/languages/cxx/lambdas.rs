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
