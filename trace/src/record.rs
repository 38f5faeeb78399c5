//! The fields of one record, as numbers, bytes and strings.

use probedex_live::{EventLayout, Field};
use probedex_query::{Definition, GOROUTINE_FIELDS};

use crate::comm::Comm;
use crate::error::{Error, Result};

/// The thread's name. It is the first field, so that no other string can take its room.
pub const COMM_FIELD: &str = "__comm";
/// The same again, as the last string. The kernel measures the strings of a record first, and then copies them
/// until the room is used up. This one gives its room to any that has grown in between. If none at all is left
/// for it, another may have been cut short, as a string of over 4,096 bytes is in a program.
pub const SLACK_FIELD: &str = "__slack";
/// A string behind a pointer that cannot be read, after all the others. Its locator keeps the room that is left.
///
/// Before Linux 6.15, `strncpy_from_user_nofault` gives an empty string of a process the length 0, just as after
/// a fault, and so does the mark of a number whose first byte is 0. But a byte was set aside for that string,
/// and none for a fault. So if as many bytes are left as strings have the length 0, none of those has faulted.
/// Linux 5.10 and late releases of 6.1 set this locator's length to 0, so there such a string counts as a fault.
pub const GAUGE_FIELD: &str = "__gauge";
/// The stack pointer.
pub const STACK_FIELD: &str = "__stack";
/// The return address of a function that has no frame pointer there.
pub const CALLER_FIELD: &str = "__caller";

/// The bits of `common_flags` for a hard and a soft interrupt (`enum trace_flag_type`).
pub const IN_INTERRUPT: u8 = 0x08 | 0x10;

/// The bytes that stand for a string in the fixed part of a record: its length, and its offset.
const LOCATOR_SIZE: usize = 4;

/// Where one argument of a definition is in its records.
#[derive(Clone, Copy, Debug)]
struct Slot {
    field: Field,
    /// For strings, the offset of the locator of the next argument that has any.
    next_string: Option<usize>,
}

pub fn field_named(layout: &EventLayout, name: &str) -> Result<Field> {
    layout.field(name).ok_or_else(|| Error::MissingField { name: name.into() })
}

/// One slot for each argument of `definition`.
fn slots_of(definition: &Definition, layout: &EventLayout) -> Result<Vec<Slot>> {
    let (mut slots, mut next_string) = (Vec::new(), None);
    for argument in definition.arguments.iter().rev() {
        let field = field_named(layout, &argument.name)?;
        slots.push(Slot { field, next_string });
        if argument.fetch_type.element.is_text() {
            next_string = Some(field.offset);
        }
    }
    slots.reverse();
    Ok(slots)
}

fn locator(record: &[u8], offset: usize) -> Option<(usize, usize)> {
    let word = Field { offset, size: LOCATOR_SIZE }.number(record)? as usize;
    Some((word & 0xffff, word >> 16))
}

impl Slot {
    fn bytes(self, record: &[u8]) -> Option<&[u8]> {
        record.get(self.field.offset..)?.get(..self.field.size)
    }

    /// The string with its NUL, or `None` if reading it faulted. `element` is 0 except in an array of strings.
    ///
    /// Before the kernel reads a string, it gives the locator all the room that the record has left for
    /// strings. After a fault it can leave that as it is, as when the fault is in a pointer on the way. The next
    /// string then starts at the same offset, which gives it away.
    fn string(self, record: &[u8], element: usize) -> Option<&[u8]> {
        let offset = self.field.offset + element * LOCATOR_SIZE;
        let (start, length) = locator(record, offset)?;
        let is_last = (element + 1) * LOCATOR_SIZE >= self.field.size;
        let next = if is_last { self.next_string } else { Some(offset + LOCATOR_SIZE) };
        if length == 0 || next.and_then(|next| locator(record, next)).is_some_and(|next| next.0 == start) {
            return None;
        }
        record.get(start..start + length)
    }
}

/// Where the fields of one probe are in its records.
pub struct Slots {
    comm: Slot,
    /// Those that the query asked for.
    asked: Vec<Slot>,
    slack: Option<Slot>,
    gauge: Option<Field>,
    /// The offset of the locator of each string that the query asked for.
    locators: Vec<usize>,
    /// Of the probe, or for a return probe of its function.
    pub address: Field,
    /// Of a return probe.
    pub returned_to: Option<Field>,
    pub stack_pointer: Option<Field>,
    pub caller: Option<Field>,
    /// In Go, the address of the goroutine's record, the end of its stack, and its number.
    pub goroutine: [Option<Field>; 3],
}

impl Slots {
    pub fn new(definition: &Definition, asked: usize, layout: &EventLayout) -> Result<Self> {
        let slots = slots_of(definition, layout)?;
        let arguments = slots.iter().zip(&definition.arguments).skip(1).take(asked);
        let strings = arguments
            .filter(|(_, argument)| argument.fetch_type.element.is_text())
            .map(|(slot, _)| slot.field);
        Ok(Self {
            locators: strings
                .flat_map(|field| (field.offset..field.offset + field.size).step_by(LOCATOR_SIZE))
                .collect(),
            gauge: layout.field(GAUGE_FIELD),
            comm: slots[0],
            asked: slots[1..=asked].into(),
            slack: layout.field(SLACK_FIELD).map(|field| Slot { field, next_string: None }),
            address: field_named(
                layout,
                if definition.is_return_probe() { "__probe_func" } else { "__probe_ip" },
            )?,
            returned_to: layout.field("__probe_ret_ip"),
            stack_pointer: layout.field(STACK_FIELD),
            caller: layout.field(CALLER_FIELD),
            goroutine: GOROUTINE_FIELDS.map(|name| layout.field(name)),
        })
    }

    pub fn comm(&self, record: &[u8]) -> Comm {
        Comm::new(self.comm.string(record, 0).unwrap_or_default())
    }

    pub fn number(&self, record: &[u8], field: usize) -> Option<u64> {
        self.asked.get(field)?.field.number(record)
    }

    pub fn bytes<'r>(&self, record: &'r [u8], field: usize) -> Option<&'r [u8]> {
        self.asked.get(field)?.bytes(record)
    }

    pub fn string<'r>(&self, record: &'r [u8], field: usize, element: usize) -> Option<&'r [u8]> {
        self.slack?.string(record, 0)?;
        let slot = self.asked.get(field)?;
        let length_at = |offset| locator(record, offset).map(|(_, length)| length);
        let is_empty = || {
            let without_length = self.locators.iter().filter(|&&offset| length_at(offset) == Some(0)).count();
            length_at(slot.field.offset + element * LOCATOR_SIZE) == Some(0)
                && self.gauge.and_then(|gauge| length_at(gauge.offset)) == Some(without_length)
        };
        slot.string(record, element).or_else(|| is_empty().then_some(&[]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_that_took_no_room_has_faulted_whatever_length_it_claims() {
        let locators =
            [(16u32, 4u32), (16, 3), (19, 1), (20, 0)].map(|(at, length)| (length << 16 | at).to_ne_bytes());
        let record = [&locators.concat()[..], b"hi\0\0"].concat();
        let expected = [None, Some(&b"hi\0"[..]), Some(b"\0"), None];
        let apart = [0, 4, 8, 12].map(|offset| {
            let next_string = Some(offset + 4).filter(|&next| next < 16);
            Slot { field: Field { offset, size: 4 }, next_string }.string(&record, 0)
        });
        let array = Slot { field: Field { offset: 0, size: 16 }, next_string: None };
        assert_eq!((apart, [0, 1, 2, 3].map(|element| array.string(&record, element))), (expected, expected));
    }
}
