//! Following a path through the types, and choosing how to record what it ends at.

use std::sync::Arc;

use probedex_schema::{AddressSpace, Type, TypeId, TypeKind, UnitId};

use super::operand::Place;
use super::{Fetched, Here, Outcome, Stop};
use crate::fetch::{Element, Fetch, FetchType, Format, Source};
use crate::reason::similar;
use crate::spec::{Cast, Path, Root, Step};
use crate::{ProbeKind, Unavailable};

/// A typed value. Its type can be followed even where it has no place, so that a wrong member is
/// reported as such at every site.
#[derive(Clone)]
pub(crate) struct Value {
    pub(super) place: Result<Place, Unavailable>,
    pub(crate) type_id: Option<TypeId>,
    /// The unit whose definitions of types hold.
    pub(crate) unit: UnitId,
    pub(super) bit_size: Option<u64>,
    /// The position of the local variable that it is reached from.
    pub(super) local: Option<u32>,
}

pub(super) fn mismatch<T>(text: String) -> Outcome<T> {
    Err(Unavailable::Mismatch(text).into())
}

pub(super) fn is_record(found: &Type) -> bool {
    matches!(found.kind, TypeKind::Struct | TypeKind::Union)
}

pub(super) fn is_indirect(found: &Type) -> bool {
    matches!(found.kind, TypeKind::Pointer | TypeKind::Reference)
}

impl Here<'_> {
    pub(super) fn evaluate(&self, path: &Path) -> Outcome<Fetched> {
        let mut value = match (&path.root, path.cast) {
            // With a type of its own, `$retval` is the kernel's, whatever the DWARF says.
            (Root::ReturnValue, Some(Cast::Type(given)))
                if path.steps.is_empty() && !given.element.is_text() && given.length.is_none() =>
            {
                return Ok(Fetched {
                    fetch: Fetch::of(Source::ReturnValue),
                    fetch_type: given,
                    source_type: None,
                });
            }
            (Root::ReturnValue, None) if path.steps.is_empty() && !self.has_prototype()? => {
                let fetch_type =
                    Element::Integer(self.plain_format(), self.target.arch().word_size * 8).into();
                return Ok(Fetched { fetch: Fetch::of(Source::ReturnValue), fetch_type, source_type: None });
            }
            (Root::ReturnValue, _) => self.return_value()?,
            (Root::Variable(name), _) => self.variable(name)?,
        };
        for (step, span) in &path.steps {
            value = self.step(value, step, path.user).map_err(|stop| match stop {
                Stop::Unavailable(reason, _) => Stop::Unavailable(reason, Some(span.clone())),
                failed => failed,
            })?;
        }
        self.fetch(value, Some(path))
    }

    /// Looks from the innermost block outward, then among the members of `this`, then the globals.
    pub(crate) fn variable(&self, name: &str) -> Outcome<Value> {
        if let Some(local) = self.find_local(name) {
            return self.local(local);
        }
        if let Some(this) = self.find_local("this")
            && let Ok(member) = super::answer(self.step(self.local(this)?, &Step::Arrow(name.into()), false))?
        {
            return Ok(member);
        }
        if let Some(global) = self.global(name)? {
            return Ok(global);
        }
        let similar = similar(name, self.names_in_scope());
        Err(if self.has_dwarf() { Unavailable::NoSuchVariable { similar } } else { Unavailable::NoDebugInfo }
            .into())
    }

    fn type_of(&self, value: &Value) -> Outcome<Arc<Type>> {
        let Some(found) = self.bare_type(value.type_id, value.unit)? else {
            return mismatch("it has the type void".into());
        };
        if found.irregular == Some(true) {
            return Err(Unavailable::Layout.into());
        }
        if self.lacks_layout_of(&found)? {
            return Err(Unavailable::OldIndex.into());
        }
        Ok(found)
    }

    pub(super) fn dereference(&self, value: Value, pointer: &Type, user: bool) -> Value {
        // A program has one kind of memory, whatever the kernel's headers call it.
        let space = pointer.address_space.filter(|_| self.mode.kind != ProbeKind::Uprobe);
        let user = user || space == Some(AddressSpace::User);
        let place = match space {
            Some(AddressSpace::PerCpu) => Err(Unavailable::PerCpu),
            Some(AddressSpace::Device) => Err(Unavailable::DeviceMemory),
            _ => value.place.and_then(|place| Ok(place.through(self.pointer_at(&place)?, user))),
        };
        Value { place, type_id: pointer.target, bit_size: None, ..value }
    }

    pub(crate) fn step(&self, value: Value, step: &Step, user: bool) -> Outcome<Value> {
        let mut found = self.type_of(&value)?;
        let mut value = value;
        // A C++ reference stands for what it refers to. `->` reaches a struct's members through one too.
        let is_reference = found.kind == TypeKind::Reference;
        if is_reference {
            value = self.dereference(value, &found, user);
            found = self.type_of(&value)?;
        }
        let spelling = &found.spelling;
        match step {
            Step::Index(index) if matches!(found.kind, TypeKind::Array | TypeKind::Pointer) => {
                self.element(value, &found, *index, user)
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
                match self.bare_type(found.target, value.unit)? {
                    Some(record) if is_record(&record) => {
                        self.member(self.dereference(value, &found, user), &record, name)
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

    /// The fetch of `value`, with the type and the `@user` that `path` gives.
    pub(crate) fn fetch(&self, value: Value, path: Option<&Path>) -> Outcome<Fetched> {
        let (source_type, local) = (value.type_id, value.local);
        match self.fetch_as(value, path.and_then(|path| path.cast), path.is_some_and(|path| path.user)) {
            Ok((fetch, fetch_type)) => Ok(Fetched { fetch, fetch_type, source_type }),
            Err(Stop::Unavailable(Unavailable::NotLiveHere { .. }, span)) => {
                let nearest = local.map(|position| self.nearest_live(position)).transpose()?.flatten();
                Err(Stop::Unavailable(Unavailable::NotLiveHere { nearest }, span))
            }
            Err(other) => Err(other),
        }
    }

    fn fetch_as(&self, mut value: Value, cast: Option<Cast>, user: bool) -> Outcome<(Fetch, FetchType)> {
        let mut found = self.type_of(&value)?;
        // A reference to a struct is recorded as its address, like a pointer.
        if found.kind == TypeKind::Reference
            && let Ok(Some(referent)) = super::answer(self.bare_type(found.target, value.unit))?
            && !is_record(&referent)
            && referent.kind != TypeKind::Function
        {
            (value, found) = (self.dereference(value, &found, user), referent);
        }
        let format = match cast {
            Some(Cast::Type(given))
                if given.length.is_some()
                    || matches!(given.element, Element::String | Element::UserString) =>
            {
                return Ok((self.fetch_sequence(value, &found, given, user)?, given));
            }
            Some(Cast::Type(given)) => return self.fetch_cast(value, &found, given),
            Some(Cast::Format(format)) => format,
            None if found.signed => Format::Signed,
            None => self.plain_format(),
        };
        if found.kind == TypeKind::Array {
            return self.fetch_array(value, &found, cast.map(|_| format));
        }
        let place = value.place?;
        let type_bits = found.size.unwrap_or(0).saturating_mul(8);
        let (fetch, element) = match value.bit_size {
            Some(width) => self.fetch_bits(&place, width, type_bits, format, !found.signed)?,
            None if matches!(type_bits, 8 | 16 | 32 | 64) => self.fetch_integer(&place, type_bits, format)?,
            None => {
                let reason = self.operand(&place, 8).err().filter(|reason| *reason != Unavailable::Split);
                return Err(reason.unwrap_or(Unavailable::Aggregate).into());
            }
        };
        Ok((fetch, element.into()))
    }
}

/// The place `bits` into a value of `size` bytes.
pub(super) fn part_of(place: Place, bits: u64, size: Option<u64>) -> Place {
    let whole_bits = place.whole_bits.or(size.map(|size| size.saturating_mul(8)));
    Place { bit_offset: place.bit_offset.saturating_add(bits), whole_bits, ..place }
}
