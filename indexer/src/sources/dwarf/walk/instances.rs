//! The bodies of a unit, and the copies inlined in them.

use probedex_schema::{Address, AddressRange, Block, Language, Point, Role};
use smallvec::SmallVec;

use super::Walk;
use super::results::signature_items;
use super::signature::{DeclaredVariable, Signature, is_own_variable};
use crate::draft::{DraftBody, DraftInstance, InstanceDetails, UnitNumber};
use crate::error::Fault;
use crate::input::text;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::expression::Frame;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::Entry;
use crate::sources::dwarf::reader::lists;

pub(super) type Ranges = SmallVec<[AddressRange; 2]>;

/// The function whose code is being walked.
pub(super) struct BodyState<'u> {
    pub(super) entry: Entry<'u>,
    /// Its place among the unit's instances.
    number: u32,
    /// The first of them holds its entry.
    pub(super) ranges: Ranges,
    /// From its lowest address to its highest.
    pub(super) hull: AddressRange,
    pub(super) prologue_end: Option<Address>,
    /// Worked out when a variable first needs them.
    pub(super) frames: Option<Vec<(AddressRange, Frame)>>,
}

/// The instance whose blocks are being walked.
struct Scope<'s, 'u> {
    signature: &'s Signature<'u>,
    ranges: &'s [AddressRange],
    entry: Point,
    /// Variables that this copy has and its origin lacks.
    extra: Vec<DeclaredVariable<'u>>,
    /// The positions of the variables that it has an entry for.
    seen: SmallVec<[u32; 16]>,
    inlined: SmallVec<[Entry<'u>; 8]>,
}

impl Scope<'_, '_> {
    /// The position of the variable that `declared` declares, whether in the origin or in this copy.
    fn position_of(&self, declared: Entry<'_>) -> Option<usize> {
        let extra = || self.extra.iter().position(|variable| variable.entry.id() == declared.id());
        self.signature.position_of(declared).or_else(|| Some(self.signature.variables.len() + extra()?))
    }
}

impl BodyState<'_> {
    pub(super) fn holds(&self, range: AddressRange) -> bool {
        self.hull.start <= range.start && range.end <= self.hull.end
    }
}

/// GCC can split `f` into a head and `f.part.0`, and later inline the part back into the head. `f` then seems
/// to call itself, and the place of that call is where `f` has its own name:
///
/// ```text
/// DW_TAG_subprogram              f, declared at line 12, column 5
///   DW_TAG_inlined_subroutine    f, called from line 12, column 5
/// ```
///
/// A real recursive call is somewhere in the body. A lambda has no column to compare, but cannot call itself.
/// `instance` is the draft of the inlined `copy`.
fn is_rest_of_split_function(
    copy: Entry<'_>,
    instance: &DraftInstance,
    callee: &Signature<'_>,
    caller: &Signature<'_>,
) -> bool {
    caller.key == callee.key
        && (callee.is_plain_lambda
            || (instance.call_file.get(), instance.call_line, copy.number(At::CallColumn))
                == (callee.file, callee.line, callee.column))
}

impl<'u> Walk<'u> {
    /// Records the function `entry`, with the copies that are inlined in it.
    pub(super) fn add_body(&mut self, entry: Entry<'u>) -> Result<()> {
        let space = self.object.space;
        let mut ranges = Ranges::new();
        let is_code =
            |range: AddressRange| space.code_around(range.start).is_some_and(|code| range.end <= code.end);
        lists::ranges(entry, space, is_code, &mut ranges)?;
        let Some(&first) = ranges.first() else { return self.add_codeless(entry) };
        let hull = ranges
            .iter()
            .fold(first, |a, b| AddressRange { start: a.start.min(b.start), end: a.end.max(b.end) });
        let marks = &self.prologue_ends;
        let prologue_end = marks
            .get(marks.partition_point(|&mark| mark < first.start))
            .filter(|&&mark| first.contains(mark));
        let number = self.draft.instances.len() as u32;
        let mut body =
            BodyState { entry, number, ranges, hull, prologue_end: prologue_end.copied(), frames: None };
        self.add_instance(entry, &mut body, None)?;
        let (name, linkage_name) =
            (self.inherited_string(entry, At::Name)?, self.inherited_string(entry, At::LinkageName)?);
        self.draft.bodies.push(DraftBody {
            instances: number..self.draft.instances.len() as u32,
            linked_as: text(linkage_name.or(name).unwrap_or_default()),
            symbol: None,
            frame_size: None,
            is_mangled: linkage_name.is_some() && linkage_name != name,
        });
        Ok(())
    }

    /// Records a body, or a copy inlined in `caller`, and then the copies inlined in it.
    fn add_instance(
        &mut self,
        entry: Entry<'u>,
        body: &mut BodyState<'u>,
        caller: Option<(u32, &Signature<'u>)>,
    ) -> Result<()> {
        let mut ranges = Ranges::new();
        match caller {
            Some(_) => lists::ranges(entry, self.object.space, |range| body.holds(range), &mut ranges)?,
            None => ranges.clone_from(&body.ranges),
        }
        let Some(start) = self.entry_point(entry, &ranges, body)? else { return Ok(()) };
        let signature = self.signature(entry)?;
        let mut instance = DraftInstance::new(signature.key, start.address);
        (instance.view, instance.body) = (start.view, Some(body.number).into());
        instance.home = self.home_of(&signature);
        if let Some((number, caller)) = caller {
            instance.parent = Some(number).filter(|&number| number != body.number).into();
            instance.call_file = self.file(entry, At::CallFile)?.into();
            instance.call_line = entry.number(At::CallLine).unwrap_or(0) as u32;
            if is_rest_of_split_function(entry, &instance, &signature, caller) {
                instance.role = Role::Continuation;
            } else if (caller.file, caller.line) == (signature.file, signature.line) {
                self.mark_if_wrapper(number, entry, start.address)?;
            }
        } else {
            instance.role = self.role_by_convention(entry)?;
        }

        // What the instance adds to these four lists is its own part of them.
        let lengths = |walk: &Self| {
            let draft = &walk.draft;
            [draft.ranges.len(), walk.locations.len(), draft.in_fixed_slots.len(), draft.blocks.len()]
                .map(|n| n as u32)
        };
        let before = lengths(self);
        (self.entry, self.first_location) = (start.address, self.locations.len());
        self.count_ranges(ranges.len())?;
        self.draft.ranges.extend_from_slice(&ranges);
        let (extra, seen, inlined) = Default::default();
        let mut scope = Scope { signature: &signature, ranges: &ranges, entry: start, extra, seen, inlined };
        self.add_block(entry, &ranges, body, &mut scope)?;
        self.add_omitted_variables(&mut scope)?;
        let mut items = Vec::new();
        if caller.is_none() && self.draft.language == Some(Language::Go) {
            items = signature_items(entry, self.units, |variable| scope.position_of(variable))?;
        }
        if !scope.extra.is_empty() || !items.is_empty() {
            instance.declaration = self.declare(&signature, &scope.extra, items)?;
        }
        let after = lengths(self);
        let [ranges, locations, in_fixed_slots, blocks] =
            std::array::from_fn(|list| before[list]..after[list]);
        (instance.ranges, instance.locations) = (ranges, locations);

        let number = self.draft.instances.len() as u32;
        instance.has_details = !in_fixed_slots.is_empty() || !blocks.is_empty();
        if instance.has_details {
            self.draft.details.push(InstanceDetails { instance: number, in_fixed_slots, blocks });
        }
        self.draft.instances.push(instance);
        scope
            .inlined
            .into_iter()
            .try_for_each(|copy| self.add_instance(copy, body, Some((number, &signature))))
    }

    /// The unit whose statics and types the function sees, which is the one that declares it.
    /// Link-time optimisation moves code to units of its own, which have no statics or types.
    pub(super) fn home_of(&self, signature: &Signature<'u>) -> UnitNumber {
        let origin = signature.origin.unit;
        if origin.is_compile_unit() { origin.number } else { self.draft.number }
    }

    /// LLVM can drop the result of a static function that no caller uses, and still declare its type. It
    /// gives a function whose arguments or result it has changed `DW_AT_calling_convention DW_CC_nocall`.
    pub(super) fn role_by_convention(&self, function: Entry<'u>) -> Result<Role> {
        let convention = function.giver_of(At::CallingConvention, self.units)?.number(At::CallingConvention);
        Ok(if convention == Some(gimli::DW_CC_nocall.0.into()) {
            Role::CallWithoutResult
        } else {
            Role::Call
        })
    }

    /// Where control enters an instance: its `DW_AT_entry_pc`, which is an address or a distance from its first
    /// range, or else the start of that range. An address outside the body is not believed.
    fn entry_point(
        &self,
        entry: Entry<'u>,
        ranges: &[AddressRange],
        body: &BodyState<'u>,
    ) -> Result<Option<Point>> {
        let first = ranges.first().map(|range| range.start);
        let address = match entry.address(At::EntryPc)? {
            Some(raw) => Some(self.object.space.address(raw)),
            None => first.map(|first| first.plus(entry.number(At::EntryPc).unwrap_or(0))),
        };
        let view = entry.number(At::EntryView).unwrap_or(0) as u32;
        let is_near = |address: &Address| body.hull.start <= *address && *address <= body.hull.end;
        Ok(address.filter(is_near).or(first).map(|address| Point { address, view }))
    }

    /// Records the variables of `block`, whose code is `ranges`, and of the blocks inside it.
    fn add_block(
        &mut self,
        block: Entry<'u>,
        ranges: &[AddressRange],
        body: &mut BodyState<'u>,
        scope: &mut Scope<'_, 'u>,
    ) -> Result<()> {
        let mut nested = SmallVec::new();
        let mut inner_blocks = SmallVec::<[Entry<'u>; 8]>::new();
        for child in block.children() {
            match child.tag() {
                gimli::DW_TAG_formal_parameter | gimli::DW_TAG_variable => {
                    let Some((position, is_nested)) = self.position_in_declaration(child, block, scope)?
                    else {
                        continue;
                    };
                    scope.seen.push(position);
                    if is_nested {
                        nested.push(position);
                    }
                    let (ranges, entry) =
                        if is_nested { (ranges, None) } else { (scope.ranges, Some(scope.entry)) };
                    self.add_locations(child, position, ranges, entry, body)?;
                }
                gimli::DW_TAG_inlined_subroutine => scope.inlined.push(child),
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_GNU_formal_parameter_pack => {
                    inner_blocks.push(child)
                }
                _ => {}
            }
        }
        if !nested.is_empty() && !ranges.is_empty() {
            self.count_ranges(ranges.len())?;
            self.draft.blocks.push(Block { ranges: ranges.into(), variables: nested });
        }
        for inner in inner_blocks {
            let mut ranges = Ranges::new();
            lists::ranges(inner, self.object.space, |range| body.holds(range), &mut ranges)?;
            self.add_block(inner, &ranges, body, scope)?;
        }
        Ok(())
    }

    /// A variable's position in the declaration, and whether it is in an inner block. GCC can leave
    /// the variables of a function that it inlined away among the caller's; those have none.
    fn position_in_declaration(
        &self,
        variable: Entry<'u>,
        block: Entry<'u>,
        scope: &mut Scope<'_, 'u>,
    ) -> Result<Option<(u32, bool)>> {
        let variables = &scope.signature.variables;
        if let Some(position) = scope.signature.position_of(variable.origin(self.units)?) {
            return Ok(Some((position as u32, variables[position].nested)));
        }
        if variable.has(At::AbstractOrigin) || !variable.has(At::Name) || !is_own_variable(variable) {
            return Ok(None);
        }
        let nested = block.tag() == gimli::DW_TAG_lexical_block;
        scope.extra.push(DeclaredVariable { entry: variable, nested });
        Ok(Some(((variables.len() + scope.extra.len() - 1) as u32, nested)))
    }

    /// A static or a constant has its location on the origin, and a copy need not mention it.
    fn add_omitted_variables(&mut self, scope: &mut Scope<'_, 'u>) -> Result<()> {
        scope.seen.sort_unstable();
        for &position in &scope.signature.located {
            if scope.seen.binary_search(&position).is_err() {
                let origin = scope.signature.variables[position as usize].entry;
                self.add_static_location(origin, position, scope.ranges, Some(scope.entry))?;
            }
        }
        Ok(())
    }

    /// Counts `ranges` against the unit's limit. Many entries can share one long list, so without a limit a
    /// small file could unfold to fill the memory.
    pub(super) fn count_ranges(&mut self, ranges: usize) -> Result<()> {
        self.ranges_left = self.ranges_left.checked_sub(ranges).ok_or(Fault::TooLarge)?;
        Ok(())
    }
}
