//! The types that the typed operations of an expression name.

use gimli::{Reader, UnitOffset};
use probedex_schema::{Expr, Numeric, Opaque};

use crate::sources::dwarf::Slice;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::unit::Unit;

/// The base type at `offset`, or `None` for the generic type. One that no [`Numeric`] describes, such as a
/// `long double`, makes the value opaque.
pub(super) fn base_type(unit: &Unit<'_>, offset: UnitOffset<usize>) -> Result<Option<Numeric>, Opaque> {
    if offset.0 == 0 {
        return Ok(None);
    }
    let entry = unit.entry_at(offset.0).map_err(|_| Opaque::Undecoded)?;
    let (encoding, size) =
        entry.number(At::Encoding).zip(entry.number(At::ByteSize)).ok_or(Opaque::Undecoded)?;
    let named_width = entry.string(At::Name).ok().flatten().and_then(width_in_llvm_name);
    let bits = u8::try_from(named_width.unwrap_or(size.saturating_mul(8))).map_err(|_| Opaque::Computed)?;
    let kind = match gimli::DwAte(encoding as u8) {
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => Numeric::Signed(bits),
        gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_boolean | gimli::DW_ATE_UTF => {
            Numeric::Unsigned(bits)
        }
        gimli::DW_ATE_float => Numeric::Float(bits),
        _ => return Err(Opaque::Computed),
    };
    if kind.is_supported() { Ok(Some(kind)) } else { Err(Opaque::Computed) }
}

/// LLVM makes up a type for each width that it converts from. Its size is in whole bytes, and only the name,
/// such as `DW_ATE_unsigned_1`, has the bits.
fn width_in_llvm_name(name: &[u8]) -> Option<u64> {
    str::from_utf8(name.strip_prefix(b"DW_ATE_")?).ok()?.rsplit_once('_')?.1.parse().ok()
}

/// The number that `bytes` hold, in the byte order of the file.
pub(super) fn literal(mut bytes: Slice<'_>) -> Result<Expr, Opaque> {
    let number = match bytes.len() {
        size @ 1..=8 => bytes.read_uint(size).map(Expr::Constant),
        16 => bytes.read_u128().map(|value| {
            Expr::Pieces([value, value >> 64].map(|half| (64, Expr::Constant(half as u64))).into())
        }),
        _ => return Err(Opaque::Computed),
    };
    number.map_err(|_| Opaque::Undecoded)
}
