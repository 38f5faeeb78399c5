//! SDT markers, from a program's `.note.stapsdt`.

use gimli::{EndianSlice, Reader, RunTimeEndian};
use probedex_schema::{Address, Arch, Base, Chain, Location, Marker, MarkerArgument, Opaque, Register};

use super::elf::Elf;
use super::symbols::Symbols;
use super::text;
use crate::error::{Problem, Result};

const SECTION: &str = ".note.stapsdt";

pub(crate) fn read(elf: &Elf, symbols: &Symbols) -> Result<Vec<Marker>> {
    let data = elf.data_of(SECTION)?;
    let mut notes = EndianSlice::new(&data, elf.endian());
    let mut markers = Vec::new();
    while !notes.is_empty() {
        let marker = read_note(&mut notes, elf, symbols, markers.len() as u32);
        markers.push(marker.map_err(|_| Problem::CutShort(SECTION.into()).at(&elf.path))?);
    }
    Ok(markers)
}

fn read_note(
    notes: &mut EndianSlice<'_, RunTimeEndian>,
    elf: &Elf,
    symbols: &Symbols,
    id: u32,
) -> gimli::Result<Marker> {
    let (name_size, size, _kind) =
        (notes.read_u32()? as usize, notes.read_u32()? as usize, notes.read_u32()?);
    notes.skip(name_size.next_multiple_of(4))?;
    let mut note = notes.split(size.next_multiple_of(4).min(notes.len()))?;
    let mut word = || note.read_address(elf.arch.facts().word_size);
    let (address, base, semaphore) = (word()?, word()?, word()?);
    // Prelinking moves the sections and leaves the note as it was.
    let shift = elf.section(".stapsdt.base").map_or(0, |section| section.address.wrapping_sub(base));
    let mut string = || note.read_null_terminated_slice().map(|bytes| text(bytes.slice()));
    let (provider, name, arguments) = (string()?, string()?, string()?.replace(", ", ","));
    Ok(Marker {
        id,
        provider,
        name,
        address: Address(address).plus(shift),
        semaphore: (semaphore != 0).then(|| Address(semaphore).plus(shift)),
        arguments: arguments
            .split_whitespace()
            .map(|argument| parse_argument(argument, elf.arch, symbols))
            .collect(),
    })
}

/// An argument is `[-]SIZE[f]@OPERAND`, with the operand in the assembler's syntax.
fn parse_argument(argument: &str, arch: Arch, symbols: &Symbols) -> MarkerArgument {
    let (size, operand) = argument.split_once('@').unwrap_or(("", argument));
    MarkerArgument {
        size: size.trim_matches(['-', 'f']).parse().unwrap_or(arch.facts().word_size),
        signed: size.starts_with('-') && !size.ends_with('f'),
        location: parse_operand(operand, arch, symbols).unwrap_or(Location::Opaque(Opaque::Undecoded)),
    }
}

fn parse_operand(operand: &str, arch: Arch, symbols: &Symbols) -> Option<Location> {
    let number =
        |text: &str| if text.is_empty() { Some(0) } else { text.trim_start_matches(['#', '$']).parse().ok() };
    // The base and the offset, from `[x0,8]` as Arm writes it or `8(%rax)` as the others do.
    let memory = match operand.strip_prefix('[') {
        Some(inner) => inner.strip_suffix(']').map(|inner| inner.split_once(',').unwrap_or((inner, ""))),
        None => operand
            .strip_suffix(')')
            .and_then(|rest| rest.split_once('('))
            .map(|(offset, base)| (base, offset)),
    };
    match memory {
        Some(("%rip", terms)) => {
            let value = |term: &str| number(term).or_else(|| Some(symbols.unique(term)?.address.0 as i64));
            let sum = terms.split('+').try_fold(0i64, |sum, term| Some(sum.wrapping_add(value(term)?)))?;
            Some(Location::Memory(Chain::new(Base::Image, sum)))
        }
        // As the base of an address, POWER's register 0 stands for the number 0.
        Some(("0" | "r0", _)) if arch == Arch::Ppc64le => None,
        Some((base, offset)) => Some(Location::Memory(Chain::new(register(base, arch)?, number(offset)?))),
        None => {
            // POWER writes a register as a bare number, so `sys/sdt.h` puts an `i` before a constant.
            let digits = if arch == Arch::Ppc64le { operand.strip_prefix('i') } else { Some(operand) };
            let constant = || number(digits?).map(|value| Chain::new(Base::Zero, value));
            register(operand, arch).map(|base| Chain::new(base, 0)).or_else(constant).map(Location::Value)
        }
    }
}

/// The register that holds the one called `name` in its low bits.
fn register(name: &str, arch: Arch) -> Option<Base> {
    let name = name.trim_start_matches('%');
    let spellings = |kernel: &str| -> Vec<String> {
        let kernel = if kernel == "$stack" { "sp" } else { &kernel[1..] };
        let others = match arch {
            Arch::X86_64 | Arch::I386 if kernel.starts_with('r') => {
                ["d", "w", "b"].map(|end| format!("{kernel}{end}"))
            }
            Arch::X86_64 | Arch::I386 => {
                [format!("r{kernel}"), format!("e{kernel}"), format!("{}l", kernel.trim_end_matches('x'))]
            }
            Arch::Arm64 => return vec![kernel.into(), kernel.replacen('x', "w", 1)],
            Arch::Ppc64le => return vec![kernel.replace("gpr", ""), kernel.replace("gpr", "r")],
            _ => return vec![kernel.into()],
        };
        others.into_iter().chain([kernel.into()]).collect()
    };
    let is_named = |&register: &Register| {
        arch.facts().fetch(register).is_some_and(|f| spellings(f).iter().any(|s| s == name))
    };
    (0..32).map(Register).find(is_named).map(Base::Register)
}
