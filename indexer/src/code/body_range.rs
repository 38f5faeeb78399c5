//! All that is known here of the debuginfo: where the bodies of functions lie.

use probedex_schema::AddressRange;

/// One range of a body's code. `B` names the body.
#[derive(Clone, Copy)]
pub(crate) struct BodyRange<'a, B> {
    pub(crate) range: AddressRange,
    pub(crate) body: B,
    /// All the ranges of that body.
    pub(crate) siblings: &'a [AddressRange],
}
