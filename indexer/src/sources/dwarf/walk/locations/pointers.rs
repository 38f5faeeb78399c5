//! Implicit pointers: those to a variable that the compiler keeps in registers, and that so has no address.
//!
//! ```text
//! struct point p = { x, y };    p: DW_OP_reg5; DW_OP_piece 4; DW_OP_reg4; DW_OP_piece 4
//! length(&p);                   its parameter: DW_OP_implicit_pointer <the entry of p> 0
//! ```
//!
//! The pointer is given a copy of the variable's location, so that a query needs no other function's variables.

use std::rc::Rc;

use foldhash::HashMap;
use gimli::DebugInfoOffset;
use probedex_schema::{Location, LocationId, LocationRange, Point, Pointee};

use crate::sources::dwarf::Result;
use crate::sources::dwarf::expression::{Decoded, ImplicitPointer};
use crate::sources::dwarf::reader::entry::{Entry, EntryId};
use crate::sources::dwarf::walk::Walk;
use crate::sources::dwarf::walk::instances::BodyState;

/// A pointer can point to another such pointer, up to this many in a row.
const DEPTH: usize = 3;
/// The most pointers among the pieces of one value that are followed.
const POINTERS: usize = 8;

/// Where the variables that are pointed to are, by the body and the variable.
#[derive(Default)]
pub(super) struct Pointees {
    known: HashMap<(EntryId, EntryId), Rc<[LocationRange]>>,
    depth: usize,
}

/// An implicit pointer, with the locations of its variable.
struct Followed {
    pointer: ImplicitPointer,
    is_parameter: bool,
    ranges: Rc<[LocationRange]>,
}

impl<'u> Walk<'u> {
    /// Records that `decoded` locates a variable from `start` to `end`, once for each stretch in which the
    /// variables that it points to stay where they are.
    pub(super) fn add_pointers(
        &mut self,
        variable: u32,
        start: Point,
        end: Point,
        decoded: Decoded,
        body: &mut BodyState<'u>,
    ) -> Result<()> {
        let mut followed = Vec::new();
        for &pointer in decoded.pointers.iter().take(POINTERS) {
            if let Some(target) = self.entry_in_unit(pointer.variable) {
                let is_parameter = target.tag() == gimli::DW_TAG_formal_parameter
                    && target.parent().is_some_and(|parent| parent.id() == body.entry.id());
                followed.push(Followed { pointer, is_parameter, ranges: self.pointee_ranges(target, body)? });
            }
        }
        let mut from = start;
        while from < end {
            let (mut location, mut until) = (decoded.location.clone(), end);
            for Followed { pointer, is_parameter, ranges } in &followed {
                let Some(next) = ranges.get(ranges.partition_point(|range| range.end <= from)) else {
                    continue;
                };
                until = until.min(if next.covers(from) { next.end } else { next.start });
                if let Some(target) = self.known_location(next.location).filter(|_| next.covers(from)) {
                    let pointee =
                        Pointee { location: target, offset: pointer.offset, is_parameter: *is_parameter };
                    *piece_of(&mut location, pointer.piece) = Location::ImplicitPointer(pointee.into());
                }
            }
            let location = self.location_id(&location);
            self.add(LocationRange { variable, start: from, end: until, location })?;
            from = until;
        }
        Ok(())
    }

    /// A variable of a function is in that function's unit.
    fn entry_in_unit(&self, offset: DebugInfoOffset<usize>) -> Option<Entry<'u>> {
        self.unit.entry_at(offset.0.checked_sub(self.unit.raw.header.offset().0)?).ok()
    }

    fn known_location(&self, id: LocationId) -> Option<Location> {
        let (_, stored) = &self.pool.locations.list[id.0 as usize];
        Some(stored.location()).filter(|location| !matches!(location, Location::Opaque(_)))
    }

    /// Where `target` is throughout `body`, in order and without overlaps.
    fn pointee_ranges(&mut self, target: Entry<'u>, body: &mut BodyState<'u>) -> Result<Rc<[LocationRange]>> {
        let key = (body.entry.id(), target.id());
        if let Some(known) = self.expressions.pointees.known.get(&key) {
            return Ok(known.clone());
        }
        if self.expressions.pointees.depth == DEPTH {
            return Ok(Rc::default());
        }
        self.expressions.pointees.depth += 1;
        let ranges = self.locations_apart(target, body);
        self.expressions.pointees.depth -= 1;
        let mut ranges = ranges?;
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| next.start < last.end);
        Ok(self.expressions.pointees.known.entry(key).or_insert(ranges.into()).clone())
    }

    /// The locations that `variable` would be given, which are not added to the instance that is being drafted.
    fn locations_apart(
        &mut self,
        variable: Entry<'u>,
        body: &mut BodyState<'u>,
    ) -> Result<Vec<LocationRange>> {
        let (first, slots) = (self.locations.len(), self.draft.in_fixed_slots.len());
        let own_first = std::mem::replace(&mut self.first_location, first);
        let code = body.ranges.clone();
        self.add_locations(variable, 0, &code, None, body)?;
        self.first_location = own_first;
        let ranges = self.locations.drain(first..).map(|draft| draft.expand(self.entry, draft.location));
        // Nothing here could tell from when on a slot for the whole function has been filled.
        let is_in_fixed_slot = self.draft.in_fixed_slots.drain(slots..).next().is_some();
        Ok(ranges.filter(|_| !is_in_fixed_slot).collect())
    }
}

fn piece_of(location: &mut Location, piece: usize) -> &mut Location {
    match location {
        Location::Pieces(pieces) => &mut pieces[piece].location,
        whole => whole,
    }
}
