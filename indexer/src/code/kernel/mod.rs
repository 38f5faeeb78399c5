//! Which places in a kernel or a module take no kprobe, from what its own file says.

pub(crate) mod facts;
pub(super) mod layouts;
mod module_tail;
pub(super) mod patches;
pub(crate) mod rules;
pub(crate) mod tables;
