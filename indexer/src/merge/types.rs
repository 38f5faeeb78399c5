//! Numbering types, and tying each name to its definition.

use foldhash::HashMap;
use probedex_schema::{TypeId, TypeKind};

use crate::draft::{DraftObject, DraftType, Key};
use crate::limits;

pub(crate) struct Types {
    /// By id, each with its head complete.
    pub(crate) list: Vec<DraftType>,
    ids: HashMap<Key, TypeId>,
}

impl Types {
    pub(crate) fn id(&self, key: Option<Key>) -> Option<TypeId> {
        self.ids.get(&key?).copied()
    }

    /// An alias has the size of its target, and an array that of its elements.
    fn size(&self, id: TypeId) -> Option<u64> {
        let (mut record, mut factor) = (&self.list[id.0 as usize].head.record, 1u64);
        for _ in 0..limits::REFERENCE_CHAIN {
            match record.kind {
                TypeKind::Array => factor = factor.checked_mul(record.count?)?,
                TypeKind::Typedef | TypeKind::Qualified => {}
                _ => return record.size?.checked_mul(factor),
            }
            record = &self.list[record.target?.0 as usize].head.record;
        }
        None
    }
}

pub(super) fn number(mut drafts: HashMap<Key, Box<DraftType>>, objects: &[DraftObject]) -> Types {
    let mut sole_definitions = HashMap::<Key, Option<Key>>::default();
    let mut namesakes = HashMap::<Key, u32>::default();
    for (&key, draft) in &drafts {
        let Some(name) = draft.name_key else { continue };
        sole_definitions.entry(name).and_modify(|sole| *sole = None).or_insert(Some(key));
        *namesakes.entry(Key::of(&draft.head.record.name)).or_default() += 1;
    }
    drafts.retain(|key, _| sole_definitions.get(key).is_none_or(Option::is_none));

    let mut keys: Vec<Key> = drafts.keys().copied().collect();
    keys.sort_unstable();
    let mut ids: HashMap<Key, TypeId> = keys.iter().copied().zip((0..).map(TypeId)).collect();
    for (name, sole) in sole_definitions {
        ids.extend(sole.map(|definition| (name, ids[&definition])));
    }
    let mut types =
        Types { list: keys.iter().filter_map(|key| drafts.remove(key)).map(|draft| *draft).collect(), ids };

    let mut shared_names = HashMap::default();
    for (position, key) in keys.into_iter().enumerate() {
        let target = types.id(types.list[position].head.type_key);
        let draft = &mut types.list[position];
        (draft.head.record.id, draft.head.record.target) = (TypeId(position as u32), target);
        if draft.name_key.is_some() && namesakes[&Key::of(&draft.head.record.name)] > 1 {
            shared_names.insert(key, position);
        }
    }
    for object in objects {
        for unit in &object.units {
            for &position in unit.definitions.iter().filter_map(|key| shared_names.get(key)) {
                types.list[position].head.record.units.push(object.unit_id(unit.number));
            }
        }
    }
    for position in 0..types.list.len() {
        let size = types.size(TypeId(position as u32));
        let record = &mut types.list[position].head.record;
        record.size = size;
        record.units.sort_unstable();
        record.units.dedup();
    }
    types
}
