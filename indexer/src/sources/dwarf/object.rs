//! Walking all the units of an object, in parallel.

use rayon::prelude::*;

use super::{Context, Opened};
use crate::code::memory::Memory;
use crate::dwarf::catalog::Catalog;
use crate::dwarf::draft::DraftUnit;
use crate::dwarf::frames::Frames;
use crate::dwarf::sections::Sections;
use crate::dwarf::split;
use crate::dwarf::walk::{self, ObjectContext};
use crate::error::Result;

#[derive(Default)]
pub(crate) struct Walked {
    pub(super) units: Vec<DraftUnit>,
    pub(super) unit_numbers: u32,
}

impl Opened {
    /// `weight` is the object's share of the whole run's progress.
    pub(crate) fn walk(&self, weight: u64, context: &Context<'_>) -> Result<Walked> {
        let debug = self.debug.as_ref().unwrap_or(&self.binary);
        if !debug.has_dwarf() {
            context.progress.advance(weight);
            return Ok(Walked::default());
        }
        let alternate = context.locator.alternate_file(debug)?;
        let (sections, frames) =
            rayon::join(|| Sections::load(debug, false), || Frames::load(&self.binary, debug, &self.space));
        let (sections, frames) = (sections?, frames?);
        let alternate = alternate.as_ref().map(|elf| Sections::load(elf, false)).transpose()?;
        let main = sections.debug_file(alternate.as_ref());
        let skeletons = split::skeletons(&main)?;
        let split_files = split::open_files(&skeletons, [&self.binary.path, &debug.path], context.locator)?;
        let split_sections =
            split_files.iter().map(|elf| Sections::load(elf, true)).collect::<Result<Vec<_>>>()?;

        let mut files = vec![main];
        files.extend(alternate.as_ref().map(|sections| sections.debug_file(None)));
        for sections in &split_sections {
            files.extend(split::debug_files(sections, &files[0])?);
        }
        let catalog = Catalog::new(&files, &skeletons)?;
        let size = sections.size() + split_sections.iter().map(Sections::size).sum::<usize>();
        let code = Memory::stored_code(&self.binary, &self.space)?;
        let object = ObjectContext { id: self.id, space: &self.space, frames: &frames, code: &code, size };
        let total = catalog.roots.iter().map(|&number| catalog.size_of(number) as u128).sum::<u128>().max(1);
        let walk = |&number| {
            let (pool_number, mut pool) = context.pool();
            let unit = context.clock.in_parallel(|| walk::unit(&catalog, number, object, &mut pool));
            context.progress.advance((u128::from(weight) * catalog.size_of(number) as u128 / total) as u64);
            unit.map(|unit| DraftUnit { pool: pool_number, ..unit })
        };
        // Collected whole, so that the first bad unit is the one reported, whatever the timing.
        let units: Vec<Result<DraftUnit>> = catalog.roots.par_iter().with_max_len(4).map(walk).collect();
        Ok(Walked { units: units.into_iter().collect::<Result<_>>()?, unit_numbers: catalog.len() as u32 })
    }
}
