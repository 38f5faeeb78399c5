//! Where each variable of an instance is, with the frame resolved.

use foldhash::{HashMap, HashMapExt};
use gimli::{AttributeValue, Expression};
use probedex_schema::{AddressRange, Base, Chain, Location, LocationId, LocationRange, Opaque, Point};

use super::Walk;
use super::instances::BodyState;
use crate::draft::DraftLocation;
use crate::error::Fault;
use crate::sources::dwarf::expression::{self, Frame};
use crate::sources::dwarf::frames::tail_calls;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::Entry;
use crate::sources::dwarf::reader::lists;
use crate::sources::dwarf::{Result, Slice};

/// An expression that has been decoded before.
#[derive(Clone, Copy)]
enum Known {
    /// It gives no value.
    Nothing,
    Fixed(LocationId),
    /// It has to be decoded anew for each frame.
    InFrame,
}

/// A frame whose base and CFA need no load.
type PlainFrame = ([Option<(Base, i64)>; 2], Option<probedex_schema::Register>, [bool; 2]);

/// The expressions that a unit has used so far.
pub(super) struct Expressions<'u> {
    /// Most are one byte that names a register or a small constant.
    short: [Option<Known>; 256],
    long: HashMap<&'u [u8], Known>,
    /// By the frame too, where that is a register and an offset.
    in_frames: HashMap<(&'u [u8], PlainFrame), LocationId>,
}

impl Default for Expressions<'_> {
    fn default() -> Self {
        Self { short: [None; 256], long: HashMap::with_capacity(256), in_frames: HashMap::default() }
    }
}

/// The location that `entry` has for its whole scope, if that holds with no function running.
pub(super) fn static_location(entry: Entry<'_>, walk: &Walk<'_>) -> Result<Option<Location>> {
    let location = match (entry.value(At::Location), entry.attribute(At::ConstValue)) {
        (Some(AttributeValue::Exprloc(expression)), _) => {
            expression::decode(expression, entry.unit, walk.object.space, &Frame::default())?.location
        }
        (None, Some(constant)) => match (entry.number(At::ConstValue), constant.raw_value()) {
            (Some(value), _) => Location::Value(Chain::new(Base::Zero, value as i64)),
            (_, AttributeValue::Block(bytes)) => expression::constant(bytes),
            _ => Location::Opaque(Opaque::Undecoded),
        },
        _ => return Ok(None),
    };
    Ok(Some(location).filter(is_static))
}

fn is_static(location: &Location) -> bool {
    match location {
        Location::Value(chain) | Location::Memory(chain) => matches!(chain.base, Base::Zero | Base::Image),
        Location::Pieces(pieces) => pieces
            .iter()
            .all(|piece| matches!(piece.location, Location::Opaque(_)) || is_static(&piece.location)),
        Location::Opaque(opaque) => !matches!(opaque, Opaque::OptimizedOut | Opaque::UnknownFrame),
    }
}

/// The points of a scope. The entry of an inlined copy can lie outside its ranges.
fn spans(ranges: &[AddressRange], entry: Option<Point>) -> impl Iterator<Item = (Point, Point)> {
    let outside = entry.filter(|entry| !ranges.iter().any(|range| range.contains(entry.address)));
    let code = ranges.iter().filter(|range| range.size() > 0);
    let at_entry = outside.map(|entry| (entry, Point { view: entry.view.saturating_add(1), ..entry }));
    code.map(|range| (Point::first(range.start), Point::first(range.end))).chain(at_entry)
}

impl<'u> Walk<'u> {
    /// Records the locations of `variable`, whose scope is `ranges` and the point `entry`.
    pub(super) fn locate(
        &mut self,
        variable: Entry<'u>,
        position: u32,
        ranges: &[AddressRange],
        entry: Option<Point>,
        body: &mut BodyState<'u>,
    ) -> Result<()> {
        match variable.value(At::Location) {
            Some(AttributeValue::Exprloc(expression)) => {
                let prologue_end = self.note_fixed_slot(expression, position, body)?.map(Point::first);
                let entered = Point::first(body.ranges[0].start);
                for (start, end) in spans(ranges, entry) {
                    let start =
                        prologue_end.filter(|&ready| entered <= start && start < ready).unwrap_or(start);
                    self.add_expression(position, start, end, expression, body)?;
                }
                Ok(())
            }
            Some(list) => {
                let mut is_first = true;
                lists::locations(variable, list, self.object.space, |mut start, end, expression| {
                    if !body.holds(AddressRange { start: start.address, end: end.address }) {
                        return Ok(());
                    }
                    if std::mem::take(&mut is_first)
                        && self.starts_after_hooks(variable, start, expression, body)
                    {
                        start = Point::first(body.ranges[0].start);
                    }
                    self.add_expression(position, start, end, expression, body)
                })
            }
            None if variable.has(At::ConstValue) => self.locate_by_origin(variable, position, ranges, entry),
            None => self.locate_by_origin(variable.origin(self.units)?, position, ranges, entry),
        }
    }

    /// LLVM gives a parameter its argument register only after `endbr64` and `call __fentry__`, or `bti c`
    /// and ftrace's no-ops. It is there from the entry on, which is where a probe goes.
    fn starts_after_hooks(
        &self,
        variable: Entry<'u>,
        start: Point,
        expression: Expression<Slice<'u>>,
        body: &BodyState<'u>,
    ) -> bool {
        let (code, space) = (body.ranges[0], self.object.space);
        let is_argument_register = || {
            matches!(gimli::Operation::parse(&mut { expression.0 }, self.unit.raw.encoding()),
                Ok(gimli::Operation::Register { register }) if space.arch.facts().argument_registers.contains(&register.0))
        };
        self.draft.codegen == Some(probedex_schema::Codegen::Optimized)
            && variable.tag() == gimli::DW_TAG_formal_parameter
            && variable.parent().is_some_and(|parent| parent.id() == body.entry.id())
            && code.start < start.address
            && start.address <= self.object.frames.after_hooks(code, space)
            && is_argument_register()
    }

    /// Records the location of a static or a constant, which holds in every copy of its function.
    pub(super) fn locate_by_origin(
        &mut self,
        origin: Entry<'u>,
        position: u32,
        ranges: &[AddressRange],
        entry: Option<Point>,
    ) -> Result<()> {
        let Some(location) = static_location(origin, self)? else { return Ok(()) };
        let location = self.pool.locations.id(location);
        spans(ranges, entry)
            .try_for_each(|(start, end)| self.add(LocationRange { variable: position, start, end, location }))
    }

    /// Notes a variable that has one stack slot for its whole scope. If the slot is given from the
    /// stack pointer, it means the one after the prologue, and the end of that is returned.
    fn note_fixed_slot(
        &mut self,
        expression: Expression<Slice<'u>>,
        position: u32,
        body: &BodyState<'u>,
    ) -> Result<Option<probedex_schema::Address>> {
        let first = gimli::Operation::parse(&mut { expression.0 }, self.unit.raw.encoding());
        let stack_pointer = self.object.space.arch.facts().stack_pointer.0;
        let from_stack_pointer = matches!(first, Ok(gimli::Operation::RegisterOffset { register, .. }) if register.0 == stack_pointer);
        let in_frame = from_stack_pointer || matches!(first, Ok(gimli::Operation::FrameOffset { .. }));
        // A pointer to a slot is a value, and needs no store.
        if in_frame && self.is_memory(expression)? {
            self.draft.in_fixed_slots.push(position);
        }
        // GCC marks no end, and does this only where the prologue realigns the stack.
        Ok(from_stack_pointer.then(|| body.prologue_end.unwrap_or(body.ranges[0].start.plus(1))))
    }

    fn is_memory(&self, expression: Expression<Slice<'u>>) -> Result<bool> {
        let frame = Frame { base: Some(Chain::new(Base::Zero, 0)), ..Frame::default() };
        let location = expression::decode(expression, self.unit, self.object.space, &frame)?.location;
        Ok(!matches!(location, Location::Value(chain) if chain.loads.is_empty()))
    }

    fn add_expression(
        &mut self,
        variable: u32,
        start: Point,
        end: Point,
        expression: Expression<Slice<'u>>,
        body: &mut BodyState<'u>,
    ) -> Result<()> {
        let (unit, space) = (self.unit, self.object.space);
        let bytes = expression.0.slice();
        let known = match if let &[only] = bytes {
            self.expressions.short[usize::from(only)]
        } else {
            self.expressions.long.get(bytes).copied()
        } {
            Some(known) => known,
            None => {
                let decoded = expression::decode(expression, unit, space, &Frame::default())?;
                // Optimising GCC gives a register's value at that very instruction.
                let is_exact = self.draft.codegen == Some(probedex_schema::Codegen::StatementMarkers);
                let known = match decoded.location {
                    _ if decoded.uses_frame => Known::InFrame,
                    _ if decoded.may_use_base_register && !is_exact => Known::InFrame,
                    Location::Opaque(Opaque::OptimizedOut) => Known::Nothing,
                    location => Known::Fixed(self.pool.locations.id(location)),
                };
                match bytes {
                    &[only] => *self.expressions.short[usize::from(only)].insert(known),
                    _ => *self.expressions.long.entry(bytes).or_insert(known),
                }
            }
        };
        match known {
            Known::Nothing => Ok(()),
            Known::Fixed(location) => self.add(LocationRange { variable, start, end, location }),
            Known::InFrame => {
                let frames = match &body.frames {
                    Some(frames) => frames,
                    None => body.frames.insert(self.object.frames.of_body(
                        body.entry,
                        &body.ranges,
                        body.prologue_end,
                        space,
                    )?),
                };
                let overlapping = &frames[frames.partition_point(|(range, _)| range.end <= start.address)..];
                for (range, frame) in
                    overlapping.iter().take_while(|(range, _)| Point::first(range.start) < end)
                {
                    let (start, end) =
                        (start.max(Point::first(range.start)), end.min(Point::first(range.end)));
                    let location = self.location_in_frame(expression, frame)?;
                    self.add(LocationRange { variable, start, end, location })?;
                }
                Ok(())
            }
        }
    }

    fn location_in_frame(&mut self, expression: Expression<Slice<'u>>, frame: &Frame) -> Result<LocationId> {
        let chains = [frame.base.as_ref(), frame.cfa.as_ref()];
        let sums = chains.map(|chain| chain.map(|chain| (chain.base, chain.offset)));
        let key = (
            expression.0.slice(),
            (sums, frame.base_register, [frame.stack_has_moved, frame.has_lost_arguments]),
        );
        let is_plain = chains.iter().flatten().all(|chain| chain.loads.is_empty());
        if let Some(&known) = self.expressions.in_frames.get(&key).filter(|_| is_plain) {
            return Ok(known);
        }
        let mut location = expression::decode(expression, self.unit, self.object.space, frame)?.location;
        if let Some(cfa) = frame.cfa.as_ref().filter(|_| frame.has_lost_arguments) {
            location = tail_calls::without_arguments(location, cfa);
        }
        let location = self.pool.locations.id(location);
        if is_plain {
            self.expressions.in_frames.insert(key, location);
        }
        Ok(location)
    }

    fn add(&mut self, range: LocationRange) -> Result<()> {
        if range.start >= range.end {
            return Ok(());
        }
        let point = |point: Point| Some((point.address.offset_from(self.entry).try_into().ok()?, point.view));
        let (start, end) = point(range.start).zip(point(range.end)).ok_or(Fault::TooLarge)?;
        let (variable, location) = (range.variable, range.location);
        // Expressions that differ can come to one location, as all that are computed do.
        match self.draft.locations[self.first_location..].last_mut() {
            Some(last) if (last.variable, last.location, last.end) == (variable, location, start) => {
                last.end = end
            }
            _ => {
                self.spend(1)?;
                self.pool.locations.uses[location.0 as usize] += 1;
                self.draft.locations.push(DraftLocation { variable, location, start, end });
            }
        }
        Ok(())
    }
}
