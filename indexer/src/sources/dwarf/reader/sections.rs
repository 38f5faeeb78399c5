//! The DWARF sections of one file.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, Ordering};

use gimli::SectionId;
use rayon::prelude::*;

use crate::error::{Fault, Problem, Result};
use crate::input::elf::Elf;
use crate::sources::dwarf::Slice;

const WANTED: &[SectionId] = &[
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugCuIndex,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugTuIndex,
    SectionId::DebugTypes,
];

pub(crate) struct Sections<'a> {
    pub(crate) elf: &'a Elf,
    pub(crate) serial: u32,
    data: Vec<Cow<'a, [u8]>>,
}

/// DWARF whose offsets all count from the same places.
pub(crate) struct DebugFile<'a> {
    pub(crate) elf: &'a Elf,
    /// Tells its strings from those of every other file.
    pub(crate) serial: u32,
    pub(crate) dwarf: gimli::Dwarf<Slice<'a>>,
    /// `.debug_loc` and `.debug_loclists`. GCC keeps location views there, and gimli does not read them.
    pub(crate) view_sections: [Slice<'a>; 2],
}

impl DebugFile<'_> {
    /// Whether a string has one place for all units. Only a final link merges them.
    #[inline]
    pub(crate) fn has_merged_strings(&self) -> bool {
        self.elf.kind != object::ObjectKind::Relocatable
    }
}

/// Names the file and the unit's offset in a failure.
pub(crate) fn in_unit<T>(
    file: &DebugFile<'_>,
    offset: usize,
    result: std::result::Result<T, impl Into<Fault>>,
) -> Result<T> {
    result.map_err(|fault| Problem::Dwarf { offset, fault: fault.into() }.at(&file.elf.path))
}

impl<'a> Sections<'a> {
    /// Reads the ordinary sections, or with `split` those of a `.dwo` or `.dwp` file.
    pub(crate) fn load(elf: &'a Elf, split: bool) -> Result<Self> {
        let read = |id: &SectionId| {
            let name = if split { id.dwo_name().unwrap_or_default() } else { id.name() };
            let old_style = name.replacen('.', ".z", 1);
            // Each type unit of a `.dwo` has a section of its own, all with one name.
            let mut parts = elf.sections.iter().filter(|section| {
                section.has_bytes && !name.is_empty() && (section.name == name || section.name == old_style)
            });
            let first = parts.next().map_or(Ok(Cow::Borrowed(&[][..])), |section| elf.data(section))?;
            parts.try_fold(first, |mut all, section| {
                all.to_mut().extend_from_slice(&elf.data(section)?);
                Ok(all)
            })
        };
        let data: Vec<Result<_>> = WANTED.par_iter().map(read).collect();
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        Ok(Self {
            elf,
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            data: data.into_iter().collect::<Result<_>>()?,
        })
    }

    pub(crate) fn get(&self, id: SectionId) -> Slice<'_> {
        let data =
            WANTED.iter().position(|&wanted| wanted == id).map_or(&[][..], |position| &self.data[position]);
        Slice::new(data, self.elf.endian())
    }

    pub(crate) fn size(&self) -> usize {
        self.data.iter().map(|data| data.len()).sum()
    }

    pub(crate) fn debug_file<'s>(&'s self, alternate: Option<&'s Sections<'_>>) -> DebugFile<'s> {
        let load = |sections: &'s Sections<'_>| {
            let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, std::convert::Infallible>(sections.get(id)));
            dwarf
        };
        let mut dwarf = load(self);
        // dwz makes thousands of small units that share a few large tables.
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        dwarf.sup = alternate.map(|alternate| load(alternate).into());
        let view_sections = [self.get(SectionId::DebugLoc), self.get(SectionId::DebugLocLists)];
        DebugFile { elf: self.elf, serial: self.serial, dwarf, view_sections }
    }
}
