//! Functions that the source defines, and whose DWARF has no code.
//!
//! When two functions compile to the same instructions, GCC or the linker keeps one body for both. GCC then
//! gives the other function no address, and lld gives it that of discarded code.

use super::Walk;
use crate::draft::{Aliases, CodelessFunction, Key};
use crate::input::text;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::Entry;
use crate::sources::dwarf::reader::unit::Unit;

pub(super) fn aliases_in(unit: &Unit<'_>) -> Aliases {
    match unit.language {
        Some(gimli::DW_LANG_Mips_Assembler) => Aliases::Described,
        Some(gimli::DW_LANG_Rust) => Aliases::Impossible,
        _ => Aliases::SymbolOnly,
    }
}

impl<'u> Walk<'u> {
    pub(super) fn add_codeless(&mut self, entry: Entry<'u>) -> Result<()> {
        let linkage_name = self.inherited_string(entry, At::LinkageName)?;
        let Some(name) = linkage_name.or(self.inherited_string(entry, At::Name)?) else { return Ok(()) };
        let signature = self.signature(entry)?;
        self.draft.codeless.push(CodelessFunction {
            linked_as: Key::of(text(name)),
            declaration: signature.key,
            home: self.home_of(&signature),
            role: self.role_by_convention(entry)?,
            was_discarded: entry.has(At::LowPc) || entry.has(At::Ranges),
        });
        Ok(())
    }
}
