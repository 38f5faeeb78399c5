//! The captures of a Go closure, at its entry.

use probedex_schema::{LocationRange, Point};

use crate::languages::go::closures::{Capture, location_at_entry};
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::Entry;
use crate::sources::dwarf::reader::lists;
use crate::sources::dwarf::walk::Walk;
use crate::sources::dwarf::walk::instances::BodyState;

impl<'u> Walk<'u> {
    /// Records where `variable` is at the first instruction of `body`, if that has captured it. This comes before
    /// its other locations, since a stack slot is said to hold it there too.
    pub(super) fn add_capture(
        &mut self,
        variable: Entry<'u>,
        position: u32,
        body: &BodyState<'u>,
    ) -> Result<()> {
        let Some(offset) = variable.number(At::GoClosureOffset).filter(|&offset| offset > 0) else {
            return Ok(());
        };
        let (code, mut first_located) = (body.ranges[0], None);
        if let Some(list) = variable.value(At::Location).filter(|value| value.exprloc_value().is_none()) {
            let mut starts = Vec::new();
            lists::locations(variable, list, self.object.space, |start, _, _| {
                starts.push(start.address);
                Ok(())
            })?;
            // With an empty list, no instruction is known to set it.
            first_located = Some(starts.into_iter().min().unwrap_or(code.start));
        }
        let is_pointer = variable.string(At::Name)?.is_some_and(|name| name.starts_with(b"&"));
        let (capture, bytes) =
            (Capture { offset: offset as i64, is_pointer, first_located }, self.object.code.bytes(code));
        let found =
            location_at_entry(self.object.space.arch, &capture, bytes.unwrap_or_default(), code.start);
        let Some(location) = found.map(|location| self.location_id(&location)) else { return Ok(()) };
        let (start, end) = (Point::first(code.start), Point::first(code.start.plus(1)));
        self.add(LocationRange { variable: position, start, end, location })
    }
}
