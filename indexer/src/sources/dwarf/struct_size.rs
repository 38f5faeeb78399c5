//! Looking up the size of one struct, apart from the walk.

use gimli::{DW_AT_byte_size, DW_AT_name, DW_TAG_structure_type};

use super::Slice;
use super::reader::sections::Sections;
use crate::input::elf::Elf;

/// The size of the first struct called `name` that the DWARF of `elf` defines. This reads the units
/// one after another, so it is for rare questions. Bad DWARF gives `None`, since the walk reports it.
pub(crate) fn struct_size(elf: &Elf, name: &str) -> Option<usize> {
    let sections = Sections::load(elf, false).ok()?;
    search(&sections.debug_file(None).dwarf, name).ok()?
}

fn search(dwarf: &gimli::Dwarf<Slice<'_>>, name: &str) -> gimli::Result<Option<usize>> {
    for header in dwarf.units() {
        let unit = dwarf.unit(header?)?;
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            if entry.tag() == DW_TAG_structure_type
                && let Some(size) = entry.attr_value(DW_AT_byte_size).and_then(|size| size.udata_value())
                && let Some(own_name) = entry.attr_value(DW_AT_name)
                && dwarf.attr_string(&unit, own_name)?.slice() == name.as_bytes()
            {
                return Ok(size.try_into().ok());
            }
        }
    }
    Ok(None)
}
