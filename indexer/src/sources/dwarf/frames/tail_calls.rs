//! Where a tail call's arguments have overwritten the function's own.
//!
//! On arm64, LLVM gives a stack parameter its slot for the whole function, even if it reuses that slot:
//!
//! ```text
//! stp x25, x28, [x29, #96]    from here on, the DWARF's `i` and `j` are the callee's
//! ldp x29, x30, [sp], #96
//! b   takes_ten
//! ```

use probedex_schema::{Address, AddressRange, Base, Chain, FlowKind, Location, Opaque};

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
    let is_argument = |register, offset| Base::Register(register) == cfa.base && offset >= cfa.offset;
    match location {
        Location::Pieces(mut pieces) => {
            for piece in &mut pieces {
                piece.location = without_arguments(piece.location.clone(), cfa);
            }
            Location::Pieces(pieces)
        }
        _ if location.uses_register(&is_argument) => Location::Opaque(Opaque::Misplaced),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::Register;

    use super::*;
    use crate::code::arch::arm64;

    #[test]
    fn only_a_store_that_leads_to_a_tail_call_loses_the_arguments() {
        const TO_ARGUMENT: u32 = 0xf900_0fe8; // str x8, [sp, #24]
        const TO_LOCAL: u32 = 0xf900_07e0; // str x0, [sp, #8]
        const JUMP_AWAY: u32 = 0x1400_0100;
        const CALL: u32 = 0x9400_0100;
        const RET: u32 = 0xd65f_03c0;
        let cases: [(&str, &[u32], &[u64]); 5] = [
            ("a tail call", &[TO_ARGUMENT, Word::NOP.0, JUMP_AWAY], &[4, 8]),
            ("one in a module", &[TO_ARGUMENT, Word::JUMP_TO_ITSELF.0], &[4]),
            ("a store to a local", &[TO_LOCAL, JUMP_AWAY], &[]),
            ("an assignment to the parameter", &[TO_ARGUMENT, RET], &[]),
            ("a call comes between", &[TO_ARGUMENT, CALL, JUMP_AWAY], &[]),
        ];
        for (name, words, expected) in cases {
            let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            let lost = after_argument_stores(&arm64::steps(&bytes, Address(0)), &bytes, |_| {
                Some((Register(31), 16))
            });
            assert_eq!(lost.iter().map(|range| range.start.0).collect::<Vec<_>>(), expected, "{name}");
        }
    }
}
