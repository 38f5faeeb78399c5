//! What the architectures' decoders say of an instruction.

use probedex_schema::{Address, AddressRange, FlowKind, Refusal};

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
    pub(crate) transfer: Option<Transfer>,
    /// A number that it computes all by itself, which may be the address of a function.
    pub(crate) constant: Option<Address>,
    /// Known only for x86 and arm64.
    pub(crate) stack_move: Option<StackMove>,
}

impl Instruction {
    /// Its addresses, if the bytes that are decoded lie at `start`.
    #[inline]
    pub(crate) fn place(&self, start: Address) -> AddressRange {
        AddressRange::sized(start.plus(self.offset as u64), self.length as u64)
    }
}

/// A call, or a jump that may turn out to be a tail call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Transfer {
    pub(crate) target: TransferTarget,
    pub(crate) is_call: bool,
    pub(crate) is_conditional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransferTarget {
    Direct(Address),
    /// Wherever the pointer at this address leads.
    Slot(Address),
    Computed,
}

/// What an instruction does to the stack pointer. A call does nothing, since its return undoes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StackMove {
    /// It makes room for this many bytes, or gives them back if the number is negative.
    Grows(i64),
    /// It takes the stack pointer from the frame pointer, as an epilogue does.
    Released,
    Unknown,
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
