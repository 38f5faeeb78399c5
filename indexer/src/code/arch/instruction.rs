//! What the architectures' decoders say of an instruction.

use probedex_schema::{AddressRange, FlowKind, Refusal};

/// The kernel steps or emulates different instructions for the two kinds of probe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProbeKind {
    Kprobe,
    Uprobe,
}

#[derive(Clone, Copy)]
pub(crate) struct Instruction {
    /// From the start of the bytes that are decoded.
    pub(crate) offset: usize,
    pub(crate) length: usize,
    pub(crate) flow: Option<FlowKind>,
    pub(crate) refusal: Option<Refusal>,
}

/// An instruction, as far as the frame is concerned.
pub(crate) struct FrameStep {
    pub(crate) range: AddressRange,
    pub(crate) flow: Option<FlowKind>,
    pub(crate) is_call: bool,
    /// A call does not count, since its return undoes it.
    pub(crate) moves_stack_pointer: bool,
    pub(crate) moves_frame_pointer: bool,
}

/// The signed field of `width` bits from bit `low` on.
pub(crate) fn signed_field(word: u32, low: u32, width: u32) -> i64 {
    ((word << (32 - low - width)) as i32 >> (32 - width)).into()
}
