//! The attributes that the walk reads, and where each lies in the entries of one abbreviation.

use gimli::{Abbreviation, AttributeSpecification, DwAt, UnitHeader};
use smallvec::SmallVec;

use crate::sources::dwarf::Slice;

/// gimli's codes of attributes, and those that it lacks.
#[allow(non_upper_case_globals, reason = "they are spelt as gimli's are")]
mod codes {
    pub(crate) use gimli::constants::*;

    pub(crate) const DW_AT_GNU_annotation: DwAt = DwAt(0x2139);
    pub(crate) const DW_AT_go_closure_offset: DwAt = DwAt(0x2907);
    pub(crate) const DW_AT_go_embedded_field: DwAt = DwAt(0x2903);
}

macro_rules! attributes {
    ($($variant:ident = $($name:ident)|+,)+) => {
        /// An attribute that the walk reads. They are numbered without gaps, to index an array.
        #[derive(Clone, Copy)]
        pub(crate) enum At { $($variant,)+ }

        impl At {
            const COUNT: usize = [$(Self::$variant),+].len();

            fn of(name: DwAt) -> Option<Self> {
                match name {
                    $($(codes::$name)|+ => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}

attributes! {
    AbstractOrigin = DW_AT_abstract_origin,
    AllCalls = DW_AT_call_all_calls | DW_AT_GNU_all_call_sites,
    Annotation = DW_AT_GNU_annotation,
    Artificial = DW_AT_artificial,
    Bias = DW_AT_GNU_bias,
    BitOffset = DW_AT_bit_offset,
    BitSize = DW_AT_bit_size,
    BitStride = DW_AT_bit_stride,
    ByteSize = DW_AT_byte_size,
    ByteStride = DW_AT_byte_stride,
    CallColumn = DW_AT_call_column,
    CallFile = DW_AT_call_file,
    CallLine = DW_AT_call_line,
    CallingConvention = DW_AT_calling_convention,
    ConstValue = DW_AT_const_value,
    ContainingType = DW_AT_containing_type,
    Count = DW_AT_count,
    DataBitOffset = DW_AT_data_bit_offset,
    DataLocation = DW_AT_data_location,
    DeclColumn = DW_AT_decl_column,
    DeclFile = DW_AT_decl_file,
    DeclLine = DW_AT_decl_line,
    Declaration = DW_AT_declaration,
    DiscriminantValue = DW_AT_discr_value,
    Encoding = DW_AT_encoding,
    Endianity = DW_AT_endianity,
    EntryPc = DW_AT_entry_pc,
    EntryView = DW_AT_GNU_entry_view,
    External = DW_AT_external,
    FrameBase = DW_AT_frame_base,
    GoClosureOffset = DW_AT_go_closure_offset,
    GoEmbedded = DW_AT_go_embedded_field,
    HighPc = DW_AT_high_pc,
    Import = DW_AT_import,
    Inline = DW_AT_inline,
    Language = DW_AT_language,
    LinkageName = DW_AT_linkage_name | DW_AT_MIPS_linkage_name,
    Location = DW_AT_location,
    LocationViews = DW_AT_GNU_locviews,
    LowPc = DW_AT_low_pc,
    LowerBound = DW_AT_lower_bound,
    MemberLocation = DW_AT_data_member_location,
    Name = DW_AT_name,
    Ordering = DW_AT_ordering,
    Producer = DW_AT_producer,
    Prototyped = DW_AT_prototyped,
    Ranges = DW_AT_ranges,
    Reference = DW_AT_reference,
    RvalueReference = DW_AT_rvalue_reference,
    Signature = DW_AT_signature,
    Specification = DW_AT_specification,
    TemplateName = DW_AT_GNU_template_name,
    Type = DW_AT_type,
    UpperBound = DW_AT_upper_bound,
    VariableParameter = DW_AT_variable_parameter,
}

/// How to read an attribute. The forms that make up nearly all of DWARF are read in place, and
/// gimli reads the rest.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Form {
    #[default]
    Absent,
    Data1,
    Data2,
    Data8,
    Address8,
    Offset4,
    Ref4,
    String,
    Strp4,
    /// A flag or a small constant that the abbreviation itself holds.
    Implicit,
    Other,
}

/// Where one attribute lies in the entries of one abbreviation.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    pub(crate) form: Form,
    /// Its place among the abbreviation's attributes.
    pub(crate) number: u8,
    /// Bytes from the entry's start or, if negative, from its end. For `Implicit`, the value.
    pub(crate) offset: i16,
}

impl Slot {
    /// The offset of an attribute that lies between two of variable size.
    pub(crate) const VARIABLE: i16 = i16::MIN;

    fn new(
        spec: AttributeSpecification,
        number: u8,
        offset: Option<i16>,
        header: &UnitHeader<Slice<'_>>,
    ) -> Self {
        let implicit = match spec.form() {
            gimli::DW_FORM_flag_present => Some(1),
            _ => spec.implicit_const_value().and_then(|value| i16::try_from(value).ok()),
        };
        let form = match spec.form() {
            _ if offset.is_none() => Form::Other,
            gimli::DW_FORM_data1 | gimli::DW_FORM_flag => Form::Data1,
            gimli::DW_FORM_data2 => Form::Data2,
            gimli::DW_FORM_data8 if header.version() >= 4 => Form::Data8,
            gimli::DW_FORM_addr if header.address_size() == 8 => Form::Address8,
            gimli::DW_FORM_sec_offset if header.format() == gimli::Format::Dwarf32 => Form::Offset4,
            gimli::DW_FORM_ref4 => Form::Ref4,
            gimli::DW_FORM_string => Form::String,
            gimli::DW_FORM_strp if header.format() == gimli::Format::Dwarf32 => Form::Strp4,
            _ => Form::Other,
        };
        let placed = Self { form, number, offset: offset.unwrap_or(Self::VARIABLE) };
        implicit.map_or(placed, |value| Self { form: Form::Implicit, number, offset: value })
    }
}

/// How to step over the attributes of an entry.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    Fixed(u32),
    /// An inline string, with this many bytes before it and after it.
    AroundString(u16, u16),
    Variable,
}

/// A member that is no bitfield, at a constant offset, with its type in its own unit. Nearly half of
/// a kernel's entries are such. The fields count bytes back from the end of the entry.
#[derive(Clone, Copy)]
pub(crate) struct PlainMember {
    pub(crate) type_from_end: u8,
    pub(crate) location_from_end: u8,
}

impl PlainMember {
    /// The bytes at the end of an entry that hold both attributes.
    pub(crate) const TAIL: usize = 8;

    /// `sizes` are those of all the abbreviation's attributes.
    fn of(tag: gimli::DwTag, slots: &[Slot; At::COUNT], sizes: &[Option<usize>]) -> Option<Self> {
        let form = |at: At| slots[at as usize].form;
        let number = |at: At| usize::from(slots[at as usize].number);
        let from_end = |at: At| {
            let bytes = sizes[number(at)..].iter().copied().sum::<Option<usize>>()?;
            (bytes <= Self::TAIL).then_some(bytes as u8)
        };
        let is_plain = tag == gimli::DW_TAG_member
            && form(At::Type) == Form::Ref4
            && matches!(form(At::MemberLocation), Form::Data1 | Form::Data2)
            && number(At::MemberLocation) + 1 == sizes.len()
            && [At::BitSize, At::DataBitOffset, At::Declaration].map(form) == [Form::Absent; 3];
        if !is_plain {
            return None;
        }
        Some(Self { type_from_end: from_end(At::Type)?, location_from_end: from_end(At::MemberLocation)? })
    }
}

/// The layout of the entries of one abbreviation. Most attributes have a fixed size, so most
/// entries are skipped with one addition, and most attributes are read with no others touched.
pub(crate) struct Shape {
    pub(crate) code: u32,
    pub(crate) tag: gimli::DwTag,
    pub(crate) has_children: bool,
    pub(crate) size: Size,
    pub(crate) plain_member: Option<PlainMember>,
    slots: [Slot; At::COUNT],
}

impl Shape {
    pub(crate) fn new(abbreviation: &Abbreviation, header: &UnitHeader<Slice<'_>>) -> Self {
        let specs = abbreviation.attributes();
        let sizes: SmallVec<[Option<usize>; 16]> = specs.iter().map(|spec| spec.size(header)).collect();
        let first_variable = sizes.iter().position(Option::is_none).unwrap_or(sizes.len());
        let last_variable = sizes.iter().rposition(Option::is_none).unwrap_or(0);
        let fixed: usize = sizes.iter().flatten().sum();
        let (mut slots, mut before) = ([Slot::default(); At::COUNT], 0);
        let mut size = u32::try_from(fixed)
            .ok()
            .filter(|_| first_variable == sizes.len())
            .map_or(Size::Variable, Size::Fixed);
        for (position, &spec) in specs.iter().enumerate() {
            // An attribute has a fixed place if no attribute of variable size is before it, or none is after
            // it.
            let offset = if position <= first_variable {
                i16::try_from(before).ok()
            } else if position > last_variable && fixed > before {
                i16::try_from(fixed - before).ok().map(|after| -after)
            } else {
                None
            };
            if let Some(at) = At::of(spec.name()).filter(|&at| slots[at as usize].form == Form::Absent) {
                slots[at as usize] = Slot::new(spec, position as u8, offset, header);
            }
            if spec.form() == gimli::DW_FORM_string
                && first_variable == last_variable
                && fixed <= u16::MAX.into()
            {
                size = Size::AroundString(before as u16, (fixed - before) as u16);
            }
            before += sizes[position].unwrap_or(0);
        }
        Self {
            plain_member: PlainMember::of(abbreviation.tag(), &slots, &sizes),
            code: abbreviation.code() as u32,
            tag: abbreviation.tag(),
            has_children: abbreviation.has_children(),
            size,
            slots,
        }
    }

    #[inline(always)]
    pub(crate) fn has(&self, at: At) -> bool {
        self.slot(at).form != Form::Absent
    }

    #[inline(always)]
    pub(crate) fn slot(&self, at: At) -> Slot {
        self.slots[at as usize]
    }
}
