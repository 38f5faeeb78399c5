//! Types, merged across units.

use crate::{FileId, TypeId, UnitId};

coded_enum! {
    /// What kind of type it is.
    pub enum TypeKind {
        /// An integer, character or boolean.
        Integer = 0 => "integer",
        /// A floating-point number.
        Float = 1 => "float",
        /// A pointer to the target. A pointer to `void` or to a function has none.
        Pointer = 2 => "pointer",
        /// A C++ reference to the target.
        Reference = 3 => "reference",
        /// One dimension of an array of the target.
        Array = 4 => "array",
        /// A struct or class.
        Struct = 5 => "struct",
        /// A union.
        Union = 6 => "union",
        /// An enumeration.
        Enum = 7 => "enum",
        /// Another name for the target.
        Typedef = 8 => "typedef",
        /// The target with `const`, `volatile`, `restrict` or `_Atomic`.
        Qualified = 9 => "qualified",
        /// A function's type.
        Function = 10 => "function",
        /// Anything else.
        Other = 11 => "other",
    }
}

coded_enum! {
    /// Memory that the kernel does not read as it does its own.
    pub enum AddressSpace {
        /// `__percpu`. The pointer is an offset into the area of each CPU.
        PerCpu = 0 => "percpu",
        /// `__user`. A program's memory.
        User = 1 => "user",
        /// `__iomem`. A device's registers.
        Device = 2 => "iomem",
    }
}

/// A type.
///
/// A reference to a named struct, union or enum leads to its definition where the index has
/// exactly one. Otherwise it leads to a `declared` type, and the unit decides among the
/// definitions of that name.
#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    /// Its id.
    pub id: TypeId,
    /// Its kind.
    pub kind: TypeKind,
    /// Its own name, with namespaces but without `struct`.
    pub name: Option<String>,
    /// The type as the source would write it.
    pub spelling: String,
    /// Its size in bytes.
    pub size: Option<u64>,
    /// The type that it points to, holds, names or qualifies. Since format 2, a C++ pointer to a data member
    /// is an integer, the member's offset, whose target is the class, and the target of a Rust `Vec` is its element.
    pub target: Option<TypeId>,
    /// An array's length, unless it is flexible.
    pub count: Option<u64>,
    /// Whether an integer or enum is signed.
    pub signed: bool,
    /// Whether it only names a struct, union or enum.
    pub declared: bool,
    /// For one of several definitions of a name, the units that have it, in order.
    pub units: Vec<UnitId>,
    /// The index of an array's first element, unless it is 0.
    pub first_index: Option<i64>,
    /// The bytes from one element of an array to the next, unless it is laid out as in C.
    pub stride: Option<u64>,
    /// True if the other fields do not say how to read it: it has a descriptor, say, or reversed bytes.
    pub irregular: Option<bool>,
    /// Where a pointer points, if the DWARF has a tag for that.
    pub address_space: Option<AddressSpace>,
    /// The file that defines a struct, union, enum or typedef. Of several equal ones, it is the first unit's.
    pub file: Option<FileId>,
    /// The line there.
    pub line: Option<u32>,
    /// Its spelling without any qualifier, where that differs.
    pub unqualified: Option<String>,
    /// The struct or union that it is, under any typedefs and qualifiers.
    pub record: Option<TypeId>,
}

/// The name of the first member of a struct that stands for a Rust enum with fields. Since format 2.
///
/// That member is the *tag*, and has no type if only one variant can occur. Each later member is a variant, whose
/// type is a struct of its fields. The struct's [`Enumerator`]s give the tag's value for each variant, and a variant
/// that has none is active for all other values.
pub const TAG_MEMBER: &str = "{tag}";

/// A member or base class of a struct or union.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// The struct or union.
    pub owner: TypeId,
    /// Its place among the members, from 0.
    pub position: u32,
    /// Its name. A base class and an anonymous struct or union have none.
    pub name: Option<String>,
    /// Its type.
    pub type_id: Option<TypeId>,
    /// Bits from the start of the owner, in memory order. A virtual base has no fixed offset.
    pub bit_offset: Option<u64>,
    /// The width of a bitfield.
    pub bit_size: Option<u64>,
    /// The size of its type in bytes.
    pub size: Option<u64>,
    /// `Some(true)` for an embedded field in Go, whose own fields count as the owner's too. Since format 2.
    pub is_embedded: Option<bool>,
}

/// A constant of an enumeration, or the tag of a variant of a Rust enum.
#[derive(Clone, Debug, PartialEq)]
pub struct Enumerator {
    /// The enumeration.
    pub owner: TypeId,
    /// Its place among the constants, from 0.
    pub position: u32,
    /// Its name.
    pub name: String,
    /// Its value, in two's complement.
    pub value: i64,
}
