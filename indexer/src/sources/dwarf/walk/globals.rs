//! Variables outside functions.

use std::sync::Arc;

use probedex_schema::Location;

use super::Walk;
use super::locations::static_location;
use crate::draft::{DraftGlobal, Key};
use crate::input::text;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::Entry;
use crate::sources::dwarf::{Result, names};

impl<'u> Walk<'u> {
    pub(super) fn add_global(&mut self, entry: Entry<'u>) -> Result<()> {
        let units = self.units;
        let (origin, location) = (entry.origin(units)?, static_location(entry, self)?);
        // Link-time optimisation gives a function's statics their addresses out here.
        let is_local =
            || Ok::<_, crate::error::Fault>(names::surroundings(origin, units)?.function.is_some());
        let Some(name) = self.inherited_string(entry, At::Name)? else { return Ok(()) };
        if entry.has(At::AbstractOrigin) && is_local()? {
            return Ok(());
        }
        let (scope, linkage_name) =
            (names::scope(entry, units)?, self.inherited_string(entry, At::LinkageName)?);
        let (file, line) = (self.declaring_file(entry)?, self.declared_line(entry)?);
        let type_key = self.types.draft_for(entry.giver_of(At::Type, units)?)?;
        // Only Go's constants come here with that tag. Their names have the package, so any unit can mean them.
        let external =
            entry.giver_of(At::External, units)?.flag(At::External) || entry.tag() == gimli::DW_TAG_constant;
        let defined = !entry.flag(At::Declaration);
        let key = Key::of((name, &scope, linkage_name, file, line, type_key, external, defined, &location));
        let is_constant = !external && matches!(location, Some(Location::Value(_)));
        let draft = || {
            let identity = if is_constant { key } else { Key::of((name, &scope, external)) };
            let (name, linkage_name) = (text(name), linkage_name.map(text));
            Arc::new(DraftGlobal {
                identity,
                name,
                scope,
                linkage_name,
                file,
                line,
                type_key,
                external,
                defined,
                location,
            })
        };
        let global = if is_constant || !defined {
            self.scratch.globals.entry(key).or_insert_with(draft).clone()
        } else {
            draft()
        };
        let home = if origin.unit.is_compile_unit() { origin.unit.number } else { self.draft.number };
        self.draft.globals.push((home, global));
        Ok(())
    }
}
