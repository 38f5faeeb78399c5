//! Split DWARF: the `.dwo` files, or the `.dwp` package, that hold what skeleton units leave out.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{DwoId, IndexSectionId, Reader, Section, SectionId, UnitHeader};
use rayon::prelude::*;

use super::sections::{DebugFile, Sections, in_unit};
use crate::error::{Problem, Result};
use crate::input::elf::Elf;
use crate::input::locate::{Locator, suffixed};
use crate::sources::dwarf::Slice;

/// A unit of the main file that stands for one in another file.
pub(crate) struct Skeleton<'a> {
    pub(crate) header: UnitHeader<Slice<'a>>,
    pub(crate) id: DwoId,
    pub(crate) path: PathBuf,
}

pub(crate) fn skeletons<'a>(main: &DebugFile<'a>) -> Result<Vec<Skeleton<'a>>> {
    let dwarf = &main.dwarf;
    let mut found = Vec::new();
    // Split units reach their addresses through this section. Without it there are none to look for.
    if dwarf.debug_addr.reader().is_empty() {
        return Ok(found);
    }
    for header in dwarf.units() {
        let header = in_unit(main, 0, header)?;
        if header.version() >= 5 && !matches!(header.type_(), gimli::UnitType::Skeleton(_)) {
            continue;
        }
        let read = || {
            let unit = dwarf.unit(header)?;
            let (Some(id), Some(name)) = (unit.dwo_id, unit.dwo_name()?) else { return Ok(None) };
            let path = |bytes: Slice<'a>| Path::new(OsStr::from_bytes(bytes.slice()));
            let path = unit.comp_dir.map_or(Path::new(""), path).join(path(dwarf.attr_string(&unit, name)?));
            gimli::Result::Ok(Some(Skeleton { header, id, path }))
        };
        found.extend(in_unit(main, header.offset().0, read())?);
    }
    Ok(found)
}

/// Opens the package beside the binary or its debug file, or else each skeleton's own file.
pub(crate) fn open_files(
    skeletons: &[Skeleton<'_>],
    homes: [&Path; 2],
    locator: Locator<'_>,
) -> Result<Vec<Elf>> {
    if skeletons.is_empty() {
        return Ok(Vec::new());
    }
    if let Some(package) = locator.open_any(homes.map(|home| suffixed(home, ".dwp")))? {
        return Ok(vec![package]);
    }
    let open = |skeleton: &Skeleton<'_>| {
        let path = &skeleton.path;
        let beside = homes.map(|home| home.with_file_name(path.file_name().unwrap_or_default()));
        let candidates = [path.clone(), locator.rooted(path)].into_iter().chain(beside);
        locator.open_any(candidates)?.ok_or_else(|| Problem::MissingPart(path.clone()).at(homes[0]))
    };
    skeletons.par_iter().map(open).collect::<Vec<_>>().into_iter().collect()
}

/// The DWARF in a split file. Each unit of a package counts offsets from its own places.
pub(crate) fn debug_files<'a>(
    sections: &'a Sections<'_>,
    main: &DebugFile<'a>,
) -> Result<Vec<DebugFile<'a>>> {
    if sections.get(SectionId::DebugCuIndex).is_empty() {
        let mut file = sections.debug_file(None);
        file.dwarf.make_dwo(&main.dwarf);
        return Ok(vec![file]);
    }
    let read = || {
        let empty = Slice::new(&[], sections.elf.endian());
        let package = gimli::DwarfPackage::load(|id| gimli::Result::Ok(sections.get(id)), empty)?;
        let mut files = Vec::new();
        for index in [&package.cu_index, &package.tu_index] {
            for row in 1..=index.unit_count() {
                let mut view_sections =
                    [sections.get(SectionId::DebugLoc), sections.get(SectionId::DebugLocLists)];
                for part in index.sections(row)? {
                    match part.section {
                        IndexSectionId::DebugLoc => view_sections[0].skip(part.offset as usize)?,
                        IndexSectionId::DebugLocLists => view_sections[1].skip(part.offset as usize)?,
                        _ => {}
                    }
                }
                let dwarf = package.sections(index.sections(row)?, &main.dwarf)?;
                files.push(DebugFile { elf: sections.elf, serial: sections.serial, dwarf, view_sections });
            }
        }
        // An empty package has to be among the files too, to be named for what it lacks.
        if files.is_empty() {
            let (dwarf, view_sections) = (gimli::Dwarf::default(), [empty; 2]);
            files.push(DebugFile { elf: sections.elf, serial: sections.serial, dwarf, view_sections });
        }
        gimli::Result::Ok(files)
    };
    read().map_err(|error| Problem::Dwarf { offset: 0, fault: error.into() }.at(&sections.elf.path))
}
