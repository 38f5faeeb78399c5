//! What is known of the instructions: where they start, where they jump, and which take no probe.

use crate::{Address, AddressRange, Arch, GoCall, InstanceId, Refusal, ReturnAddress};

/// A stretch of code that is decoded as one: a function, or one part of a function such as `foo.cold`.
/// [`Code`](crate::Code) is the form that an index gives.
#[derive(Clone, Debug, PartialEq)]
pub struct CodeWith<L> {
    /// Its first address.
    pub address: Address,
    /// Its bytes, up to the next stretch.
    pub size: u64,
    /// The body that it belongs to.
    pub body: Option<InstanceId>,
    /// Why none of it can be probed.
    pub refusal: Option<Refusal>,
    /// Bytes from the start to where a probe on the function belongs (POWER's local entry).
    pub entry_offset: u32,
    /// The bytes at its end that belong to no function.
    pub padding: u64,
    /// Whether ftrace can hook it, which an fprobe needs. A program's code has `None`. Since format 2.
    pub has_ftrace_site: Option<bool>,
    /// Whether a return probe is safe on the program's function that starts here. Since format 2.
    pub return_address: Option<ReturnAddress>,
    /// How the Go function that starts here is called. Since format 2.
    pub go_call: Option<GoCall>,
    /// Every instruction starts at a multiple of this, counted from `address`.
    pub(crate) alignment: u32,
    /// One bit for each such multiple, set where an instruction starts.
    pub(crate) starts: Vec<u8>,
    /// Its [`Flow`]s, [`Ban`]s, [`StandIn`](crate::StandIn)s and [`Exit`](crate::Exit)s.
    pub(crate) lists: L,
}

/// A range of instructions that cannot be probed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ban {
    /// The addresses.
    pub range: AddressRange,
    /// Why.
    pub refusal: Refusal,
}

/// A jump or a return: an instruction after which the next one may not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    /// The address after the instruction.
    pub end: Address,
    /// Where control goes.
    pub kind: FlowKind,
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowKind {
    /// To the target, or else to the next instruction.
    Branch(Address),
    /// To the target.
    Jump(Address),
    /// Out of the function.
    Leave,
    /// To a place that is computed at run time.
    Indirect,
}

impl FlowKind {
    /// Where it jumps to, if that is known.
    pub fn target(self) -> Option<Address> {
        match self {
            Self::Branch(target) | Self::Jump(target) => Some(target),
            _ => None,
        }
    }
}

/// No architecture has an instruction of more bytes.
const LONGEST_INSTRUCTION: u64 = 15;

impl<L: Default> CodeWith<L> {
    /// A stretch in which no instruction is known yet.
    pub fn new(range: AddressRange, arch: Arch) -> Self {
        Self {
            address: range.start,
            size: range.size(),
            body: None,
            refusal: None,
            entry_offset: 0,
            padding: 0,
            has_ftrace_site: None,
            return_address: None,
            go_call: None,
            alignment: arch.facts().instruction_alignment.into(),
            starts: Vec::new(),
            lists: L::default(),
        }
    }
}

impl<L> CodeWith<L> {
    /// Its addresses.
    pub fn range(&self) -> AddressRange {
        AddressRange::sized(self.address, self.size)
    }

    /// Its addresses, without the padding after it.
    pub fn unpadded(&self) -> AddressRange {
        AddressRange::sized(self.address, self.size.saturating_sub(self.padding))
    }

    /// Records that an instruction starts `offset` bytes in.
    #[inline]
    pub fn mark_instruction(&mut self, offset: usize) {
        let bit = offset >> self.alignment.trailing_zeros();
        if self.starts.len() <= bit / 8 {
            self.make_room(bit / 8);
        }
        self.starts[bit / 8] |= 1 << (bit % 8);
    }

    /// Grows `starts` in steps, because a damaged symbol can claim a size far beyond its code.
    #[cold]
    fn make_room(&mut self, byte: usize) {
        let whole = (self.size / u64::from(self.alignment)).div_ceil(8) as usize;
        self.starts.resize(whole.min(byte * 2 + 1024).max(byte + 1), 0);
    }

    /// Whether an instruction starts at `address`.
    pub fn starts_instruction(&self, address: Address) -> bool {
        let (offset, alignment) =
            (address.offset_from(self.address) as u64, u64::from(self.alignment.max(1)));
        let (bit, rest) = (offset / alignment, offset % alignment);
        rest == 0 && self.starts.get((bit / 8) as usize).is_some_and(|byte| byte & 1 << (bit % 8) != 0)
    }

    /// The start of the last instruction that starts before `address`.
    pub fn instruction_before(&self, address: Address) -> Option<Address> {
        let mut earlier = (1..=LONGEST_INSTRUCTION).map(|distance| address.plus(distance.wrapping_neg()));
        earlier.find(|&start| self.starts_instruction(start))
    }

    /// The address after the instruction at `start`.
    pub fn instruction_end(&self, start: Address) -> Address {
        let mut later = (1..=LONGEST_INSTRUCTION).map(|distance| start.plus(distance));
        let end_of_code = || self.unpadded().end;
        later.find(|&next| self.starts_instruction(next)).unwrap_or_else(end_of_code)
    }

    /// The addresses of its instructions, in order.
    pub fn instructions(&self) -> impl Iterator<Item = Address> {
        let addresses =
            (0..self.starts.len() as u64 * 8).map(|bit| self.address.plus(bit * u64::from(self.alignment)));
        addresses.filter(|&address| self.starts_instruction(address))
    }

    /// Why `address` cannot be probed, given the stretch's `bans`. [`Refusal::InitText`] is the last reason
    /// to be considered, so it means that a probe at boot would work.
    pub fn refusal_among(&self, mut bans: impl Iterator<Item = Ban>, address: Address) -> Option<Refusal> {
        if self.refusal.is_some_and(|refusal| refusal != Refusal::InitText) {
            self.refusal
        } else if address.offset_from(self.address) as u64 >= self.unpadded().size() {
            Some(Refusal::Padding)
        } else if !self.starts_instruction(address) {
            Some(Refusal::InsideInstruction)
        } else {
            bans.find(|ban| ban.range.contains(address)).map(|ban| ban.refusal).or(self.refusal)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sixteen bytes at 0x100: instructions at 0, 1, 4 and 9, and then six bytes of padding.
    fn code() -> CodeWith<()> {
        let mut code = CodeWith::new(AddressRange::sized(Address(0x100), 16), Arch::X86_64);
        [0, 1, 4, 9].into_iter().for_each(|offset| code.mark_instruction(offset));
        CodeWith { padding: 6, ..code }
    }

    #[test]
    fn instructions_are_found_from_their_neighbours() {
        let code = code();
        assert_eq!(code.instructions().collect::<Vec<_>>(), [0x100, 0x101, 0x104, 0x109].map(Address));
        assert_eq!(code.instruction_before(Address(0x109)), Some(Address(0x104)));
        assert_eq!(code.instruction_before(Address(0x100)), None);
        assert_eq!(code.instruction_end(Address(0x101)), Address(0x104));
        assert_eq!(code.instruction_end(Address(0x109)), Address(0x10a));
    }

    #[test]
    fn the_widest_reason_wins_and_init_text_comes_last() {
        use Refusal::{BugTrap, InitText, InsideInstruction, Noinstr, Padding};
        let ban = Ban { range: AddressRange::sized(Address(0x104), 5), refusal: BugTrap };
        let cases = [
            (None, 0x101, None),
            (None, 0x104, Some(BugTrap)),
            (None, 0x105, Some(InsideInstruction)),
            (None, 0x10a, Some(Padding)),
            (Some(Noinstr), 0x104, Some(Noinstr)),
            (Some(InitText), 0x104, Some(BugTrap)),
            (Some(InitText), 0x101, Some(InitText)),
        ];
        for (refusal, address, expected) in cases {
            let code = CodeWith { refusal, ..code() };
            assert_eq!(code.refusal_among([ban].into_iter(), Address(address)), expected, "{address:#x}");
        }
    }
}
