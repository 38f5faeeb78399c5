//! The fields of one record, as numbers, bytes and strings.

use probedex_live::{EventLayout, Field};
use probedex_query::Definition;

use crate::error::{Error, Result};

/// The bytes that stand for a string in the fixed part of a record: its length, and its offset.
const LOCATOR_SIZE: usize = 4;

/// Where one argument of a definition is in its records.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub field: Field,
    /// For strings, the offset of the locator of the next argument that has any.
    next_string: Option<usize>,
}

pub fn field_named(layout: &EventLayout, name: &str) -> Result<Field> {
    layout.field(name).ok_or_else(|| Error::MissingField { name: name.into() })
}

/// One slot for each argument of `definition`.
pub fn slots_of(definition: &Definition, layout: &EventLayout) -> Result<Vec<Slot>> {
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
    pub fn bytes(self, record: &[u8]) -> Option<&[u8]> {
        record.get(self.field.offset..)?.get(..self.field.size)
    }

    /// The string with its NUL, or `None` if reading it faulted. `element` is 0 except in an array of strings.
    ///
    /// Before the kernel reads a string, it gives the locator all the room that the record has left for
    /// strings. After a fault it can leave that as it is: Linux 5.10 always does, and later ones do if the
    /// fault is in a pointer on the way. The next string then starts at the same offset, which gives it away.
    pub fn string(self, record: &[u8], element: usize) -> Option<&[u8]> {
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
