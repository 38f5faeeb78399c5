//! Applying a module's relocations to a private copy of a section.

use std::borrow::Cow;

use gimli::{Endianity, RunTimeEndian};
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

/// How a field holds its number.
#[derive(Clone, Copy)]
enum Encoding {
    /// In this many of its low bits.
    Bits(usize),
    /// Seven bits to a byte. It has to keep the length that the assembler gave it.
    Uleb128,
}

impl Encoding {
    /// In each byte of a ULEB128 but the last.
    const CONTINUES: u8 = 0x80;

    /// The size of the field that `bytes` start with.
    fn size_in(self, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Bits(bits) => Some(bits.div_ceil(8)),
            Self::Uleb128 => bytes.iter().position(|byte| byte & Self::CONTINUES == 0).map(|last| last + 1),
        }
    }

    fn read(self, field: &[u8], mut endian: RunTimeEndian) -> u64 {
        match self {
            Self::Bits(_) => endian.read_uint(field),
            Self::Uleb128 => {
                field.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & !Self::CONTINUES))
            }
        }
    }

    /// Stores as many low bits of `value` as fit. The first relocation of a pair often overflows, and
    /// the second, which subtracts, brings the number back into range.
    fn write(self, field: &mut [u8], mut value: u64, endian: RunTimeEndian) {
        match self {
            Self::Bits(bits) => {
                let mask = u64::MAX >> (64 - bits);
                let whole = self.read(field, endian) & !mask | value & mask;
                if endian.is_big_endian() {
                    field.copy_from_slice(&whole.to_be_bytes()[8 - field.len()..]);
                } else {
                    field.copy_from_slice(&whole.to_le_bytes()[..field.len()]);
                }
            }
            Self::Uleb128 => {
                for byte in field {
                    *byte = *byte & Self::CONTINUES | value as u8 & !Self::CONTINUES;
                    value >>= 7;
                }
            }
        }
    }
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
        let Some((change, encoding)) = classify(elf.arch, &relocation) else {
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
        let rest = data.to_mut().get_mut(offset as usize..).unwrap_or_default();
        let field = encoding.size_in(rest).and_then(|size| rest.get_mut(..size));
        let field = field.ok_or_else(|| failure(format!("its offset {offset:#x} is outside the section")))?;
        let old = encoding.read(field, elf.endian());
        let implicit = if relocation.has_implicit_addend() { old } else { 0 };
        let value = symbol.wrapping_add_signed(relocation.addend()).wrapping_add(implicit);
        let new = match change {
            Change::Set => value,
            Change::SetRelative => value.wrapping_sub(section.address.wrapping_add(offset)),
            Change::Add => old.wrapping_add(value),
            Change::Subtract => old.wrapping_sub(value),
        };
        encoding.write(field, new, elf.endian());
    }
    Ok(())
}

/// The change that a relocation makes to a plain integer field, and how the field holds its number.
fn classify(arch: Arch, relocation: &Relocation) -> Option<(Change, Encoding)> {
    use Encoding::{Bits, Uleb128};
    let plain = matches!(
        relocation.encoding(),
        RelocationEncoding::Generic | RelocationEncoding::X86Signed | RelocationEncoding::X86Branch
    );
    let bits = usize::from(relocation.size());
    match (relocation.kind(), relocation.flags()) {
        (RelocationKind::Absolute, _) if plain && bits > 0 => Some((Change::Set, Bits(bits))),
        (RelocationKind::Relative | RelocationKind::PltRelative, _) if plain && bits > 0 => {
            Some((Change::SetRelative, Bits(bits)))
        }
        // RISC-V's linker can shrink code, so every distance is a pair of relocations.
        (_, RelocationFlags::Elf { r_type }) if arch == Arch::Riscv64 => Some(match r_type {
            elf::R_RISCV_ADD8 => (Change::Add, Bits(8)),
            elf::R_RISCV_ADD16 => (Change::Add, Bits(16)),
            elf::R_RISCV_ADD32 => (Change::Add, Bits(32)),
            elf::R_RISCV_ADD64 => (Change::Add, Bits(64)),
            elf::R_RISCV_SUB6 => (Change::Subtract, Bits(6)),
            elf::R_RISCV_SUB8 => (Change::Subtract, Bits(8)),
            elf::R_RISCV_SUB16 => (Change::Subtract, Bits(16)),
            elf::R_RISCV_SUB32 => (Change::Subtract, Bits(32)),
            elf::R_RISCV_SUB64 => (Change::Subtract, Bits(64)),
            elf::R_RISCV_SET6 => (Change::Set, Bits(6)),
            elf::R_RISCV_SET8 => (Change::Set, Bits(8)),
            elf::R_RISCV_SET16 => (Change::Set, Bits(16)),
            elf::R_RISCV_SET32 => (Change::Set, Bits(32)),
            elf::R_RISCV_SET_ULEB128 => (Change::Set, Uleb128),
            elf::R_RISCV_SUB_ULEB128 => (Change::Subtract, Uleb128),
            elf::R_RISCV_32_PCREL => (Change::SetRelative, Bits(32)),
            _ => return None,
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::input::handmade::{self, EM_RISCV, EM_X86_64, ET_REL, Section, bytes};

    /// Symbols. A module's first section is given the address 0x10000.
    const START: u64 = 1;
    const START_PLUS_200: u64 = 2;

    /// A relocation's offset, type, symbol and addend.
    type Rela = [u64; 4];

    /// A name, a machine, the section before, its relocations, and the section after, unless they fail.
    type Case<'a> = (&'a str, u16, &'a str, &'a [Rela], Option<&'a str>);

    /// A debug section that holds `before`, once it is relocated.
    fn relocated(machine: u16, before: &str, relocations: &[Rela]) -> Option<Vec<u8>> {
        const SHT_SYMTAB: u32 = 2;
        const SHT_RELA: u32 = 4;
        // No name and no type, then the section, the value and no size.
        let symbol = |section: u64, value: u64| [section << 48, value, 0].map(u64::to_le_bytes).concat();
        let rela = |&[offset, kind, symbol, addend]: &Rela| {
            [offset, symbol << 32 | kind, addend].map(u64::to_le_bytes).concat()
        };
        let symbols = [symbol(0, 0), symbol(1, 0), symbol(1, 200)].concat();
        let relocations = relocations.iter().flat_map(rela).collect();
        let elf = handmade::elf(
            ET_REL,
            machine,
            &[
                Section::text(0, 256),
                Section::strings(".strtab", vec![0]),
                Section { kind: SHT_SYMTAB, link: 2, ..Section::new(".symtab", symbols) },
                Section::new(".debug_info", bytes(before)),
                Section { kind: SHT_RELA, link: 3, info: 4, ..Section::new(".rela.debug_info", relocations) },
            ],
        );
        elf.data_of(".debug_info").ok().map(Vec::from)
    }

    /// The numbers and the formulas of the types are those of each architecture's psABI.
    #[test]
    fn each_kind_changes_its_field_alone() {
        let distance = |add, subtract| [[0, add, START_PLUS_200, 0], [0, subtract, START, 0]];
        let cases: [Case<'_>; 9] = [
            (
                "R_X86_64_64",
                EM_X86_64,
                "ffffffffffffffff ee",
                &[[0, 1, START, 4]],
                Some("0400010000000000 ee"),
            ),
            (
                "R_X86_64_32",
                EM_X86_64,
                "ee 00000000 ee",
                &[[1, 10, START_PLUS_200, 0]],
                Some("ee c8000100 ee"),
            ),
            ("R_X86_64_PC32", EM_X86_64, "eeee 00000000", &[[2, 2, START, 0]], Some("eeee feff0000")),
            ("R_X86_64_NONE", EM_X86_64, "ee", &[[0, 0, 0, 0]], Some("ee")),
            ("R_RISCV_ADD16 and SUB16", EM_RISCV, "0100 ee", &distance(34, 38), Some("c900 ee")),
            ("R_RISCV_SET6 and SUB6", EM_RISCV, "40", &distance(53, 52), Some("48")),
            (
                "R_RISCV_SET_ULEB128 and SUB_ULEB128",
                EM_RISCV,
                "808000 ee",
                &distance(60, 61),
                Some("c88100 ee"),
            ),
            ("a field past the end", EM_X86_64, "000000", &[[0, 10, START, 0]], None),
            ("an unknown type", EM_X86_64, "00000000", &[[0, 200, START, 0]], None),
        ];
        for (name, machine, before, relocations, expected) in cases {
            assert_eq!(relocated(machine, before, relocations), expected.map(bytes), "{name}");
        }
    }
}
