//! Elements of arrays, and strings and arrays as a whole.

use probedex_schema::{Location, Type, TypeKind};

use super::value::{Value, is_record, mismatch, part_of};
use super::{Here, Outcome};
use crate::error::Result;
use crate::fetch::{Element, Fetch, FetchType, Format};
use crate::{Unavailable, limits};

/// The source files of Fortran, Ada, Pascal and Modula-2, whose arrays are not laid out as C's are.
const OTHER_LAYOUTS: &[&str] =
    &["f", "for", "ftn", "f77", "f90", "f95", "f03", "f08", "adb", "ads", "pas", "pp", "mod"];

/// How many elements come before the one at `index`, if the array has it.
fn position(array: &Type, index: i64) -> Option<i64> {
    let position = index.checked_sub(array.first_index.unwrap_or(0))?;
    let is_inside = match array.count {
        Some(count @ 2..) => (position as u64) < count,
        // Older code gives a flexible array a length of 0 or 1.
        _ => position >= 0 || array.first_index.is_none(),
    };
    is_inside.then_some(position)
}

impl Here<'_> {
    /// Format 1 describes every array as if it were C's.
    pub(super) fn lacks_layout_of(&self, found: &Type) -> Result<bool> {
        if found.kind != TypeKind::Array || self.target.index.format_version() >= 2 {
            return Ok(false);
        }
        // gfortran's types, such as `integer(kind=4)`, also show where the site is in C.
        Ok(found.spelling.contains("(kind=") || self.is_written_in(OTHER_LAYOUTS)?)
    }

    /// `container` is an array or a pointer.
    pub(super) fn element(&self, value: Value, container: &Type, index: i64, user: bool) -> Outcome<Value> {
        let spelling = &container.spelling;
        let Some(stride) = container.stride.or(self.size_of(container.target, value.unit)?) else {
            return mismatch(format!("the elements of {spelling} have no size"));
        };
        let Some(position) = position(container, index) else {
            let hint = container.first_index.map(|first| format!("; its first is [{first}]"));
            return mismatch(format!("{spelling} has no element {index}{}", hint.unwrap_or_default()));
        };
        let bytes = i64::try_from(stride)
            .ok()
            .and_then(|stride| stride.checked_mul(position))
            .filter(|bytes| i32::try_from(*bytes).is_ok());
        let bytes = bytes.ok_or_else(|| {
            Unavailable::Refused("the index leads past the 32 bits of the kernel's offsets".into())
        })?;
        let value = if container.kind == TypeKind::Pointer {
            self.dereference(value, container, user)
        } else {
            value
        };
        let place = value.place.and_then(|mut place| match place.location {
            Location::Memory(chain) => {
                place.location = Location::Memory(chain.plus(bytes));
                Ok(place)
            }
            _ => {
                Ok(part_of(place, u64::try_from(bytes).map_err(|_| Unavailable::Split)? * 8, container.size))
            }
        });
        Ok(Value { place, type_id: container.target, bit_size: None, ..value })
    }

    /// Whether each element of `array` comes right after the one before. Those of a Fortran row do not.
    fn is_contiguous(&self, array: &Type, value: &Value) -> Outcome<bool> {
        Ok(array.stride.is_none() || array.stride == self.size_of(array.target, value.unit)?)
    }

    /// A string or an array of the user's choosing, at an array or behind a pointer.
    pub(super) fn fetch_sequence(
        &self,
        value: Value,
        found: &Type,
        given: FetchType,
        user: bool,
    ) -> Outcome<Fetch> {
        let is_sequence = matches!(found.kind, TypeKind::Pointer | TypeKind::Array);
        let element = self.bare_type(found.target.filter(|_| is_sequence), value.unit);
        if given.length.is_none() {
            if !element?.is_some_and(|element| element.kind == TypeKind::Integer && element.size == Some(1)) {
                return mismatch(format!(
                    ":{given} needs a pointer to char or an array of char, and this is {}",
                    found.spelling
                ));
            }
        } else if super::answer(element)?
            .is_ok_and(|element| element.is_some_and(|e| e.kind != TypeKind::Array))
            && !self.is_contiguous(found, &value)?
        {
            return Err(Unavailable::Layout.into());
        }
        if found.kind == TypeKind::Pointer {
            return self.fetch_memory(&self.dereference(value, found, user).place?);
        }
        let place = value.place?;
        if matches!(place.location, Location::Pieces(_)) {
            // Pieces in memory need not be adjacent.
            let asked = given.length.map(|_| given.size(self.target.arch().word_size) as u64);
            self.operand(&place, asked.or(found.size).unwrap_or(1).saturating_mul(8))?;
        }
        self.fetch_memory(&place)
    }

    pub(super) fn fetch_array(
        &self,
        value: Value,
        array: &Type,
        format: Option<Format>,
    ) -> Outcome<(Fetch, FetchType)> {
        let element = self
            .bare_type(array.target, value.unit)?
            .filter(|element| !is_record(element) && element.kind != TypeKind::Array);
        if let Some(element) = &element
            && (element.irregular == Some(true) || !self.is_contiguous(array, &value)?)
        {
            return Err(Unavailable::Layout.into());
        }
        let bits = element
            .as_ref()
            .and_then(|element| element.size)
            .filter(|size| matches!(size, 1 | 2 | 4 | 8))
            .map(|size| size as u8 * 8);
        let length = array.count.filter(|count| (1..=limits::ARRAY_LENGTH).contains(count));
        let place = value.place?;
        let (bits, length) = bits.zip(length).ok_or(Unavailable::Aggregate)?;
        let format = format.unwrap_or(if element.is_some_and(|element| element.signed) {
            Format::Signed
        } else {
            self.plain_format()
        });
        // Pieces in memory need not be adjacent.
        self.operand(&place, u64::from(bits) * length)?;
        Ok((
            self.fetch_memory(&place)?,
            FetchType { element: Element::Integer(format, bits), length: Some(length as u8) },
        ))
    }
}
