//! A stack with its names.

use std::sync::Arc;

/// The function of an event, and then its callers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct CallStack {
    /// The innermost first.
    pub frames: Vec<Frame>,
    /// Why there are no more, if that is not because the last has no caller.
    pub end: Option<StackEnd>,
}

/// A function, and the line of it that is running.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Frame {
    /// `None` in code that nothing is known of.
    pub function: Option<Arc<str>>,
    /// The file of the line.
    pub file: Option<Arc<str>>,
    /// The line.
    pub line: Option<u32>,
    /// Whether the function is inlined in that of the next frame.
    pub is_inlined: bool,
    /// The kernel module.
    pub module: Option<Arc<str>>,
    /// Where there is no function, the address in memory.
    pub address: Option<u64>,
}

/// Why a stack ends early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum StackEnd {
    /// The last function keeps no frame pointer.
    NoFramePointer,
    /// The last frame is not in the program, so nothing shows whether it keeps a frame pointer.
    OutsideProgram,
    /// The kernel records only 8 frames of a program.
    TooDeep,
    /// The kernel gave no more. Before Linux 5.16 it cannot see past a return probe.
    NotRecorded,
}

impl StackEnd {
    /// A name for scripts.
    pub fn label(self) -> &'static str {
        match self {
            Self::NoFramePointer => "no-frame-pointer",
            Self::OutsideProgram => "outside-program",
            Self::TooDeep => "too-deep",
            Self::NotRecorded => "not-recorded",
        }
    }
}
