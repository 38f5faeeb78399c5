//! What kind of probe a spec gets.

use super::definition::ProbeKind;

/// The mechanism, and when it fires.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    pub(crate) kind: ProbeKind,
    /// Whether it fires as the function returns, as a return probe or on the return instructions.
    pub(crate) is_return: bool,
    pub(crate) at_boot: bool,
    /// See [`Options::computes`](crate::Options::computes).
    pub(crate) computes: bool,
    pub(crate) marks_faults: bool,
}
