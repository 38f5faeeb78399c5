//! Finding the type that a name such as `struct sk_buff *` or `u32` means.

use std::sync::Arc;

use probedex_schema::{AddressSpace, Arch, Type, TypeId, TypeKind};

use super::outcome::{Outcome, answer};
use crate::error::Result;
use crate::reason::Unavailable;
use crate::spec::{BaseType, Scalar, Tag, TypeName};
use crate::target::{Target, TypeRecipe};

/// No real type has this many levels of pointers and arrays. A damaged index could give one endlessly many.
const LEVELS: usize = 64;

/// The type that `name` means in `target`, which is `None` for `void`, or why it means none.
///
/// The index need not have a pointer type, so the id may be one that only `target` knows. A struct that has
/// several definitions gives the type that only names it, just as a variable's type does.
pub fn resolve_type(
    target: &Target<'_>,
    name: &TypeName,
) -> Result<std::result::Result<Option<TypeId>, Unavailable>> {
    answer(named_type(target, name))
}

pub(super) fn named_type(target: &Target<'_>, name: &TypeName) -> Outcome<Option<TypeId>> {
    let mut id = match &name.base {
        BaseType::Void => None,
        BaseType::Scalar(scalar) => Some(scalar_type(target, *scalar)?),
        BaseType::Tagged(tag, word) => {
            let found = tagged(target, word, &[kind_of(*tag)])?;
            Some(found.map_or_else(|| unknown(target, &name.base, word), Ok)?)
        }
        BaseType::Named(word) => match (alias(target, word)?, record_tagged(target, word)?) {
            (Some(alias), Some(record)) if !is_same_type(target, Some(alias), Some(record))? => {
                return Err(both_tag_and_typedef(target, word, record)?.into());
            }
            (Some(id), _) | (None, Some(id)) => Some(id),
            (None, None) => Some(unknown(target, &name.base, word)?),
        },
    };
    for &space in &name.pointers {
        id = Some(pointer_to(target, id, space)?);
    }
    Ok(id)
}

/// The struct or union that the kernel's form of a cast, `(word)p->m`, names. `None` if it is C's form.
pub(super) fn bare_tag(target: &Target<'_>, word: &str) -> Outcome<Option<TypeId>> {
    let Some(record) = record_tagged(target, word)? else { return Ok(None) };
    if target.types_named(word)?.iter().any(|found| found.kind == TypeKind::Typedef) {
        return Err(both_tag_and_typedef(target, word, record)?.into());
    }
    Ok(Some(record))
}

pub(super) fn is_type_name(target: &Target<'_>, word: &str) -> Result<bool> {
    Ok(!target.types_named(word)?.is_empty() || standard_alias(word).is_some())
}

fn kind_of(tag: Tag) -> TypeKind {
    match tag {
        Tag::Struct => TypeKind::Struct,
        Tag::Union => TypeKind::Union,
        Tag::Enum => TypeKind::Enum,
    }
}

pub(super) fn record_tagged(target: &Target<'_>, word: &str) -> Outcome<Option<TypeId>> {
    tagged(target, word, &[TypeKind::Struct, TypeKind::Union])
}

/// The type of one of `kinds` that has the tag `word`.
fn tagged(target: &Target<'_>, word: &str, kinds: &[TypeKind]) -> Outcome<Option<TypeId>> {
    let namesakes = target.types_named(word)?;
    let mut found: Vec<&Arc<Type>> = namesakes.iter().filter(|found| kinds.contains(&found.kind)).collect();
    // The type that only names them stands for all its definitions, until a unit picks one.
    found.retain(|one| {
        one.declared || !namesakes.iter().any(|other| other.declared && other.kind == one.kind)
    });
    only_one(target, word, &found)
}

/// The type that `word` means in C with no keyword: a typedef, another language's own type, or an enum of C++.
fn alias(target: &Target<'_>, word: &str) -> Outcome<Option<TypeId>> {
    let namesakes = target.types_named(word)?;
    let is_alias =
        |found: &&Arc<Type>| matches!(found.kind, TypeKind::Typedef | TypeKind::Integer | TypeKind::Float);
    let own = match only_one(target, word, &namesakes.iter().filter(is_alias).collect::<Vec<_>>())? {
        None => tagged(target, word, &[TypeKind::Enum])?,
        found => found,
    };
    Ok(match (own, standard_alias(word)) {
        (None, Some(scalar)) => Some(scalar_type(target, scalar)?),
        _ => own,
    })
}

fn only_one(target: &Target<'_>, word: &str, found: &[&Arc<Type>]) -> Outcome<Option<TypeId>> {
    let Some(first) = found.first() else { return Ok(None) };
    for other in &found[1..] {
        if !is_same_type(target, Some(first.id), Some(other.id))? {
            let meaning = |found: &Type| match found.kind {
                TypeKind::Typedef => target.type_name(found.target),
                _ => Ok(found.spelling.clone()),
            };
            let (one, another) = (meaning(first)?, meaning(other)?);
            let such_as =
                if one == another { String::new() } else { format!(", such as {one} and {another}") };
            return Err(Unavailable::Ambiguous(format!("several types are called {word}{such_as}")).into());
        }
    }
    Ok(Some(first.id))
}

/// The integers whose names every C programmer knows. The DWARF has only those that its program uses.
fn standard_alias(word: &str) -> Option<Scalar> {
    Some(match word {
        "bool" => Scalar::Bool,
        "u8" | "uint8_t" => Scalar::Char(Some(false)),
        "s8" | "int8_t" => Scalar::Char(Some(true)),
        "u16" | "uint16_t" => Scalar::Short(false),
        "s16" | "int16_t" => Scalar::Short(true),
        "u32" | "uint32_t" => Scalar::Int(false),
        "s32" | "int32_t" => Scalar::Int(true),
        "u64" | "uint64_t" => Scalar::LongLong(false),
        "s64" | "int64_t" => Scalar::LongLong(true),
        "size_t" | "uintptr_t" => Scalar::Long(false),
        "ssize_t" | "intptr_t" | "ptrdiff_t" => Scalar::Long(true),
        _ => return None,
    })
}

fn unknown(target: &Target<'_>, base: &BaseType, word: &str) -> Outcome<TypeId> {
    let namesake = target.types_named(word)?.first().map(|found| found.spelling.clone());
    Err(Unavailable::NoSuchType { name: base.to_string().into(), similar: namesake.into_iter().collect() }
        .into())
}

fn both_tag_and_typedef(target: &Target<'_>, word: &str, record: TypeId) -> Result<Unavailable> {
    let record = target.type_name(Some(record))?;
    Ok(Unavailable::Ambiguous(format!(
        "{word} is both a typedef and the tag of {record}; write ({record} *), or the type that the typedef stands for"
    )))
}

/// A type of C's own, as it is on every Linux of the target's architecture.
pub(super) fn scalar_type(target: &Target<'_>, scalar: Scalar) -> Result<TypeId> {
    let (size, signed) = match scalar {
        Scalar::Bool => (1, false),
        Scalar::Char(Some(signed)) => (1, signed),
        Scalar::Char(None) => (1, is_char_signed(target)?),
        Scalar::Short(signed) => (2, signed),
        Scalar::Int(signed) => (4, signed),
        Scalar::Long(signed) => (target.arch().word_size.into(), signed),
        Scalar::LongLong(signed) => (8, signed),
        Scalar::Float => (4, false),
        Scalar::Double => (8, false),
    };
    let kind =
        if matches!(scalar, Scalar::Float | Scalar::Double) { TypeKind::Float } else { TypeKind::Integer };
    let spelling = scalar.spelling().into();
    Ok(target.make_type(TypeRecipe { kind, spelling, size, signed, target: None, address_space: None }))
}

/// Linux is built with `-funsigned-char` from 6.2 on, so the DWARF is asked before the architecture.
fn is_char_signed(target: &Target<'_>) -> Result<bool> {
    let by_default = matches!(target.index.image().arch, Arch::X86_64 | Arch::I386);
    let chars = target.types_named("char")?;
    Ok(if let [only] = &chars[..] { only.signed } else { by_default })
}

pub(super) fn pointer_to(
    target: &Target<'_>,
    pointee: Option<TypeId>,
    address_space: Option<AddressSpace>,
) -> Result<TypeId> {
    let inner = target.type_name(pointee)?;
    let is_array =
        pointee.map(|id| target.type_(id)).transpose()?.is_some_and(|found| found.kind == TypeKind::Array);
    let spelling = match inner.split_once('[').filter(|_| is_array) {
        Some((element, bounds)) => format!("{} (*)[{bounds}", element.trim_end()),
        None if inner.ends_with('*') => inner + "*",
        None => inner + " *",
    };
    let size = target.arch().word_size.into();
    let recipe =
        TypeRecipe { kind: TypeKind::Pointer, spelling, size, signed: false, target: pointee, address_space };
    Ok(target.make_type(recipe))
}

/// Whether two types are one, typedefs and qualifiers aside. Numbers are the same if their size and sign are.
pub fn is_same_type(target: &Target<'_>, mut one: Option<TypeId>, mut other: Option<TypeId>) -> Result<bool> {
    for _ in 0..LEVELS {
        let (a, b) = match (target.stripped_type(one)?, target.stripped_type(other)?) {
            (Some(a), Some(b)) if a.kind == b.kind => (a, b),
            (a, b) => return Ok(a.is_none() && b.is_none()),
        };
        match a.kind {
            _ if a.id == b.id => return Ok(true),
            TypeKind::Integer | TypeKind::Float => return Ok((a.size, a.signed) == (b.size, b.signed)),
            // A pointer to a function has no target, as one to `void` has none.
            TypeKind::Pointer if a.target.is_none() && b.target.is_none() => {
                return Ok(a.spelling == b.spelling || !a.spelling.contains('(') && !b.spelling.contains('('));
            }
            TypeKind::Pointer | TypeKind::Reference | TypeKind::Array if a.count == b.count => {
                (one, other) = (a.target, b.target);
            }
            _ => return Ok((a.declared || b.declared) && a.name == b.name),
        }
    }
    Ok(false)
}
