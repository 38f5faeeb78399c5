//! The table of code, and the four lists that a stretch of code owns. Only Rust reads them.

use super::packed::{Packed, Packer};
use crate::{
    Address, AddressRange, Ban, Changes, CodeWith, Exit, ExitKind, Flow, FlowKind, Refusal, StandIn,
};

/// A stretch of code, as an index gives it. Its lists are decoded on demand.
pub type Code = CodeWith<PackedCodeLists>;

/// The lists of a [`Code`], not yet decoded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PackedCodeLists {
    /// For each, four times its distance from the one before, plus its kind. Then, if it has a target, the
    /// signed distance to that.
    flows: Packed,
    /// For each, its signed offset in the stretch, and a pair of its size and its refusal.
    bans: Packed,
    /// For each, its offset in the stretch, the signed distance of the move, and the changes. Since format 2.
    stand_ins: Option<Packed>,
    /// For each, its signed offset from the stretch, and its kind. Since format 2.
    exits: Option<Packed>,
}

table!(Code in "_code", key 1 {
    address, size, body, refusal, entry_offset, padding, alignment, starts,
    flows = lists.flows,
    bans = lists.bans,
    has_ftrace_site,
    stand_ins = lists.stand_ins,
    return_address,
    exits = lists.exits,
    go_call,
} => Self {
    address, size, body, refusal, entry_offset, padding, alignment, starts, has_ftrace_site, return_address,
    go_call,
    lists: PackedCodeLists { flows, bans, stand_ins, exits },
});

// The kinds of flow.
const BRANCH: u64 = 0;
const JUMP: u64 = 1;
const LEAVE: u64 = 2;
const INDIRECT: u64 = 3;

impl Code {
    /// Stores `flows`, which are in address order, once every instruction is marked.
    pub fn set_flows(&mut self, flows: &[Flow]) {
        let (mut packer, mut previous) = (Packer::with_capacity(flows.len()), self.address);
        for flow in flows {
            let gap = flow.end.offset_from(std::mem::replace(&mut previous, flow.end)) as u64;
            let kind = match flow.kind {
                FlowKind::Branch(_) => BRANCH,
                FlowKind::Jump(_) => JUMP,
                FlowKind::Leave => LEAVE,
                FlowKind::Indirect => INDIRECT,
            };
            packer.push(gap << 2 | kind);
            if let Some(target) = flow.kind.target() {
                packer.push_signed(target.offset_from(flow.end));
            }
        }
        self.lists.flows = packer.finish();
        // No more instructions will be marked, so the bytes after the last mark need not be stored.
        self.starts.truncate(self.starts.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    }

    /// Its jumps and returns, in address order.
    pub fn flows(&self) -> impl Iterator<Item = Flow> {
        let (mut numbers, mut end) = (self.lists.flows.numbers(), self.address);
        std::iter::from_fn(move || {
            let number = numbers.next()?;
            end = end.plus(number >> 2);
            let kind = match number & 3 {
                BRANCH => FlowKind::Branch(end.plus(numbers.next_signed()? as u64)),
                JUMP => FlowKind::Jump(end.plus(numbers.next_signed()? as u64)),
                LEAVE => FlowKind::Leave,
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
        self.lists.bans = packer.finish();
    }

    /// The ranges in it that cannot be probed.
    pub fn bans(&self) -> impl Iterator<Item = Ban> {
        let mut numbers = self.lists.bans.numbers();
        std::iter::from_fn(move || {
            let range =
                AddressRange::sized(self.address.plus(numbers.next_signed()? as u64), numbers.next()?);
            Some(Ban { range, refusal: Refusal::from_code(numbers.next()?)? })
        })
    }

    /// Why `address` cannot be probed. [`Refusal::InitText`] means that nothing else is wrong.
    pub fn refusal_at(&self, address: Address) -> Option<Refusal> {
        self.refusal_among(self.bans(), address)
    }

    /// Stores `stand_ins`.
    pub fn set_stand_ins(&mut self, stand_ins: &[StandIn]) {
        let mut packer = Packer::default();
        for stand_in in stand_ins {
            packer.push(stand_in.refused.offset_from(self.address) as u64);
            packer.push_signed(stand_in.address.offset_from(stand_in.refused));
            packer.push(stand_in.changes.0);
        }
        self.lists.stand_ins = (!stand_ins.is_empty()).then(|| packer.finish());
    }

    /// The instruction that takes the probe for the one at `refused`.
    pub fn stand_in_for(&self, refused: Address) -> Option<StandIn> {
        let mut numbers = self.lists.stand_ins.as_ref()?.numbers();
        let mut stand_ins = std::iter::from_fn(|| {
            let refused = self.address.plus(numbers.next()?);
            let address = refused.plus(numbers.next_signed()? as u64);
            Some(StandIn { refused, address, changes: Changes(numbers.next()?) })
        });
        stand_ins.find(|stand_in| stand_in.refused == refused)
    }

    /// Stores the exits of the function that starts here.
    pub fn set_exits(&mut self, exits: &[Exit]) {
        let mut packer = Packer::with_capacity(2 * exits.len());
        for exit in exits {
            packer.push_signed(exit.address.offset_from(self.address));
            packer.push(exit.kind as u64);
        }
        self.lists.exits = Some(packer.finish());
    }

    /// The exits of the function that starts here, in all its parts, if they are known.
    pub fn exits(&self) -> Option<Vec<Exit>> {
        let (mut numbers, mut exits) = (self.lists.exits.as_ref()?.numbers(), Vec::new());
        while let Some(distance) = numbers.next_signed() {
            let kind = ExitKind::from_code(numbers.next()?)?;
            exits.push(Exit { address: self.address.plus(distance as u64), kind });
        }
        Some(exits)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::format::table::round_trip;
    use crate::{Arch, Register};

    const START: Address = Address(0xffff_ffff_8100_0000);

    fn code() -> Code {
        Code::new(AddressRange::sized(START, 1 << 16), Arch::X86_64)
    }

    /// On either side of the stretch, as a `.cold` part is.
    fn address() -> impl Strategy<Value = Address> {
        any::<i32>().prop_map(|offset| START.plus(offset as u64))
    }

    fn flow_kind() -> impl Strategy<Value = FlowKind> {
        prop_oneof![
            address().prop_map(FlowKind::Branch),
            address().prop_map(FlowKind::Jump),
            Just(FlowKind::Leave),
            Just(FlowKind::Indirect),
        ]
    }

    fn ban() -> impl Strategy<Value = Ban> {
        (address(), 0..100u64, select(Refusal::ALL))
            .prop_map(|(start, size, refusal)| Ban { range: AddressRange::sized(start, size), refusal })
    }

    fn exit() -> impl Strategy<Value = Exit> {
        (address(), select(ExitKind::ALL)).prop_map(|(address, kind)| Exit { address, kind })
    }

    #[test]
    fn a_stand_in_is_found_by_the_refused_instruction_only() {
        let stand_in = |refused, address, changes| StandIn {
            refused: START.plus(refused),
            address: START.plus(address),
            changes,
        };
        let list = [stand_in(8, 3, Changes::MEMORY), stand_in(20, 25, Changes::of(Register(15)))];
        let mut code = code();
        code.set_stand_ins(&list);
        let code = round_trip(&code).unwrap();
        let found = [8, 20, 3].map(|offset| code.stand_in_for(START.plus(offset)));
        assert_eq!(found, [Some(list[0]), Some(list[1]), None]);
    }

    #[test]
    fn unknown_exits_differ_from_no_exits() {
        let mut code = code();
        assert_eq!(round_trip(&code).unwrap().exits(), None);
        code.set_exits(&[]);
        assert_eq!(round_trip(&code).unwrap().exits(), Some(Vec::new()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_lists_come_back(
            flows in btree_map(1..1u64 << 16, flow_kind(), 0..10),
            bans in vec(ban(), 0..5),
            exits in vec(exit(), 0..5),
        ) {
            let flows: Vec<_> = flows.into_iter().map(|(end, kind)| Flow { end: START.plus(end), kind }).collect();
            let mut code = code();
            code.set_flows(&flows);
            code.set_bans(&bans);
            code.set_exits(&exits);
            let code = round_trip(&code).unwrap();
            prop_assert_eq!(code.flows().collect::<Vec<_>>(), flows);
            prop_assert_eq!(code.bans().collect::<Vec<_>>(), bans);
            prop_assert_eq!(code.exits(), Some(exits));
        }
    }
}
