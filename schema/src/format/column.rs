//! How each type of field is stored in one column.

use rusqlite::types::ValueRef;

use super::packed::Packed;
use super::rows::Rows;
use crate::{
    Address, AddressRange, AddressSpace, Arch, CallNodeId, Codegen, DeclarationId, Features, FileId,
    FileOffset, GlobalId, GoCall, GoConvention, ImageKind, InstanceId, Language, LocationId, NameHash,
    ObjectId, Preemption, RefQualifier, Refusal, ReturnAddress, Role, Segment, SymbolKind, TypeId, TypeKind,
    Uniqueness, UnitId,
};

/// A field's type that is stored as one column.
pub(crate) trait Column: Sized {
    const SQL_TYPE: &str;
    fn store(&self, rows: &mut Rows);
    /// `None` means that the stored value is not one that `store` writes.
    fn get(value: ValueRef<'_>) -> Option<Self>;
}

/// Integers are stored in two's complement, which is also how SQLite reads a hex literal.
macro_rules! integer_columns {
    ($($type:ty: $to:expr, $from:expr;)+) => {$(
        impl Column for $type {
            const SQL_TYPE: &str = "INT";

            #[inline]
            fn store(&self, rows: &mut Rows) {
                rows.push_integer($to(*self));
            }

            #[inline]
            fn get(value: ValueRef<'_>) -> Option<Self> {
                value.as_i64().ok().and_then($from)
            }
        }
    )+};
}

integer_columns! {
    i64: |number| number, Some;
    u64: |number| number as i64, |number| Some(number as u64);
    u32: i64::from, |number| u32::try_from(number).ok();
    bool: i64::from, |number| Some(number != 0);
    NameHash: |hash: NameHash| hash.0 as i64, |number| Some(NameHash(number as u64));
    Address: |address: Address| address.0 as i64, |number| Some(Address(number as u64));
    Features: |features: Features| i64::from(features.0), |number| u32::try_from(number).ok().map(Features);
}

macro_rules! id_columns {
    ($($id:ident),+) => {
        integer_columns! {$($id: |id: $id| i64::from(id.0), |number| u32::try_from(number).ok().map($id);)+}
    };
}

id_columns!(ObjectId, UnitId, FileId, TypeId, DeclarationId, InstanceId, GlobalId, LocationId, CallNodeId);

macro_rules! enum_columns {
    ($($enum:ident),+) => {
        integer_columns! {$($enum: |value: $enum| value as i64, |code| $enum::from_code(code as u64);)+}
    };
}

enum_columns!(
    AddressSpace,
    Arch,
    Codegen,
    ImageKind,
    Language,
    RefQualifier,
    Refusal,
    ReturnAddress,
    Role,
    SymbolKind,
    TypeKind,
    Uniqueness
);

/// From the highest bits down: the bytes of the arguments, 8 bits for those of the stack check, and 2 for
/// the convention.
impl Column for GoCall {
    const SQL_TYPE: &str = "INT";

    fn store(&self, rows: &mut Rows) {
        let sizes = i64::from(self.argument_bytes) << 8 | i64::from(self.stack_check);
        rows.push_integer(sizes << 2 | self.convention as i64);
    }

    fn get(value: ValueRef<'_>) -> Option<Self> {
        let number = u64::get(value)?;
        Some(Self {
            convention: GoConvention::from_code(number & 3)?,
            argument_bytes: u32::try_from(number >> 10).ok()?,
            stack_check: (number >> 2) as u8,
        })
    }
}

macro_rules! text_columns {
    ($($type:ty),+) => {$(
        impl Column for $type {
            const SQL_TYPE: &str = "TEXT";

            fn store(&self, rows: &mut Rows) {
                rows.push_text(self);
            }

            fn get(value: ValueRef<'_>) -> Option<Self> {
                value.as_str().ok().map(Self::from)
            }
        }
    )+};
}

text_columns!(String, Box<str>, compact_str::CompactString);

macro_rules! blob_columns {
    ($($type:ty),+) => {$(
        impl Column for $type {
            const SQL_TYPE: &str = "BLOB";

            fn store(&self, rows: &mut Rows) {
                rows.push_blob(self);
            }

            fn get(value: ValueRef<'_>) -> Option<Self> {
                value.as_blob().ok().map(Self::from)
            }
        }
    )+};
}

blob_columns!(Vec<u8>, Box<[u8]>);

impl<T: Column> Column for Option<T> {
    const SQL_TYPE: &str = T::SQL_TYPE;

    #[inline]
    fn store(&self, rows: &mut Rows) {
        match self {
            Some(value) => value.store(rows),
            None => rows.push_null(),
        }
    }

    #[inline]
    fn get(value: ValueRef<'_>) -> Option<Self> {
        if value == ValueRef::Null { Some(None) } else { T::get(value).map(Some) }
    }
}

impl Column for Packed {
    const SQL_TYPE: &str = "BLOB";

    fn store(&self, rows: &mut Rows) {
        rows.push_blob(self.bytes());
    }

    fn get(value: ValueRef<'_>) -> Option<Self> {
        value.as_blob().ok().map(Self::from)
    }
}

impl Column for Vec<UnitId> {
    const SQL_TYPE: &str = "BLOB";

    fn store(&self, rows: &mut Rows) {
        Packed::from_ascending(self.iter().map(|id| id.0)).store(rows);
    }

    fn get(value: ValueRef<'_>) -> Option<Self> {
        Some(Packed::get(value)?.ascending().map(UnitId).collect())
    }
}

/// Stored as the slot's address, or as 0 if there is none. No slot can be at address 0.
impl Column for Preemption {
    const SQL_TYPE: &str = "INT";

    fn store(&self, rows: &mut Rows) {
        match self {
            Self::Slot(slot) => slot.store(rows),
            Self::NoSlot => Address(0).store(rows),
        }
    }

    fn get(value: ValueRef<'_>) -> Option<Self> {
        Address::get(value).map(|slot| if slot == Address(0) { Self::NoSlot } else { Self::Slot(slot) })
    }
}

/// Five numbers for each segment.
impl Column for Vec<Segment> {
    const SQL_TYPE: &str = "BLOB";

    fn store(&self, rows: &mut Rows) {
        let numbers = |s: &Segment| [s.range.start.0, s.range.size(), s.offset.0, s.file_size, s.init.into()];
        Packed::from_numbers(self.iter().flat_map(numbers)).store(rows);
    }

    fn get(value: ValueRef<'_>) -> Option<Self> {
        let numbers: Vec<u64> = Packed::get(value)?.numbers().collect();
        let segment = |&[start, size, offset, file_size, init]: &[u64; 5]| Segment {
            range: AddressRange::sized(Address(start), size),
            offset: FileOffset(offset),
            file_size,
            init: init != 0,
        };
        Some(numbers.as_chunks().0.iter().map(segment).collect())
    }
}

#[cfg(test)]
mod tests {
    use ValueRef::{Blob, Integer, Null, Text};

    use super::*;

    #[test]
    fn a_value_that_is_never_written_is_refused() {
        assert_eq!(u32::get(Integer(-1)), None);
        assert_eq!(TypeId::get(Integer(1 << 32)), None);
        assert_eq!(Role::get(Integer(4)), None);
        assert_eq!(Address::get(Null), None);
        assert_eq!(String::get(Text(b"\xff")), None);
        assert_eq!(Option::<u32>::get(Text(b"1")), None);
    }

    #[test]
    fn values_read_as_the_format_describes_them() {
        assert_eq!(Address::get(Integer(-0x7f00_0000)), Some(Address(0xffff_ffff_8100_0000)));
        assert_eq!(Option::<u32>::get(Null), Some(None));
        assert_eq!(Preemption::get(Integer(0)), Some(Preemption::NoSlot));
        assert_eq!(Vec::get(Blob(&[0x3A, 0x1A, 0x20])), Some(vec![UnitId(3), UnitId(4), UnitId(24)]));
    }
}
