//! Where each variable of an instance is, with the frame resolved.

mod captures;
mod pointers;

use foldhash::{HashMap, HashMapExt};
use gimli::{AttributeValue, Expression, Operation};
use probedex_schema::{
    AddressRange, Base, Chain, Codegen, Expr, Language, Location, LocationId, LocationRange, Opaque, Point,
    Register,
};

use self::pointers::Pointees;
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

/// What an expression gives, whatever the frame.
#[derive(Clone, Copy)]
enum Meaning {
    /// It gives no value.
    Nothing,
    Fixed(LocationId),
    /// It has to be decoded anew for each frame.
    InFrame,
    /// It has implicit pointers, and changes whenever a variable that they point to moves.
    Pointers,
}

/// A [`Frame`] whose base and CFA need no load, in a form that is cheap to hash and to keep.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PlainFrame {
    base_and_cfa: [Option<(Base, i64)>; 2],
    base_register: Option<Register>,
    stack_has_moved: bool,
    has_lost_arguments: bool,
}

impl PlainFrame {
    fn of(frame: &Frame) -> Option<Self> {
        let Frame { ref base, ref cfa, base_register, stack_has_moved, has_lost_arguments } = *frame;
        let chains = [base.as_ref(), cfa.as_ref()];
        let base_and_cfa = chains.map(|chain| chain.map(|chain| (chain.base, chain.offset)));
        let is_plain = chains.iter().flatten().all(|chain| chain.loads.is_empty());
        is_plain.then_some(Self { base_and_cfa, base_register, stack_has_moved, has_lost_arguments })
    }
}

/// The expressions that a unit has used so far.
pub(super) struct Expressions<'u> {
    /// Most are one byte that names a register or a small constant.
    short: [Option<Meaning>; 256],
    long: HashMap<&'u [u8], Meaning>,
    /// By the frame too, where that is a register and an offset.
    in_frames: HashMap<(&'u [u8], PlainFrame), LocationId>,
    pointees: Pointees,
}

impl Default for Expressions<'_> {
    fn default() -> Self {
        Self {
            short: [None; 256],
            long: HashMap::with_capacity(256),
            in_frames: HashMap::default(),
            pointees: Pointees::default(),
        }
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
        Location::ComputedValue(expr) | Location::ComputedMemory(expr) => {
            !expr.any(&|node| matches!(node, Expr::Register(_) | Expr::EntryRegister(_)))
        }
        Location::ImplicitPointer(pointee) => is_static(&pointee.location),
    }
}

/// The points of a scope. The entry of an inlined copy can lie outside its ranges.
fn spans(ranges: &[AddressRange], entry: Option<Point>) -> impl Iterator<Item = (Point, Point)> {
    let outside = entry.filter(|entry| !ranges.iter().any(|range| range.contains(entry.address)));
    let code = ranges.iter().filter(|range| range.size() > 0);
    let at_entry = outside.map(|entry| (entry, Point { view: entry.view.saturating_add(1), ..entry }));
    code.map(|range| (Point::first(range.start), Point::first(range.end))).chain(at_entry)
}

/// A slot that is given from the stack pointer for a whole scope means the stack pointer after the prologue.
/// GCC does this only where the prologue realigns the stack. From GCC 12:
///
/// ```text
/// push %rbp                    buf: DW_OP_breg7 RSP+0
/// mov  %rsp,%rbp
/// and  $-64,%rsp
/// sub  $0x40,%rsp              only after this is `buf` at %rsp
/// ```
///
/// LLVM marks the end of the prologue. GCC does not, and then only the entry itself is ruled out here.
fn where_stack_pointer_settles(body: &BodyState<'_>) -> Point {
    Point::first(body.prologue_end.unwrap_or(body.ranges[0].start.plus(1)))
}

impl<'u> Walk<'u> {
    /// Records the locations of `variable`, whose scope is `ranges` and the point `entry`.
    pub(super) fn add_locations(
        &mut self,
        variable: Entry<'u>,
        position: u32,
        ranges: &[AddressRange],
        entry: Option<Point>,
        body: &mut BodyState<'u>,
    ) -> Result<()> {
        if self.draft.language == Some(Language::Go) {
            self.add_capture(variable, position, body)?;
        }
        match variable.value(At::Location) {
            Some(AttributeValue::Exprloc(expression)) => {
                let first = self.first_operation(expression);
                let is_from_stack_pointer = self.is_from_stack_pointer(&first);
                let is_in_frame =
                    is_from_stack_pointer || matches!(first, Some(Operation::FrameOffset { .. }));
                if is_in_frame && self.reads_memory(expression)? {
                    self.draft.in_fixed_slots.push(position);
                }
                let prologue_end = is_from_stack_pointer.then(|| where_stack_pointer_settles(body));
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
            None if variable.has(At::ConstValue) => {
                self.add_static_location(variable, position, ranges, entry)
            }
            None => self.add_static_location(variable.origin(self.units)?, position, ranges, entry),
        }
    }

    /// LLVM gives a parameter its argument register only after `endbr64` and `call __fentry__`, or `bti c`
    /// and ftrace's no-ops. It is there from the entry on, which is where a probe goes. From clang 19:
    ///
    /// ```text
    /// 0: endbr64
    /// 4: call __fentry__
    /// 9: push %rbx             a: [0x9, 0xf) DW_OP_reg5 RDI
    /// ```
    fn starts_after_hooks(
        &self,
        variable: Entry<'u>,
        start: Point,
        expression: Expression<Slice<'u>>,
        body: &BodyState<'u>,
    ) -> bool {
        let code = body.ranges[0];
        let is_argument_register = || {
            let arguments = self.object.space.arch.facts().argument_registers;
            let first = self.first_operation(expression);
            matches!(first, Some(Operation::Register { register }) if arguments.contains(&register.0))
        };
        self.draft.codegen == Some(Codegen::Optimized)
            && variable.tag() == gimli::DW_TAG_formal_parameter
            && variable.parent().is_some_and(|parent| parent.id() == body.entry.id())
            && code.start < start.address
            && start.address <= self.object.frames.after_hooks(code)
            && is_argument_register()
    }

    /// Records the location of a static or a constant, which holds in every copy of its function.
    pub(super) fn add_static_location(
        &mut self,
        origin: Entry<'u>,
        position: u32,
        ranges: &[AddressRange],
        entry: Option<Point>,
    ) -> Result<()> {
        let Some(location) = static_location(origin, self)? else { return Ok(()) };
        let location = self.location_id(&location);
        spans(ranges, entry)
            .try_for_each(|(start, end)| self.add(LocationRange { variable: position, start, end, location }))
    }

    fn location_id(&mut self, location: &Location) -> LocationId {
        self.pool.locations.id(location, self.object.space.arch)
    }

    fn first_operation(&self, expression: Expression<Slice<'u>>) -> Option<Operation<Slice<'u>>> {
        Operation::parse(&mut { expression.0 }, self.unit.raw.encoding()).ok()
    }

    fn is_from_stack_pointer(&self, first: &Option<Operation<Slice<'u>>>) -> bool {
        let stack_pointer = self.object.space.arch.facts().stack_pointer;
        matches!(first, Some(Operation::RegisterOffset { register, .. }) if register.0 == stack_pointer.0)
    }

    /// Whether `expression` needs something to have been stored. One that only computes a pointer to a slot
    /// does not.
    fn reads_memory(&self, expression: Expression<Slice<'u>>) -> Result<bool> {
        let frame = Frame { base: Some(Chain::new(Base::Zero, 0)), ..Frame::default() };
        let location = expression::decode(expression, self.unit, self.object.space, &frame)?.location;
        Ok(!matches!(location, Location::Value(chain) if chain.loads.is_empty()))
    }

    /// What `expression` gives. It is decoded only the first time that the unit uses it.
    #[inline]
    fn meaning_of(&mut self, expression: Expression<Slice<'u>>) -> Result<Meaning> {
        let bytes = expression.0.slice();
        let cached = match bytes {
            &[only] => self.expressions.short[usize::from(only)],
            _ => self.expressions.long.get(bytes).copied(),
        };
        if let Some(known) = cached {
            return Ok(known);
        }
        let decoded = expression::decode(expression, self.unit, self.object.space, &Frame::default())?;
        // When optimising GCC names the stack or frame pointer, it means the value at that very instruction.
        // Other producers can mean the value that the prologue leaves.
        let is_exact = self.draft.codegen == Some(Codegen::StatementMarkers);
        let known = match decoded.location {
            _ if decoded.uses_frame => Meaning::InFrame,
            _ if decoded.may_use_base_register && !is_exact => Meaning::InFrame,
            _ if !decoded.pointers.is_empty() => Meaning::Pointers,
            Location::Opaque(Opaque::OptimizedOut) => Meaning::Nothing,
            location => Meaning::Fixed(self.location_id(&location)),
        };
        Ok(match bytes {
            &[only] => *self.expressions.short[usize::from(only)].insert(known),
            _ => *self.expressions.long.entry(bytes).or_insert(known),
        })
    }

    /// Records that `expression` locates a variable from `start` to `end`, once for each frame in between.
    fn add_expression(
        &mut self,
        variable: u32,
        start: Point,
        end: Point,
        expression: Expression<Slice<'u>>,
        body: &mut BodyState<'u>,
    ) -> Result<()> {
        match self.meaning_of(expression)? {
            Meaning::Nothing => Ok(()),
            Meaning::Fixed(location) => self.add(LocationRange { variable, start, end, location }),
            Meaning::Pointers => {
                let decoded =
                    expression::decode(expression, self.unit, self.object.space, &Frame::default())?;
                self.add_pointers(variable, start, end, decoded, body)
            }
            Meaning::InFrame => {
                let frames = match &body.frames {
                    Some(frames) => frames,
                    None => body.frames.insert(self.object.frames.of_body(
                        body.entry,
                        &body.ranges,
                        body.prologue_end,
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
        let key = PlainFrame::of(frame).map(|plain| (expression.0.slice(), plain));
        if let Some(&known) = key.and_then(|key| self.expressions.in_frames.get(&key)) {
            return Ok(known);
        }
        let mut location = expression::decode(expression, self.unit, self.object.space, frame)?.location;
        if let Some(cfa) = frame.cfa.as_ref().filter(|_| frame.has_lost_arguments) {
            location = tail_calls::without_arguments(location, cfa);
        }
        let location = self.location_id(&location);
        if let Some(key) = key {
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
        // Expressions that differ can come to one location.
        match self.locations[self.first_location..].last_mut() {
            Some(last) if (last.variable, last.location, last.end) == (variable, location, start) => {
                last.end = end
            }
            _ => {
                self.count_ranges(1)?;
                self.pool.locations.count_use(location);
                self.locations.push(DraftLocation { variable, location, start, end });
            }
        }
        Ok(())
    }
}
