//! Whether a unit was optimised, and by which compiler. That decides how far its DWARF can be trusted.

use probedex_schema::{Codegen, Language};

use crate::languages::go;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::attribute::{At, Shape};
use crate::sources::dwarf::reader::entry::Entry;
use crate::sources::dwarf::reader::unit::Unit;

/// The language of `unit`, if that has other rules than C.
pub(super) fn language_of(unit: &Unit<'_>) -> Result<Option<Language>> {
    let producer = unit.root().string(At::Producer)?.unwrap_or_default();
    Ok(go::is_producer(producer).then_some(Language::Go))
}

/// Whether `unit` describes only functions and lines, as with GCC's `-g1`, clang's `-gline-tables-only` and
/// rustc's `-Cdebuginfo=1`. Its functions then look as if they took nothing and returned nothing.
pub(super) fn lacks_variables(unit: &Unit<'_>) -> Result<bool> {
    let shows_more = |shape: &Shape| {
        shape.has(At::Type) || shape.has(At::Prototyped) || shape.tag == gimli::DW_TAG_formal_parameter
    };
    let is_compiled = unit.language.is_some_and(|language| language != gimli::DW_LANG_Mips_Assembler);
    Ok(is_compiled && !unit.has_shape(shows_more) && language_of(unit)?.is_none())
}

pub(super) fn of_unit(unit: &Unit<'_>) -> Result<Codegen> {
    let producer = unit.root().string(At::Producer)?.unwrap_or_default();
    let is_gcc = producer.starts_with(b"GNU ");
    let stated = if is_gcc {
        gcc_switches_optimize(producer)
    } else {
        go::is_producer(producer).then(|| go::is_optimized(producer))
    };
    // GCC writes its statement markers only from `-g2` on.
    let has_markers = is_gcc && !lacks_variables(unit)?;
    Ok(match (stated.unwrap_or_else(|| looks_optimized(unit, is_gcc)), has_markers) {
        (false, _) => Codegen::Unoptimized,
        (true, true) => Codegen::StatementMarkers,
        (true, false) => Codegen::Optimized,
    })
}

/// GCC records its switches, as in `GNU C17 12.2.0 -mtune=generic -g -O2`, and the last `-O` counts. With
/// `-gno-record-gcc-switches` there are none, and this is `None`.
fn gcc_switches_optimize(producer: &[u8]) -> Option<bool> {
    let mut switches = producer.split(|&byte| byte == b' ').filter(|word| word.starts_with(b"-")).peekable();
    switches.peek()?;
    Some(switches.rfind(|switch| switch.starts_with(b"-O")).is_some_and(|level| level != b"-O0"))
}

/// LLVM describes all of a function's calls only when it optimises. Failing that sign, the parameters
/// tell: unoptimised code keeps each in one stack slot.
fn looks_optimized(unit: &Unit<'_>, is_gcc: bool) -> bool {
    let (mut in_slots, mut elsewhere) = (0, 0);
    let tells =
        |shape: &Shape| matches!(shape.tag, gimli::DW_TAG_subprogram | gimli::DW_TAG_formal_parameter);
    for entry in unit.select(unit.all(), tells).into_iter().map(|index| unit.entry(index)) {
        match entry.tag() {
            gimli::DW_TAG_subprogram if !is_gcc && entry.has(At::AllCalls) => return true,
            gimli::DW_TAG_formal_parameter if is_in_stack_slot(entry) => in_slots += 1,
            gimli::DW_TAG_formal_parameter if entry.has(At::Location) => elsewhere += 1,
            _ => {}
        }
    }
    in_slots <= elsewhere
}

/// Whether it has one location, which is given from the frame base or from a register.
fn is_in_stack_slot(parameter: Entry<'_>) -> bool {
    let expression = parameter.value(At::Location).and_then(|value| value.exprloc_value());
    let first = expression.and_then(|expression| expression.0.first().copied()).map(gimli::DwOp);
    first.is_some_and(|op| {
        op == gimli::DW_OP_fbreg || (gimli::DW_OP_breg0..=gimli::DW_OP_breg31).contains(&op)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_level_among_the_switches_counts() {
        let cases = [
            ("GNU C17 12.2.0 -g -O2", Some(true)),
            ("GNU C17 12.2.0 -g -O2 -O0", Some(false)),
            ("GNU C17 12.2.0 -O0 -Os -g", Some(true)),
            ("GNU C17 12.2.0 -g", Some(false)),
            ("GNU C17 12.2.0", None),
        ];
        for (producer, expected) in cases {
            assert_eq!(gcc_switches_optimize(producer.as_bytes()), expected, "{producer}");
        }
    }
}
