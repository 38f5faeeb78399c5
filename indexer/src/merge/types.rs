//! Numbering types, and tying each name to its definition.
//!
//! A draft refers to a named struct, union or enum by the key of its name, since its unit may only declare
//! it. If the whole index has one definition of that name, such references now lead straight to it. If it
//! has several, they lead to a declared type, and each definition lists its units for a query to choose by.

use foldhash::HashMap;
use probedex_schema::{FileId, TypeId, TypeKind, UnitId};

use super::files::Files;
use crate::draft::{DraftObject, DraftType, Key};
use crate::limits;

type Drafts = HashMap<Key, Box<DraftType>>;

pub(crate) struct Types {
    /// In the order of their ids.
    pub(crate) list: Vec<MergedType>,
    ids: HashMap<Key, TypeId>,
}

/// A type's draft, with what only all the types together can tell. The model's [`Type`](probedex_schema::Type) says
/// what the fields mean.
pub(crate) struct MergedType {
    pub(crate) id: TypeId,
    pub(crate) draft: Box<DraftType>,
    pub(crate) size: Option<u64>,
    pub(crate) target: Option<TypeId>,
    pub(crate) record: Option<TypeId>,
    pub(crate) units: Box<[UnitId]>,
    pub(crate) file: Option<FileId>,
    /// Or 0.
    pub(crate) line: u32,
}

impl Types {
    pub(crate) fn id(&self, key: Option<Key>) -> Option<TypeId> {
        self.ids.get(&key?).copied()
    }

    /// Gives each type in `sources` its file and its line.
    pub(super) fn set_sources(&mut self, sources: HashMap<Key, (Key, u32)>, files: &Files) {
        for (key, (file, line)) in sources {
            if let Some(id) = self.id(Some(key)) {
                let merged = &mut self.list[id.0 as usize];
                (merged.file, merged.line) = (files.id(Some(file)), line);
            }
        }
    }
}

pub(super) fn number(mut drafts: Drafts, objects: &[DraftObject]) -> Types {
    let Names { sole_definitions, definition_counts } = Names::of(&drafts);
    // A declared type is not needed where its name leads to the definition.
    drafts.retain(|key, _| sole_definitions.get(key).is_none_or(Option::is_none));

    let mut keys: Vec<Key> = drafts.keys().copied().collect();
    keys.sort_unstable();
    let mut ids: HashMap<Key, TypeId> = keys.iter().copied().zip((0..).map(TypeId)).collect();
    for (name, sole) in sole_definitions {
        if let Some(definition) = sole {
            ids.insert(name, ids[&definition]);
        }
    }
    let drafts: Vec<Box<DraftType>> = keys.iter().filter_map(|key| drafts.remove(key)).collect();
    let targets: Vec<_> = drafts.iter().map(|draft| ids.get(&draft.target?).copied()).collect();
    let sizes: Vec<_> = (0..drafts.len()).map(|position| size(position, &drafts, &targets)).collect();
    let records: Vec<_> = (0..drafts.len()).map(|position| record(position, &drafts, &targets)).collect();

    let has_namesakes =
        |draft: &DraftType| draft.name_key.is_some() && definition_counts[&Key::of(&draft.name)] > 1;
    let ambiguous = keys.iter().zip(&drafts).enumerate().filter(|(_, (_, draft))| has_namesakes(draft));
    let ambiguous = ambiguous.map(|(position, (&key, _))| (key, position)).collect();
    let units = defining_units(&ambiguous, drafts.len(), objects);

    let merged = |(position, (draft, units)): (usize, (_, Vec<_>))| MergedType {
        id: TypeId(position as u32),
        draft,
        size: sizes[position],
        target: targets[position],
        record: records[position],
        units: units.into(),
        file: None,
        line: 0,
    };
    Types { list: drafts.into_iter().zip(units).enumerate().map(merged).collect(), ids }
}

/// What the definitions of named structs, unions and enums say about their names.
#[derive(Default)]
struct Names {
    /// By the key that refers to a name: the key of its definition, or `None` if it has several.
    sole_definitions: HashMap<Key, Option<Key>>,
    /// By the key of the bare name, which is the same for `struct a` and `union a`.
    definition_counts: HashMap<Key, u32>,
}

impl Names {
    fn of(drafts: &Drafts) -> Self {
        let mut names = Self::default();
        for (&key, draft) in drafts {
            let Some(name) = draft.name_key else { continue };
            names.sole_definitions.entry(name).and_modify(|sole| *sole = None).or_insert(Some(key));
            *names.definition_counts.entry(Key::of(&draft.name)).or_default() += 1;
        }
        names
    }
}

/// An alias has the size of its target, and an array that of its elements. A cycle has none.
fn size(mut position: usize, drafts: &[Box<DraftType>], targets: &[Option<TypeId>]) -> Option<u64> {
    let mut elements = 1u64;
    for _ in 0..limits::REFERENCE_CHAIN {
        let draft = &drafts[position];
        match draft.kind {
            TypeKind::Array => elements = elements.checked_mul(draft.count?)?,
            TypeKind::Typedef | TypeKind::Qualified => {}
            _ => return draft.size?.checked_mul(elements),
        }
        position = targets[position]?.0 as usize;
    }
    None
}

/// The struct or union that a type is, under any typedefs and qualifiers.
fn record(position: usize, drafts: &[Box<DraftType>], targets: &[Option<TypeId>]) -> Option<TypeId> {
    let kind = |id: &TypeId| drafts[id.0 as usize].kind;
    let target = |id: &TypeId| {
        targets[id.0 as usize].filter(|_| matches!(kind(id), TypeKind::Typedef | TypeKind::Qualified))
    };
    let mut chain =
        std::iter::successors(Some(TypeId(position as u32)), target).take(limits::REFERENCE_CHAIN);
    chain.find(|id| matches!(kind(id), TypeKind::Struct | TypeKind::Union))
}

/// For each of `count` types, the units that define it, in order. They are listed only for the `wanted` keys,
/// each of which comes with its type's position.
fn defining_units(wanted: &HashMap<Key, usize>, count: usize, objects: &[DraftObject]) -> Vec<Vec<UnitId>> {
    let mut units = vec![Vec::new(); count];
    for object in objects {
        for unit in &object.units {
            for &position in unit.definitions.iter().filter_map(|key| wanted.get(key)) {
                units[position].push(object.unit_id(unit.number));
            }
        }
    }
    for &position in wanted.values() {
        units[position].sort_unstable();
        units[position].dedup();
    }
    units
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leading_to(kind: TypeKind, target: &str) -> DraftType {
        DraftType { target: Some(Key::of(target)), ..DraftType::new(kind, String::new()) }
    }

    fn definition_of_s(size: u64) -> DraftType {
        let draft = DraftType::new(TypeKind::Struct, String::new());
        DraftType { name: Some("s".into()), name_key: Some(Key::of("struct s")), size: Some(size), ..draft }
    }

    /// Merges `typedef struct s t; t array[3];` with `others`, and returns the types that have these keys.
    fn merged<const N: usize>(others: Vec<(&str, DraftType)>, keys: [&str; N]) -> [MergedType; N] {
        let common = [
            ("struct s", DraftType { declared: true, ..DraftType::new(TypeKind::Struct, String::new()) }),
            ("t", leading_to(TypeKind::Typedef, "struct s")),
            ("array", DraftType { count: Some(3), ..leading_to(TypeKind::Array, "t") }),
        ];
        let drafts = common.into_iter().chain(others).map(|(key, draft)| (Key::of(key), Box::new(draft)));
        let Types { list, ids } = number(drafts.collect(), &[]);
        let mut list: Vec<_> = list.into_iter().map(Some).collect();
        keys.map(|key| list[ids[&Key::of(key)].0 as usize].take().unwrap())
    }

    #[test]
    fn a_name_leads_to_its_only_definition_and_gives_aliases_their_size() {
        let [definition, alias, array] = merged(vec![("one", definition_of_s(8))], ["one", "t", "array"]);
        assert_eq!(alias.target, Some(definition.id));
        assert_eq!([alias.size, array.size], [Some(8), Some(24)]);
    }

    #[test]
    fn a_name_with_two_definitions_stays_declared() {
        let definitions = vec![("one", definition_of_s(8)), ("two", definition_of_s(16))];
        let [named, alias] = merged(definitions, ["struct s", "t"]);
        assert!(named.draft.declared);
        assert_eq!((alias.target, alias.size), (Some(named.id), None));
    }

    #[test]
    fn an_alias_of_itself_has_no_size() {
        let [alias] = merged(vec![("loop", leading_to(TypeKind::Typedef, "loop"))], ["loop"]);
        assert_eq!(alias.size, None);
    }
}
