//! How to read the bytes of one type.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use probedex_schema::ArchFacts;

use super::contents::{Contents, View};
use super::datum::Datum;
use super::errno::error_name;
use crate::languages::number_set::NumberSet;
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
    /// Whether it is recorded number by number, with what its pointers lead to, and not as one run of bytes.
    pub(super) is_in_parts: bool,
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
    /// A record whose members have numbers for names.
    Tuple(Arc<[Field]>),
    /// A Rust enum with fields. One that can have only one variant has no tag.
    Variants {
        tag: Option<Arc<Field>>,
        variants: Arc<[Variant]>,
    },
    Counted(Arc<Counted>),
    /// A pointer that is shown as what it points to, if that is recorded.
    Reference(Arc<Shape>),
    Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Variant {
    pub(super) name: Arc<str>,
    /// The values of the tag at which it is the active one.
    pub(super) tags: NumberSet,
    /// Its fields, which are placed from the start of the enum. `None` if they are too many to show.
    pub(super) fields: Option<Shape>,
}

/// A string or a slice that is a pointer and a length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Counted {
    /// The pointer and the length. They are shown if the elements cannot be.
    pub(super) words: [Field; 2],
    /// `None` for text.
    pub(super) element: Option<Shape>,
    pub(super) is_unchanging: bool,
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

/// The most elements of a slice that are shown.
pub(super) const MOST_ELEMENTS: usize = 32;

/// No page is mapped below this address. Rust points an empty string there, and only an empty one.
const LOWEST_ADDRESS: i128 = 4096;

impl Shape {
    /// The most bytes of a struct, union or array that is shown as its parts.
    pub const LARGEST: usize = 512;

    pub(super) fn new(form: Form, size: usize, arch: &ArchFacts) -> Self {
        Self {
            form,
            size,
            bit_size: None,
            signed: false,
            swapped: false,
            is_in_parts: false,
            big_endian: arch.big_endian,
        }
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
        let is_in_parts = self.is_in_parts;
        Self {
            is_in_parts,
            ..Self::new(if is_text { Form::Text } else { Form::Array(self.into()) }, size, arch)
        }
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

    /// The same shape for a string or a slice of bytes that has a length, shown as text. It is `None` for any other.
    pub(crate) fn as_counted_text(&self) -> Option<Self> {
        let form = match &self.form {
            Form::Counted(counted) if counted.element.as_ref().is_none_or(|element| element.size == 1) => {
                Form::Counted(Counted { element: None, ..Counted::clone(counted) }.into())
            }
            Form::Reference(referent) => Form::Reference(referent.as_counted_text()?.into()),
            _ => return None,
        };
        Some(Self { form, ..*self })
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
        use Form::*;
        matches!(
            self.form,
            Text | IpAddress | Array(_) | Record(_) | Tuple(_) | Variants { .. } | Counted(_) | Bytes
        )
    }

    /// Whether it is best recorded in parts, as its [`Needs`](super::Needs) say.
    pub(crate) fn is_in_parts(&self) -> bool {
        self.is_in_parts
    }

    /// The value that has `bytes` in the target's memory.
    pub fn read(&self, bytes: &[u8], names: CodeNames<'_>) -> Datum {
        if bytes.len() < self.size { Datum::Unknown } else { self.shown(View::Bytes(bytes), names) }
    }

    /// The value of which a hit has `contents`.
    pub(crate) fn read_parts(&self, contents: &Contents, names: CodeNames<'_>) -> Datum {
        self.shown(View::Parts(contents, 0), names)
    }

    fn shown(&self, view: View<'_>, names: CodeNames<'_>) -> Datum {
        self.try_read(view, names).unwrap_or_else(|missing| missing)
    }

    /// The error is what to show for a value that cannot be read.
    fn try_read(&self, view: View<'_>, names: CodeNames<'_>) -> Result<Datum, Datum> {
        let bytes = || view.take(self.size);
        Ok(match &self.form {
            Form::Text => {
                let bytes = if self.size == 0 { view.at_least(0)? } else { bytes()? };
                Datum::Text(bytes.split(|&byte| byte == 0).next().unwrap_or_default().into())
            }
            Form::IpAddress => match number_of(bytes()?, true) {
                number if self.size == 4 => Datum::IpAddress(Ipv4Addr::from(number as u32).into()),
                number => Datum::IpAddress(Ipv6Addr::from(number).into()),
            },
            Form::Array(element) => {
                let starts = (0..self.size).step_by(element.size.max(1));
                Datum::List(starts.map(|start| element.shown(view.at(start), names)).collect())
            }
            Form::Record(fields) => record(fields, view, names),
            Form::Tuple(fields) => {
                Datum::Tuple(fields.iter().map(|field| field.shown(view, names)).collect())
            }
            Form::Variants { tag, variants } => {
                let tag = tag.as_ref().map(|tag| tag.number(view)).transpose()?;
                let is_active = |variant: &&Variant| tag.is_none_or(|tag| variant.tags.contains(tag));
                // A tag that no variant has is a fault that the reader should see.
                let Variant { name, fields, .. } =
                    variants.iter().find(is_active).ok_or(tag.map_or(Datum::Unknown, Datum::Integer))?;
                let fields =
                    fields.as_ref().map_or(Datum::Tuple(vec![Datum::More]), |own| own.shown(view, names));
                Datum::Variant(name.clone(), (fields != Datum::Tuple(Vec::new())).then(|| fields.into()))
            }
            Form::Counted(counted) => counted.try_read(view, names)?,
            Form::Reference(referent) => match (number_of(bytes()?, self.big_endian) as u64, view.behind()) {
                (1.., Some(behind)) => referent.shown(behind, names),
                (address, _) => Datum::Pointer(address),
            },
            Form::Bytes => Datum::Bytes(bytes()?.into()),
            _ => self.scalar(number_of(bytes()?, self.big_endian), names),
        })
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
            Form::Reference(_) => Some(Datum::Pointer(word)),
            _ => None,
        };
        meant.unwrap_or(Datum::Integer(number))
    }
}

impl Field {
    pub(super) fn offset(&self) -> usize {
        usize::try_from(self.bit_offset / 8).unwrap_or(usize::MAX)
    }

    fn shown(&self, record: View<'_>, names: CodeNames<'_>) -> Datum {
        self.try_read(record, names).unwrap_or_else(|missing| missing)
    }

    fn try_read(&self, record: View<'_>, names: CodeNames<'_>) -> Result<Datum, Datum> {
        let (shape, view) = (self.shape.as_ref().ok_or(Datum::Unknown)?, record.at(self.offset()));
        let Some(width) = shape.bit_size else { return shape.try_read(view, names) };
        let before = (self.bit_offset % 8) as u32;
        let length = (before + width).div_ceil(8);
        if length as usize > WIDEST_NUMBER {
            return Err(Datum::Unknown);
        }
        let shift = if shape.big_endian { length * 8 - before - width } else { before };
        Ok(shape.scalar(number_of(view.take(length as usize)?, shape.big_endian) >> shift, names))
    }

    /// Its value, if it is a tag, a length or an address.
    fn number(&self, record: View<'_>) -> Result<i128, Datum> {
        match self.try_read(record, &|_| None)? {
            // No variant's own tag is this large.
            Datum::Huge(_) => Ok(i128::MAX),
            datum => datum.integer().ok_or(Datum::Unknown),
        }
    }
}

impl Counted {
    fn try_read(&self, view: View<'_>, names: CodeNames<'_>) -> Result<Datum, Datum> {
        let [pointer, length] = &self.words;
        let length = usize::try_from(length.number(view)?).unwrap_or(usize::MAX);
        let elements = match view.at(pointer.offset()).behind() {
            _ if length == 0 => View::Bytes(&[]),
            None => return Ok(record(&self.words, view, names)),
            // These reads have no fault marks, so a bad pointer has to show in itself.
            Some(_) if pointer.number(view).is_ok_and(|address| address < LOWEST_ADDRESS) => {
                return Err(Datum::Faulted);
            }
            Some(behind) => behind,
        };
        let Some(element) = &self.element else {
            let recorded = elements.at_least(length.min(1))?;
            let text = recorded.get(..length).map_or_else(|| [recorded, b"..."].concat(), Vec::from);
            return Ok(Datum::Text(text.into()));
        };
        let starts = (0..length.min(MOST_ELEMENTS)).map(|position| elements.at(position * element.size));
        let is_recorded = |start: &View<'_>| start.at_least(element.size).is_ok();
        let mut list: Vec<_> =
            starts.take_while(is_recorded).map(|start| element.shown(start, names)).collect();
        if list.len() < length {
            list.push(Datum::More);
        }
        Ok(Datum::List(list))
    }
}

fn record(fields: &[Field], view: View<'_>, names: CodeNames<'_>) -> Datum {
    Datum::Record(fields.iter().map(|field| (field.name.clone(), field.shown(view, names))).collect())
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
