//! What each architecture's decoder here is given, and what it reports.

use probedex_schema::Address;

/// An instruction that is not decoded yet.
#[derive(Clone, Copy)]
pub(super) struct Encoded<'a> {
    pub(super) address: Address,
    pub(super) bytes: &'a [u8],
}

/// What the instructions before an indirect jump show of its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum JumpSource {
    /// It is made as only that of a `switch` is, mostly by adding an offset from a table to a base.
    Sum,
    /// It is loaded from the table of pointers at this address.
    Table(Address),
    /// They show nothing.
    Unknown,
}

/// What a piece of code does with the stack, beyond what any function does.
#[derive(Clone, Copy, Default)]
pub(super) struct StackUses {
    /// Its call-frame information says that it has no caller, somewhere.
    pub(super) lacks_caller: bool,
    /// Its first instruction runs on the stack as a call leaves it.
    pub(super) starts_like_a_call: bool,
    /// Nothing says where its return address is at some instruction, so a use of it could be missed.
    pub(super) is_undescribed: bool,
    pub(super) reads_return_address: bool,
    /// It follows frame pointers, which lead to the return addresses of its callers.
    pub(super) walks_frames: bool,
    pub(super) switches_stacks: bool,
    /// It calls one of the functions that were asked about.
    pub(super) calls_watched: bool,
}
