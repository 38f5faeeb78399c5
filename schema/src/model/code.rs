//! What is known of the instructions: where they start, where they jump, and which are refused.

use crate::format::packed::{Packed, Packer, split};
use crate::{Address, AddressRange, Arch, InstanceId, Refusal, ReturnAddress, StandIn};

record! {
    /// A stretch of code that is decoded as one: a function, or one part of a function.
    pub struct Code in "_code", key 1 {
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
        // One bit for each multiple of `alignment`, set where an instruction starts.
        alignment: u32,
        starts: Vec<u8>,
        flows: Packed,
        bans: Packed,
        /// Whether ftrace can hook it, which an fprobe needs. A program's code has `None`. Since format 2.
        pub has_ftrace_site: Option<bool>,
        stand_ins: Option<Packed>,
        /// Whether a return probe is safe on the program's function that starts here. Since format 2.
        pub return_address: Option<ReturnAddress>,
        // That function's exits, each as its distance from `address` and its kind. Since format 2.
        pub(crate) exits: Option<Packed>,
    }
}

/// A range of instructions that cannot be probed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ban {
    /// The addresses.
    pub range: AddressRange,
    /// Why.
    pub refusal: Refusal,
}

/// An instruction after which control may not simply go on.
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
    /// To the target, or on.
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

impl Code {
    /// A stretch in which no instruction is known yet.
    pub fn new(range: AddressRange, arch: Arch) -> Self {
        Self {
            address: range.start,
            size: range.size(),
            body: None,
            refusal: None,
            entry_offset: 0,
            padding: 0,
            alignment: arch.facts().instruction_alignment.into(),
            starts: Vec::new(),
            flows: Packed::default(),
            bans: Packed::default(),
            has_ftrace_site: None,
            stand_ins: None,
            return_address: None,
            exits: None,
        }
    }

    /// Its addresses.
    pub fn range(&self) -> AddressRange {
        AddressRange::sized(self.address, self.size)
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

    #[cold]
    fn make_room(&mut self, byte: usize) {
        let whole = (self.size / u64::from(self.alignment)).div_ceil(8) as usize;
        self.starts.resize(whole.min(byte * 2 + 1024).max(byte + 1), 0);
    }

    /// Whether an instruction starts at `address`.
    pub fn starts_instruction(&self, address: Address) -> bool {
        let (bit, rest) = split(address.offset_from(self.address) as u64, self.alignment.into());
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
        let end_of_code = || self.address.plus(self.size.saturating_sub(self.padding));
        later.find(|&next| self.starts_instruction(next)).unwrap_or_else(end_of_code)
    }

    /// The addresses of its instructions, in order.
    pub fn instructions(&self) -> impl Iterator<Item = Address> {
        let addresses =
            (0..self.starts.len() as u64 * 8).map(|bit| self.address.plus(bit * u64::from(self.alignment)));
        addresses.filter(|&address| self.starts_instruction(address))
    }

    /// Stores `flows`, which are in address order, once every instruction is marked.
    pub fn set_flows(&mut self, flows: &[Flow]) {
        let (mut packer, mut previous) = (Packer::with_capacity(flows.len()), self.address);
        for flow in flows {
            let gap = flow.end.offset_from(std::mem::replace(&mut previous, flow.end)) as u64;
            let (kind, target) = match flow.kind {
                FlowKind::Branch(target) => (0, Some(target)),
                FlowKind::Jump(target) => (1, Some(target)),
                FlowKind::Leave => (2, None),
                FlowKind::Indirect => (3, None),
            };
            packer.push(gap << 2 | kind);
            target.into_iter().for_each(|target| packer.push_signed(target.offset_from(flow.end)));
        }
        self.flows = packer.finish();
        self.starts.truncate(self.starts.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    }

    /// Its jumps and returns, in address order.
    pub fn flows(&self) -> impl Iterator<Item = Flow> {
        let (mut numbers, mut end) = (self.flows.numbers(), self.address);
        std::iter::from_fn(move || {
            let number = numbers.next()?;
            end = end.plus(number >> 2);
            let kind = match number & 3 {
                0 => FlowKind::Branch(end.plus(numbers.next_signed()? as u64)),
                1 => FlowKind::Jump(end.plus(numbers.next_signed()? as u64)),
                2 => FlowKind::Leave,
                _ => FlowKind::Indirect,
            };
            Some(Flow { end, kind })
        })
    }

    /// Stores `bans`. Where they overlap, the earlier in the list gives the reason.
    pub fn set_bans(&mut self, bans: &[Ban]) {
        let mut packer = Packer::default();
        for ban in bans {
            packer.push_signed(ban.range.start.offset_from(self.address));
            packer.push_pair(ban.range.size(), ban.refusal as u64);
        }
        self.bans = packer.finish();
    }

    /// The ranges in it that cannot be probed.
    pub fn bans(&self) -> impl Iterator<Item = Ban> {
        let mut numbers = self.bans.numbers();
        std::iter::from_fn(move || {
            let range =
                AddressRange::sized(self.address.plus(numbers.next_signed()? as u64), numbers.next()?);
            Some(Ban { range, refusal: Refusal::from_code(numbers.next()?)? })
        })
    }

    /// Stores `stand_ins`.
    pub fn set_stand_ins(&mut self, stand_ins: &[StandIn]) {
        self.stand_ins = (!stand_ins.is_empty()).then(|| StandIn::pack(stand_ins, self.address));
    }

    /// The instruction that takes the probe for the one at `refused`.
    pub fn stand_in_for(&self, refused: Address) -> Option<StandIn> {
        StandIn::unpack(self.stand_ins.as_ref()?, self.address).find(|stand_in| stand_in.refused == refused)
    }

    /// Why `address` cannot be probed. [`Refusal::InitText`] means that nothing else is wrong.
    pub fn refusal_at(&self, address: Address) -> Option<Refusal> {
        self.refusal_among(self.bans(), address)
    }

    /// The same, for one who has read its [`bans`](Self::bans) already.
    pub fn refusal_among(&self, mut bans: impl Iterator<Item = Ban>, address: Address) -> Option<Refusal> {
        let whole = self.refusal.filter(|&refusal| refusal != Refusal::InitText);
        let is_padding = address.offset_from(self.address) as u64 >= self.size.saturating_sub(self.padding);
        let boundary = (!self.starts_instruction(address)).then_some(Refusal::InsideInstruction);
        let ban = || bans.find(|ban| ban.range.contains(address)).map(|ban| ban.refusal);
        whole.or(is_padding.then_some(Refusal::Padding)).or(boundary).or_else(ban).or(self.refusal)
    }
}
