//! One arm64 instruction, and the classes of encoding that several decoders ask about.
//!
//! The masks follow the tables in the chapter "A64 Instruction Set Encoding" of Arm's architecture manual.

use probedex_schema::{Address, FlowKind};

use crate::code::arch::instruction::signed_field;

pub(crate) const FRAME_POINTER: u32 = 29;
pub(crate) const LINK_REGISTER: u32 = 30;
/// As a base and in a few additions. Elsewhere, register 31 is the zero register.
pub(crate) const STACK_POINTER: u32 = 31;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Word(pub(crate) u32);

/// Each instruction with its offset.
pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = (usize, Word)> {
    (0..).step_by(Word::SIZE).zip(bytes.as_chunks().0.iter().map(|&word| Word(u32::from_le_bytes(word))))
}

impl Word {
    pub(crate) const SIZE: usize = 4;
    pub(crate) const NOP: Self = Self(0xd503_201f);
    /// `b .`, which in a module is a jump that the loader has yet to point to another function.
    pub(crate) const JUMP_TO_ITSELF: Self = Self(0x1400_0000);

    /// The instruction that starts `offset` bytes into `code`.
    pub(crate) fn at(code: &[u8], offset: usize) -> Option<Self> {
        Some(Self(u32::from_le_bytes(*code.get(offset..)?.first_chunk()?)))
    }

    /// Whether its bits under `mask` are `value`.
    pub(crate) fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    /// The unsigned field of `width` bits from bit `low` on.
    pub(crate) fn field(self, low: u32, width: u32) -> u32 {
        self.0 >> low & ((1 << width) - 1)
    }

    pub(crate) fn signed_field(self, low: u32, width: u32) -> i64 {
        signed_field(self.0, low, width)
    }

    /// The register that it writes, or that it stores: `Rd` or `Rt`.
    pub(crate) fn target(self) -> u32 {
        self.field(0, 5)
    }

    /// Its first operand, or the base of its address: `Rn`.
    pub(crate) fn first_source(self) -> u32 {
        self.field(5, 5)
    }

    /// `bl`, and `blr` with its authenticating forms.
    pub(crate) fn is_call(self) -> bool {
        self.is(0xfc00_0000, 0x9400_0000) || self.is(0xfeff_0000, 0xd63f_0000)
    }

    /// `svc`, `hvc`, `smc`, `brk` and the like, or `udf`.
    pub(crate) fn is_trap(self) -> bool {
        self.is(0xff00_0000, 0xd400_0000) || self.is(0xffff_0000, 0)
    }

    /// A load of a general register, other than one such as `ldrsw` that extends a sign to 64 bits.
    pub(crate) fn is_plain_load(self) -> bool {
        self.is(0x0e40_0000, 0x0840_0000)
    }

    /// Any load of a general register.
    pub(crate) fn is_load(self) -> bool {
        self.is_plain_load() || self.is(0x3ec0_0000, 0x3880_0000)
    }

    /// Data processing on general registers, with a constant or without.
    pub(crate) fn is_arithmetic(self) -> bool {
        self.is(0x1c00_0000, 0x1000_0000) || self.is(0x0e00_0000, 0x0a00_0000)
    }

    /// A 64-bit `add` of a constant.
    pub(crate) fn adds_constant(self) -> bool {
        self.is(0xff00_0000, 0x9100_0000)
    }

    /// The register that a `mov` copies. It is an `orr`, or an `add` of 0 where the stack pointer takes part.
    pub(crate) fn copied(self) -> Option<u32> {
        if self.is(0xffe0_ffe0, 0xaa00_03e0) {
            Some(self.field(16, 5))
        } else {
            self.is(0xffff_fc00, 0x9100_0000).then_some(self.first_source())
        }
    }

    /// The base and the offset of a 64-bit `ldr` or `str` that leaves its base as it is.
    pub(crate) fn slot(self) -> Option<(u32, u32)> {
        self.is(0xff80_0000, 0xf900_0000).then_some((self.first_source(), self.field(10, 12) * 8))
    }

    /// Where it leads from `address`, if it is a `b` or a `bl`.
    pub(crate) fn direct_target(self, address: Address) -> Option<Address> {
        self.is(0x7c00_0000, 0x1400_0000).then(|| self.relative(address, 0, 26))
    }

    /// What it does to the flow of control, if it lies at `address`. A call does nothing.
    pub(crate) fn flow(self, address: Address) -> Option<FlowKind> {
        if self == Self::JUMP_TO_ITSELF || self.is(0xffff_0000, 0xd65f_0000) {
            Some(FlowKind::Leave) // ret
        } else if self.is(0xfc00_0000, 0x1400_0000) {
            Some(FlowKind::Jump(self.relative(address, 0, 26))) // b
        } else if self.is(0xff00_0000, 0x5400_0000) || self.is(0x7e00_0000, 0x3400_0000) {
            Some(FlowKind::Branch(self.relative(address, 5, 19))) // b.cond, cbz, cbnz
        } else if self.is(0x7e00_0000, 0x3600_0000) {
            Some(FlowKind::Branch(self.relative(address, 5, 14))) // tbz, tbnz
        } else if self.is(0xfeff_0000, 0xd61f_0000) {
            Some(FlowKind::Indirect) // br
        } else {
            None
        }
    }

    /// `address`, plus the number of instructions in a field.
    fn relative(self, address: Address, low: u32, width: u32) -> Address {
        address.plus((self.signed_field(low, width) * Self::SIZE as i64) as u64)
    }
}
