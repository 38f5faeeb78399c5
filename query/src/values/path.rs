//! Following a path such as `file->f_path.dentry->d_iname[0]` through the types, one step at a time.

use std::sync::Arc;

use probedex_schema::{
    AddressSpace, ArchFacts, Enumerator, ImageKind, Member, Numeric, Type, TypeId, TypeKind, UnitId,
};

use super::context::SiteContext;
use super::outcome::{Outcome, answer, mismatch};
use super::storage::{Decider, Guard, Storage};
use super::types::{bare_type, is_indirect, is_record, member_named, type_size};
use super::value::{Subscript, TypedValue, Value};
use crate::error::Result;
use crate::languages::go::embedding::ways_to;
use crate::languages::go::types::is_interface;
use crate::languages::rust;
use crate::languages::rust::enums::{tag_and_variants, tags_of};
use crate::reason::{Unavailable, UnknownMember};
use crate::spec::{Cast, Span, Step};

/// What following a path has to know of the target.
pub(crate) trait Types {
    fn arch(&self) -> &'static ArchFacts;
    /// A program has one kind of memory, whatever the kernel's headers call it.
    fn has_address_spaces(&self) -> bool;
    /// The type under any typedefs and qualifiers.
    fn bare(&self, id: Option<TypeId>, unit: UnitId) -> Outcome<Option<Arc<Type>>>;
    /// The direct members.
    fn members(&self, record: &Type) -> Outcome<Arc<[Member]>>;
    /// A member of the record itself, or of one of its anonymous parts or bases.
    fn member_named(&self, record: &Type, unit: UnitId, name: &str) -> Outcome<Option<Member>>;
    fn enumerators(&self, owner: &Type) -> Outcome<Vec<Enumerator>>;
    fn size(&self, id: Option<TypeId>, unit: UnitId) -> Outcome<Option<u64>>;
    /// Whether the index may describe the type wrongly.
    fn lacks_layout_of(&self, found: &Type) -> Result<bool>;
}

/// The source files of Fortran, Ada, Pascal and Modula-2, whose arrays are not laid out as C's are.
const OTHER_LAYOUTS: &[&str] =
    &["f", "for", "ftn", "f77", "f90", "f95", "f03", "f08", "adb", "ads", "pas", "pp", "mod"];

impl Types for SiteContext<'_> {
    fn arch(&self) -> &'static ArchFacts {
        self.target.arch()
    }

    fn has_address_spaces(&self) -> bool {
        self.target.kind() != ImageKind::Program
    }

    fn bare(&self, id: Option<TypeId>, unit: UnitId) -> Outcome<Option<Arc<Type>>> {
        bare_type(self.target, id, unit)
    }

    fn members(&self, record: &Type) -> Outcome<Arc<[Member]>> {
        Ok(self.target.members(record.id)?)
    }

    fn member_named(&self, record: &Type, unit: UnitId, name: &str) -> Outcome<Option<Member>> {
        member_named(self.target, record, unit, name)
    }

    fn enumerators(&self, owner: &Type) -> Outcome<Vec<Enumerator>> {
        Ok(self.target.index.enumerators(owner.id)?)
    }

    fn size(&self, id: Option<TypeId>, unit: UnitId) -> Outcome<Option<u64>> {
        type_size(self.target, id, unit)
    }

    /// Format 1 describes every array as if it were C's.
    fn lacks_layout_of(&self, found: &Type) -> Result<bool> {
        if found.kind != TypeKind::Array || !self.target.has_old_index() {
            return Ok(false);
        }
        // gfortran's types, such as `integer(kind=4)`, also show where the site is in C.
        Ok(found.spelling.contains("(kind=") || self.is_written_in(OTHER_LAYOUTS)?)
    }
}

/// The steps of one path.
pub(crate) struct Walk<'t, T> {
    types: &'t T,
    /// Whether the spec says that every pointer leads to the memory of the current process.
    user: bool,
    /// Those that have been passed so far.
    pub(crate) subscripts: Vec<Subscript>,
}

impl<'t, T: Types> Walk<'t, T> {
    pub(crate) fn new(types: &'t T, user: bool) -> Self {
        Self { types, user, subscripts: Vec::new() }
    }

    /// The member or element of `value` that `step` names. `span` is where the spec has the step.
    pub(crate) fn step(&mut self, mut value: Value, step: &Step, span: Option<&Span>) -> Outcome<Value> {
        let mut found = type_of(self.types, &value)?;
        // A C++ reference stands for what it refers to. `->` reaches a struct's members through one too.
        let is_reference = found.kind == TypeKind::Reference;
        if is_reference {
            value = dereference(self.types, value, &found, self.user);
            found = type_of(self.types, &value)?;
        }
        let spelling = &found.spelling;
        match step {
            Step::Index(index) if matches!(found.kind, TypeKind::Array | TypeKind::Pointer) => {
                self.element(value, &found, *index, span)
            }
            Step::Index(_) => mismatch(format!("{spelling} is neither an array nor a pointer")),
            Step::Dot(name) if is_record(&found) => self.member(value, &found, name),
            Step::Arrow(name) if is_record(&found) && is_reference => self.member(value, &found, name),
            Step::Arrow(name) if is_record(&found) => {
                mismatch(format!("{spelling} is not a pointer; write .{name}"))
            }
            // Rust's references are pointers that have a name, and `.` follows them.
            Step::Dot(name) if is_indirect(&found) && found.name.is_none() => {
                mismatch(format!("{spelling} is a pointer; write ->{name}"))
            }
            Step::Dot(name) | Step::Arrow(name) if is_indirect(&found) => {
                match self.types.bare(found.target, value.unit)? {
                    Some(record) if is_record(&record) => {
                        self.member(dereference(self.types, value, &found, self.user), &record, name)
                    }
                    _ => mismatch(format!("{spelling} does not point to a struct or a union")),
                }
            }
            Step::Dot(name) | Step::Arrow(name) if found.kind == TypeKind::Array => {
                mismatch(format!("{spelling} is an array; write [0].{name}"))
            }
            Step::Dot(_) | Step::Arrow(_) => mismatch(format!("{spelling} has no members")),
        }
    }

    fn member(&self, value: Value, record: &Type, name: &str) -> Outcome<Value> {
        let members = self.types.members(record)?;
        let Some(member) = self.types.member_named(record, value.unit, name)? else {
            if let Some(embedded) = self.holder_of_promoted(&value, record, members.clone(), name)? {
                return Walk::new(self.types, self.user).step(embedded, &Step::Dot(name.into()), None);
            }
            let (spelling, name) = (record.spelling.as_str().into(), name.into());
            let unknown = UnknownMember { record: record.id, unit: value.unit, spelling, name };
            return Err(Unavailable::NoSuchMember(Box::new(unknown)).into());
        };
        let Member { type_id, bit_size, bit_offset, .. } = member;
        let guard = answer(variant_guard(self.types, &value, record, &members, name))?;
        let storage = value.storage.and_then(|whole| {
            // A member of a virtual base class has no fixed offset.
            let part = whole.part(bit_offset.ok_or(Unavailable::Layout)?, width_of(record));
            match guard? {
                Some(guard) => part.guarded(guard, self.types.arch()),
                None => Ok(part),
            }
        });
        Ok(Value { storage, type_id, bit_size, ..value })
    }

    /// The embedded field that has the field `name`, if Go promotes one to `value`, a `record` with `members`.
    fn holder_of_promoted(
        &self,
        value: &Value,
        record: &Type,
        members: Arc<[Member]>,
        name: &str,
    ) -> Outcome<Option<Value>> {
        let fields_of = |id| {
            let found = match self.types.bare(id, value.unit)? {
                Some(pointer) if is_indirect(&pointer) => self.types.bare(pointer.target, value.unit)?,
                found => found,
            };
            // An interface has members only in the DWARF.
            let record = found.filter(|found| is_record(found) && !is_interface(found));
            record.map_or(Ok(Arc::default()), |record| self.types.members(&record))
        };
        match &ways_to(name, members, fields_of)?[..] {
            [] => Ok(None),
            [way] => {
                let mut walk = Walk::new(self.types, self.user);
                way.iter()
                    .try_fold(value.clone(), |outer, field| walk.step(outer, &Step::Dot(field.clone()), None))
                    .map(Some)
            }
            [first, second, ..] => Err(Unavailable::Ambiguous(format!(
                "{} embeds several fields of that name; write {}.{name} or {}.{name}",
                record.spelling,
                first.join("."),
                second.join(".")
            ))
            .into()),
        }
    }

    /// `container` is the type of `value`: an array or a pointer.
    fn element(
        &mut self,
        mut value: Value,
        container: &Type,
        index: i64,
        span: Option<&Span>,
    ) -> Outcome<Value> {
        let spelling = &container.spelling;
        let Some(stride) = container.stride.or(self.types.size(container.target, value.unit)?) else {
            return mismatch(format!("the elements of {spelling} have no size"));
        };
        let Some(position) = position(container, index) else {
            let hint = container.first_index.map(|first| format!("; its first is [{first}]"));
            return mismatch(format!("{spelling} has no element {index}{}", hint.unwrap_or_default()));
        };
        let bytes = i64::try_from(stride).ok().and_then(|stride| stride.checked_mul(position));
        self.subscripts.push(Subscript { bytes: bytes.unwrap_or(i64::MAX), span: span.cloned() });
        let bytes = bytes.ok_or(Unavailable::Computed)?;
        if container.kind == TypeKind::Pointer {
            value = dereference(self.types, value, container, self.user);
        }
        let storage = value.storage.and_then(|whole| whole.element(bytes, width_of(container)));
        Ok(Value { storage, type_id: container.target, bit_size: None, ..value })
    }

    /// Ends the path at `value`. A C++ reference stands for what it refers to, but one to a struct or a
    /// function stays an address, like a pointer.
    pub(crate) fn finish(&self, mut value: Value, cast: Option<Cast>) -> Outcome<TypedValue> {
        let (source_type, mut found) = (value.type_id, type_of(self.types, &value)?);
        if found.kind == TypeKind::Reference
            && let Ok(Some(referent)) = answer(self.types.bare(found.target, value.unit))?
            && !is_record(&referent)
            && referent.kind != TypeKind::Function
        {
            (value, found) = (dereference(self.types, value, &found, self.user), referent);
        }
        // What can be told of a Go interface is its type, and so whether it is nil.
        if is_interface(&found)
            && let Some(name) = self.types.members(&found)?.first().and_then(|first| first.name.as_deref())
        {
            value = self.member(value, &found, name)?;
            found = type_of(self.types, &value)?;
        }
        Ok(TypedValue { value, bare_type: found, source_type, cast, user: self.user })
    }
}

/// The tag of `whole`, which is an enum of the type `record`. `tag` is that member. An enum that can have only one
/// variant stores none.
pub(crate) fn tag_of(whole: &Value, record: &Type, tag: &Member) -> Option<Value> {
    let offset = tag.bit_offset?;
    let storage = whole.storage.clone().map(|storage| storage.part(offset, width_of(record)));
    Some(Value { storage, type_id: tag.type_id, bit_size: None, ..*whole })
}

/// What has to hold for the member `name` of `whole` to exist, if that is a variant of a Rust enum.
pub(super) fn variant_guard(
    types: &impl Types,
    whole: &Value,
    record: &Type,
    members: &[Member],
    name: &str,
) -> Outcome<Option<Guard>> {
    let Some((tag, variants)) = tag_and_variants(members) else { return Ok(None) };
    let Some(tag) = tag_of(whole, record, tag) else {
        return if variants.len() == 1 { Ok(None) } else { Err(Unavailable::Layout.into()) };
    };
    let found = type_of(types, &tag)?;
    let bits = width_of(&found).filter(|bits| (8..=128).contains(bits)).ok_or(Unavailable::Layout)?;
    let kind = Numeric::integer(bits as u8, found.signed);
    let all = tags_of(variants, &types.enumerators(record)?, kind).unwrap_or_default();
    let own = variants.iter().zip(all).find(|(variant, _)| variant.name.as_deref() == Some(name));
    let (_, values) = own.ok_or(Unavailable::Layout)?;
    Ok(Some(Guard { decider: Decider::Tag, number: tag.storage?, type_id: found.id, kind, values }))
}

/// What `value` stands for, behind any references of C++ or Rust.
pub(super) fn referent(types: &impl Types, mut value: Value, user: bool) -> Outcome<Value> {
    /// No real value has more, and a damaged index could make a reference refer to itself.
    const REFERENCES: usize = 8;
    for _ in 0..REFERENCES {
        let Ok(Some(found)) = answer(types.bare(value.type_id, value.unit))? else { break };
        if found.kind != TypeKind::Reference && !rust::types::is_reference(&found) {
            break;
        }
        value = dereference(types, value, &found, user);
    }
    Ok(value)
}

/// What `value`, which has the type `pointer`, points to. The kernel marks a pointer to another kind of
/// memory as `__user`, `__percpu` or `__iomem`. A `__percpu` one leads to this CPU's copy.
pub(crate) fn dereference(types: &impl Types, value: Value, pointer: &Type, user: bool) -> Value {
    let space = pointer.address_space.filter(|_| types.has_address_spaces());
    let user = user || space == Some(AddressSpace::User);
    let storage = match space {
        Some(AddressSpace::PerCpu) => value.storage.and_then(|storage| {
            let pointer = storage.expr(u64::from(types.arch().word_size) * 8, types.arch())?;
            Ok(Storage::at(pointer.this_cpu(), false))
        }),
        Some(AddressSpace::Device) => Err(Unavailable::DeviceMemory),
        _ => value.storage.and_then(|storage| storage.pointee(user, types.arch())),
    };
    Value { storage, type_id: pointer.target, bit_size: None, ..value }
}

/// The bare type of `value`, if its layout is known and regular.
fn type_of(types: &impl Types, value: &Value) -> Outcome<Arc<Type>> {
    let Some(found) = types.bare(value.type_id, value.unit)? else {
        return mismatch("it has the type void".into());
    };
    if found.irregular == Some(true) {
        return Err(Unavailable::Layout.into());
    }
    if types.lacks_layout_of(&found)? {
        return Err(Unavailable::OldIndex.into());
    }
    Ok(found)
}

fn width_of(found: &Type) -> Option<u64> {
    found.size.map(|size| size.saturating_mul(8))
}

/// How many elements come before the one at `index`, if the array has it.
fn position(array: &Type, index: i64) -> Option<i64> {
    let position = index.checked_sub(array.first_index.unwrap_or(0))?;
    let is_inside = match array.count {
        Some(count @ 2..) => (position as u64) < count,
        // Older code gives a flexible array a length of 0 or 1.
        _ => position >= 0 || array.first_index.is_none(),
    };
    is_inside.then_some(position)
}

#[cfg(test)]
mod tests {
    use probedex_schema::{Arch, Base, Chain, Location, Register};

    use super::*;
    use crate::values::{AddressOwner, Operand};

    const INT: TypeId = TypeId(0);
    const ARRAY: TypeId = TypeId(1);
    const NODE: TypeId = TypeId(2);
    const POINTER: TypeId = TypeId(3);
    const PER_CPU: TypeId = TypeId(4);

    /// `struct node { struct node *next; int counts[4]; int __percpu *local; }` on x86-64.
    struct Node;

    impl Types for Node {
        fn arch(&self) -> &'static ArchFacts {
            Arch::X86_64.facts()
        }

        fn has_address_spaces(&self) -> bool {
            true
        }

        fn bare(&self, id: Option<TypeId>, _: UnitId) -> Outcome<Option<Arc<Type>>> {
            let id = id.unwrap();
            let (kind, spelling, size, target) = match id {
                INT => (TypeKind::Integer, "int", 4, None),
                ARRAY => (TypeKind::Array, "int[4]", 16, Some(INT)),
                NODE => (TypeKind::Struct, "struct node", 32, None),
                POINTER => (TypeKind::Pointer, "struct node *", 8, Some(NODE)),
                _ => (TypeKind::Pointer, "int *", 8, Some(INT)),
            };
            Ok(Some(Arc::new(Type {
                id,
                kind,
                name: None,
                spelling: spelling.into(),
                size: Some(size),
                target,
                count: (id == ARRAY).then_some(4),
                signed: id == INT,
                declared: false,
                units: Vec::new(),
                first_index: None,
                stride: None,
                irregular: None,
                address_space: (id == PER_CPU).then_some(AddressSpace::PerCpu),
                file: None,
                line: None,
                unqualified: None,
                record: None,
            })))
        }

        fn member_named(&self, record: &Type, _: UnitId, name: &str) -> Outcome<Option<Member>> {
            Ok(self.members(record)?.iter().find(|member| member.name.as_deref() == Some(name)).cloned())
        }

        fn members(&self, _: &Type) -> Outcome<Arc<[Member]>> {
            let member = |position, name: &str, type_id, offset: u64| Member {
                owner: NODE,
                position,
                name: Some(name.into()),
                type_id: Some(type_id),
                bit_offset: Some(offset * 8),
                bit_size: None,
                size: None,
                is_embedded: None,
            };
            Ok([
                member(0, "next", POINTER, 0),
                member(1, "counts", ARRAY, 8),
                member(2, "local", PER_CPU, 24),
            ]
            .into())
        }

        fn enumerators(&self, _: &Type) -> Outcome<Vec<Enumerator>> {
            Ok(Vec::new())
        }

        fn size(&self, id: Option<TypeId>, unit: UnitId) -> Outcome<Option<u64>> {
            Ok(self.bare(id, unit)?.and_then(|found| found.size))
        }

        fn lacks_layout_of(&self, _: &Type) -> Result<bool> {
            Ok(false)
        }
    }

    #[test]
    fn a_path_from_a_pointer_in_a_register_ends_where_c_says() {
        let di = || Chain::new(Base::Register(Register(5)), 0);
        let (arrow, dot) = (|name: &str| Step::Arrow(name.into()), |name: &str| Step::Dot(name.into()));
        let wrong = |text: &str| Err(Unavailable::Mismatch(text.into()));
        let cases = [
            (vec![arrow("counts"), Step::Index(2)], Ok(di().plus(16))),
            (vec![arrow("next"), arrow("counts")], Ok(di().load(8).plus(8))),
            (vec![Step::Index(-1), dot("local")], Ok(di().plus(-8))),
            (vec![arrow("local"), Step::Index(0)], Err(Unavailable::PerCpu)),
            (vec![arrow("counts"), Step::Index(4)], wrong("int[4] has no element 4")),
            (vec![dot("next")], wrong("struct node * is a pointer; write ->next")),
            (vec![Step::Index(0), arrow("next")], wrong("struct node is not a pointer; write .next")),
        ];
        for (steps, expected) in cases {
            let storage = Storage::new(Location::Value(di()), AddressOwner::Target);
            let (root, mut walk) =
                (Value::new(Ok(storage), Some(POINTER), UnitId(0)), Walk::new(&Node, false));
            let end =
                answer(steps.iter().try_fold(root, |value, step| walk.step(value, step, None))).unwrap();
            let address = end.and_then(|end| match end.storage?.operand(8, Node.arch())? {
                Operand::Memory(address, bit) => Ok(address.plus(bit as i64 / 8)),
                other => panic!("{other:?} is not in memory"),
            });
            assert_eq!(address, expected, "{steps:?}");
        }
    }
}
