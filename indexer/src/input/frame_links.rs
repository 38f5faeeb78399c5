//! How each instruction of an x86-64 program can find its caller, without indexing the program.

use std::path::Path;

use probedex_schema::{Address, AddressRange, Arch, Register};

use super::call_frames::{FrameTable, Row};
use super::elf::Elf;
use super::space::Space;
use crate::error::Error;
use crate::sorted::covering;

const FRAME_POINTER: Register = Register(6);
const WORD: i64 = 8;

/// Where the return address of a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameLink {
    /// Just above where `%rbp` points, which is at the caller's `%rbp`.
    FramePointer,
    /// This many words above the stack pointer. With 0 the function has no frame yet, or none any more, and
    /// `%rbp` is the caller's. Otherwise `%rbp` can hold anything.
    Stack(u32),
    /// It is the outermost frame.
    NoCaller,
}

/// The [`FrameLink`]s of a program, from its call-frame information.
pub struct FrameLinks(Vec<(AddressRange, FrameLink)>);

impl FrameLinks {
    /// Reads the ELF file at `path`. It finds none in a program for another architecture.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let elf = Elf::open(path)?;
        let (space, mut links) = (Space::new(&elf, 0), Vec::new());
        let tables = [FrameTable::eh_frame(&elf, &space)?, FrameTable::debug_frame(&elf, &space)?];
        for table in tables.iter().filter(|_| elf.arch == Arch::X86_64) {
            // Where a table is damaged, stacks end early.
            for (_, offset) in table.entries().unwrap_or_default() {
                table.for_each_row(offset, |row| links.extend(link_of(row).map(|link| (row.range, link))));
            }
        }
        links.retain(|(range, _)| range.size() > 0);
        links.sort_unstable_by_key(|&(range, _)| range);
        Ok(Self(links))
    }

    /// The link of the instruction at `address`, if it is known.
    pub fn at(&self, address: Address) -> Option<FrameLink> {
        covering(&self.0, address, |&(range, _)| range).map(|&(_, link)| link)
    }
}

fn link_of(row: Row) -> Option<FrameLink> {
    match row.cfa {
        _ if !row.has_caller => Some(FrameLink::NoCaller),
        Some((FRAME_POINTER, offset)) if offset == 2 * WORD => Some(FrameLink::FramePointer),
        Some((register, offset)) if register == Arch::X86_64.facts().stack_pointer && offset % WORD == 0 => {
            Some(FrameLink::Stack((offset / WORD - 1).try_into().ok()?))
        }
        _ => None,
    }
}
