//! The names that functions go by, as a search sees them.

/// What all the names that a search wants have in common. The glob `vfs_*read` has the prefix `vfs_`, and
/// can take `read` as its needle.
#[derive(Clone, Copy, Debug, Default)]
pub struct NameClues<'a> {
    /// Their start.
    pub prefix: &'a str,
    /// Whether namespaces or classes can come before `prefix`.
    pub in_any_scope: bool,
    /// Text that each of them contains.
    pub needle: &'a str,
    /// Whether they have a body that can take a probe, now or at boot.
    pub probeable: bool,
}

/// What a name stands for. Several of these can hold at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NameUses {
    /// It is the qualified name of a [`Declaration`](crate::Declaration).
    pub source: bool,
    /// It is a symbol whose function has another name: an alias, a clone or a mangled name.
    pub symbol: bool,
    /// It has a body whose entry can be probed.
    pub probeable: bool,
    /// It has a body whose entry can be probed during start-up only.
    pub probeable_at_boot: bool,
}
