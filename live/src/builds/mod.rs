//! Making sure that an index describes the very code that runs.
//!
//! With the index of another build, a probe reads the wrong values. A uprobe is only a path and an offset,
//! and the kernel checks neither against the other, so it can even land inside an instruction and corrupt
//! the program.

mod build_id;
mod error;
mod loaded;
mod program;

pub use self::error::{BuildError, Difference, Subject};
pub use self::loaded::check_loaded;
pub use self::program::{check_installed, check_not_rebuilt};
