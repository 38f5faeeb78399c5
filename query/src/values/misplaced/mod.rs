//! Locations that compilers are known to get wrong. Each is put right where that is certain, and is
//! left out otherwise. `fixtures/programs/misplaced.c` and `pieces.go` show them.

mod pieces;

use probedex_schema::{
    Arch, Base, Chain, Codegen, Location, LocationRange, Register, Type, TypeKind, Variable,
};

use self::pieces::{
    MISPLACED, has_part, is_register, register_of, with_padding, without_shared_registers,
    without_untracked_pieces,
};
use super::scope::covers_body;
use super::{Here, Outcome};
use crate::Unavailable;
use crate::error::Result;
use crate::sites::Scope;

/// Whether `location` is in memory at `register` plus a constant, or is computed from there.
fn is_slot_from(location: &Location, register: Register) -> bool {
    has_part(location, |part| {
        !is_register(part)
            && matches!(part, Location::Value(chain) | Location::Memory(chain) if chain.base == Base::Register(register))
    })
}

/// Go writes a function's package and a dot before its name. No other language's names have a dot.
fn is_go(scope: &Scope) -> bool {
    let function = &scope.declaration;
    function.name.contains('.') && function.scope.is_none() && function.linkage_name.is_none()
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
        let is_aggregate = matches!(found.kind, TypeKind::Struct | TypeKind::Union | TypeKind::Array);
        if !is_wide && !is_aggregate {
            return Ok(location);
        }
        let is_readable = |register| self.target.arch().fetch(register).is_some();
        if is_wide && register_of(&location).is_some_and(is_readable) {
            return Ok(MISPLACED);
        }
        if is_go(scope) {
            return self.trusted_from_go(location, variable, &found, scope);
        }
        Ok(match self.target.codegen(&scope.instance)? {
            Codegen::StatementMarkers if is_aggregate => {
                self.trusted_from_gcc(location, variable, &found, scope)?
            }
            Codegen::StatementMarkers if self.is_untracked_register_pair(&location, variable, scope)? => {
                MISPLACED
            }
            Codegen::Optimized if is_aggregate && self.is_copied_late(&location, variable, scope)? => {
                MISPLACED
            }
            _ => location,
        })
    }

    /// Whether the registers are still as the caller of a function body set them.
    fn is_at_call(&self, scope: &Scope) -> bool {
        !scope.instance.is_inlined()
            && (self.site.is_entry || self.site.point.address == scope.instance.address)
    }

    /// Whether the caller has just put `variable`, or its start or its address, in `register`.
    fn has_arrived_in(&self, register: Register, variable: &Variable, scope: &Scope) -> Outcome<bool> {
        Ok(variable.parameter
            && self.is_at_call(scope)
            && self.argument_register(scope, variable)? == Some(register))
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
            Location::Pieces(pieces) => scalars()?
                .and_then(|scalars| with_padding(pieces, &scalars))
                .map_or(MISPLACED, Location::Pieces),
            // If only one member is used, Go gives that member's register and slot as those of the whole.
            _ if self.is_ever(variable, is_register)? && scalars()?.is_none_or(|all| all.len() > 1) => {
                MISPLACED
            }
            _ => location,
        })
    }

    /// `found` is a struct or an array.
    fn trusted_from_gcc(
        &self,
        mut location: Location,
        variable: &Variable,
        found: &Type,
        scope: &Scope,
    ) -> Outcome<Location> {
        if self.is_untracked_reference(&location, variable, scope)? {
            return Ok(MISPLACED);
        }
        if self.is_at_call(scope) {
            return Ok(location);
        }
        if variable.parameter && !scope.instance.is_inlined() {
            location = without_untracked_pieces(location);
        }
        if !has_part(&location, is_register) {
            return Ok(location);
        }
        let scalars = self.scalars(found, scope.instance.unit())?;
        Ok(scalars.map_or(MISPLACED, |scalars| without_shared_registers(location, &scalars)))
    }

    /// arm64 passes a large struct by its address, which GCC does not track. It names, for the whole body,
    /// the register that the address has at some point:
    ///
    /// ```text
    /// mov x25, x4    the struct is said to be at x25 before this too
    /// ```
    fn is_untracked_reference(
        &self,
        location: &Location,
        variable: &Variable,
        scope: &Scope,
    ) -> Outcome<bool> {
        let Location::Memory(Chain { base: Base::Register(register), .. }) = *location else {
            return Ok(false);
        };
        let arch = self.target.arch();
        Ok(variable.parameter
            && self.target.index.image().arch != Arch::X86_64
            && ![arch.stack_pointer, arch.frame_pointer].contains(&register)
            && self.ranges_of(variable).any(|range| covers_body(scope, range))
            && !self.has_arrived_in(register, variable, scope)?)
    }

    /// On x86-64, GCC does not track an `__int128` parameter that arrives in `%rdi` and `%rsi`, say. It names,
    /// for the whole body, the pair that it chose for it and may never fill. Where it does track one, it
    /// misses writes such as that of `mul` to `%rdx`. So only the convention's pair at the entry is right.
    fn is_untracked_register_pair(
        &self,
        location: &Location,
        variable: &Variable,
        scope: &Scope,
    ) -> Outcome<bool> {
        let Location::Pieces(pieces) = location else { return Ok(false) };
        let Some(low_half) = pieces.first().and_then(|piece| register_of(&piece.location)) else {
            return Ok(false);
        };
        Ok(self.target.index.image().arch == Arch::X86_64
            && !self.has_arrived_in(low_half, variable, scope)?)
    }

    /// On arm64, clang puts a struct parameter in the registers that it will be copied to, and its scheduler
    /// then moves the copies later. rustc passes the halves as two parameters, which are not affected.
    ///
    /// ```text
    /// mov x22, x0    from here on, the struct is said to be in x22 and x21
    /// mov x0, xzr
    /// mov x21, x1
    /// ```
    fn is_copied_late(&self, location: &Location, variable: &Variable, scope: &Scope) -> Result<bool> {
        Ok(self.target.index.image().arch == Arch::Arm64
            && matches!(location, Location::Pieces(_))
            && variable.parameter
            && !scope.instance.is_inlined()
            && !self.is_at_call(scope)
            && !self.is_written_in(&["rs"])?)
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
        Ok((is_slot_from(location, arch.frame_pointer) || is_slot_from(location, arch.stack_pointer))
            && !self.is_at_call(scope)
            && self.target.codegen(&scope.instance)? == Codegen::StatementMarkers
            && !scope.instance.in_fixed_slots().any(|position| position == variable.position)
            && self.is_ever(variable, |other| is_slot_from(other, arch.frame_pointer))?)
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
