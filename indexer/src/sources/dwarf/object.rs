//! Walking all the units of an object, in parallel.

use probedex_schema::ObjectId;
use rayon::prelude::*;

use super::frames::Frames;
use super::reader::catalog::Catalog;
use super::reader::sections::Sections;
use super::reader::split;
use super::walk::{self, ObjectContext, Scratch};
use crate::draft::{DraftUnit, DraftUnits, PerThread, Pool};
use crate::error::Result;
use crate::input::elf::Elf;
use crate::input::locate::Locator;
use crate::input::memory::Memory;
use crate::input::space::Space;
use crate::timing;

/// An object that has DWARF.
pub(crate) struct Source<'a> {
    pub(crate) id: ObjectId,
    pub(crate) binary: &'a Elf,
    /// The file with the DWARF, which can be `binary` itself.
    pub(crate) debug: &'a Elf,
    pub(crate) space: &'a Space,
    /// Finds the files that `debug` refers to.
    pub(crate) locator: Locator<'a>,
}

impl Source<'_> {
    /// Walks every unit. After each, `on_unit` is given its size and that of all of them.
    pub(crate) fn read(
        &self,
        pools: &PerThread<Pool>,
        scratch: &PerThread<Scratch>,
        on_unit: impl Fn(usize, usize) + Sync,
    ) -> Result<DraftUnits> {
        let debug = self.debug;
        let alternate = self.locator.alternate_file(debug)?;
        let (sections, frames) =
            rayon::join(|| Sections::load(debug, false), || Frames::load(self.binary, debug, self.space));
        let (sections, frames) = (sections?, frames?);
        let alternate = alternate.as_ref().map(|elf| Sections::load(elf, false)).transpose()?;
        let main = sections.debug_file(alternate.as_ref());
        let skeletons = split::skeletons(&main)?;
        let split_files = split::open_files(&skeletons, [&self.binary.path, &debug.path], self.locator)?;
        let split_sections =
            split_files.iter().map(|elf| Sections::load(elf, true)).collect::<Result<Vec<_>>>()?;

        let mut files = vec![main];
        files.extend(alternate.as_ref().map(|sections| sections.debug_file(None)));
        for sections in &split_sections {
            files.extend(split::debug_files(sections, &files[0])?);
        }
        let catalog = Catalog::new(&files, &skeletons)?;
        let size = sections.size() + split_sections.iter().map(Sections::size).sum::<usize>();
        let code = Memory::stored_code(self.binary, self.space)?;
        let object = ObjectContext { id: self.id, space: self.space, frames: &frames, code: &code, size };
        let total = catalog.roots.iter().map(|&number| catalog.size_of(number)).sum();
        let walk = |&number| {
            let unit = timing::parallel(|| {
                walk::unit(&catalog, number, object, &mut pools.get(), &mut scratch.get())
            });
            on_unit(catalog.size_of(number), total);
            unit.map(|unit| DraftUnit { pool: pools.place(), ..unit })
        };
        // Collected whole, so that the first bad unit is the one reported, whatever the timing.
        let units: Vec<Result<DraftUnit>> = catalog.roots.par_iter().with_max_len(4).map(walk).collect();
        Ok(DraftUnits {
            units: units.into_iter().collect::<Result<_>>()?,
            unit_numbers: catalog.len() as u32,
        })
    }
}
