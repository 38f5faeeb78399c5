//! A value with its meaning, and its text.

use std::fmt::{self, Display, Write};
use std::net::IpAddr;
use std::sync::Arc;

/// A value as the source means it. It displays without control characters, whatever it holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Datum {
    /// A number, in host order.
    Integer(i128),
    /// An unsigned number of 128 bits that is too large for [`Self::Integer`].
    Huge(u128),
    /// A number that was asked for in hex.
    Hex(u64),
    /// A negative result of a kernel function, and the name of its error.
    Failure(i128, &'static str),
    /// A `bool`.
    Bool(bool),
    /// A C `char`.
    Byte(u8),
    /// A Unicode character, such as Rust's `char`.
    Character(char),
    /// A value of an enumeration, and its name.
    Enumerator(i128, Arc<str>),
    /// The bits of a `float`.
    Float(u32),
    /// The bits of a `double`.
    Double(u64),
    /// An address.
    Pointer(u64),
    /// A kernel pointer that stands for an error, and the name of that.
    ErrorPointer(u64, &'static str),
    /// The address of code, and its symbol.
    Function(u64, Arc<str>),
    /// A string without its NUL. It need not be UTF-8.
    Text(Box<[u8]>),
    /// An IPv4 or IPv6 address.
    IpAddress(IpAddr),
    /// The elements of an array.
    List(Vec<Datum>),
    /// The members of a struct or union, by name.
    Record(Vec<(Arc<str>, Datum)>),
    /// The fields of a tuple.
    Tuple(Vec<Datum>),
    /// The active variant of a Rust enum: its name, and a [`Self::Tuple`] or a [`Self::Record`] of any fields.
    Variant(Arc<str>, Option<Box<Datum>>),
    /// The elements or the fields that were not recorded, at the end of those that were.
    More,
    /// It does not exist: it is a field of a variant that is not active, or an element past the end of a slice.
    Absent,
    /// The bytes, in memory order, of a type that probedex cannot interpret, such as `long double`.
    Bytes(Box<[u8]>),
    /// Reading it faulted.
    Faulted,
    /// It was not recorded.
    Unknown,
}

impl Datum {
    /// Whether it says only why there is no value.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Faulted | Self::Unknown | Self::Absent)
    }

    /// The number that a condition compares and a histogram counts, if it is one.
    pub fn integer(&self) -> Option<i128> {
        match *self {
            Self::Integer(number) | Self::Failure(number, _) | Self::Enumerator(number, _) => Some(number),
            Self::Hex(number)
            | Self::Pointer(number)
            | Self::ErrorPointer(number, _)
            | Self::Function(number, _) => Some(number.into()),
            Self::Bool(truth) => Some(truth.into()),
            Self::Byte(byte) => Some(byte.into()),
            Self::Character(character) => Some(u32::from(character).into()),
            _ => None,
        }
    }
}

/// Writes `bytes` as C would inside `quote`s, or with no quotes for a name.
fn write_escaped(f: &mut fmt::Formatter<'_>, bytes: &[u8], quote: Option<char>) -> fmt::Result {
    quote.map_or(Ok(()), |quote| f.write_char(quote))?;
    let is_special =
        |character: char| character.is_control() || character == '\\' || Some(character) == quote;
    for chunk in bytes.utf8_chunks() {
        let mut rest = chunk.valid();
        while let Some((at, character)) = rest.char_indices().find(|&(_, character)| is_special(character)) {
            f.write_str(&rest[..at])?;
            let (special, after) = rest[at..].split_at(character.len_utf8());
            write!(f, "{}", special.as_bytes().escape_ascii())?;
            rest = after;
        }
        f.write_str(rest)?;
        if !chunk.invalid().is_empty() {
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
    }
    quote.map_or(Ok(()), |quote| f.write_char(quote))
}

fn write_name(f: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
    write_escaped(f, name.as_bytes(), None)
}

fn write_list(f: &mut fmt::Formatter<'_>, open: char, items: &[Datum], close: char) -> fmt::Result {
    f.write_char(open)?;
    for (position, item) in items.iter().enumerate() {
        write!(f, "{}{item}", if position == 0 { "" } else { ", " })?;
    }
    f.write_char(close)
}

impl Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => f.write_str(itoa::Buffer::new().format(*number)),
            Self::Huge(number) => write!(f, "{number}"),
            Self::Failure(number, name) => write!(f, "{number} ({name})"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Byte(byte) => write_escaped(f, &[*byte], Some('\'')),
            Self::Character(character) => {
                write_escaped(f, character.encode_utf8(&mut [0; 4]).as_bytes(), Some('\''))
            }
            Self::Enumerator(_, name) | Self::Function(_, name) => write_name(f, name),
            // The debug form keeps the `.0` of a whole number, and has an exponent for an extreme one.
            Self::Float(bits) => write!(f, "{:?}", f32::from_bits(*bits)),
            Self::Double(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Pointer(0) => f.write_str("NULL"),
            Self::Hex(number) | Self::Pointer(number) => write!(f, "{number:#x}"),
            Self::ErrorPointer(address, name) => write!(f, "{address:#x} ({name})"),
            Self::Text(bytes) => write_escaped(f, bytes, Some('"')),
            Self::IpAddress(address) => write!(f, "{address}"),
            Self::List(elements) => write_list(f, '[', elements, ']'),
            Self::Tuple(fields) => write_list(f, '(', fields, ')'),
            Self::Variant(name, fields) => {
                write_name(f, name)?;
                fields.iter().try_for_each(|fields| fields.fmt(f))
            }
            Self::More => f.write_str("..."),
            Self::Absent => f.write_str("(absent)"),
            Self::Record(members) => {
                f.write_char('{')?;
                for (position, (name, member)) in members.iter().enumerate() {
                    f.write_str(if position == 0 { "" } else { ", " })?;
                    write_name(f, name)?;
                    write!(f, "={member}")?;
                }
                f.write_char('}')
            }
            Self::Bytes(bytes) => {
                f.write_char('<')?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
                f.write_char('>')
            }
            Self::Faulted => f.write_str("(fault)"),
            Self::Unknown => f.write_char('?'),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn text_is_quoted_as_in_c() {
        let text = Datum::Text(b"\xc3\xa9 \"a\" 'b'\\\n\x1b\xff\xc2\x9b"[..].into());
        assert_eq!(text.to_string(), r#""é \"a\" 'b'\\\n\x1b\xff\xc2\x9b""#);
        assert_eq!([b'a', b'\'', 0].map(|byte| Datum::Byte(byte).to_string()), ["'a'", r"'\''", r"'\x00'"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_control_character_gets_through(bytes: Vec<u8>) {
            let name: Arc<str> = String::from_utf8_lossy(&bytes).into();
            let members = [Datum::Text(bytes.into()), Datum::Enumerator(0, name.clone())];
            let record = Datum::Record(members.map(|member| (name.clone(), member)).into());
            prop_assert!(!record.to_string().contains(char::is_control));
        }
    }
}
