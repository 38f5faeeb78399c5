//! Programs from Go's own compiler, release 1.18 or later.
//!
//! Each has a *function table* for its runtime, which survives stripping. `table` reads it, `calls` finds
//! how each function is called, and `marks` where its inlined calls begin. `variables` and `closures` say how to
//! read the variables in Go's DWARF.
//! Where there is no DWARF, `drafts` takes the functions and the lines from the table.

pub(crate) mod calls;
pub(crate) mod closures;
pub(crate) mod drafts;
pub(crate) mod marks;
pub(crate) mod table;
pub(crate) mod variables;

/// Whether a unit with this `DW_AT_producer` comes from Go's own compiler or assembler.
pub(crate) fn is_producer(producer: &[u8]) -> bool {
    producer.starts_with(b"Go cmd/")
}

/// The producer lists the switches that matter to a debugger, as in `Go cmd/compile go1.19.8; -N -l regabi`.
pub(crate) fn is_optimized(producer: &[u8]) -> bool {
    !has_switch(producer, b"-N")
}

/// Whether the functions of a unit with this producer can be inlined, there or in another package.
pub(crate) fn inlines(producer: &[u8]) -> bool {
    !has_switch(producer, b"-l")
}

fn has_switch(producer: &[u8], wanted: &[u8]) -> bool {
    producer.split(|&byte| byte == b' ').any(|switch| switch == wanted)
}
