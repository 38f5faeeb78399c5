//! Following a path through the types, and choosing how to record what it ends at.

use std::sync::Arc;

use probedex_schema::{Location, Type, TypeId, TypeKind, UnitId};

use super::operand::Place;
use super::{Fetched, Here, Outcome, Stop};
use crate::fetch::{Element, Fetch, FetchType, Format, Source};
use crate::reason::similar;
use crate::spec::{Cast, Path, Root, Step};
use crate::{Unavailable, limits};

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

fn is_record(found: &Type) -> bool {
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
        self.bare_type(value.type_id, value.unit)?.map_or_else(|| mismatch("it has the type void".into()), Ok)
    }

    fn dereference(&self, value: Value, pointer: &Type, user: bool) -> Value {
        let place = value.place.and_then(|place| Ok(place.through(self.pointer_at(&place)?, user)));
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

    fn element(&self, value: Value, container: &Type, index: i64, user: bool) -> Outcome<Value> {
        let Some(stride) = self.size_of(container.target, value.unit)? else {
            return mismatch(format!("the elements of {} have no size", container.spelling));
        };
        // Older code gives a flexible array a length of 0 or 1.
        if let Some(count @ 2..) = container.count
            && index as u64 >= count
        {
            return mismatch(format!("{} has no element {index}", container.spelling));
        }
        let bytes = i64::try_from(stride)
            .ok()
            .and_then(|stride| stride.checked_mul(index))
            .filter(|bytes| i32::try_from(*bytes).is_ok());
        let bytes = bytes.ok_or_else(|| {
            Unavailable::Refused("the index leads past the 32 bits of the kernel's offsets".into())
        })?;
        let value = if container.kind == TypeKind::Pointer {
            self.dereference(value, container, user)
        } else {
            value
        };
        let place = value.place.and_then(|mut place| match place.location {
            Location::Memory(chain) => {
                place.location = Location::Memory(chain.plus(bytes));
                Ok(place)
            }
            _ => {
                Ok(part_of(place, u64::try_from(bytes).map_err(|_| Unavailable::Split)? * 8, container.size))
            }
        });
        Ok(Value { place, type_id: container.target, bit_size: None, ..value })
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
        let natural = if found.signed { Format::Signed } else { self.plain_format() };
        let (format, given) = match cast {
            Some(Cast::Type(given))
                if given.length.is_some()
                    || matches!(given.element, Element::String | Element::UserString) =>
            {
                return Ok((self.fetch_sequence(value, &found, given, user)?, given));
            }
            Some(Cast::Type(given @ FetchType { element: Element::Integer(format, _), .. })) => {
                (format, Some(given))
            }
            Some(Cast::Type(given)) => (natural, Some(given)),
            Some(Cast::Format(format)) => (format, None),
            None => (natural, None),
        };
        if found.kind == TypeKind::Array && given.is_none() {
            return self.fetch_array(value, &found, cast.map(|_| format));
        }
        let place = value.place?;
        let type_bits = found.size.unwrap_or(0).saturating_mul(8);
        if let Some(width) = value.bit_size {
            let (fetch, element) = self.fetch_bits(&place, width, type_bits, format, !found.signed)?;
            return Ok((fetch, element.into()));
        }
        let Some(given) = given else {
            if !matches!(type_bits, 8 | 16 | 32 | 64) {
                return Err(self
                    .operand(&place, 8)
                    .err()
                    .filter(|reason| *reason != Unavailable::Split)
                    .unwrap_or(Unavailable::Aggregate)
                    .into());
            }
            let (fetch, element) = self.fetch_integer(&place, type_bits, format)?;
            return Ok((fetch, element.into()));
        };
        // A type of the user's own is taken as it is, wherever it reads the same place.
        let word_size = self.target.arch().word_size;
        let given_bits =
            if given.element.is_text() { u64::from(word_size) * 8 } else { given.size(word_size) as u64 * 8 };
        let bits = if matches!(type_bits, 8 | 16 | 32 | 64) { type_bits } else { given_bits };
        let place = Place { whole_bits: place.whole_bits.or(Some(type_bits.max(bits))), ..place };
        let (fetch, element) = self.fetch_integer(&place, bits, format)?;
        let is_plain = element == Element::Integer(format, bits as u8);
        Ok((fetch, if is_plain { given } else { element.into() }))
    }

    /// A string or an array of the user's choosing, at an array or behind a pointer.
    fn fetch_sequence(&self, value: Value, found: &Type, given: FetchType, user: bool) -> Outcome<Fetch> {
        let is_sequence = matches!(found.kind, TypeKind::Pointer | TypeKind::Array);
        if given.length.is_none() {
            let element = self.bare_type(found.target.filter(|_| is_sequence), value.unit)?;
            if !element.is_some_and(|element| element.kind == TypeKind::Integer && element.size == Some(1)) {
                return mismatch(format!(
                    ":{given} needs a pointer to char or an array of char, and this is {}",
                    found.spelling
                ));
            }
        }
        let value =
            if found.kind == TypeKind::Pointer { self.dereference(value, found, user) } else { value };
        self.fetch_memory(&value.place?)
    }

    fn fetch_array(&self, value: Value, array: &Type, format: Option<Format>) -> Outcome<(Fetch, FetchType)> {
        let element = self
            .bare_type(array.target, value.unit)?
            .filter(|element| !is_record(element) && element.kind != TypeKind::Array);
        let bits = element
            .as_ref()
            .and_then(|element| element.size)
            .filter(|size| matches!(size, 1 | 2 | 4 | 8))
            .map(|size| size as u8 * 8);
        let length = array.count.filter(|count| (1..=limits::ARRAY_LENGTH).contains(count));
        let place = value.place?;
        let (bits, length) = bits.zip(length).ok_or(Unavailable::Aggregate)?;
        let format = format.unwrap_or(if element.is_some_and(|element| element.signed) {
            Format::Signed
        } else {
            self.plain_format()
        });
        // Pieces in memory need not be adjacent.
        self.operand(&place, u64::from(bits) * length)?;
        Ok((
            self.fetch_memory(&place)?,
            FetchType { element: Element::Integer(format, bits), length: Some(length as u8) },
        ))
    }
}

/// The place `bits` into a value of `size` bytes.
pub(super) fn part_of(place: Place, bits: u64, size: Option<u64>) -> Place {
    let whole_bits = place.whole_bits.or(size.map(|size| size.saturating_mul(8)));
    Place { bit_offset: place.bit_offset.saturating_add(bits), whole_bits, ..place }
}
