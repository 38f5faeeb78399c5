//! From one value of a plan to the code that gives it, and the way to print that.

use probedex_schema::{BinaryOp, Expr, Numeric, TypeKind};

use super::code::Coder;
use crate::backend::tracefs::{ProbeContext, array_type, as_number, sequence_storage};
use crate::plan::Reading;
use crate::reason::{BpftraceLimit, KernelRule, Unavailable};
use crate::spec::{Cast, Element, FetchType, Format, Source};
use crate::values::{Outcome, Storage, TypedValue, bare_type, mismatch, raw_storage};

/// bpftrace 0.17 keeps each value on the stack, once in its variable and once among the arguments of `printf`.
const NUMBER_BYTES: usize = 2 * 8;
const STRING_BYTES: usize = 2 * 64;

/// The code for a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shown {
    /// One for each element of an array.
    pub(super) parts: Vec<String>,
    pub(super) is_array: bool,
    /// How `printf` shows each part.
    pub(super) conversion: &'static str,
}

impl Shown {
    /// The most of a BPF program's stack that it takes.
    pub(super) fn stack_bytes(&self) -> usize {
        self.parts.len() * if self.conversion == STRING { STRING_BYTES } else { NUMBER_BYTES }
    }

    fn one((code, conversion): (String, &'static str)) -> Self {
        Self { parts: vec![code], is_array: false, conversion }
    }
}

const STRING: &str = "\\\"%s\\\"";

pub(super) fn show(probe: &ProbeContext<'_>, coder: Coder<'_>, reading: Reading<'_>) -> Outcome<Shown> {
    let arch = coder.context.target.arch();
    let word = FetchType::from(Element::Integer(Format::Hex, arch.word_size * 8));
    match reading {
        Reading::ResultRegister(given) => {
            as_type(coder, &Storage::of(Expr::ReturnValue), given.unwrap_or(word))
        }
        Reading::Raw(fetch, _) if *fetch.source() == Source::Comm && fetch.reads().is_empty() => {
            Ok(Shown::one((coder.string(&Expr::TaskName, false)?, STRING)))
        }
        Reading::Raw(fetch, given) => {
            let storage = raw_storage(coder.context, fetch, coder.is_return)?;
            as_type(coder, &storage, given.unwrap_or(word))
        }
        Reading::Typed(typed) if typed.bare_type.kind == TypeKind::Array || is_sequence(typed.cast) => {
            sequence(probe, coder, typed)
        }
        Reading::Typed(TypedValue { cast: Some(Cast::Type(given)), value, bare_type: found, .. })
            if !is_number(given.element) =>
        {
            // The rest of a register is garbage, and the next bytes are another's.
            let needed = match given.element {
                Element::Bitfield { width, offset, .. } => u64::from(width + offset),
                _ => u64::from(arch.word_size) * 8,
            };
            let own = value.bits(&found).unwrap_or(needed);
            if own < needed {
                return mismatch(format!(":{given} needs {needed} bits, and this value has {own}"));
            }
            number(coder, value.storage?.expr(own.min(64), arch)?, given.element).map(Shown::one)
        }
        reading => {
            // tracefs shows every unsigned number in hex. Here that is kept for pointers, and for floats' bits.
            let is_decimal = match &reading {
                Reading::Typed(typed) => {
                    typed.cast.is_none() && matches!(typed.bare_type.kind, TypeKind::Integer | TypeKind::Enum)
                }
                _ => true,
            };
            let (expr, fetch_type) = as_number(probe, reading)?.ok_or(Unavailable::Aggregate)?;
            let element = match fetch_type.element {
                Element::Integer(Format::Hex, bits) if is_decimal => Element::Integer(Format::Unsigned, bits),
                element => element,
            };
            number(coder, expr, element).map(Shown::one)
        }
    }
}

fn is_number(element: Element) -> bool {
    matches!(element, Element::Integer(..) | Element::Char | Element::Symbol)
}

fn is_sequence(cast: Option<Cast>) -> bool {
    matches!(cast, Some(Cast::Type(given)) if given.length.is_some() || given.element.is_string())
}

/// A string or an array. An array of `char` that has no type in the spec is a string.
fn sequence(probe: &ProbeContext<'_>, coder: Coder<'_>, typed: TypedValue) -> Outcome<Shown> {
    let TypedValue { value, bare_type: found, cast, user, .. } = typed;
    let element = || bare_type(coder.context.target, found.target, value.unit);
    let given = match cast {
        Some(Cast::Type(given)) if !is_sequence(cast) => return as_type(coder, &value.storage?, given),
        Some(Cast::Type(given)) => given,
        None if element()?.is_some_and(|element| element.name.as_deref() == Some("char")) => {
            Element::String.into()
        }
        None => {
            let signed = element()?.is_some_and(|element| element.signed);
            let is_integer =
                element()?.is_some_and(|element| matches!(element.kind, TypeKind::Integer | TypeKind::Enum));
            array_type(probe, &value, &found, (is_integer && !signed).then_some(Format::Unsigned))?
        }
        Some(Cast::Format(format)) => array_type(probe, &value, &found, Some(format))?,
    };
    as_type(coder, &sequence_storage(probe, value, &found, given, user)?, given)
}

/// What is at `storage`, read as one of the kernel's types.
fn as_type(coder: Coder<'_>, storage: &Storage, given: FetchType) -> Outcome<Shown> {
    let (arch, element) = (coder.context.target.arch(), given.element);
    let bits =
        8 * if element.is_text() { arch.word_size.into() } else { element.size(arch.word_size) } as u64;
    let is_string = element.is_string();
    let string = |address| {
        Outcome::Ok((coder.string(&address, storage.is_user() || element == Element::UserString)?, STRING))
    };
    let Some(length) = given.length else {
        let shown = match storage.address() {
            Err(Unavailable::ImplicitPointer) if is_string => {
                Err(Unavailable::Refused(KernelRule::SequenceNotInMemory).into())
            }
            address if is_string => string(address?),
            _ => number(coder, storage.expr(bits, arch)?, element),
        };
        return shown.map(Shown::one);
    };
    let mut shown = Shown { parts: Vec::new(), is_array: true, conversion: "" };
    for position in 0..u64::from(length) {
        let expr = storage.clone().part(position * bits, Some(u64::from(length) * bits)).expr(bits, arch)?;
        let (code, conversion) = if is_string { string(expr)? } else { number(coder, expr, element)? };
        shown.parts.push(code);
        shown.conversion = conversion;
    }
    Ok(shown)
}

fn number(coder: Coder<'_>, expr: Expr, element: Element) -> Outcome<(String, &'static str)> {
    Ok(match element {
        Element::Integer(Format::Signed, bits) => (coder.signed(&expr, bits)?, "%ld"),
        Element::Integer(Format::Unsigned, _) => (coder.unsigned(&expr)?, "%lu"),
        Element::Integer(Format::Hex, _) => (coder.unsigned(&expr)?, "0x%lx"),
        Element::Char => (coder.unsigned(&expr)?, "'%c'"),
        Element::Bitfield { width, offset, .. } => {
            let shift = Expr::Constant(offset.into());
            let bits = Expr::binary(BinaryOp::ShiftRight, Numeric::U64, expr, shift).low_bits(width);
            (coder.unsigned(&bits)?, "%lu")
        }
        Element::Symbol | Element::SymbolString => (
            format!("{}({})", if coder.is_in_program() { "usym" } else { "ksym" }, coder.unsigned(&expr)?),
            "%s",
        ),
        _ => return Err(Unavailable::BeyondBpftrace(BpftraceLimit::Type).into()),
    })
}
