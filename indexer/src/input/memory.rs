//! An object's loaded bytes, by address.

use std::borrow::Cow;

use object::{Object as _, ObjectSection as _};
use probedex_schema::{Address, AddressRange};

use super::elf::{Elf, Section};
use super::space::Space;
use crate::error::Result;
use crate::sorted::last_starting_by;

pub(crate) struct Memory<'a> {
    sections: Vec<(AddressRange, Cow<'a, [u8]>)>,
}

impl<'a> Memory<'a> {
    /// The sections of `elf` that `wanted` picks.
    pub(crate) fn load(elf: &'a Elf, space: &Space, wanted: impl Fn(&Section) -> bool) -> Result<Self> {
        Self::of(elf, space, wanted, |section| elf.data(section))
    }

    /// The code as the file has it, which costs no copy. A module's jumps within a section are in place.
    pub(crate) fn stored_code(elf: &'a Elf, space: &Space) -> Result<Self> {
        let file = elf.file()?;
        let stored = |section: &Section| file.section_by_index(section.index).and_then(|raw| raw.data());
        Self::of(elf, space, Section::has_code, |section| Ok(stored(section).unwrap_or_default().into()))
    }

    fn of(
        elf: &Elf,
        space: &Space,
        wanted: impl Fn(&Section) -> bool,
        read: impl Fn(&Section) -> Result<Cow<'a, [u8]>>,
    ) -> Result<Self> {
        let sections =
            elf.sections.iter().filter(|section| section.allocated && section.has_bytes && wanted(section));
        let load = |section| Ok((space.range_of(section), read(section)?));
        let mut sections: Vec<(AddressRange, _)> = sections.map(load).collect::<Result<_>>()?;
        sections.sort_by_key(|section| section.0);
        Ok(Self { sections })
    }

    /// The bytes from `address` to the end of its section.
    pub(crate) fn starting_at(&self, address: Address) -> Option<&[u8]> {
        let (range, bytes) = last_starting_by(&self.sections, address, |section| section.0.start)?;
        bytes.get((address.0 - range.start.0) as usize..)
    }

    pub(crate) fn bytes(&self, range: AddressRange) -> Option<&[u8]> {
        self.starting_at(range.start)?.get(..range.size() as usize)
    }
}
