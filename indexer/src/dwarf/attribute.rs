//! The attributes that the walk reads, and where each lies in the entries of one abbreviation.

use gimli::{Abbreviation, AttributeSpecification, DwAt, UnitHeader};

use super::Slice;

macro_rules! attributes {
    ($($variant:ident = $($name:ident)|+,)+) => {
        #[derive(Clone, Copy)]
        pub(super) enum At { $($variant,)+ }

        impl At {
            const COUNT: usize = [$(Self::$variant),+].len();

            fn of(name: DwAt) -> Option<Self> {
                match name {
                    $($(gimli::$name)|+ => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}

attributes! {
    AbstractOrigin = DW_AT_abstract_origin,
    AllCalls = DW_AT_call_all_calls | DW_AT_GNU_all_call_sites,
    Artificial = DW_AT_artificial,
    BitOffset = DW_AT_bit_offset,
    BitSize = DW_AT_bit_size,
    ByteSize = DW_AT_byte_size,
    CallColumn = DW_AT_call_column,
    CallFile = DW_AT_call_file,
    CallLine = DW_AT_call_line,
    CallingConvention = DW_AT_calling_convention,
    ConstValue = DW_AT_const_value,
    Count = DW_AT_count,
    DataBitOffset = DW_AT_data_bit_offset,
    DeclColumn = DW_AT_decl_column,
    DeclFile = DW_AT_decl_file,
    DeclLine = DW_AT_decl_line,
    Declaration = DW_AT_declaration,
    Encoding = DW_AT_encoding,
    EntryPc = DW_AT_entry_pc,
    EntryView = DW_AT_GNU_entry_view,
    External = DW_AT_external,
    FrameBase = DW_AT_frame_base,
    HighPc = DW_AT_high_pc,
    Import = DW_AT_import,
    LinkageName = DW_AT_linkage_name | DW_AT_MIPS_linkage_name,
    Location = DW_AT_location,
    LocationViews = DW_AT_GNU_locviews,
    LowPc = DW_AT_low_pc,
    MemberLocation = DW_AT_data_member_location,
    Name = DW_AT_name,
    Producer = DW_AT_producer,
    Ranges = DW_AT_ranges,
    Signature = DW_AT_signature,
    Specification = DW_AT_specification,
    Type = DW_AT_type,
    UpperBound = DW_AT_upper_bound,
}

/// Where an attribute lies among an entry's bytes.
#[derive(Clone, Copy)]
pub(super) enum Place {
    FromStart(u32),
    FromEnd(u32),
    /// Between two of variable size, after this many attributes.
    After(u32),
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) spec: AttributeSpecification,
    pub(super) place: Place,
}

/// The layout of the entries of one abbreviation. Most attributes have a fixed size, so most
/// entries are skipped with one addition, and most attributes are read with no others touched.
pub(super) struct Shape {
    pub(super) code: u64,
    pub(super) tag: gimli::DwTag,
    pub(super) has_children: bool,
    /// The bytes of all the attributes, if that is fixed.
    pub(super) size: Option<u32>,
    first_slot: u32,
    /// For each attribute, its slot counted from 1, or 0 if the entry lacks it.
    slots: [u8; At::COUNT],
}

impl Shape {
    pub(super) fn new(
        abbreviation: &Abbreviation,
        header: &UnitHeader<Slice<'_>>,
        all_slots: &mut Vec<Slot>,
    ) -> Self {
        let specs = abbreviation.attributes();
        let size_of = |specs: &[AttributeSpecification]| -> Option<u32> {
            specs.iter().map(|spec| spec.size(header).map(|size| size as u32)).sum()
        };
        let (first_slot, mut slots) = (all_slots.len() as u32, [0; At::COUNT]);
        let mut before = Some(0);
        for (position, &spec) in specs.iter().enumerate() {
            if let Some(at) = At::of(spec.name()).filter(|&at| slots[at as usize] == 0) {
                let place =
                    before.map(Place::FromStart).or_else(|| size_of(&specs[position..]).map(Place::FromEnd));
                all_slots.push(Slot { spec, place: place.unwrap_or(Place::After(position as u32)) });
                slots[at as usize] = (all_slots.len() as u32 - first_slot) as u8;
            }
            before = before.and_then(|before| Some(before + spec.size(header)? as u32));
        }
        let (code, tag, has_children) =
            (abbreviation.code(), abbreviation.tag(), abbreviation.has_children());
        Self { code, tag, has_children, size: before, first_slot, slots }
    }

    #[inline]
    pub(super) fn slot(&self, at: At) -> Option<usize> {
        self.slots[at as usize].checked_sub(1).map(|slot| self.first_slot as usize + usize::from(slot))
    }
}
