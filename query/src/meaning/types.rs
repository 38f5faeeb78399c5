//! From a type of the index to its [`Shape`].

use std::sync::Arc;

use probedex_schema::{ImageKind, Member, Numeric, Type, TypeId, TypeKind, UnitId};

use super::shape::{Counted, Field, Form, Pointee, Shape, Variant, WIDEST_NUMBER};
use crate::error::Result;
use crate::languages::rust;
use crate::languages::rust::enums::{tag_and_variants, tags_of};
use crate::languages::sequence::Holds;
use crate::reason::Unavailable;
use crate::target::Target;
use crate::values::{
    LENGTH, Outcome, POINTER, Sequence, Value, all_members, answer, bare_type, is_byte_swapped, is_record,
    known_type, low_bits, sequence_of,
};

/// Unions can give a few bytes very many members, and a damaged index can make a struct hold itself.
const MOST_PARTS: usize = 512;
const DEEPEST: usize = 16;
/// How many references and slices are followed one after the other, and how many in all.
const MOST_HOPS: usize = 2;
const MOST_FOLLOWED: usize = 16;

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
    answer(Builder { target, unit, parts: 0, hops: 0, followed: 0 }.whole(id, bit_size))
}

struct Builder<'a> {
    target: &'a Target<'a>,
    unit: UnitId,
    /// The types that have been visited so far.
    parts: usize,
    /// The pointers that lead to the type at hand.
    hops: usize,
    /// The pointers that have been followed so far.
    followed: usize,
}

impl Builder<'_> {
    /// The shape of a value that is no part of another. Of an enum that is too large, that is the variant's name.
    fn whole(&mut self, id: Option<TypeId>, bit_size: Option<u64>) -> Outcome<Shape> {
        let outer_parts = std::mem::take(&mut self.parts);
        let mut shape = answer(self.shape(id, bit_size, 0))?;
        if std::mem::take(&mut self.parts) > MOST_PARTS {
            shape = Err(Unavailable::Aggregate);
        }
        if shape == Err(Unavailable::Aggregate)
            && let Some(found) =
                bare_type(self.target, id, self.unit)?.filter(|found| rust::types::is_struct(found))
            && let Some((tag, variants)) = tag_and_variants(&self.target.members(found.id)?)
        {
            let size = found.size.and_then(|size| u32::try_from(size).ok()).ok_or(Unavailable::Aggregate)?;
            let form = self.variants(&found, tag, variants, None)?;
            shape = Ok(self.in_parts(form, size as usize));
        }
        self.parts = outer_parts;
        Ok(shape?)
    }

    /// The shape of what a pointer leads to, unless that is too far off, too large, or has no bytes.
    fn behind_pointer(&mut self, id: Option<TypeId>) -> Outcome<Option<Shape>> {
        if self.hops == MOST_HOPS || self.followed == MOST_FOLLOWED {
            return Ok(None);
        }
        (self.hops, self.followed) = (self.hops + 1, self.followed + 1);
        let shape = answer(self.whole(id, None))?;
        self.hops -= 1;
        Ok(shape.ok().filter(|shape| shape.size > 0))
    }

    fn in_parts(&self, form: Form, size: usize) -> Shape {
        let mut shape = Shape::new(form, size, self.target.arch());
        shape.is_in_parts = true;
        shape
    }

    fn shape(&mut self, id: Option<TypeId>, bit_size: Option<u64>, depth: usize) -> Outcome<Shape> {
        self.parts += 1;
        if let Some(sequence) = sequence_of(self.target, id, self.unit)? {
            return self.counted(&sequence);
        }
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
        if rust::types::is_struct(&found)
            && let Some(inner) = rust::types::transparent_member(&found, &self.target.members(found.id)?)
        {
            return self.shape(inner.type_id, None, depth + 1);
        }
        if let Some(form) = self.rust_form(&found, depth)? {
            return Ok(self.in_parts(form, size));
        }
        if let Some(referent) = self.shown_referent(&found)? {
            return Ok(self.in_parts(Form::Reference(referent.into()), size));
        }
        let is_number = (1..=WIDEST_NUMBER).contains(&size);
        let form = match found.kind {
            TypeKind::Struct | TypeKind::Union => self.record(&found, depth)?,
            TypeKind::Integer if is_number && found.target.is_some() => self.member_pointer(&found)?,
            TypeKind::Integer if is_number => integer_form(&found),
            TypeKind::Enum if is_number => self.enumeration(&found, size)?,
            TypeKind::Float if matches!(size, 4 | 8) && !is_complex(&found) => Form::Float,
            TypeKind::Pointer | TypeKind::Reference if size <= 8 => Form::Pointer {
                to: self.pointee(&found)?,
                in_kernel: self.target.kind() != ImageKind::Program,
            },
            _ => Form::Bytes,
        };
        let has_parts = |field: &Field| field.shape.as_ref().is_some_and(Shape::is_in_parts);
        // Nothing says which member of a union has a value, so none of its pointers is followed.
        let is_in_parts = found.kind == TypeKind::Struct
            && matches!(&form, Form::Record(fields) if fields.iter().any(has_parts));
        let mut shape = Shape::new(form, size, self.target.arch());
        shape.is_in_parts = is_in_parts;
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
        Ok(Form::Record(self.fields(&members, depth, false)?))
    }

    fn fields(&mut self, members: &[Member], depth: usize, keeps_empty: bool) -> Outcome<Arc<[Field]>> {
        let mut fields: Vec<Field> = Vec::new();
        for member in members.iter().take(MOST_PARTS + 1) {
            // Only a damaged index has a member so far out.
            let bit_offset = member.bit_offset.filter(|&bits| bits <= 8 * Shape::LARGEST as u64);
            let (Some(name), Some(bit_offset)) = (&member.name, bit_offset) else { continue };
            let shape = answer(self.shape(member.type_id, member.bit_size, depth + 1))?.ok();
            // Markers such as an empty struct or a flexible array hold nothing.
            let is_empty = shape.as_ref().map_or(member.size.unwrap_or(0) == 0, |shape| shape.size == 0);
            if (keeps_empty || !is_empty) && !fields.iter().any(|field| *field.name == **name) {
                fields.push(Field { name: name.as_str().into(), bit_offset, shape });
            }
        }
        Ok(fields.into())
    }

    /// The form of a struct, a tuple or an enum of Rust's. rustc moves fields about, so they keep the source's order.
    fn rust_form(&mut self, found: &Type, depth: usize) -> Outcome<Option<Form>> {
        if !rust::types::is_struct(found) {
            return Ok(rust::types::is_unit(found).then(|| Form::Tuple([].into())));
        }
        let members = self.target.members(found.id)?;
        Ok(Some(match tag_and_variants(&members) {
            Some((tag, variants)) => self.variants(found, tag, variants, Some(depth))?,
            None if rust::types::is_trait_object(&members) => {
                // Its table of methods is a reference to an array of addresses, which would say nothing.
                let hops = std::mem::replace(&mut self.hops, MOST_HOPS);
                let fields = self.fields(&members, depth, false);
                self.hops = hops;
                Form::Record(fields?)
            }
            None if rust::types::are_numbered(&members) => Form::Tuple(self.fields(&members, depth, true)?),
            None => Form::Record(self.fields(&members, depth, false)?),
        }))
    }

    /// Without a `depth`, the variants' fields are left out.
    fn variants(
        &mut self,
        found: &Type,
        tag: &Member,
        variants: &[Member],
        depth: Option<usize>,
    ) -> Outcome<Form> {
        let tag = match tag.bit_offset {
            Some(bit_offset) if bit_offset / 8 < found.size.unwrap_or(0) => {
                Some(self.number("tag", bit_offset, tag.type_id)?)
            }
            _ => None,
        };
        let own = tag.as_ref().and_then(|tag| tag.shape.as_ref());
        let kind = own.map_or(Numeric::U64, |own| Numeric::integer(own.size as u8 * 8, own.signed));
        let all_tags = tags_of(variants, &self.target.index.enumerators(found.id)?, kind)
            .filter(|all| tag.is_some() || all.len() <= 1)
            .ok_or(Unavailable::Layout)?;
        let mut shown = Vec::new();
        for (variant, tags) in variants.iter().zip(all_tags) {
            let own = bare_type(self.target, variant.type_id, self.unit)?.ok_or(Unavailable::Layout)?;
            let fields = match depth {
                _ if self.target.members(own.id)?.is_empty() => {
                    Some(self.in_parts(Form::Tuple([].into()), 0))
                }
                Some(depth) => answer(self.shape(variant.type_id, None, depth + 1))?.ok(),
                None => None,
            };
            shown.push(Variant { name: variant.name.as_deref().unwrap_or_default().into(), tags, fields });
        }
        Ok(Form::Variants { tag: tag.map(Arc::new), variants: shown.into() })
    }

    /// A tag or a length, as a plain number.
    fn number(&self, name: &str, bit_offset: u64, id: Option<TypeId>) -> Outcome<Field> {
        let found = bare_type(self.target, id, self.unit)?.ok_or(Unavailable::Layout)?;
        let size =
            found.size.filter(|size| (1..=WIDEST_NUMBER as u64).contains(size)).ok_or(Unavailable::Layout)?;
        let mut shape = Shape::new(Form::Integer, size as usize, self.target.arch());
        shape.signed = found.signed;
        Ok(Field { name: name.into(), bit_offset, shape: Some(shape) })
    }

    fn counted(&mut self, sequence: &Sequence) -> Outcome<Shape> {
        let (size, Sequence { form, words, .. }) = (small(Some(sequence.size))?, sequence);
        let address = Form::Pointer { to: Pointee::Data, in_kernel: false };
        let pointer = Field {
            name: form.words[POINTER].name.into(),
            bit_offset: words[POINTER].0,
            shape: Some(Shape::new(address, self.target.arch().word_size.into(), self.target.arch())),
        };
        let words = [pointer, self.number(form.words[LENGTH].name, words[LENGTH].0, Some(words[LENGTH].1))?];
        let is_text = form.holds == Holds::Text;
        let element = if is_text { None } else { self.behind_pointer(sequence.element)? };
        let element = element.filter(|element| element.size <= Shape::LARGEST);
        let form = if is_text || element.is_some() {
            Form::Counted(Counted { words, element, is_unchanging: form.is_unchanging }.into())
        } else {
            Form::Record(words.into())
        };
        Ok(self.in_parts(form, size))
    }

    /// What `found` refers to, if that says more than its address. A struct is known by its address, as it is in C.
    fn shown_referent(&mut self, found: &Type) -> Outcome<Option<Shape>> {
        let is_rust = rust::types::is_reference(found);
        if !is_rust && found.kind != TypeKind::Reference || !matches!(found.size, Some(4 | 8)) {
            return Ok(None);
        }
        let mut is_shown = sequence_of(self.target, found.target, self.unit)?.is_some();
        if is_rust && let Some(referent) = known_type(self.target, found.target, self.unit)? {
            is_shown |= !is_record(&referent)
                || rust::types::is_tuple(&referent)
                || tag_and_variants(&self.target.members(referent.id)?).is_some();
        }
        if is_shown { self.behind_pointer(found.target) } else { Ok(None) }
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

    /// A C++ pointer to a data member is the member's offset, or -1 if it is null. Where several members have one
    /// offset, as in a union, the number is shown.
    fn member_pointer(&self, pointer: &Type) -> Outcome<Form> {
        let mut names: Vec<(i128, Arc<str>)> = vec![(-1, "nullptr".into())];
        if let Some(class) = known_type(self.target, pointer.target, self.unit)? {
            let mut members = all_members(self.target, &class, self.unit)?.to_vec();
            members.sort_by_key(|member| member.bit_offset);
            for namesakes in members.chunk_by(|a, b| a.bit_offset == b.bit_offset) {
                if let [Member { name: Some(name), bit_offset: Some(bits), bit_size: None, .. }] = namesakes {
                    let class = class.name.as_deref().unwrap_or_default();
                    names.push(((bits / 8).into(), format!("&{class}::{name}").into()));
                }
            }
        }
        Ok(Form::Enum(names.into()))
    }

    fn pointee(&self, pointer: &Type) -> Outcome<Pointee> {
        if pointer.target.is_none() {
            // The index gives no target to a pointer to `void` or straight to a function.
            return Ok(if pointer.spelling.contains('(') { Pointee::Code } else { Pointee::Data });
        }
        Ok(match self.target.stripped_type(pointer.target)? {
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
