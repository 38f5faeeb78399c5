//! Variables outside functions.

use super::attribute::At;
use super::draft::DraftGlobal;
use super::entry::Entry;
use super::locations::static_location;
use super::walk::Walk;
use super::{Result, names};
use crate::input::text;

impl<'u> Walk<'u> {
    pub(super) fn global(&mut self, entry: Entry<'u>) -> Result<()> {
        let units = self.units;
        let (origin, location) = (entry.origin(units)?, static_location(entry, self)?);
        // Link-time optimisation gives a function's statics their addresses out here.
        let is_local = || Ok::<_, crate::error::Fault>(names::surroundings(origin, units)?.1.is_some());
        let Some(name) = self.inherited_string(entry, At::Name)? else { return Ok(()) };
        if entry.has(At::AbstractOrigin) && is_local()? {
            return Ok(());
        }
        let global = DraftGlobal {
            name: text(name),
            scope: names::scope(entry, units)?,
            linkage_name: self.inherited_string(entry, At::LinkageName)?.map(text),
            home: if origin.unit.is_compile_unit() { origin.unit.number } else { self.draft.number },
            file: self.declaring_file(entry)?,
            line: self.declared_line(entry)?,
            type_key: self.types.draft_for(entry.holder(At::Type, units)?)?,
            external: entry.holder(At::External, units)?.flag(At::External),
            defined: !entry.flag(At::Declaration),
            location,
        };
        self.draft.globals.push(global);
        Ok(())
    }
}
