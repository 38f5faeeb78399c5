//! Where the pointer and the length of a string or a slice are, in any language.

use probedex_schema::{Numeric, Type, TypeId, TypeKind, UnitId};

use super::outcome::Outcome;
use super::storage::{Decider, Guard};
use super::type_names::{pointer_to, scalar_type};
use super::types::{bare_type, known_type};
use super::value::Value;
use crate::languages::number_set::NumberSet;
use crate::languages::sequence::SequenceForm;
use crate::languages::{cxx, go, rust};
use crate::reason::Unavailable;
use crate::spec::Scalar;
use crate::target::Target;

/// The position of the pointer among a sequence's words.
pub(crate) const POINTER: usize = 0;
/// That of the length.
pub(crate) const LENGTH: usize = 1;

/// The layout of one type of string or slice.
pub(crate) struct Sequence {
    pub(crate) form: SequenceForm,
    pub(crate) element: Option<TypeId>,
    /// The bytes of the struct.
    pub(crate) size: u64,
    /// The offset in bits and the type of each of the form's words.
    pub(crate) words: Vec<(u64, TypeId)>,
}

/// The layout of the type `id` as `unit` defines it, if that is a string or a slice.
pub(crate) fn sequence_of(
    target: &Target<'_>,
    id: Option<TypeId>,
    unit: UnitId,
) -> Outcome<Option<Sequence>> {
    let named = target.stripped_type(id)?;
    let Some(named) = named.filter(|named| named.kind == TypeKind::Struct) else { return Ok(None) };
    let found = known_type(target, id, unit)?.unwrap_or(named);
    let form = go::types::sequence_form(target, &found)?.or_else(|| rust::types::sequence_form(&found));
    let form = form.or_else(|| cxx::types::sequence_form(&found));
    let (Some(form), Some(size)) = (form, found.size) else { return Ok(None) };
    if cxx::types::size_by_abi(&found, target.arch().word_size) == Some(size) {
        return Ok(Some(string_by_abi(target, form, size)?));
    }
    let mut words = Vec::new();
    for word in form.words {
        let Some(place) = find_word(target, &found, word.path, unit)? else { return Ok(None) };
        words.push(place);
    }
    if form.element.is_some() {
        words[POINTER].1 = pointer_to(target, form.element, None)?;
    }
    // Go's runtime has structs of its own with the members of a string, whose pointer has no type.
    let element = target.stripped_type(Some(words[POINTER].1))?.and_then(|pointer| pointer.target);
    Ok(element.map(|_| Sequence { form, element, size, words }))
}

/// The layout of `std::string`, which the debuginfo need not give.
fn string_by_abi(target: &Target<'_>, form: SequenceForm, size: u64) -> Outcome<Sequence> {
    let (element, length) =
        (Some(scalar_type(target, Scalar::Char(None))?), scalar_type(target, Scalar::Long(false))?);
    let words =
        vec![(0, pointer_to(target, element, None)?), (u64::from(target.arch().word_size) * 8, length)];
    Ok(Sequence { form, element, size, words })
}

/// The offset in bits and the type of the number or pointer that `path` leads to.
fn find_word(
    target: &Target<'_>,
    whole: &Type,
    path: &[&str],
    unit: UnitId,
) -> Outcome<Option<(u64, TypeId)>> {
    let (mut offset, mut id, mut record) = (0u64, whole.id, whole.id);
    for &name in path {
        let members = target.members(record)?;
        let Some(member) = members.iter().find(|member| member.name.as_deref() == Some(name)) else {
            continue;
        };
        let (Some(bits), Some(own), Some(found)) =
            (member.bit_offset, member.type_id, bare_type(target, member.type_id, unit)?)
        else {
            return Ok(None);
        };
        (offset, id, record) = (offset.saturating_add(bits), own, found.id);
    }
    let last = target.type_(record)?;
    let is_word = matches!(last.kind, TypeKind::Integer | TypeKind::Pointer)
        && last.size == Some(target.arch().word_size.into());
    Ok(is_word.then_some((offset, id)))
}

impl Sequence {
    /// The word at `position` of `whole`, which is such a sequence.
    pub(crate) fn word(&self, whole: Value, position: usize) -> Value {
        let (offset, id) = self.words[position];
        let storage = whole.storage.map(|storage| storage.part(offset, Some(self.size.saturating_mul(8))));
        Value { storage, type_id: Some(id), bit_size: None, ..whole }
    }

    /// The word of `whole` that is called `name`.
    pub(crate) fn word_named(&self, whole: Value, name: &str) -> Option<Value> {
        self.form.words.iter().position(|word| word.name == name).map(|position| self.word(whole, position))
    }

    /// The pointer of `whole`, for reading the element at `index`. If the language checks bounds, it exists only
    /// while that element does.
    pub(crate) fn pointer_for(&self, target: &Target<'_>, whole: Value, index: i64) -> Value {
        let pointer = self.word(whole.clone(), POINTER);
        if !self.form.checks_bounds {
            return pointer;
        }
        let storage = pointer.storage.and_then(|storage| {
            if index < 0 {
                return Err(Unavailable::Absent);
            }
            let guard = Guard {
                decider: Decider::Length,
                number: self.word(whole, LENGTH).storage?,
                type_id: self.words[LENGTH].1,
                kind: Numeric::Unsigned(target.arch().word_size * 8),
                values: NumberSet::Outside(vec![0..=index.into()]),
            };
            storage.guarded(guard, target.arch())
        });
        Value { storage, ..pointer }
    }
}
