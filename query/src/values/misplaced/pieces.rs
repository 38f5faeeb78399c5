//! Checking the pieces of a struct against its members. `scalars` are always the bits of each member.

use std::ops::Range;

use probedex_schema::{Base, Chain, Location, Opaque, Piece, Register};

pub(super) const MISPLACED: Location = Location::Opaque(Opaque::Misplaced);

/// The register that holds the value, or held it at the entry.
pub(super) fn register_of(location: &Location) -> Option<Register> {
    match location {
        Location::Value(Chain {
            base: Base::Register(register) | Base::EntryRegister(register),
            offset: 0,
            loads,
        }) if loads.is_empty() => Some(*register),
        _ => None,
    }
}

pub(super) fn is_register(location: &Location) -> bool {
    register_of(location).is_some()
}

/// Whether `location`, or a piece of it, passes `test`.
pub(super) fn has_part(location: &Location, test: impl Fn(&Location) -> bool) -> bool {
    match location {
        Location::Pieces(pieces) => pieces.iter().any(|piece| test(&piece.location)),
        whole => test(whole),
    }
}

/// `location`, which has `bits`, with what `map` makes of it or of each of its pieces, given the width.
pub(super) fn with_parts<E>(
    location: Location,
    bits: u64,
    map: impl Fn(Location, u64) -> Result<Location, E>,
) -> Result<Location, E> {
    let Location::Pieces(pieces) = location else { return map(location, bits) };
    let piece = |Piece { bits, location }| Ok(Piece { bits, location: map(location, bits)? });
    pieces.into_iter().map(piece).collect::<Result<_, E>>().map(Location::Pieces)
}

/// `pieces` with the struct's padding between them, or `None` if they do not match its members.
///
/// Go's optimiser lists a piece for each member and none for padding: `struct { a int32; b int64 }` has
/// pieces of 4 and 8 bytes. Unoptimised, Go 1.19 lists padding of the wrong sizes. So only the order counts.
/// Members that are never used can be skipped too, and then nothing says which piece is whose.
pub(super) fn with_padding(pieces: &[Piece], scalars: &[Range<u64>]) -> Option<Vec<Piece>> {
    let mut pieces: Vec<&Piece> = pieces.iter().collect();
    if pieces.len() > scalars.len() {
        pieces.retain(|piece| piece.location != Location::Opaque(Opaque::OptimizedOut));
    }
    if !pieces.iter().map(|piece| piece.bits).eq(scalars.iter().map(|bits| bits.end - bits.start)) {
        return None;
    }
    let (mut padded, mut end) = (Vec::new(), 0);
    for (piece, bits) in pieces.into_iter().zip(scalars) {
        let gap = bits.start.checked_sub(end)?;
        if gap > 0 {
            padded.push(Piece { bits: gap, location: Location::Opaque(Opaque::OptimizedOut) });
        }
        padded.push(piece.clone());
        end = bits.end;
    }
    Some(padded)
}

/// GCC follows a small struct into each register that is made from its own, even from one member:
///
/// ```text
/// mov    %r9,%r14     struct { short a; char b; } is in %r14 from here on,
/// movswq %r14w,%r14   though this overwrites b
/// ```
pub(super) fn without_shared_registers(location: Location, scalars: &[Range<u64>]) -> Location {
    let is_shared = |location: &Location, start: u64, bits: u64| {
        let overlaps = |scalar: &&Range<u64>| scalar.start < start.saturating_add(bits) && start < scalar.end;
        is_register(location) && scalars.iter().filter(overlaps).count() > 1
    };
    match location {
        Location::Pieces(mut pieces) => {
            let mut start = 0u64;
            for piece in &mut pieces {
                if is_shared(&piece.location, start, piece.bits) {
                    piece.location = MISPLACED;
                }
                start = start.saturating_add(piece.bits);
            }
            Location::Pieces(pieces)
        }
        whole if is_shared(&whole, 0, u64::MAX) => MISPLACED,
        whole => whole,
    }
}

/// Of a struct parameter in two consecutive registers, GCC watches only the first for writes:
///
/// ```text
/// ldr x1, [x20, #4072]    the struct is still said to be in x0 and x1
/// ```
///
/// It also gives a piece its stack slot before the store that fills it.
pub(super) fn without_untracked_pieces(location: Location) -> Location {
    let Location::Pieces(mut pieces) = location else { return location };
    let mut previous: Option<Register> = None;
    for piece in &mut pieces {
        let register = register_of(&piece.location);
        let is_second =
            previous.zip(register).is_some_and(|(first, own)| own.0.checked_sub(first.0) == Some(1));
        if is_second || matches!(piece.location, Location::Memory(_) | Location::ComputedMemory(_)) {
            piece.location = MISPLACED;
        }
        previous = register;
    }
    Location::Pieces(pieces)
}

#[cfg(test)]
mod tests {
    use probedex_schema::Arch;

    use super::*;

    fn in_register(bits: u64, number: u16) -> Piece {
        Piece { bits, location: Location::Value(Chain::new(Base::Register(Register(number)), 0)) }
    }

    #[test]
    fn padding_is_put_back_only_if_every_member_has_a_piece() {
        let members = [0..32, 64..128, 128..160];
        let pieces = [in_register(32, 0), in_register(64, 3), in_register(32, 2)];
        let text = |pieces| Location::Pieces(pieces).text(Arch::X86_64);
        assert_eq!(
            with_padding(&pieces, &members).map(text).as_deref(),
            Some("{32 bits: %ax, 32 bits: optimized out, 64 bits: %bx, 32 bits: %cx}")
        );
        let mut badly_padded = pieces.to_vec();
        badly_padded.insert(2, Piece { bits: 8, location: Location::Opaque(Opaque::OptimizedOut) });
        assert_eq!(with_padding(&badly_padded, &members), with_padding(&pieces, &members));
        assert_eq!(with_padding(&pieces[..2], &members), None);
        assert_eq!(with_padding(&pieces[1..], &members[..2]), None);
    }

    #[test]
    fn a_register_is_kept_if_it_holds_one_member() {
        let pieces = Location::Pieces(vec![in_register(64, 5), in_register(64, 4)]);
        let kept = without_shared_registers(pieces, &[0..32, 32..64, 64..96]);
        assert_eq!(kept.text(Arch::X86_64), "{64 bits: misplaced, 64 bits: %si}");
    }

    #[test]
    fn a_parameter_loses_the_second_register_of_a_pair() {
        let kept = |first, second| {
            let pieces = Location::Pieces(vec![in_register(64, first), in_register(64, second)]);
            without_untracked_pieces(pieces).text(Arch::X86_64)
        };
        assert_eq!(kept(1, 2), "{64 bits: %dx, 64 bits: misplaced}");
        assert_eq!(kept(5, 4), "{64 bits: %di, 64 bits: %si}");
    }
}
