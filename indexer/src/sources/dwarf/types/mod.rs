//! Merging types by structure. Every unit repeats thousands, so the common case is to find that a
//! thread has met one before.

mod drafts;
mod go;
mod keys;
mod member_pointers;
mod rust;
mod tags;

use foldhash::{HashMap, HashSet};
use probedex_schema::{ObjectId, TypeKind};

use self::keys::{KeyAndSize, VOID};
use super::Result;
use super::reader::attribute::{At, Shape};
use super::reader::entry::{Entry, EntryId, Units};
use super::reader::type_entries::{is_tagged, kind_of, kind_of_tag};
use super::reader::unit::Unit;
use crate::draft::{DraftType, Key, SharedDrafts, UnitNumber};

type Drafts = SharedDrafts<DraftType>;

/// What one thread remembers of types from unit to unit. It holds for that thread's pool alone.
#[derive(Default)]
pub(super) struct TypeCache {
    /// The key of each definition that has been drafted, by its fingerprint, with the first unit that has it.
    defined: HashMap<Key, (Key, (ObjectId, UnitNumber))>,
    /// The key of each anonymous struct, union and enum, by its fingerprint.
    anonymous: HashMap<Key, Key>,
    /// The room of the last unit's [`Types::own`].
    spare: Vec<KeyAndSize>,
}

/// The types of the unit that is being walked.
pub(super) struct Types<'u> {
    object: ObjectId,
    unit: &'u Unit<'u>,
    units: &'u dyn Units,
    /// The types of the thread's pool, which gets them back at the end.
    drafts: Drafts,
    cache: TypeCache,
    /// For each entry of the unit: its summary once that is known, and whether the pool has its type.
    own: Vec<KeyAndSize>,
    is_drafted: Vec<bool>,
    /// The summaries of entries in other units.
    foreign: HashMap<EntryId, KeyAndSize>,
    /// Definitions in partial and type units that this unit reaches, and so has as its own.
    reached: Vec<Entry<'u>>,
    foreign_definitions: HashSet<EntryId>,
    definitions: Vec<Key>,
    /// The definitions that no earlier unit is known to have, each with its key.
    pub(super) first_met: Vec<(Key, Entry<'u>)>,
    /// How many summaries are being computed, each inside the last.
    depth: usize,
}

/// A definition that the pool may or may not have.
struct Definition<'u> {
    entry: Entry<'u>,
    /// See [`Types::layout_fingerprint`].
    fingerprint: Key,
    /// The key by which others refer to a named struct, union or enum.
    name: Option<Key>,
}

impl<'u> Types<'u> {
    pub(super) fn new(
        object: ObjectId,
        unit: &'u Unit<'u>,
        units: &'u dyn Units,
        drafts: Drafts,
        mut cache: TypeCache,
    ) -> Self {
        let mut own = std::mem::take(&mut cache.spare);
        own.clear();
        own.resize(unit.dies.len(), VOID);
        Self {
            drafts,
            object,
            first_met: Vec::new(),
            cache,
            unit,
            units,
            own,
            is_drafted: vec![false; unit.dies.len()],
            foreign: HashMap::default(),
            reached: Vec::new(),
            foreign_definitions: HashSet::default(),
            definitions: Vec::new(),
            depth: 0,
        }
    }

    /// What `new` was given, and the keys of the named structs, unions and enums that the unit defines.
    pub(super) fn finish(self) -> (Drafts, TypeCache, Vec<Key>) {
        (self.drafts, TypeCache { spare: self.own, ..self.cache }, self.definitions)
    }

    /// The key of the type that `holder` has, or `Key::NONE`.
    pub(super) fn key_for(&mut self, holder: Entry<'u>) -> Result<Key> {
        Ok(self.summary_of_type_of(holder)?.key)
    }

    /// As `key_for`, and makes sure that the pool has the type.
    pub(super) fn draft_for(&mut self, holder: Entry<'u>) -> Result<Option<Key>> {
        holder.type_(self.units)?.map(|entry| self.drafted(entry)).transpose()
    }

    /// The key of the type `entry`, which the pool then has.
    fn drafted(&mut self, entry: Entry<'u>) -> Result<Key> {
        let key = self.summary(entry)?.key;
        let is_own = entry.unit.number == self.unit.number;
        if is_own && self.is_drafted[entry.index as usize] {
            return Ok(key);
        }
        if !self.drafts.has(key) {
            let name_only = self.name_key(entry)?.is_some();
            self.draft(entry, key, name_only, None)?;
        }
        if is_own {
            self.is_drafted[entry.index as usize] = true;
        }
        Ok(key)
    }

    /// Makes sure that the pool has the structs, unions, enums and typedefs `among` the entries of `unit`.
    pub(super) fn define_among(&mut self, unit: &'u Unit<'u>, among: &[u32]) -> Result<()> {
        let kind = |shape: &Shape| kind_of_tag(shape.tag);
        let types = unit.select(among.iter().copied(), |shape| kind(shape) != TypeKind::Other);
        let those = |wanted: &dyn Fn(&Shape) -> bool| {
            unit.select(types.iter().copied(), wanted).into_iter().map(|index| unit.entry(index))
        };
        if unit.number == self.unit.number {
            // One kind at a time, each after those that it mostly refers to, is what a processor predicts best.
            let named = those(&|shape| is_tagged(kind(shape)) && shape.has(At::Name));
            let typedefs = those(&|shape| kind(shape) == TypeKind::Typedef);
            let pointers = those(&|shape| kind(shape) == TypeKind::Pointer);
            named.chain(typedefs).chain(pointers).try_for_each(|entry| self.summary(entry).map(drop))?;
        }
        self.define(those(&|shape| shape.tag == gimli::DW_TAG_typedef))?;
        self.define(those(&|shape| is_tagged(kind(shape))))
    }

    /// Defines the types of other units that the walk has reached.
    pub(super) fn define_reached(&mut self) -> Result<()> {
        while !self.reached.is_empty() {
            let reached = std::mem::take(&mut self.reached);
            self.define(reached.into_iter())?;
        }
        Ok(())
    }

    fn define(&mut self, entries: impl ExactSizeIterator<Item = Entry<'u>>) -> Result<()> {
        let mut candidates = Vec::with_capacity(entries.len());
        for entry in entries {
            candidates.extend(self.candidate(entry)?);
        }
        // Each lookup misses the processor's cache. In a loop of their own, many wait at once.
        let known: Vec<_> = candidates
            .iter()
            .map(|candidate| self.cache.defined.get(&candidate.fingerprint).copied())
            .collect();
        self.definitions
            .reserve_exact(candidates.iter().filter(|candidate| candidate.name.is_some()).count());
        for (candidate, known) in candidates.iter().zip(known) {
            let key = match known {
                Some((key, first)) if first <= (self.object, self.unit.number) => key,
                _ => self.define_anew(candidate, known.map(|known| known.0))?,
            };
            if candidate.name.is_some() {
                self.definitions.push(key);
            }
        }
        Ok(())
    }

    #[inline]
    fn candidate(&mut self, entry: Entry<'u>) -> Result<Option<Definition<'u>>> {
        if entry.flag(At::Declaration)
            || entry.has(At::Signature)
            || entry.unit.number != self.unit.number && !self.foreign_definitions.insert(entry.id())
        {
            return Ok(None);
        }
        let reference = self.summary(entry)?.key;
        Ok(Some(if is_tagged(kind_of(entry)) && entry.declaration(self.units)?.has(At::Name) {
            Definition {
                entry,
                fingerprint: self.layout_fingerprint(entry, reference)?,
                name: Some(reference),
            }
        } else {
            Definition { entry, fingerprint: reference, name: None }
        }))
    }

    /// `known` is its key, if a later unit has had it.
    fn define_anew(
        &mut self,
        &Definition { entry, fingerprint, name }: &Definition<'u>,
        known: Option<Key>,
    ) -> Result<Key> {
        let key = match (known, name) {
            (None, Some(name)) => self.layout_key(entry, name)?,
            _ => known.unwrap_or(fingerprint),
        };
        if !self.drafts.has(key) {
            self.draft(entry, key, false, name)?;
        }
        self.cache.defined.insert(fingerprint, (key, (self.object, self.unit.number)));
        self.first_met.push((key, entry));
        Ok(key)
    }
}
