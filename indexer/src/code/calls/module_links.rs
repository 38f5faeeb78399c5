//! A module's relocations, which name every function that it calls in another section or another file, and
//! every function whose address it takes.

use object::elf::{R_ARM_MOVT_ABS, R_ARM_MOVW_ABS_NC, R_RISCV_CALL, R_RISCV_CALL_PLT, RelocationType};
use object::{
    Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationKind, RelocationTarget,
};
use probedex_schema::Arch;

use super::links::{Destination, Links};
use super::pointers::is_bookkeeping;
use crate::draft::Callee;
use crate::error::{InFile, Result};
use crate::input::elf::{Elf, Section};
use crate::input::space::Space;
use crate::input::text;

pub(super) fn add(links: &mut Links, elf: &Elf, space: &Space) -> Result<()> {
    let file = elf.file()?;
    for section in elf.sections.iter().filter(|section| section.allocated && !is_bookkeeping(section)) {
        // No function lies in the code that the kernel copies over other code, so nothing decodes it.
        let is_decoded = section.executable && section.name != ".altinstr_replacement";
        let raw = file.section_by_index(section.index).in_file(&elf.path)?;
        for (offset, relocation) in raw.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let symbol = file.symbol_by_index(index).in_file(&elf.path)?;
            let destination = match symbol.section_index().and_then(|index| elf.section_at(index)) {
                Some(home) if home.executable => {
                    let addend =
                        addend(elf.arch, section, &relocation, raw.data().unwrap_or_default(), offset);
                    links.follow(space.range_of(home).start.plus(symbol.address()).plus(addend as u64))
                }
                None if symbol.is_undefined() => links.import(&text(symbol.name_bytes().in_file(&elf.path)?)),
                _ => continue,
            };
            if is_decoded {
                let place = space.range_of(section).start.plus(offset);
                links.relocations.push((place.plus(bytes_to_jump(elf.arch, &relocation)), destination));
            } else if let Destination::Function(callee @ (Callee::At(_) | Callee::Imported(_))) = destination
            {
                links.taken.push(callee);
            }
        }
    }
    links.relocations.sort_by_key(|&(place, _)| place);
    Ok(())
}

/// How far past its symbol `relocation` leads. It is at `offset` in `section`, which holds `data`.
fn addend(arch: Arch, section: &Section, relocation: &Relocation, data: &[u8], offset: u64) -> i64 {
    let field =
        data.get(offset as usize..).and_then(<[u8]>::first_chunk).map(|&word| i32::from_le_bytes(word));
    let stored = field.filter(|_| relocation.has_implicit_addend()).unwrap_or(0);
    let is_distance = section.executable && relocation.kind() != RelocationKind::Absolute;
    match arch {
        // The processor counts from the end of the instruction, which is that of the four-byte field.
        Arch::X86_64 | Arch::I386 if is_distance => relocation.addend() + i64::from(stored) + 4,
        // It counts from the start of the instruction, two bytes before the field.
        Arch::S390x if is_distance => relocation.addend() - 2,
        // `movw` and `movt` have 16 bits in two fields.
        Arch::Arm if is_of_type(relocation, [R_ARM_MOVW_ABS_NC, R_ARM_MOVT_ABS]) => {
            i64::from((stored >> 4 & 0xf000 | stored & 0xfff) as i16)
        }
        // A branch has a count of words in its low 24 bits, and counts from the instruction after the next.
        Arch::Arm if is_distance => i64::from(stored << 8 >> 6) + 8,
        _ => relocation.addend() + i64::from(stored),
    }
}

/// RISC-V calls with an `auipc` and a `jalr`, and the first has the relocation for both.
fn bytes_to_jump(arch: Arch, relocation: &Relocation) -> u64 {
    if arch == Arch::Riscv64 && is_of_type(relocation, [R_RISCV_CALL, R_RISCV_CALL_PLT]) { 4 } else { 0 }
}

fn is_of_type(relocation: &Relocation, types: [RelocationType; 2]) -> bool {
    matches!(relocation.flags(), RelocationFlags::Elf { r_type } if types.contains(&r_type))
}
