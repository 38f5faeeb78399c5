//! Which variables a site can see, and where each is at that point.

use std::path::Path;

use probedex_schema::{
    Address, AddressRange, Arch, Base, Chain, Codegen, FlowKind, Location, LocationRange, Register, TypeId,
    TypeKind, Variable,
};
use smallvec::SmallVec;

use super::value::Value;
use super::{Here, Outcome, answer};
use crate::error::Result;
use crate::sites::{Scope, flow};
use crate::{ProbeKind, Unavailable};

/// Whether a probe could read the location, or something through it, away from the function's entry.
pub(crate) fn is_usable(location: &Location) -> bool {
    match location {
        Location::Value(chain) | Location::Memory(chain) => !matches!(chain.base, Base::EntryRegister(_)),
        Location::Pieces(pieces) => pieces.iter().any(|piece| is_usable(&piece.location)),
        Location::Opaque(_) => false,
    }
}

/// Whether it is a static's, which is there before and after any call.
fn is_static(location: &Location) -> bool {
    matches!(
        location,
        Location::Memory(Chain { base: Base::Image, .. }) | Location::Opaque(probedex_schema::Opaque::PerCpu)
    )
}

/// Whether `range` is all of a function body, or all of its hot or its cold part.
pub(super) fn covers_body(scope: &Scope, range: &LocationRange) -> bool {
    let whole = AddressRange { start: range.start.address, end: range.end.address };
    !scope.instance.is_inlined() && scope.instance.ranges().any(|code| code == whole)
}

/// The register that a slot is given from for a whole body, though only the prologue sets it. A
/// function that realigns its stack uses one in place of its frame base.
fn fixed_base(scope: &Scope, range: &LocationRange, location: &Location) -> Option<Register> {
    let Location::Memory(Chain { base: Base::Register(base), .. }) = location else { return None };
    covers_body(scope, range).then_some(*base)
}

impl Here<'_> {
    /// The variables in scope, the outermost first.
    fn in_scope(&self) -> Vec<&Variable> {
        let mut visible: Vec<&Variable> = self.variables.iter().filter(|variable| !variable.nested).collect();
        let address = self.site.point.address;
        for block in self.site.scope.iter().flat_map(|scope| scope.instance.blocks()) {
            let is_inside = block.ranges.iter().any(|range| range.contains(address));
            // A block's last statements can leave no instruction, and then only their views show it.
            let is_at_end = block.ranges.iter().any(|range| range.end == address);
            let is_visible = |position: &&u32| is_inside || is_at_end && self.lingers(**position);
            visible.extend(
                block
                    .variables
                    .iter()
                    .filter(is_visible)
                    .filter_map(|&position| self.variables.get(position as usize)),
            );
        }
        visible
    }

    /// Whether a variable counts at the address where its block ends. A location can outlive its
    /// block, so that alone does not let it hide a namesake.
    fn lingers(&self, position: u32) -> bool {
        let name = self.variables.get(position as usize).map(|variable| &variable.name);
        let has_namesake = || self.variables.iter().filter(|other| Some(&other.name) == name).count() > 1;
        self.range_here(position)
            .is_some_and(|range| range.end.address == self.site.point.address || !has_namesake())
    }

    fn range_here(&self, position: u32) -> Option<&LocationRange> {
        self.locations.iter().find(|range| range.variable == position && range.covers(self.site.point))
    }

    /// GCC binds some parameters of an inlined copy one view after its entry, still before its first
    /// statement. Any later view can follow an assignment.
    fn range_of(&self, variable: &Variable, scope: &Scope) -> Option<&LocationRange> {
        let point = self.site.point;
        let is_fresh = variable.parameter && self.site.is_entry && point == scope.instance.entry();
        let bound_next = |range: &&LocationRange| {
            is_fresh && range.variable == variable.position && range.covers(flow::after(point))
        };
        self.range_here(variable.position).or_else(|| self.locations.iter().find(bound_next))
    }

    /// Whether the site comes after the declaration of `variable`, as far as lines show.
    fn is_declared(&self, variable: &Variable) -> bool {
        let file = self.site.scope.as_ref().and_then(|scope| scope.declaration.file);
        let is_after = |(site_file, line)| Some(site_file) == file && line > variable.line;
        variable.parameter || !self.site.is_entry && self.site.line.is_some_and(is_after)
    }

    /// The variable that `name` means here. Until its declaration, an inner one hides no outer one.
    pub(super) fn find_local(&self, name: &str) -> Option<&Variable> {
        let mut namesakes = self.in_scope();
        namesakes.retain(|variable| variable.name == name);
        namesakes.iter().rfind(|variable| self.is_declared(variable)).or(namesakes.last()).copied()
    }

    pub(super) fn names_in_scope(&self) -> impl Iterator<Item = &str> {
        self.in_scope().into_iter().map(|variable| variable.name.as_str())
    }

    /// What `$params` stands for or, with `locals`, what `$vars` does.
    pub(crate) fn expansion(&self, locals: bool) -> Result<SmallVec<[&Variable; 8]>> {
        let named = |variable: &&Variable| !variable.name.is_empty();
        if !locals {
            return Ok(self.variables.iter().filter(|variable| variable.parameter).filter(named).collect());
        }
        let (visible, mut found) = (self.in_scope(), SmallVec::<[&Variable; 8]>::new());
        for variable in visible.iter().copied().filter(named) {
            let is_repeated = visible.iter().filter(|other| other.name == variable.name).count() > 1;
            // clang gives all the parameters of a pack one name.
            let is_meant = !is_repeated
                || self.find_local(&variable.name).is_some_and(|meant| {
                    meant.position == variable.position || meant.parameter && variable.parameter
                });
            let has_begun = match answer(self.locate(variable))? {
                Ok(_) => true,
                Err(reason) => reason != Unavailable::NotYetDeclared && self.is_declared(variable),
            };
            if is_meant && has_begun && !found.iter().any(|other| other.position == variable.position) {
                found.push(variable);
            }
        }
        Ok(found)
    }

    pub(crate) fn local(&self, variable: &Variable) -> Outcome<Value> {
        let unit = self.site.scope.as_ref().map(|scope| scope.instance.unit()).unwrap_or_default();
        let scope = self.site.scope.as_ref().ok_or(Unavailable::NoDebugInfo.into());
        let trusted = scope.and_then(|scope| self.trusted(self.locate(variable)?, variable, scope));
        let place = answer(trusted)?.map(|location| self.place_of(location, None));
        Ok(Value { place, type_id: variable.type_id, unit, bit_size: None, local: Some(variable.position) })
    }

    fn locate(&self, variable: &Variable) -> Outcome<Location> {
        let Some(scope) = &self.site.scope else { return Err(Unavailable::NoDebugInfo.into()) };
        let Some(range) = self.range_of(variable, scope) else {
            let is_anywhere = self.locations.iter().any(|range| range.variable == variable.position);
            return Err(if is_anywhere {
                Unavailable::NotLiveHere { nearest: None }
            } else {
                Unavailable::OptimizedOut
            }
            .into());
        };
        let location = Location::clone(&*self.target.location(range.location)?);
        if is_static(&location) {
            return Ok(location);
        }
        let is_in_frame = scope.instance.in_fixed_slots().any(|position| position == variable.position);
        let base = fixed_base(scope, range, &location).filter(|_| !is_in_frame);
        // For an over-aligned local, GCC 12 can name a register that any call may overwrite.
        let is_scratch = |base: Register| self.target.arch().argument_registers.contains(&base.0);
        if !variable.parameter && !self.site.is_entry && base.is_some_and(is_scratch) {
            return Err(Unavailable::UnknownFrame.into());
        }
        let is_in_slot =
            is_in_frame || base.is_some() && self.target.codegen(&scope.instance)? == Codegen::Unoptimized;
        if (is_in_slot || base.is_some_and(|base| !is_scratch(base)))
            && self.ignores_epilogue(scope, range)?
        {
            return Err(Unavailable::UnknownFrame.into());
        }
        if !variable.parameter && (self.site.is_entry || is_in_slot && !self.is_declared(variable)) {
            return Err(Unavailable::NotYetDeclared.into());
        }
        if variable.parameter && is_in_slot && !self.is_slot_filled(scope, variable)? {
            return Ok(self.register_by_convention(scope, variable)?.ok_or(Unavailable::NotYetStored)?);
        }
        if self.is_released(&location) {
            return Err(Unavailable::BelowStack.into());
        }
        Ok(location)
    }

    /// Whether the site is inside a row that ends the function, where the caller's registers come back,
    /// and `range` takes no notice of that. Call-frame information covers no third register that slots
    /// are given from, and clang's can leave out the epilogue.
    fn ignores_epilogue(&self, scope: &Scope, range: &LocationRange) -> Result<bool> {
        let address = self.site.point.address;
        if self.site.is_entry || scope.instance.is_inlined() {
            return Ok(false);
        }
        let rows = self.target.rows_near(address)?;
        let mut spans = rows.iter().map(|(_, row)| AddressRange::sized(row.point.address, row.size.into()));
        let Some(row) = spans.find(|row| row.start < address && row.contains(address)) else {
            return Ok(false);
        };
        let next =
            self.target.code_at(address)?.and_then(|code| code.flows().find(|flow| flow.end > address));
        let exit = next.filter(|flow| flow.kind == FlowKind::Leave).map(|flow| flow.end);
        let exit = exit.or_else(|| Some(scope.instance.ranges().find(|body| body.contains(address))?.end));
        Ok(range.start.address <= row.start
            && exit.is_some_and(|exit| exit <= row.end.min(range.end.address)))
    }

    /// Whether `location` is in memory below the stack pointer, which a kprobe's own trap overwrites.
    fn is_released(&self, location: &Location) -> bool {
        let is_below = |chain: &Chain| {
            chain.base == Base::Register(self.target.arch().stack_pointer) && chain.offset < 0
        };
        self.mode.kind == ProbeKind::Kprobe
            && match location {
                Location::Value(chain) | Location::Memory(chain) => is_below(chain),
                Location::Pieces(pieces) => pieces.iter().any(|piece| self.is_released(&piece.location)),
                Location::Opaque(_) => false,
            }
    }

    /// The DWARF gives a parameter its stack slot for the whole function, though only the prologue
    /// puts it there.
    fn is_slot_filled(&self, scope: &Scope, parameter: &Variable) -> Result<bool> {
        let (target, instance, address) = (self.target, &scope.instance, self.site.point.address);
        let is_unoptimized = || Result::Ok(target.codegen(instance)? == Codegen::Unoptimized);
        if instance.is_inlined() {
            return Ok(!self.site.is_entry || is_unoptimized()?);
        }
        let is_passed_in_slot = self.is_passed_in_slot(scope, parameter)?;
        if address == instance.address {
            return Ok(is_passed_in_slot);
        }
        let Some(end) = target.prologue_end(instance)? else { return Ok(false) };
        if address < end {
            return Ok(address < instance.address);
        }
        // An optimiser moves the store in among the instructions of the first statement.
        Ok(is_passed_in_slot || is_unoptimized()? || address >= target.first_statement_end(instance, end)?)
    }

    /// Whether the slot of `parameter` is one that the caller filled.
    pub(super) fn is_passed_in_slot(&self, scope: &Scope, parameter: &Variable) -> Result<bool> {
        let (arch, entry) = (self.target.arch(), scope.instance.entry());
        let first =
            self.locations.iter().find(|range| range.variable == parameter.position && range.covers(entry));
        let location = first.map(|range| self.target.location(range.location)).transpose()?;
        Ok(matches!(location.as_deref(), Some(Location::Memory(chain) | Location::Value(chain))
            if chain.base == Base::Register(arch.stack_pointer) && chain.offset >= arch.first_stack_argument))
    }

    /// At the entry of an unoptimised C function whose parameters are plain integers and pointers,
    /// the calling convention says which register has each.
    fn register_by_convention(&self, scope: &Scope, variable: &Variable) -> Outcome<Option<Location>> {
        let is_plain_c = scope.declaration.linkage_name.is_none()
            && self.target.codegen(&scope.instance)? == Codegen::Unoptimized;
        let is_integer = self.is_integer_within(variable.type_id, 8, scope)?;
        if !(is_plain_c && is_integer && self.site.is_function_start()) {
            return Ok(None);
        }
        let register = self.argument_register(scope, variable)?;
        Ok(register.map(|register| Location::Value(Chain::new(Base::Register(register), 0))))
    }

    /// Whether the type is `void`, or an integer or a pointer of at most `size` bytes.
    fn is_integer_within(&self, type_id: Option<TypeId>, size: u64, scope: &Scope) -> Outcome<bool> {
        Ok(self.bare_type(type_id, scope.instance.unit())?.is_none_or(|found| {
            matches!(found.kind, TypeKind::Integer | TypeKind::Pointer | TypeKind::Enum)
                && found.size <= Some(size)
        }))
    }

    /// The next free argument register at `parameter`, if those before it are plain integers and pointers.
    pub(super) fn argument_register(&self, scope: &Scope, parameter: &Variable) -> Outcome<Option<Register>> {
        // A struct that is returned can take a register for its address.
        if !matches!(self.target.index.image().arch, Arch::X86_64 | Arch::Arm64)
            || !self.is_integer_within(scope.declaration.returns, 16, scope)?
        {
            return Ok(None);
        }
        let earlier = self.variables.iter().take(parameter.position as usize).filter(|other| other.parameter);
        for other in earlier.clone() {
            if !self.is_integer_within(other.type_id, 8, scope)? {
                return Ok(None);
            }
        }
        Ok(self.target.arch().argument_registers.get(earlier.count()).copied().map(Register))
    }

    /// Whether the file of the site's function has one of these `extensions`.
    pub(super) fn is_written_in(&self, extensions: &[&str]) -> Result<bool> {
        let file = self.site.scope.as_ref().and_then(|scope| scope.declaration.file);
        let file = file.map(|id| self.target.file(id)).transpose()?;
        let own = file.as_ref().and_then(|file| Path::new(&file.name).extension());
        Ok(own.is_some_and(|own| extensions.iter().any(|other| own.eq_ignore_ascii_case(other))))
    }

    /// The nearest address at which a probe could read the variable at `position`.
    pub(super) fn nearest_live(&self, position: u32) -> Result<Option<Address>> {
        let (here, mut usable) = (self.site.point.address, Vec::new());
        for range in self
            .locations
            .iter()
            .filter(|range| range.variable == position && range.start.address < range.end.address)
        {
            usable.extend(is_usable(&*self.target.location(range.location)?).then_some(range));
        }
        let distance = |range: &&LocationRange| {
            here.offset_from(range.start.address)
                .unsigned_abs()
                .min(here.offset_from(range.end.address).unsigned_abs())
        };
        Ok(usable.into_iter().min_by_key(distance).map(|range| range.start.address))
    }
}
