//! Applying a module's relocations to a private copy of a section.

use std::borrow::Cow;

use gimli::Endianity;
use object::{
    Object, ObjectSection, ObjectSymbol, Relocation, RelocationEncoding, RelocationFlags, RelocationKind,
    RelocationTarget, elf,
};
use probedex_schema::Arch;

use super::elf::{Elf, Section};
use crate::error::Problem;
use crate::limits;

/// The address of every symbol that the module takes from elsewhere. No section is near it.
const UNDEFINED: u64 = limits::MODULE_SIZE + limits::MODULE_SIZE / 2;

/// How a relocation changes its field, given the symbol's address plus the addend.
#[derive(Clone, Copy)]
enum Change {
    Set,
    SetRelative,
    Add,
    Subtract,
}

pub(super) fn apply(
    elf: &Elf,
    file: &object::File<'_>,
    section: &Section,
    raw: &object::Section<'_, '_>,
    data: &mut Cow<'_, [u8]>,
) -> Result<(), Problem> {
    let failure = |what: String| Problem::Relocation { section: section.name.clone(), what };
    // Nearly all of a debug section's relocations name one of a few symbols.
    let mut last_symbol = None;
    for (offset, relocation) in raw.relocations() {
        let Some((change, bits)) = classify(elf.arch, &relocation) else {
            // Code has many kinds that matter only to running it.
            if section.allocated || relocation.kind() == RelocationKind::None {
                continue;
            }
            return Err(failure(format!("{:?}", relocation.flags())));
        };
        let symbol = match (relocation.target(), last_symbol) {
            (RelocationTarget::Symbol(index), Some((last, address))) if index == last => address,
            (RelocationTarget::Symbol(index), _) => {
                let symbol = file.symbol_by_index(index)?;
                let home = symbol.section_index().and_then(|index| elf.section_at(index));
                let address = home.map_or(UNDEFINED, |home| home.address.wrapping_add(symbol.address()));
                last_symbol.insert((index, address)).1
            }
            _ => 0,
        };
        let field =
            data.to_mut().get_mut(offset as usize..).and_then(|rest| rest.get_mut(..bits.div_ceil(8)));
        let field = field.ok_or_else(|| failure(format!("its offset {offset:#x} is outside the section")))?;
        let old = elf.endian().read_uint(field);
        let implicit = if relocation.has_implicit_addend() { old } else { 0 };
        let value = symbol.wrapping_add_signed(relocation.addend()).wrapping_add(implicit);
        let new = match change {
            Change::Set => value,
            Change::SetRelative => value.wrapping_sub(section.address.wrapping_add(offset)),
            Change::Add => old.wrapping_add(value),
            Change::Subtract => old.wrapping_sub(value),
        };
        let mask = u64::MAX >> (64 - bits);
        let new = old & !mask | new & mask;
        match elf.endian().is_big_endian() {
            true => field.copy_from_slice(&new.to_be_bytes()[8 - field.len()..]),
            false => field.copy_from_slice(&new.to_le_bytes()[..field.len()]),
        }
    }
    Ok(())
}

/// The change that a relocation makes to a plain integer field, and the field's width.
fn classify(arch: Arch, relocation: &Relocation) -> Option<(Change, usize)> {
    let plain = matches!(
        relocation.encoding(),
        RelocationEncoding::Generic | RelocationEncoding::X86Signed | RelocationEncoding::X86Branch
    );
    let bits = usize::from(relocation.size());
    match (relocation.kind(), relocation.flags()) {
        (RelocationKind::Absolute, _) if plain && bits > 0 => Some((Change::Set, bits)),
        (RelocationKind::Relative | RelocationKind::PltRelative, _) if plain && bits > 0 => {
            Some((Change::SetRelative, bits))
        }
        // RISC-V's linker can shrink code, so every distance is a pair of relocations.
        (_, RelocationFlags::Elf { r_type }) if arch == Arch::Riscv64 => Some(match r_type {
            elf::R_RISCV_ADD8 => (Change::Add, 8),
            elf::R_RISCV_ADD16 => (Change::Add, 16),
            elf::R_RISCV_ADD32 => (Change::Add, 32),
            elf::R_RISCV_ADD64 => (Change::Add, 64),
            elf::R_RISCV_SUB6 => (Change::Subtract, 6),
            elf::R_RISCV_SUB8 => (Change::Subtract, 8),
            elf::R_RISCV_SUB16 => (Change::Subtract, 16),
            elf::R_RISCV_SUB32 => (Change::Subtract, 32),
            elf::R_RISCV_SUB64 => (Change::Subtract, 64),
            elf::R_RISCV_SET6 => (Change::Set, 6),
            elf::R_RISCV_SET8 => (Change::Set, 8),
            elf::R_RISCV_SET16 => (Change::Set, 16),
            elf::R_RISCV_SET32 => (Change::Set, 32),
            elf::R_RISCV_32_PCREL => (Change::SetRelative, 32),
            _ => return None,
        }),
        _ => None,
    }
}
