//! Merging types by structure.
//!
//! A reference to a named struct, union or enum is keyed by the name alone. That breaks every cycle,
//! and gives a struct one key whether the types that it points to are defined in this unit or only
//! declared. Each definition is keyed by its layout, so two with one name stay two.

use foldhash::{HashMap, HashSet};
use gimli::{AttributeValue, Operation};
use probedex_schema::{Enumerator, Member, Type, TypeId, TypeKind};

use super::attribute::At;
use super::catalog::Units;
use super::draft::{DraftType, Key, TypePool, Typed};
use super::entry::{Entry, EntryId};
use super::names::NameKeys;
use super::unit::Unit;
use super::{Result, names, spelling};
use crate::error::Fault;
use crate::input::text;
use crate::limits;

/// What a reference to a type needs to know of it.
#[derive(Clone, Copy)]
struct Summary {
    key: Key,
    /// `UNKNOWN` where the type has none.
    size: u64,
}

const UNKNOWN: u64 = u64::MAX;
const VOID: Summary = Summary { key: Key::NONE, size: UNKNOWN };

/// A member's place in its struct.
struct Placement {
    bit_offset: Option<u64>,
    bit_size: Option<u64>,
}

pub(super) struct Types<'u> {
    unit: &'u Unit<'u>,
    units: &'u dyn Units,
    pub(super) pool: TypePool,
    own: Vec<Summary>,
    foreign: HashMap<EntryId, Summary>,
    /// Definitions in partial and type units that this unit reaches, and so has as its own.
    reached: Vec<Entry<'u>>,
    defined: HashSet<EntryId>,
    pub(super) definitions: Vec<Key>,
    depth: usize,
}

fn kind_of(entry: Entry<'_>) -> TypeKind {
    match entry.tag() {
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => TypeKind::Struct,
        gimli::DW_TAG_union_type => TypeKind::Union,
        gimli::DW_TAG_enumeration_type => TypeKind::Enum,
        gimli::DW_TAG_pointer_type => TypeKind::Pointer,
        gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => TypeKind::Reference,
        gimli::DW_TAG_array_type => TypeKind::Array,
        gimli::DW_TAG_typedef | gimli::DW_TAG_template_alias => TypeKind::Typedef,
        gimli::DW_TAG_const_type
        | gimli::DW_TAG_volatile_type
        | gimli::DW_TAG_restrict_type
        | gimli::DW_TAG_atomic_type => TypeKind::Qualified,
        gimli::DW_TAG_subroutine_type => TypeKind::Function,
        gimli::DW_TAG_base_type => match encoding(entry) {
            Some(gimli::DW_ATE_float | gimli::DW_ATE_complex_float | gimli::DW_ATE_decimal_float) => {
                TypeKind::Float
            }
            _ => TypeKind::Integer,
        },
        _ => TypeKind::Other,
    }
}

fn encoding(entry: Entry<'_>) -> Option<gimli::DwAte> {
    entry.number(At::Encoding).map(|encoding| gimli::DwAte(encoding as u8))
}

fn is_tagged(kind: TypeKind) -> bool {
    matches!(kind, TypeKind::Struct | TypeKind::Union | TypeKind::Enum)
}

/// The length of each dimension of an array, where it has a fixed one.
pub(super) fn dimensions(array: Entry<'_>) -> impl Iterator<Item = Option<u64>> {
    let subranges = array.children().filter(|child| child.tag() == gimli::DW_TAG_subrange_type);
    subranges.take(limits::REFERENCE_CHAIN).map(|subrange| {
        subrange
            .number(At::Count)
            .or_else(|| subrange.number(At::UpperBound).map(|last| last.wrapping_add(1)))
    })
}

/// Whether `entry` is a data member or a base class. A static member takes no room in its struct.
fn is_member(entry: &Entry<'_>) -> bool {
    matches!(entry.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance) && !entry.has(At::Declaration)
}

fn enumerators(owner: Entry<'_>) -> impl Iterator<Item = Entry<'_>> {
    owner.children().filter(|child| child.tag() == gimli::DW_TAG_enumerator)
}

#[inline(always)]
fn placement(member: Entry<'_>, type_size: u64) -> Placement {
    // A union's members have no location.
    let stated = || member.number(At::MemberLocation).or_else(|| offset_from_expression(member));
    let start = if member.has(At::MemberLocation) { stated() } else { Some(0) };
    let start = start.map(|bytes| bytes.wrapping_mul(8));
    let Some(bit_size) = member.number(At::BitSize) else {
        return Placement { bit_offset: member.number(At::DataBitOffset).or(start), bit_size: None };
    };
    // Before DWARF 4 a bitfield counts from the most significant bit of its storage unit.
    let within = member.number(At::BitOffset).map_or(0, |from_top| match member.unit.endian {
        gimli::RunTimeEndian::Big => from_top,
        gimli::RunTimeEndian::Little => {
            let unit_bits = member.number(At::ByteSize).unwrap_or(type_size).wrapping_mul(8);
            unit_bits.wrapping_sub(from_top).wrapping_sub(bit_size)
        }
    });
    let bit_offset = member.number(At::DataBitOffset).or(start.map(|start| start.wrapping_add(within)));
    Placement { bit_offset, bit_size: Some(bit_size) }
}

/// DWARF 2 writes an offset as an expression. Any longer expression finds a virtual base, which has
/// no fixed offset.
fn offset_from_expression(member: Entry<'_>) -> Option<u64> {
    let AttributeValue::Exprloc(mut expression) = member.value(At::MemberLocation)? else { return None };
    match Operation::parse(&mut expression.0, member.unit.raw.encoding()) {
        Ok(Operation::PlusConstant { value }) if expression.0.is_empty() => Some(value),
        _ => None,
    }
}

impl<'u> Types<'u> {
    pub(super) fn new(unit: &'u Unit<'u>, units: &'u dyn Units, pool: TypePool) -> Self {
        Self {
            pool,
            unit,
            units,
            own: vec![VOID; unit.dies.len()],
            foreign: HashMap::default(),
            reached: Vec::new(),
            defined: HashSet::default(),
            definitions: Vec::new(),
            depth: 0,
        }
    }

    /// The key of the type that `holder` has, or `Key::NONE`.
    pub(super) fn key_for(&mut self, holder: Entry<'u>) -> Result<Key> {
        Ok(self.summary_for(holder)?.key)
    }

    /// As `key_for`, and makes sure that the pool has the type.
    pub(super) fn draft_for(&mut self, holder: Entry<'u>) -> Result<Option<Key>> {
        let Some(entry) = holder.type_(self.units)? else { return Ok(None) };
        let key = self.summary(entry)?.key;
        if !self.pool.drafts.contains_key(&key) {
            let name_only = self.name_key(entry)?.is_some();
            self.draft(entry, key, name_only, None)?;
        }
        Ok(Some(key))
    }

    /// Makes sure that the pool has the type that `entry` defines.
    pub(super) fn define(&mut self, entry: Entry<'u>) -> Result<()> {
        if entry.flag(At::Declaration) || entry.has(At::Signature) {
            return Ok(());
        }
        if entry.unit.number != self.unit.number && !self.defined.insert(entry.id()) {
            return Ok(());
        }
        let reference = self.summary(entry)?.key;
        let is_named = is_tagged(kind_of(entry)) && entry.declaration(self.units)?.has(At::Name);
        let (key, may_be_new) = if is_named { self.layout_key(entry, reference)? } else { (reference, true) };
        if is_named {
            self.definitions.push(key);
        }
        if may_be_new && !self.pool.drafts.contains_key(&key) {
            self.draft(entry, key, false, is_named.then_some(reference))
                .inspect_err(|_| self.pool.layouts.clear())?;
        }
        Ok(())
    }

    /// Defines the types of other units that the walk has reached.
    pub(super) fn define_reached(&mut self) -> Result<()> {
        while let Some(entry) = self.reached.pop() {
            self.define(entry)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn summary_for(&mut self, holder: Entry<'u>) -> Result<Summary> {
        holder.reference(At::Type, self.units)?.map_or(Ok(VOID), |entry| self.summary(entry))
    }

    #[inline(always)]
    fn summary(&mut self, entry: Entry<'u>) -> Result<Summary> {
        match entry.unit.number == self.unit.number {
            true if self.own[entry.index as usize].key != Key::NONE => Ok(self.own[entry.index as usize]),
            _ => self.summarize(entry),
        }
    }

    fn summarize(&mut self, entry: Entry<'u>) -> Result<Summary> {
        let is_own = entry.unit.number == self.unit.number;
        if !is_own && let Some(&summary) = self.foreign.get(&entry.id()) {
            return Ok(summary);
        }
        self.depth += 1;
        if self.depth > limits::REFERENCE_CHAIN {
            return Err(Fault::Cycle);
        }
        let summary = self.compute_summary(entry.unstubbed(self.units)?)?;
        self.depth -= 1;
        if is_own {
            self.own[entry.index as usize] = summary;
        } else {
            self.foreign.insert(entry.id(), summary);
        }
        Ok(summary)
    }

    fn compute_summary(&mut self, entry: Entry<'u>) -> Result<Summary> {
        let (kind, stated_size) = (kind_of(entry), entry.number(At::ByteSize));
        if is_tagged(kind) {
            let key = match self.name_key(entry)? {
                Some(key) => {
                    if entry.unit.number != self.unit.number && !entry.unit.is_compile_unit() {
                        self.reached.push(entry);
                    }
                    key
                }
                None => self.layout_key(entry, Key::NONE)?.0,
            };
            return Ok(Summary { key, size: stated_size.unwrap_or(UNKNOWN) });
        }
        let target = self.summary_for(entry)?;
        if kind == TypeKind::Array {
            return Ok(array_summary(entry, 0, target));
        }
        let mut key = Key::NONE.and(target.key, entry.tag().0.into());
        if entry.has(At::Name) {
            key = key.and(entry.name_key(&mut self.pool.names)?, stated_size.unwrap_or(UNKNOWN));
            key = key.and(self.scope_key(entry)?, entry.number(At::Encoding).unwrap_or(0));
        }
        let size = match kind {
            TypeKind::Pointer | TypeKind::Reference => entry.unit.raw.header.address_size().into(),
            TypeKind::Typedef | TypeKind::Qualified => target.size,
            TypeKind::Function => {
                for parameter in entry.children() {
                    key = key.and(self.summary_for(parameter)?.key, 0);
                }
                UNKNOWN
            }
            _ => UNKNOWN,
        };
        Ok(Summary { key, size: stated_size.unwrap_or(size) })
    }

    fn scope_key(&self, entry: Entry<'u>) -> Result<Key> {
        if entry.parent().is_none() && !entry.has(At::Specification) {
            return Ok(Key::NONE);
        }
        let mut around = names::surroundings(entry, self.units)?;
        // A struct that a prototype mentions first is still the one that the file defines later.
        around.function.take_if(|_| entry.flag(At::Declaration));
        Ok(if around == Default::default() { Key::NONE } else { Key::of(around) })
    }

    /// The key by which others refer to a named struct, union or enum.
    fn name_key(&mut self, entry: Entry<'u>) -> Result<Option<Key>> {
        let (kind, name) = (kind_of(entry), entry.declaration(self.units)?.name_key(&mut self.pool.names)?);
        (is_tagged(kind) && name != Key::NONE)
            .then(|| Ok(self.scope_key(entry)?.and(name, kind as u64)))
            .transpose()
    }

    /// The key of a struct, union or enum, and whether this thread is the first to meet it so.
    fn layout_key(&mut self, entry: Entry<'u>, name: Key) -> Result<(Key, bool)> {
        let quick = self.fold_layout(entry, name, |member, _| member.name_place())?;
        if let Some(&known) = self.pool.layouts.get(&quick) {
            return Ok((known, false));
        }
        let key = self.fold_layout(entry, name, Entry::name_key)?;
        self.pool.layouts.insert(quick, key);
        Ok((key, true))
    }

    fn fold_layout(
        &mut self,
        entry: Entry<'u>,
        name: Key,
        name_of: impl Fn(Entry<'u>, &mut NameKeys) -> Result<Key>,
    ) -> Result<Key> {
        let mut key = Key::NONE
            .and(name, entry.tag().0.into())
            .and(Key::NONE, entry.number(At::ByteSize).unwrap_or(UNKNOWN));
        if entry.tag() == gimli::DW_TAG_enumeration_type {
            for enumerator in enumerators(entry) {
                key = key.and(
                    name_of(enumerator, &mut self.pool.names)?,
                    enumerator.number(At::ConstValue).unwrap_or(0),
                );
            }
            return Ok(key.and(Key::NONE, self.is_signed(entry)?.into()));
        }
        for member in entry.children() {
            let (summary, Placement { bit_offset, bit_size }) = match member.as_plain_member() {
                Some((own_type, bytes)) => {
                    (self.summary(own_type?)?, Placement { bit_offset: Some(bytes * 8), bit_size: None })
                }
                None if is_member(&member) => {
                    self.summary_for(member).map(|summary| (summary, placement(member, summary.size)))?
                }
                None => continue,
            };

            key = key
                .and(name_of(member, &mut self.pool.names)?, bit_offset.unwrap_or(UNKNOWN))
                .and(summary.key, summary.size);
            if let Some(bit_size) = bit_size {
                key = key.and(Key::NONE, bit_size);
            }
        }
        Ok(key)
    }

    /// An enum gives its encoding itself, or through the type beneath it, or by a negative constant.
    fn is_signed(&self, entry: Entry<'u>) -> Result<bool> {
        let mut inner = entry;
        for _ in 0..limits::REFERENCE_CHAIN {
            if let Some(encoding) = encoding(inner) {
                return Ok(matches!(encoding, gimli::DW_ATE_signed | gimli::DW_ATE_signed_char));
            }
            let is_negative =
                |constant: Entry<'_>| constant.number(At::ConstValue).is_some_and(|value| (value as i64) < 0);
            let Some(next) = inner.type_(self.units)? else { return Ok(enumerators(entry).any(is_negative)) };
            inner = next;
        }
        Err(Fault::Cycle)
    }

    fn draft(&mut self, entry: Entry<'u>, key: Key, name_only: bool, name_key: Option<Key>) -> Result<()> {
        let kind = kind_of(entry);
        if kind == TypeKind::Array {
            return self.draft_array(entry);
        }
        let mut draft = new_draft(kind, spelling::spell(entry, 0, self.units)?);
        draft.name_key = name_key;
        let head = &mut draft.head.record;
        head.name = spelling::qualified_name(entry, self.units)?;
        head.declared = name_only;
        // The size of an alias follows from its target, which this unit may only declare.
        if !name_only && !matches!(kind, TypeKind::Typedef | TypeKind::Qualified) {
            head.size = known(self.summary(entry)?.size);
        }
        let leads_to_function =
            entry.type_(self.units)?.is_some_and(|target| kind_of(target) == TypeKind::Function);
        match kind {
            _ if name_only => {}
            TypeKind::Integer => head.signed = self.is_signed(entry)?,
            TypeKind::Enum => {
                head.signed = self.is_signed(entry)?;
                for (position, constant) in (0..).zip(enumerators(entry)) {
                    let name = text(constant.string(At::Name)?.unwrap_or_default());
                    let value = constant.number(At::ConstValue).unwrap_or(0) as i64;
                    draft.enumerators.push(Enumerator { owner: TypeId(0), position, name, value });
                }
            }
            TypeKind::Struct | TypeKind::Union => {
                for (position, member) in (0..).zip(entry.children().filter(is_member)) {
                    draft.members.push(self.draft_member(member, position)?);
                }
            }
            TypeKind::Pointer if leads_to_function => {}
            TypeKind::Pointer | TypeKind::Reference | TypeKind::Typedef | TypeKind::Qualified => {
                draft.head.type_key = self.draft_for(entry)?;
            }
            _ => {}
        }
        self.pool.drafts.insert(key, draft.into());
        Ok(())
    }

    fn draft_member(&mut self, member: Entry<'u>, position: u32) -> Result<Typed<Member>> {
        let size = self.summary_for(member)?.size;
        let Placement { bit_offset, bit_size } = placement(member, size);
        let name = member.string(At::Name)?.map(text);
        let record = Member {
            owner: TypeId(0),
            position,
            name,
            type_id: None,
            bit_offset,
            bit_size,
            size: known(size),
        };
        Ok(Typed { record, type_key: self.draft_for(member)? })
    }

    /// Each dimension becomes a type of its own, so that a row has its own size.
    fn draft_array(&mut self, array: Entry<'u>) -> Result<()> {
        let (element, mut target) = (self.summary_for(array)?, self.draft_for(array)?);
        let counts: Vec<_> = dimensions(array).collect();
        for skipped in (0..counts.len().max(1)).rev() {
            let mut draft = new_draft(TypeKind::Array, spelling::spell(array, skipped, self.units)?);
            (draft.head.record.count, draft.head.type_key) = (counts.get(skipped).copied().flatten(), target);
            self.pool.drafts.insert(*target.insert(array_summary(array, skipped, element).key), draft.into());
        }
        Ok(())
    }
}

fn array_summary(array: Entry<'_>, skipped: usize, element: Summary) -> Summary {
    let (mut key, mut size) =
        (Key::NONE.and(element.key, gimli::DW_TAG_array_type.0.into()), known(element.size));
    for count in dimensions(array).skip(skipped) {
        key = key.and(Key::NONE, count.unwrap_or(UNKNOWN));
        size = size.and_then(|size| size.checked_mul(count.unwrap_or(0)));
    }
    Summary { key, size: size.unwrap_or(UNKNOWN) }
}

fn known(size: u64) -> Option<u64> {
    (size != UNKNOWN).then_some(size)
}

fn new_draft(kind: TypeKind, spelling: String) -> DraftType {
    let record = Type {
        id: TypeId(0),
        kind,
        name: None,
        spelling,
        size: None,
        target: None,
        count: None,
        signed: false,
        declared: false,
        units: Vec::new(),
    };
    DraftType {
        head: Typed { record, type_key: None },
        name_key: None,
        members: Vec::new(),
        enumerators: Vec::new(),
    }
}
