//! Where a tail call's arguments have overwritten the function's own.
//!
//! On arm64, LLVM gives a stack parameter its slot for the whole function, even if it reuses that slot:
//!
//! ```text
//! stp x25, x28, [x29, #96]    from here on, the DWARF's `i` and `j` are the callee's
//! ldp x29, x30, [sp], #96
//! b   takes_ten
//! ```

use probedex_schema::{Address, AddressRange, Chain, FlowKind, Location, Opaque};

use crate::code::arch::arm64::stores::store_place;
use crate::code::arch::arm64::word::Word;
use crate::code::arch::instruction::FrameStep;
use crate::input::call_frames::CfaRule;

/// The instructions, in order, that lie between a store to a stack parameter's slot and a tail call.
/// `steps` are those of `bytes`, and `cfa` gives the frame at an address.
pub(super) fn after_argument_stores(
    steps: &[FrameStep],
    bytes: &[u8],
    cfa: impl Fn(Address) -> Option<CfaRule>,
) -> Vec<AddressRange> {
    let word = |place: usize| Word::at(bytes, place * Word::SIZE).unwrap_or_default();
    // LLVM reaches these slots through the register that the CFA is given from.
    let stores_argument = |place: &usize| {
        store_place(word(*place)).is_some_and(|(base, offset)| {
            cfa(steps[*place].range.start)
                .is_some_and(|(register, start)| base == register && offset >= start)
        })
    };
    let mut pending: Vec<usize> = (0..steps.len()).filter(stores_argument).map(|store| store + 1).collect();
    if pending.is_empty() {
        return Vec::new();
    }
    let (mut is_reached, mut has_tail_call) = (vec![false; steps.len()], false);
    while let Some(place) = pending.pop() {
        // The arguments are written after the last ordinary call.
        let Some(step) = steps.get(place).filter(|step| !is_reached[place] && !step.is_call) else {
            continue;
        };
        is_reached[place] = true;
        match step.flow {
            Some(FlowKind::Jump(target) | FlowKind::Branch(target)) => {
                match steps.binary_search_by_key(&target, |step| step.range.start) {
                    Ok(inside) => pending.push(inside),
                    Err(_) => has_tail_call = true,
                }
            }
            Some(FlowKind::Indirect) => has_tail_call = true,
            _ => has_tail_call |= word(place) == Word::JUMP_TO_ITSELF,
        }
        if matches!(step.flow, None | Some(FlowKind::Branch(_))) {
            pending.push(place + 1);
        }
    }
    // Otherwise the source assigns to its parameter, and the slot stays true.
    let overwritten = steps.iter().zip(is_reached).filter(|&(_, is_reached)| is_reached && has_tail_call);
    overwritten.map(|(step, _)| step.range).collect()
}

/// `location`, less what it reads from the slots of stack parameters, which start at `cfa`.
pub(crate) fn without_arguments(location: Location, cfa: &Chain) -> Location {
    match location {
        Location::Value(chain) | Location::Memory(chain)
            if chain.base == cfa.base && chain.offset >= cfa.offset =>
        {
            Location::Opaque(Opaque::Misplaced)
        }
        Location::Pieces(mut pieces) => {
            for piece in &mut pieces {
                piece.location = without_arguments(piece.location.clone(), cfa);
            }
            Location::Pieces(pieces)
        }
        other => other,
    }
}
