//! Locations that compilers are known to get wrong. Each is put right where that is certain, and is
//! left out otherwise. `fixtures/programs/misplaced.c` and `pieces.go` show them.

use std::ops::Range;

use probedex_schema::{
    AddressRange, Arch, Base, Chain, Codegen, Location, LocationRange, Opaque, Piece, Type, TypeKind,
    Variable,
};

use super::{Here, Outcome};
use crate::Unavailable;
use crate::error::Result;
use crate::sites::Scope;

const MISPLACED: Location = Location::Opaque(Opaque::Misplaced);

fn is_register(location: &Location) -> bool {
    matches!(location, Location::Value(Chain { base: Base::Register(_) | Base::EntryRegister(_), offset: 0, loads })
        if loads.is_empty())
}

/// Whether any part of `location` starts from `base`.
fn starts_from(location: &Location, base: Base) -> bool {
    match location {
        Location::Value(chain) | Location::Memory(chain) => chain.base == base,
        Location::Pieces(pieces) => pieces.iter().any(|piece| starts_from(&piece.location, base)),
        Location::Opaque(_) => false,
    }
}

/// Go writes a function's package and a dot before its name. No other language's names have a dot.
fn is_go(scope: &Scope) -> bool {
    let function = &scope.declaration;
    function.name.contains('.') && function.scope.is_none() && function.linkage_name.is_none()
}

/// Go's optimiser lists a piece for each member and none for padding: `struct { a int32; b int64 }` has
/// pieces of 4 and 8 bytes. It also skips members that are never used, and does not say which.
fn with_padding(pieces: &[Piece], scalars: &[Range<u64>]) -> Option<Vec<Piece>> {
    if !pieces.iter().map(|piece| piece.bits).eq(scalars.iter().map(|bits| bits.end - bits.start)) {
        return None;
    }
    let (mut padded, mut end) = (Vec::new(), 0);
    for (piece, bits) in pieces.iter().zip(scalars) {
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
fn without_shared_registers(location: Location, bits: u64, scalars: &[Range<u64>]) -> Location {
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
        whole if is_shared(&whole, 0, bits) => MISPLACED,
        whole => whole,
    }
}

impl Here<'_> {
    /// What can be trusted of `location`, which the DWARF gives `variable` at the site.
    pub(super) fn trusted(
        &self,
        location: Location,
        variable: &Variable,
        scope: &Scope,
    ) -> Outcome<Location> {
        if self.is_slot_beside_sized_array(&location, variable, scope)? {
            return Ok(MISPLACED);
        }
        if self.may_be_overwritten_for_tail_call(&location, variable, scope)? {
            return Err(Unavailable::OldIndex.into());
        }
        let Some(found) = self.bare_type(variable.type_id, scope.instance.unit())? else {
            return Ok(location);
        };
        let Some(size) = found.size else { return Ok(location) };
        let is_wide = size > self.target.arch().word_size.into();
        let is_aggregate = matches!(found.kind, TypeKind::Struct | TypeKind::Array);
        if !is_wide && !is_aggregate {
            return Ok(location);
        }
        if is_wide && self.is_general_register(&location) {
            return Ok(MISPLACED);
        }
        if is_go(scope) {
            return self.trusted_from_go(location, variable, &found, scope);
        }
        let is_in_registers = match &location {
            Location::Pieces(pieces) => pieces.iter().any(|piece| is_register(&piece.location)),
            whole => is_register(whole),
        };
        if !is_in_registers || self.target.codegen(&scope.instance)? != Codegen::StatementMarkers {
            return Ok(location);
        }
        if found.kind == TypeKind::Integer && self.is_untracked_register_pair(variable, scope) {
            return Ok(MISPLACED);
        }
        if !is_aggregate || self.is_at_call(scope) {
            return Ok(location);
        }
        Ok(match self.scalars(&found, scope.instance.unit())? {
            Some(scalars) => without_shared_registers(location, size.saturating_mul(8), &scalars),
            None => MISPLACED,
        })
    }

    fn is_general_register(&self, location: &Location) -> bool {
        matches!(location, Location::Value(Chain { base: Base::Register(register), .. })
            if is_register(location) && self.target.arch().fetch(*register).is_some())
    }

    /// Whether the registers are still as the caller of a function body set them.
    fn is_at_call(&self, scope: &Scope) -> bool {
        !scope.instance.is_inlined() && self.site.point.address == scope.instance.address
    }

    fn ranges_of(&self, variable: &Variable) -> impl Iterator<Item = &LocationRange> {
        self.locations.iter().filter(move |range| range.variable == variable.position)
    }

    /// Whether the variable has such a location anywhere in the function.
    fn is_ever(&self, variable: &Variable, test: impl Fn(&Location) -> bool) -> Result<bool> {
        for range in self.ranges_of(variable) {
            if test(&*self.target.location(range.location)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn trusted_from_go(
        &self,
        location: Location,
        variable: &Variable,
        found: &Type,
        scope: &Scope,
    ) -> Outcome<Location> {
        let scalars = || self.scalars(found, scope.instance.unit());
        Ok(match &location {
            Location::Pieces(pieces) => {
                let bits = pieces.iter().fold(0u64, |sum, piece| sum.saturating_add(piece.bits));
                if Some(bits / 8) == found.size {
                    location
                } else {
                    scalars()?
                        .and_then(|scalars| with_padding(pieces, &scalars))
                        .map_or(MISPLACED, Location::Pieces)
                }
            }
            // If only one member is used, Go gives that member's register and slot as those of the whole.
            _ if self.is_ever(variable, is_register)? && scalars()?.is_none_or(|all| all.len() > 1) => {
                MISPLACED
            }
            _ => location,
        })
    }

    /// On x86-64, GCC does not track an `__int128` parameter that arrives in `%rdi` and `%rsi`, say. It names,
    /// for the whole body, the pair that it chose for it and may never fill. Where it does track one, it
    /// misses writes such as that of `mul` to `%rdx`. So only a tracked pair at the entry is right.
    fn is_untracked_register_pair(&self, variable: &Variable, scope: &Scope) -> bool {
        let is_whole_body = |range: &LocationRange| {
            let covered = AddressRange { start: range.start.address, end: range.end.address };
            scope.instance.ranges().any(|code| code == covered)
        };
        self.target.index.image().arch == Arch::X86_64
            && (!self.is_at_call(scope) || self.ranges_of(variable).any(is_whole_body))
    }

    /// A variable-length array makes GCC address the frame through the frame pointer. On arm64 and ppc64le
    /// the slots in its location lists are then off by the room that it added for spills:
    ///
    /// ```text
    /// stp x29, x30, [sp, #-128]!
    /// mov x29, sp
    /// str x1, [x29, #104]          the slot is at CFA-24, and the DWARF says CFA+8
    /// ```
    ///
    /// A variable with one slot for its whole scope is right, and so is a stack parameter at the entry.
    fn is_slot_beside_sized_array(
        &self,
        location: &Location,
        variable: &Variable,
        scope: &Scope,
    ) -> Result<bool> {
        if !matches!(self.target.index.image().arch, Arch::Arm64 | Arch::Ppc64le) {
            return Ok(false);
        }
        let arch = self.target.arch();
        // ppc64le also keeps ordinary values in the frame pointer's register.
        let is_from = |location: &Location, register| {
            let is_slot = |part: &Location| !is_register(part) && starts_from(part, Base::Register(register));
            match location {
                Location::Pieces(pieces) => pieces.iter().any(|piece| is_slot(&piece.location)),
                whole => is_slot(whole),
            }
        };
        Ok((is_from(location, arch.frame_pointer) || is_from(location, arch.stack_pointer))
            && !self.is_at_call(scope)
            && self.target.codegen(&scope.instance)? == Codegen::StatementMarkers
            && !scope.instance.in_fixed_slots().any(|position| position == variable.position)
            && self.is_ever(variable, |other| is_from(other, arch.frame_pointer))?)
    }

    /// On arm64, LLVM keeps a stack parameter in its slot while it writes a tail call's arguments there.
    /// The indexer finds those writes, and format 1 was made without that.
    fn may_be_overwritten_for_tail_call(
        &self,
        location: &Location,
        variable: &Variable,
        scope: &Scope,
    ) -> Result<bool> {
        Ok(self.target.index.format_version() < 2
            && self.target.index.image().arch == Arch::Arm64
            && matches!(location, Location::Memory(_))
            && !self.site.is_entry
            && self.target.codegen(&scope.instance)? == Codegen::Optimized
            && self.is_passed_in_slot(scope, variable)?)
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::Register;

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
        assert_eq!(with_padding(&pieces[..2], &members), None);
        assert_eq!(with_padding(&pieces[1..], &members[..2]), None);
    }

    #[test]
    fn a_register_is_kept_if_it_holds_one_member() {
        let pieces = Location::Pieces(vec![in_register(64, 5), in_register(64, 4)]);
        let kept = without_shared_registers(pieces, 128, &[0..32, 32..64, 64..96]);
        assert_eq!(kept.text(Arch::X86_64), "{64 bits: misplaced, 64 bits: %si}");
    }
}
