//! Strings and slices that are a pointer and a length, as a language describes them.

use probedex_schema::TypeId;

/// What the pointer of a sequence leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    /// Bytes of text, which need not end in a NUL.
    Text,
    /// Elements, of which the first few are shown.
    Elements,
}

/// One word of a sequence's struct.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word {
    /// What its field is called: the word `len` of `s` becomes `s_len`.
    pub(crate) name: &'static str,
    /// The members that lead to it. One that a struct lacks is passed over, since libraries add and drop wrappers.
    pub(crate) path: &'static [&'static str],
}

/// A struct that points to some elements and says how many there are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SequenceForm {
    pub(crate) holds: Holds,
    /// The pointer, then the length, and then any others that are worth recording.
    pub(crate) words: &'static [Word],
    /// The type of an element, if the pointer's own type does not give it.
    pub(crate) element: Option<TypeId>,
    /// Whether the elements stay as they are during a call, so that its return can take them from its entry.
    pub(crate) is_unchanging: bool,
    /// Whether a subscript is compared with the length.
    pub(crate) checks_bounds: bool,
}
