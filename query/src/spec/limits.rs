//! What a back end tells the parser, so that a spec that it could never take fails as a syntax error.

/// A back end's bounds on the parts of a spec.
#[derive(Clone, Copy, Debug)]
pub struct SpecLimits {
    /// The characters of an event's or a group's name.
    pub event_name: usize,
    /// The characters of an argument's name.
    pub argument_name: usize,
    /// The names that no argument may have.
    pub reserved_names: &'static [&'static str],
    /// The arguments of a spec.
    pub arguments: usize,
    /// The `N` of a type such as `:u8[N]`.
    pub array_length: u8,
    /// How deep `+OFFSET(…)` may nest.
    pub dereferences: usize,
}

impl SpecLimits {
    /// For text that no back end has a say in.
    pub(crate) const NONE: Self = Self {
        event_name: usize::MAX,
        argument_name: usize::MAX,
        reserved_names: &[],
        arguments: usize::MAX,
        array_length: u8::MAX,
        dereferences: 0,
    };
}
