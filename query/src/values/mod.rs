//! From the arguments of a spec to typed values at one site, and where each is stored.
//!
//! `lookup` finds what a name means, among `locals` and `globals`. `locate` and `misplaced` decide how far
//! the DWARF's location of a local can be trusted. `path` then follows `->`, `.` and `[]` through the
//! types, and `storage` gives the bits that it ends at: as an `operand` if one register or read of memory
//! has them, and as an expression in any case.

mod before_call;
mod buffers;
mod c;
mod captures;
mod context;
mod convention;
mod folded;
mod globals;
mod go;
mod hints;
mod locals;
mod locate;
mod lookup;
mod misplaced;
mod operand;
mod outcome;
mod parameters;
mod path;
mod preemption;
mod returns;
mod rust;
mod scopes;
mod sequences;
mod storage;
mod type_names;
mod types;
mod value;

pub(crate) use self::buffers::{is_counted_buffer, is_name_in_bytes};
pub(crate) use self::c::{Evaluator, may_name_constant, raw_storage};
pub use self::context::SiteContext;
pub(crate) use self::globals::unit_globals;
pub use self::hints::availability_hint;
pub(crate) use self::hints::similar_members;
pub(crate) use self::locals::{expansion, is_usable, local_value, nearest_live};
pub(crate) use self::lookup::find_variable;
pub use self::operand::Operand;
pub(crate) use self::operand::low_bits;
pub(crate) use self::outcome::{Outcome, Stop, answer, mismatch};
pub(crate) use self::parameters::WantedParameter;
pub(crate) use self::path::{Walk, dereference, tag_of};
pub(crate) use self::preemption::live_address;
pub(crate) use self::returns::has_prototype;
pub(crate) use self::sequences::{LENGTH, POINTER, Sequence, sequence_of};
pub use self::storage::Storage;
pub(crate) use self::storage::{Decider, Guard};
pub use self::type_names::{is_same_type, resolve_type};
pub(crate) use self::types::{
    all_members, bare_type, bits_of, is_byte_swapped, is_record, known_type, type_size,
};
pub use self::value::{Subscript, TypedValue, Value};
pub use probedex_schema::AddressOwner;
