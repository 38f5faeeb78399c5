//! The tables in which a kernel or a module lists places in its code.

use std::borrow::Cow;

use gimli::Endianity;
use object::ObjectKind;
use probedex_schema::{Address, Arch};

use crate::error::{Error, Problem, Result};
use crate::input::dynamic;
use crate::input::elf::{Elf, Section};
use crate::input::space::Space;
use crate::input::symbols::Symbols;

/// The names by which a table is found.
pub(crate) struct TableNames {
    /// In a module, it is the first of these that there is.
    pub(crate) sections: &'static [&'static str],
    /// In a vmlinux, it lies between these symbols.
    pub(crate) bounds: [&'static str; 2],
}

impl TableNames {
    pub(crate) fn section<'e>(&self, elf: &'e Elf) -> Option<&'e Section> {
        self.sections.iter().find_map(|name| elf.section(name)).filter(|section| section.allocated)
    }

    fn unreadable(&self, elf: &Elf) -> Error {
        Problem::KernelTable(self.sections[0]).at(&elf.path)
    }
}

/// A table of structs that each start with a place in the code.
pub(crate) struct TableLayout {
    pub(crate) names: TableNames,
    /// The name of the struct.
    pub(crate) entry_type: Option<&'static str>,
    /// The sizes that an entry has had in various kernels, in the order in which to try them.
    pub(crate) entry_sizes: fn(Arch) -> &'static [usize],
    pub(crate) last_entry_lacks_padding: bool,
}

/// Finds and reads the tables of one kernel or module.
#[derive(Clone, Copy)]
pub(crate) struct KernelTables<'a> {
    pub(crate) elf: &'a Elf,
    pub(crate) space: &'a Space,
    pub(crate) symbols: &'a Symbols,
    /// The file with the debuginfo, and the way to ask it for the size of a struct, which is slow.
    pub(crate) debug: &'a Elf,
    pub(crate) struct_size: fn(&Elf, &str) -> Option<usize>,
}

/// How a table names an address.
#[derive(Clone, Copy)]
enum Pointer {
    /// As a signed 32-bit distance from the field.
    Relative,
    Word,
}

/// A table whose entries each start with a place in the code.
pub(crate) struct Table<'a> {
    tables: KernelTables<'a>,
    start: Address,
    bytes: Cow<'a, [u8]>,
    stride: usize,
    pointer: Pointer,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'t> {
    table: &'t Table<'t>,
    start: Address,
    pub(crate) bytes: &'t [u8],
}

impl<'a> KernelTables<'a> {
    fn find(self, names: &TableNames) -> Result<(Address, Cow<'a, [u8]>)> {
        let Self { elf, space, symbols, .. } = self;
        let named = names.section(elf);
        let bounds =
            symbols.between(names.bounds[0], names.bounds[1]).filter(|_| elf.kind != ObjectKind::Relocatable);
        let Some(range) = bounds.or(named.map(|section| space.range_of(section))) else {
            return Ok(Default::default());
        };
        let mut holders = elf.sections.iter().filter(|section| section.allocated && section.has_bytes);
        let Some(section) = holders.find(|section| space.range_of(section).contains(range.start)) else {
            return Ok(Default::default());
        };
        let (skip, size) =
            (range.start.offset_from(space.range_of(section).start) as usize, range.size() as usize);
        let bytes = match elf.data(section)? {
            Cow::Borrowed(bytes) => bytes.get(skip..).and_then(|rest| rest.get(..size)).map(Cow::Borrowed),
            Cow::Owned(bytes) => {
                bytes.get(skip..).and_then(|rest| rest.get(..size)).map(|part| part.to_vec().into())
            }
        };
        Ok((range.start, bytes.ok_or_else(|| names.unreadable(elf))?))
    }

    /// A table of structs. A size for its entries fits if they then point into code. Where just one of
    /// the known sizes does, that is it. Where several do, or none, the debuginfo decides if it can.
    pub(crate) fn table(self, layout: &TableLayout) -> Result<Table<'a>> {
        let (start, mut bytes) = self.find(&layout.names)?;
        let padded_size = bytes.len().next_multiple_of(self.elf.arch.facts().word_size.into());
        if layout.last_entry_lacks_padding && padded_size > bytes.len() {
            bytes.to_mut().resize(padded_size, 0);
        }
        let mut table = Table { tables: self, start, bytes, stride: 1, pointer: Pointer::Relative };
        let known = (layout.entry_sizes)(self.elf.arch).iter().copied();
        let fitting: Vec<usize> = known.filter(|&size| table.try_entry_size(size)).collect();
        let guess = fitting.first().copied();
        // A multiple of the true size fits too, by passing over entries.
        let is_certain = guess.is_some_and(|guess| fitting.iter().all(|size| size.is_multiple_of(guess)));
        let needs_debuginfo = !is_certain && !table.bytes.is_empty();
        let declared = layout
            .entry_type
            .filter(|_| needs_debuginfo)
            .and_then(|name| (self.struct_size)(self.debug, name));
        if declared.into_iter().chain(guess).any(|size| table.try_entry_size(size)) {
            Ok(table)
        } else {
            Err(layout.names.unreadable(self.elf))
        }
    }

    /// A table of pointers, without the blanked ones.
    pub(crate) fn words(self, names: &TableNames) -> Result<Vec<Address>> {
        let (start, bytes) = self.find(names)?;
        let size = usize::from(self.elf.arch.facts().word_size);
        let mut words: Vec<u64> =
            bytes.chunks_exact(size).map(|word| self.elf.endian().read_uint(word)).collect();
        // A relocatable vmlinux can leave its pointers to be filled in at boot.
        if self.elf.kind != ObjectKind::Relocatable && words.contains(&0) {
            for (place, target) in dynamic::relocated_pointers(self.elf, ".rela.dyn")? {
                if let Some(word @ 0) = words.get_mut(place.offset_from(start) as usize / size) {
                    *word = target.0;
                }
            }
        }
        Ok(words.into_iter().filter(|&word| word != 0).map(|word| self.space.address(word)).collect())
    }
}

impl Table<'_> {
    /// Takes the entries to have `size` bytes, and tells whether nine in ten then point into code.
    /// The rest can be for code that the linker discarded.
    fn try_entry_size(&mut self, size: usize) -> bool {
        if size == 0 || !self.bytes.len().is_multiple_of(size) {
            return false;
        }
        let (space, allowed_strays) = (self.tables.space, self.bytes.len() / size / 10);
        [Pointer::Relative, Pointer::Word].into_iter().any(|pointer| {
            (self.stride, self.pointer) = (size, pointer);
            let is_stray =
                |row: &Row<'_>| row.address(0).and_then(|place| space.code_around(place)).is_none();
            self.rows().filter(is_stray).nth(allowed_strays).is_none()
        })
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let starts = (0..).step_by(self.stride).map(|offset| self.start.plus(offset));
        starts.zip(self.bytes.chunks_exact(self.stride)).map(|(start, bytes)| Row {
            table: self,
            start,
            bytes,
        })
    }
}

impl Row<'_> {
    /// The address in the entry's pointer number `field`.
    pub(crate) fn address(self, field: usize) -> Option<Address> {
        let KernelTables { elf, space, .. } = self.table.tables;
        let bytes = |size: usize| self.bytes.get(field * size..(field + 1) * size);
        Some(match self.table.pointer {
            Pointer::Relative => {
                self.start.plus(field as u64 * 4).plus(elf.endian().read_i32(bytes(4)?) as u64)
            }
            Pointer::Word => space.address(elf.endian().read_uint(bytes(elf.arch.facts().word_size.into())?)),
        })
    }
}
