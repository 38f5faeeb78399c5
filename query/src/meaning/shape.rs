//! How to read the bytes of one type.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use probedex_schema::ArchFacts;

use super::datum::Datum;
use super::errno::error_name;
use crate::spec::{Element, FetchType, Format};

/// Gives the symbol at a run-time address of code. Only the caller knows where the code was loaded.
pub type CodeNames<'a> = &'a dyn Fn(u64) -> Option<Arc<str>>;

/// What has to be known of a type to turn its bytes into a [`Datum`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(super) form: Form,
    pub(super) size: usize,
    /// The width of a bitfield.
    pub(super) bit_size: Option<u32>,
    pub(super) signed: bool,
    /// Whether its bytes are in the opposite order to the target's, as those of a `__be16` are on x86.
    pub(super) swapped: bool,
    big_endian: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Integer,
    Hex,
    /// The integer result of a kernel function.
    Result,
    Bool,
    Character,
    /// The names, in the order of their values.
    Enum(Arc<[(i128, Arc<str>)]>),
    Float,
    Pointer {
        to: Pointee,
        in_kernel: bool,
    },
    Text,
    IpAddress,
    /// The shape of each element.
    Array(Arc<Shape>),
    Record(Arc<[Field]>),
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pointee {
    Data,
    Text,
    Code,
}

/// A member of a struct or union.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Field {
    pub(super) name: Arc<str>,
    /// From the start of the record, in memory order.
    pub(super) bit_offset: u64,
    /// `None` if the index does not say how to read it.
    pub(super) shape: Option<Shape>,
}

/// The most bytes that are read as one number.
pub(super) const WIDEST_NUMBER: usize = 16;

impl Shape {
    /// The most bytes of a struct, union or array that is shown as its parts.
    pub const LARGEST: usize = 512;

    pub(super) fn new(form: Form, size: usize, arch: &ArchFacts) -> Self {
        Self { form, size, bit_size: None, signed: false, swapped: false, big_endian: arch.big_endian }
    }

    /// A plain number of `size` bytes.
    pub fn integer(format: Format, size: u8, arch: &ArchFacts) -> Self {
        let form = if format == Format::Hex { Form::Hex } else { Form::Integer };
        Self { signed: format == Format::Signed, ..Self::new(form, size.into(), arch) }
    }

    /// A string of any length, which ends at its first NUL.
    pub fn text(arch: &ArchFacts) -> Self {
        Self::new(Form::Text, 0, arch)
    }

    /// An IPv4 address, in network order.
    pub fn ipv4(arch: &ArchFacts) -> Self {
        Self::new(Form::IpAddress, 4, arch)
    }

    /// An IPv6 address.
    pub fn ipv6(arch: &ArchFacts) -> Self {
        Self::new(Form::IpAddress, 16, arch)
    }

    /// What a fetch records, for a value that has no type in the source or was given one by the spec. For an
    /// array of strings, it is the shape of each string, since they are not recorded side by side.
    pub fn of_fetch(fetch_type: FetchType, arch: &ArchFacts) -> Self {
        let element = match fetch_type.element {
            Element::Integer(format, bits) => Self::integer(format, bits / 8, arch),
            Element::Bitfield { container, .. } => Self::integer(Format::Unsigned, container / 8, arch),
            Element::Char => Self::new(Form::Character, 1, arch),
            Element::Symbol => {
                Self::new(Form::Pointer { to: Pointee::Code, in_kernel: false }, arch.word_size.into(), arch)
            }
            _ => return Self::text(arch),
        };
        match fetch_type.length {
            Some(length) => element.repeated(length.into(), arch),
            None => element,
        }
    }

    /// An array of `count` of these. One of C's `char` is a string.
    pub(super) fn repeated(self, count: usize, arch: &ArchFacts) -> Self {
        let size = self.size * count;
        let is_text = self.form == Form::Character && self.size == 1;
        Self::new(if is_text { Form::Text } else { Form::Array(self.into()) }, size, arch)
    }

    /// The same shape for the result of a kernel function, where a negative number is an error.
    pub fn as_result(self) -> Self {
        if self.form == Form::Integer && self.signed { Self { form: Form::Result, ..self } } else { self }
    }

    /// The same shape for a pointer to bytes, or an array of them, that are known to be a string.
    pub(crate) fn with_bytes_as_text(self) -> Self {
        match self.form {
            Form::Pointer { in_kernel, .. } => {
                Self { form: Form::Pointer { to: Pointee::Text, in_kernel }, ..self }
            }
            Form::Array(_) => Self { form: Form::Text, ..self },
            _ => self,
        }
    }

    /// The bytes that it reads. A string of any length has 0.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether it is a signed number.
    pub fn is_signed(&self) -> bool {
        self.signed
    }

    /// Whether the number that the target loads has to have its bytes reversed to give the value.
    pub fn is_byte_swapped(&self) -> bool {
        self.swapped
    }

    /// Whether it is a pointer to C's `char`.
    pub fn points_to_text(&self) -> bool {
        matches!(self.form, Form::Pointer { to: Pointee::Text, .. })
    }

    /// Whether it is read as a run of bytes, and not as one number.
    pub fn is_aggregate(&self) -> bool {
        matches!(self.form, Form::Text | Form::IpAddress | Form::Array(_) | Form::Record(_) | Form::Bytes)
    }

    /// The value that has `bytes` in the target's memory.
    pub fn read(&self, bytes: &[u8], names: CodeNames<'_>) -> Datum {
        let is_open_ended = self.form == Form::Text && self.size == 0;
        let Some(bytes) = bytes.get(..if is_open_ended { bytes.len() } else { self.size }) else {
            return Datum::Unknown;
        };
        match &self.form {
            Form::Text => Datum::Text(bytes.split(|&byte| byte == 0).next().unwrap_or_default().into()),
            Form::IpAddress => match number_of(bytes, true) {
                number if self.size == 4 => Datum::IpAddress(Ipv4Addr::from(number as u32).into()),
                number => Datum::IpAddress(Ipv6Addr::from(number).into()),
            },
            Form::Array(element) => {
                Datum::List(bytes.chunks(element.size.max(1)).map(|part| element.read(part, names)).collect())
            }
            Form::Record(fields) => {
                let member = |field: &Field| field.read(bytes, names).unwrap_or(Datum::Unknown);
                Datum::Record(fields.iter().map(|field| (field.name.clone(), member(field))).collect())
            }
            Form::Bytes => Datum::Bytes(bytes.into()),
            _ => self.scalar(number_of(bytes, self.big_endian), names),
        }
    }

    /// The value that is in the low bits of `number`, such as a register. The other bits may hold anything.
    pub fn read_number(&self, number: u64, names: CodeNames<'_>) -> Datum {
        if self.bit_size.map_or(self.size > 8, |bits| bits > 64) {
            Datum::Unknown
        } else if !self.is_aggregate() {
            self.scalar(number.into(), names)
        } else if self.big_endian {
            self.read(&number.to_be_bytes()[8usize.saturating_sub(self.size)..], names)
        } else {
            self.read(&number.to_le_bytes(), names)
        }
    }

    fn scalar(&self, raw: u128, names: CodeNames<'_>) -> Datum {
        let unused = 128 - self.bit_size.unwrap_or(self.size as u32 * 8).clamp(1, 128);
        let at_top = if self.swapped { raw.swap_bytes() >> unused << unused } else { raw << unused };
        let (unsigned, signed) = (at_top >> unused, at_top as i128 >> unused);
        let Ok(number) = (if self.signed { Ok(signed) } else { i128::try_from(unsigned) }) else {
            return Datum::Huge(unsigned);
        };
        let word = unsigned as u64;
        let meant = match &self.form {
            Form::Hex => Some(Datum::Hex(word)),
            Form::Result => error_name(number).map(|name| Datum::Failure(number, name)),
            // Any other number in a `bool` is a fault that the reader should see.
            Form::Bool if unsigned <= 1 => Some(Datum::Bool(unsigned == 1)),
            Form::Character if self.size == 1 => Some(Datum::Byte(word as u8)),
            Form::Character => char::from_u32(word as u32).map(Datum::Character),
            Form::Enum(names) => {
                let position = names.binary_search_by_key(&number, |(value, _)| *value).ok();
                position.map(|position| Datum::Enumerator(number, names[position].1.clone()))
            }
            Form::Float if self.size == 4 => Some(Datum::Float(word as u32)),
            Form::Float => Some(Datum::Double(word)),
            Form::Pointer { to, in_kernel } => {
                if let Some(name) = error_name(signed).filter(|_| *in_kernel) {
                    Some(Datum::ErrorPointer(word, name))
                } else if *to == Pointee::Code
                    && word != 0
                    && let Some(name) = names(word)
                {
                    Some(Datum::Function(word, name))
                } else {
                    Some(Datum::Pointer(word))
                }
            }
            _ => None,
        };
        meant.unwrap_or(Datum::Integer(number))
    }
}

impl Field {
    fn read(&self, record: &[u8], names: CodeNames<'_>) -> Option<Datum> {
        let shape = self.shape.as_ref()?;
        let bytes = record.get(usize::try_from(self.bit_offset / 8).ok()?..)?;
        let Some(width) = shape.bit_size else { return Some(shape.read(bytes, names)) };
        let before = (self.bit_offset % 8) as u32;
        let length = (before + width).div_ceil(8);
        let bytes = bytes.get(..length as usize).filter(|bytes| bytes.len() <= WIDEST_NUMBER)?;
        let shift = if shape.big_endian { length * 8 - before - width } else { before };
        Some(shape.scalar(number_of(bytes, shape.big_endian) >> shift, names))
    }
}

fn number_of(bytes: &[u8], big_endian: bool) -> u128 {
    let push = |number: u128, byte: &u8| number << 8 | u128::from(*byte);
    if big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
}

#[cfg(test)]
mod tests {
    use probedex_schema::Arch;

    use super::*;

    fn names(address: u64) -> Option<Arc<str>> {
        (address == 0x1000).then(|| "main".into())
    }

    #[test]
    fn a_number_is_shown_as_its_type_means_it() {
        let arch = Arch::X86_64.facts();
        let of = |form, size| Shape::new(form, size, arch);
        let int = || Shape::integer(Format::Signed, 4, arch);
        let pointer = |to, in_kernel| of(Form::Pointer { to, in_kernel }, 8);
        let states = || Shape { form: Form::Enum([(-1, "DEAD".into()), (2, "UP".into())].into()), ..int() };
        let cases = [
            (int(), 0xdead_ffff_fffe, "-2"),
            (int().as_result(), 0xffff_fffe, "-2 (ENOENT)"),
            (Shape { bit_size: Some(3), ..int() }, 0b1101, "-3"),
            (Shape { swapped: true, ..of(Form::Integer, 2) }, 0xdead_901f, "8080"),
            (of(Form::Bool, 1), 0x101, "true"),
            (of(Form::Bool, 1), 0x6b, "107"),
            (states(), 0xffff_ffff, "DEAD"),
            (states(), 3, "3"),
            (of(Form::Float, 4), 0.1f32.to_bits().into(), "0.1"),
            (of(Form::Float, 8), 2f64.to_bits(), "2.0"),
            (pointer(Pointee::Code, true), 0x1000, "main"),
            (pointer(Pointee::Data, true), 0x1000, "0x1000"),
            (pointer(Pointee::Data, true), -12i64 as u64, "0xfffffffffffffff4 (ENOMEM)"),
            (pointer(Pointee::Data, false), u64::MAX, "0xffffffffffffffff"),
            (pointer(Pointee::Code, true), 0, "NULL"),
            (Shape::ipv4(arch), 0x0100_007f, "127.0.0.1"),
            (Shape::ipv4(Arch::S390x.facts()), 0x7f00_0001, "127.0.0.1"),
            (Shape::ipv6(arch), 1, "?"),
            (of(Form::Character, 1).repeated(4, arch), 0x41_00_69_68, "\"hi\""),
        ];
        for (shape, number, text) in cases {
            assert_eq!(shape.read_number(number, &names).to_string(), text, "{shape:?}");
        }
    }

    /// `struct { int low: 3, high: 9; short pair[2]; }`, with -2, 5, 1 and 2, as GCC lays it out.
    #[test]
    fn a_record_is_read_in_either_byte_order() {
        for (arch, bytes) in [(Arch::X86_64, [0x2e, 0, 1, 0, 2, 0]), (Arch::S390x, [0xc0, 0x50, 0, 1, 0, 2])]
        {
            let arch = arch.facts();
            let bits = |width| Shape { bit_size: Some(width), ..Shape::integer(Format::Signed, 4, arch) };
            let pair = Shape::integer(Format::Signed, 2, arch).repeated(2, arch);
            let fields = [("low", 0, bits(3)), ("high", 3, bits(9)), ("pair", 16, pair)]
                .map(|(name, bit_offset, shape)| Field { name: name.into(), bit_offset, shape: Some(shape) });
            let record = Shape::new(Form::Record(fields.into()), 6, arch);
            assert_eq!(record.read(&bytes, &names).to_string(), "{low=-2, high=5, pair=[1, 2]}");
            assert_eq!(record.read(&bytes[..5], &names), Datum::Unknown);
        }
    }
}
