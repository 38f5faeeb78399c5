//! The kernel's limits on a definition.

use crate::spec::SpecLimits;

/// The characters of an event's or a group's name.
pub const EVENT_NAME: usize = 63;
/// The characters of an argument's name.
pub const ARGUMENT_NAME: usize = 32;
/// The characters of an argument's `FETCH:TYPE`.
pub const ARGUMENT_TEXT: usize = 63;
/// The arguments of a probe.
pub const ARGUMENTS: usize = 128;
/// The bytes that a probe's arguments take in each record, strings aside.
pub const RECORD_SIZE: usize = 3072;
/// The steps of a fetch: its source, its reads, and those that store the result and end it.
pub const FETCH_STEPS: usize = 16;
/// The dereferences of a fetch, from Linux 7.3 on.
pub const NESTED_READS: usize = 8;
/// The elements of an array.
pub const ARRAY_LENGTH: u64 = 64;
/// The bytes of a definition.
pub const LINE_LENGTH: usize = 4094;
/// The names that no argument may have.
pub const RESERVED_NAMES: &[&str] = &[
    "common_type",
    "common_flags",
    "common_preempt_count",
    "common_pid",
    "common_tgid",
    "__probe_ip",
    "__probe_ret_ip",
    "__probe_func",
];
/// The bits of the offset of a read, with its sign.
pub const OFFSET_BITS: usize = i32::BITS as usize;

/// The limits that the text of a spec can break.
pub const OF_SPECS: SpecLimits = SpecLimits {
    event_name: EVENT_NAME,
    argument_name: ARGUMENT_NAME,
    reserved_names: RESERVED_NAMES,
    arguments: ARGUMENTS,
    array_length: ARRAY_LENGTH as u8,
    dereferences: FETCH_STEPS,
};
