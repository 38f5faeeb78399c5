//! The form in which a language describes its closures.

/// How the body of a closure reaches what it has captured: as the members of one of its parameters.
#[derive(Clone, Copy)]
pub(crate) struct Closure {
    /// The position of the parameter that is the closure, or that points to it.
    pub(crate) position: u32,
    /// The name of the variable that a member has captured, from the member's own.
    pub(crate) name_of: fn(&str) -> Option<&str>,
}
