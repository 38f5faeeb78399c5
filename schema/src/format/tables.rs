//! The list of tables, and the columns of the records that are stored field by field. The model says what
//! each field means.

use super::bodies::BodyPart;
use super::calls::CallNode;
use super::code::Code;
use super::declaration::Declaration;
use super::instance::Instance;
use super::lines::{LineBlock, LinePage};
use super::location::StoredLocation;
use super::manifest::ManifestEntry;
use super::names::FunctionNames;
use super::table::{Record, Table};
use super::unit::Unit;
use super::variables::VariableRow;
use crate::{Enumerator, File, Global, Image, Marker, Member, Object, Symbol, Type};

/// Every table, in the order of creation.
pub(crate) const TABLES: &[&Table] = &[
    Image::TABLE,
    Object::TABLE,
    Unit::TABLE,
    File::TABLE,
    FunctionNames::TABLE,
    Symbol::TABLE,
    Code::TABLE,
    Declaration::TABLE,
    VariableRow::TABLE,
    BodyPart::TABLE,
    Instance::TABLE,
    StoredLocation::TABLE,
    Global::TABLE,
    Type::TABLE,
    Member::TABLE,
    Enumerator::TABLE,
    LineBlock::TABLE,
    LinePage::TABLE,
    Marker::TABLE,
    CallNode::TABLE,
    ManifestEntry::TABLE,
];

table!(Image in "_image", key 1 {
    kind, arch, release, features, text_start, path, fixed_addresses, code_hash, banner,
});

table!(Object in "_objects", key 1, indexed [name] {
    id, name, build_id, start, end, first_unit, unit_ids, has_dwarf, error, segments, has_btf,
});

table!(File in "_files", key 1, indexed [path, name] { id, path, name, directory, md5 });

table!(Symbol in "_symbols", key 1, numbered by id, indexed [name, address] {
    object, name, version, address, size, kind, external, uniqueness, preemption, prefix_size,
});

table!(Global in "_globals", key 1, indexed [name, address] {
    id, object, unit, name, scope, file, line, type_id, external, defined, address, location,
});

table!(Type in "_types", key 1, indexed [name] {
    id, kind, name, spelling, size, target, count, signed, declared, units,
    first_index, stride, irregular, address_space,
    file, line, unqualified, record,
});

table!(Member in "_members", key 2, indexed [name] {
    owner, position, name, type_id, bit_offset, bit_size, size, is_embedded,
});

table!(Enumerator in "_enumerators", key 2, indexed [name] { owner, position, name, value });

table!(Marker in "_markers", key 1 { id, provider, name, address, semaphore, arguments });

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::table::round_trip;
    use crate::{
        Address, AddressRange, Base, Chain, FileOffset, Location, MarkerArgument, ObjectId, Preemption,
        Segment, SymbolKind, Uniqueness, UnitId,
    };

    #[test]
    fn a_numbered_record_comes_back_without_its_number() {
        let symbol = Symbol {
            object: ObjectId(2),
            name: "environ".into(),
            version: Some("GLIBC_2.2.5".into()),
            address: Some(Address(u64::MAX)),
            size: 8,
            kind: SymbolKind::Data,
            external: true,
            uniqueness: Uniqueness::InObject,
            preemption: Some(Preemption::Slot(Address(0x4000))),
            prefix_size: Some(16),
        };
        assert_eq!(round_trip(&symbol), Some(symbol));
        assert_eq!(Symbol::TABLE.columns[..3], [("id", "INT"), ("object", "INT"), ("name", "TEXT")]);
    }

    #[test]
    fn segments_come_back() {
        let segment = |start, init| Segment {
            range: AddressRange::sized(Address(start), 0x2000),
            offset: FileOffset(0x40),
            file_size: 0x1800,
            init,
        };
        let object = Object {
            id: ObjectId(1),
            name: "ext4".into(),
            build_id: None,
            start: Address(0),
            end: Address(1 << 63),
            first_unit: UnitId(7),
            unit_ids: 3,
            has_dwarf: true,
            has_btf: Some(false),
            error: None,
            segments: vec![segment(0, false), segment(0xffff_ffff_8100_0000, true)],
        };
        assert_eq!(round_trip(&object), Some(object));
    }

    #[test]
    fn the_arguments_of_a_marker_come_back() {
        let argument = |size, signed, value| MarkerArgument {
            size,
            signed,
            location: Location::Value(Chain::new(Base::Zero, value)),
        };
        let marker = Marker {
            id: 0,
            provider: "libc".into(),
            name: "setjmp".into(),
            address: Address(0x1000),
            semaphore: None,
            arguments: vec![argument(4, true, -1), argument(8, false, 0)],
        };
        assert_eq!(round_trip(&marker), Some(marker));
    }
}
