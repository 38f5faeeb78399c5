//! The machine code of an object: where its instructions are, and which of them can be probed.

mod arm64;
pub(crate) mod destinations;
pub(crate) mod effects;
pub(crate) mod facts;
pub(crate) mod ifunc;
pub(crate) mod instruction;
mod labels;
mod layouts;
pub(crate) mod memory;
mod module_tail;
mod other;
mod patches;
pub(crate) mod returns;
pub(crate) mod review;
pub(crate) mod rseq;
pub(crate) mod rules;
pub(crate) mod stack;
mod stand_ins;
pub(crate) mod stretch;
pub(crate) mod tables;
mod x86;
