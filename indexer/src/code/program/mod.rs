//! What has to be known of the code of a program or a library, and not of a kernel.

pub(crate) mod ifunc;
pub(super) mod labels;
pub(crate) mod returns;
pub(crate) mod rseq;
