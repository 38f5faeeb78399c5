//! From a type of the index to its [`Shape`].

use std::sync::Arc;

use probedex_schema::{ImageKind, Type, TypeId, TypeKind, UnitId};

use super::shape::{Field, Form, Pointee, Shape, WIDEST_NUMBER};
use crate::error::Result;
use crate::reason::Unavailable;
use crate::target::Target;
use crate::values::{Outcome, Value, all_members, answer, bare_type, is_byte_swapped, low_bits};

/// Unions can give a few bytes very many members, and a damaged index can make a struct hold itself.
const MOST_PARTS: usize = 512;
const DEEPEST: usize = 16;

/// The shape of `value`, which may be a bitfield.
pub fn shape_of_value(target: &Target<'_>, value: &Value) -> Result<std::result::Result<Shape, Unavailable>> {
    shape_of(target, value.type_id, value.bit_size, value.unit)
}

/// The shape of the type `id`, as `unit` defines it.
pub fn shape_of_type(
    target: &Target<'_>,
    id: Option<TypeId>,
    unit: UnitId,
) -> Result<std::result::Result<Shape, Unavailable>> {
    shape_of(target, id, None, unit)
}

fn shape_of(
    target: &Target<'_>,
    id: Option<TypeId>,
    bit_size: Option<u64>,
    unit: UnitId,
) -> Result<std::result::Result<Shape, Unavailable>> {
    let mut builder = Builder { target, unit, parts: 0 };
    let shape = answer(builder.shape(id, bit_size, 0))?;
    Ok(if builder.parts > MOST_PARTS { Err(Unavailable::Aggregate) } else { shape })
}

struct Builder<'a> {
    target: &'a Target<'a>,
    unit: UnitId,
    /// The types that have been visited so far.
    parts: usize,
}

impl Builder<'_> {
    fn shape(&mut self, id: Option<TypeId>, bit_size: Option<u64>, depth: usize) -> Outcome<Shape> {
        self.parts += 1;
        let Some(found) = bare_type(self.target, id, self.unit)? else {
            return Err(Unavailable::Mismatch("it has the type void".into()).into());
        };
        if found.irregular == Some(true) || found.stride.is_some() {
            return Err(Unavailable::Layout.into());
        }
        if self.parts > MOST_PARTS || depth > DEEPEST {
            return Err(Unavailable::Aggregate.into());
        }
        if found.kind == TypeKind::Array {
            return self.array(&found, depth);
        }
        let size = small(found.size)?;
        let is_number = (1..=WIDEST_NUMBER).contains(&size);
        let form = match found.kind {
            TypeKind::Struct | TypeKind::Union => self.record(&found, depth)?,
            TypeKind::Integer if is_number => integer_form(&found),
            TypeKind::Enum if is_number => self.enumeration(&found, size)?,
            TypeKind::Float if matches!(size, 4 | 8) && !is_complex(&found) => Form::Float,
            TypeKind::Pointer | TypeKind::Reference if size <= 8 => Form::Pointer {
                to: self.pointee(&found)?,
                in_kernel: self.target.kind() != ImageKind::Program,
            },
            _ => Form::Bytes,
        };
        let mut shape = Shape::new(form, size, self.target.arch());
        shape.signed = found.signed;
        if !shape.is_aggregate() {
            shape.bit_size = bit_size.map(|bits| bits.min(128) as u32);
            shape.swapped =
                bit_size.is_none() && shape.form == Form::Integer && is_byte_swapped(self.target, id)?;
        }
        Ok(shape)
    }

    fn array(&mut self, array: &Type, depth: usize) -> Outcome<Shape> {
        let count = small(array.count.filter(|&count| count > 0))?;
        let element = self.shape(array.target, None, depth + 1)?;
        small(Some((element.size * count) as u64))?;
        Ok(element.repeated(count, self.target.arch()))
    }

    fn record(&mut self, record: &Type, depth: usize) -> Outcome<Form> {
        if matches!(
            (record.name.as_deref(), record.size),
            (Some("in_addr"), Some(4)) | (Some("in6_addr"), Some(16))
        ) {
            return Ok(Form::IpAddress);
        }
        let mut members = all_members(self.target, record, self.unit)?.to_vec();
        members.sort_by_key(|member| member.bit_offset);
        let mut fields: Vec<Field> = Vec::new();
        for member in members.iter().take(MOST_PARTS + 1) {
            let (Some(name), Some(bit_offset)) = (&member.name, member.bit_offset) else { continue };
            let shape = answer(self.shape(member.type_id, member.bit_size, depth + 1))?.ok();
            // Markers such as an empty struct or a flexible array hold nothing.
            let is_empty = shape.as_ref().map_or(member.size.unwrap_or(0) == 0, |shape| shape.size == 0);
            if !is_empty && !fields.iter().any(|field| *field.name == **name) {
                fields.push(Field { name: name.as_str().into(), bit_offset, shape });
            }
        }
        Ok(Form::Record(fields.into()))
    }

    fn enumeration(&self, found: &Type, size: usize) -> Outcome<Form> {
        let unused = 64 - 8 * size.min(8) as u32;
        // DWARF's constants do not say whether they have a sign, so that is taken from the type.
        let value = |stored: i64| match found.signed {
            true => i128::from(stored << unused >> unused),
            false => i128::from(low_bits(stored as u64, 8 * size as u64)),
        };
        let constants = self.target.index.enumerators(found.id)?.into_iter();
        let mut names: Vec<(i128, Arc<str>)> =
            constants.map(|constant| (value(constant.value), constant.name.into())).collect();
        // Of several names for one value, the first is the real one. Later ones are bounds such as `FOO_MAX`.
        names.sort_by_key(|(value, _)| *value);
        names.dedup_by_key(|(value, _)| *value);
        Ok(Form::Enum(names.into()))
    }

    fn pointee(&self, pointer: &Type) -> Outcome<Pointee> {
        let Some(id) = pointer.target else {
            // The index gives no target to a pointer to `void` or straight to a function.
            return Ok(if pointer.spelling.contains('(') { Pointee::Code } else { Pointee::Data });
        };
        Ok(match self.target.stripped_type(id)? {
            Some(found) if found.kind == TypeKind::Function => Pointee::Code,
            Some(found) if found.size == Some(1) && integer_form(&found) == Form::Character => Pointee::Text,
            _ => Pointee::Data,
        })
    }
}

/// `number`, if a value of that many bytes is small enough to be shown whole.
fn small(number: Option<u64>) -> Outcome<usize> {
    let number = number.filter(|&number| number <= Shape::LARGEST as u64);
    Ok(number.ok_or(Unavailable::Aggregate)? as usize)
}

/// The index keeps no encoding of an integer, but these types have the same names in every compiler. `signed char`
/// and `unsigned char` are numbers, since `s8` and `u8` stand for them.
fn integer_form(found: &Type) -> Form {
    match found.name.as_deref() {
        Some("bool" | "_Bool") => Form::Bool,
        Some("char" | "char8_t" | "char16_t" | "char32_t" | "wchar_t") => Form::Character,
        _ => Form::Integer,
    }
}

fn is_complex(float: &Type) -> bool {
    float.spelling.contains("complex")
}
