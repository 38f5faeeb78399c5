//! Where each inlined call begins, as far as the function table shows.
//!
//! Go's DWARF has only the ranges of a copy. But for tracebacks the compiler puts a *mark* where it made the call,
//! and the table has its address. If the line of the call has any other instruction, the first of those serves as
//! the mark, wherever it is. Otherwise the mark stays as a no-op, which runs just once for each call:
//!
//! ```text
//! 4c8b7b:  mov  %rdx,%rax       left here by the register allocator, yet a part of the copy
//! 4c8b7e:  nop                  the mark
//! 4c8b7f:  mov  0x128(%rax),%rcx
//! ```

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, Arch, Refusal};

use super::table::{FunctionTable, InlinedCall};
use crate::code::arch::{arm64, speculation};
use crate::draft::{DraftInstance, DraftLocations, DraftUnit};
use crate::input::memory::Memory;

/// How far after a copy the instruction that picks its result is looked for.
const PICK_DISTANCE: usize = 256;

pub(crate) struct Marks<'a> {
    pub(crate) arch: Arch,
    pub(crate) table: &'a FunctionTable<'a>,
    pub(crate) code: &'a Memory<'a>,
}

impl Marks<'_> {
    /// Moves the entry of each copy in `unit` to its mark if that is a no-op, which lies outside its ranges.
    /// Refuses the copies that may run when no call is made.
    pub(crate) fn apply(&self, unit: &mut DraftUnit) {
        let DraftUnit { bodies, instances, locations, ranges, .. } = unit;
        for body in bodies.iter().filter(|body| body.instances.len() > 1) {
            let function = self.table.function_at(instances[body.instances.start as usize].address);
            let Some(calls) = function.and_then(|function| self.table.inlined_calls(&function)) else {
                continue;
            };
            let by_place = by_start_and_depth(&calls);
            for place in body.instances.clone().skip(1).map(|place| place as usize) {
                let own = crate::draft::part(ranges, &instances[place].ranges);
                let Some(start) = own.iter().map(|range| range.start).min() else { continue };
                let depth =
                    depth_of(place, |place| instances[place].parent.get().map(|parent| parent as usize));
                let Some(call) = by_place.get(&(start, depth)) else { continue };
                if self.may_be_speculated(&call.ranges) {
                    let is_picked = call.ranges.iter().any(|range| self.is_followed_by_pick(range.end));
                    instances[place].refusal = is_picked.then_some(Refusal::Speculated);
                } else if self.is_no_op(call.site) {
                    move_entry(&mut instances[place], call.site, locations);
                }
            }
        }
    }

    /// Since Go 1.26, a mark no longer keeps the compiler from running a call ahead of its condition. This is
    /// `if c { x = triple(y) }`:
    ///
    /// ```text
    /// lea    (%rcx,%rcx,2),%rcx     the copy
    /// nop                           its mark
    /// test   %al,%al
    /// cmovne %rcx,%rbx
    /// ```
    ///
    /// That takes a copy of one operation, so one that picks a value itself is too long. A later pass can
    /// move the copy back under the condition, and leave the mark where it is.
    fn may_be_speculated(&self, ranges: &[AddressRange]) -> bool {
        let is_simple = |&range| {
            self.code.bytes(range).is_some_and(|bytes| {
                speculation::only_computes(self.arch, bytes)
                    && !speculation::picks_before_jump(self.arch, bytes)
            })
        };
        self.table.is_from_go_1_26() && ranges.iter().all(is_simple)
    }

    fn is_followed_by_pick(&self, end: Address) -> bool {
        let rest = self.code.starting_at(end).unwrap_or_default();
        speculation::picks_before_jump(self.arch, &rest[..rest.len().min(PICK_DISTANCE)])
    }

    fn is_no_op(&self, address: Address) -> bool {
        let code = self.code.starting_at(address).unwrap_or_default();
        match self.arch {
            Arch::X86_64 => code.starts_with(&[0x90]),
            Arch::Arm64 => code.starts_with(arm64::NOP),
            _ => false,
        }
    }
}

/// Each call by its lowest address and the number of calls around it. No two have both in common.
fn by_start_and_depth<'c, 'a>(
    calls: &'c [InlinedCall<'a>],
) -> HashMap<(Address, usize), &'c InlinedCall<'a>> {
    let keyed = |(number, call): (usize, &'c InlinedCall<'a>)| {
        Some(((call.ranges.first()?.start, depth_of(number, |number| calls[number].parent)), call))
    };
    calls.iter().enumerate().filter_map(keyed).collect()
}

fn depth_of(place: usize, parent_of: impl Fn(usize) -> Option<usize>) -> usize {
    std::iter::successors(parent_of(place), |&parent| parent_of(parent)).count()
}

/// `locations` are those of its unit. They count from the entry.
fn move_entry(copy: &mut DraftInstance, entry: Address, locations: &mut DraftLocations) {
    let Ok(distance) = i32::try_from(entry.offset_from(copy.address)) else { return };
    locations.change(copy.locations.clone(), |location| {
        location.start.0 = location.start.0.saturating_sub(distance);
        location.end.0 = location.end.0.saturating_sub(distance);
    });
    (copy.address, copy.view) = (entry, 0);
}
