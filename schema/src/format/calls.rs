//! The table of the call graph.

use super::SqlPart;
use super::fields::split;
use super::packed::{Packed, Packer};
use crate::{Address, Call, CallKind, CallNodeId, CallNodeWith, FileId};

/// A node of the call graph, as an index gives it. Its calls are decoded on demand.
pub type CallNode = CallNodeWith<PackedCalls>;

const TAIL: u64 = 1;
const CONDITIONAL: u64 = 2;
const PATCHED: u64 = 4;
const KINDS: u64 = 8;

/// The calls of a [`CallNode`], not yet decoded.
///
/// Each is a pair of numbers. The first has the file's id plus 1 and the line, or is 0. The second has the
/// callee, the offset in the node and the kind. The line and the offset have the smallest radix that holds
/// them in all these calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PackedCalls {
    line_radix: u64,
    offset_radix: u64,
    pairs: Option<Packed>,
}

table!(CallNode in "_call_graph", key 1, indexed [name] {
    id, object, name, address, address_taken, exported, first_caller, last_caller,
    lines = calls.line_radix,
    offsets = calls.offset_radix,
    calls = calls.pairs,
} => Self {
    id, object, name, address, address_taken, exported, first_caller, last_caller,
    calls: PackedCalls { line_radix: lines, offset_radix: offsets, pairs: calls },
});

impl PackedCalls {
    /// Packs the `calls` of the node that starts at `start`. They are in address order.
    pub fn new(start: Address, calls: &[Call]) -> Self {
        let Some(last) = calls.last() else { return Self::default() };
        let offset_radix = last.address.offset_from(start) as u64 + 1;
        let last_line = calls.iter().filter_map(|call| Some(call.line?.1)).max();
        let line_radix = u64::from(last_line.unwrap_or(0)) + 1;
        let pairs = Packer::with_reused(|packer| {
            for &Call { address, callee, kind, line } in calls {
                let source =
                    line.map_or(0, |(file, line)| (u64::from(file.0) + 1) * line_radix + u64::from(line));
                let kind = (u64::from(kind.is_tail) * TAIL)
                    | (u64::from(kind.is_conditional) * CONDITIONAL)
                    | (u64::from(kind.is_patched) * PATCHED);
                let offset = address.offset_from(start) as u64;
                packer.push_pair(source, (u64::from(callee.0) * offset_radix + offset) * KINDS + kind);
            }
            packer.finish()
        });
        Self { line_radix, offset_radix, pairs: Some(pairs) }
    }
}

impl CallNode {
    /// The calls that it makes, in address order.
    pub fn calls(&self) -> impl Iterator<Item = Call> {
        let pairs = self.calls.pairs.iter().flat_map(|pairs| pairs.numbers().pairs());
        pairs.map(|(source, number)| {
            let (file, line) = split(source, self.calls.line_radix);
            let (number, kind) = split(number, KINDS);
            let (callee, offset) = split(number, self.calls.offset_radix);
            Call {
                address: self.address.unwrap_or_default().plus(offset),
                callee: CallNodeId(callee as u32),
                kind: CallKind {
                    is_tail: kind & TAIL != 0,
                    is_conditional: kind & CONDITIONAL != 0,
                    is_patched: kind & PATCHED != 0,
                },
                line: file.checked_sub(1).map(|file| (FileId(file as u32), line as u32)),
            }
        })
    }
}

/// [`CallNode::calls`] in SQL. `c` is a node, and `j` one of its calls.
pub(crate) fn sql_parts() -> Vec<SqlPart> {
    vec![
        ("{calls of c}", Packed::sql_object("c.calls")),
        ("{callee of call j}", format!("j.value / {KINDS} / c.offsets")),
        ("{address of call j}", format!("c.address + j.value / {KINDS} % c.offsets")),
        ("{call j is a tail call}", format!("j.value & {TAIL}")),
        ("{file of call j}", "j.key / c.lines - 1".into()),
        ("{line of call j}", "j.key % c.lines".into()),
    ]
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::format::table::round_trip;

    const START: Address = Address(0xffff_ffff_8100_0000);

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn calls_come_back(
            calls in btree_map(0..1u64 << 28, (0..1u32 << 28, any::<[bool; 3]>(), any::<Option<(u16, u32)>>()), 0..9),
        ) {
            let calls: Vec<_> = calls
                .into_iter()
                .map(|(offset, (callee, [is_tail, is_conditional, is_patched], line))| Call {
                    address: START.plus(offset),
                    callee: CallNodeId(callee),
                    kind: CallKind { is_tail, is_conditional, is_patched },
                    line: line.map(|(file, line)| (FileId(file.into()), line)),
                })
                .collect();
            let node = CallNode { address: Some(START), calls: PackedCalls::new(START, &calls), ..CallNode::default() };
            prop_assert_eq!(round_trip(&node).unwrap().calls().collect::<Vec<_>>(), calls);
        }
    }
}
