//! How a program's function hands control back to its caller.

use crate::Address;

coded_enum! {
    /// Whether a return probe may replace a function's return address, and why not.
    pub enum ReturnAddress {
        /// Nothing but the function's return uses it.
        Replaceable = 0 => "replaceable",
        /// Nothing calls the function, so the stack holds something else there.
        Absent = 1 => "absent",
        /// The program reads it, or returns to it twice.
        Read = 2 => "read",
        /// The program switches or moves stacks.
        Moved = 3 => "moved",
        /// An exception or a thread's cancellation can unwind through the function.
        Unwound = 4 => "unwound",
        /// The function is in a library, so any program and any callback can run with it.
        InLibrary = 5 => "in-library",
        /// The program links or loads a library that may throw.
        ForeignCode = 6 => "foreign-code",
        /// The file does not show enough.
        Unknown = 7 => "unknown",
    }
}

impl ReturnAddress {
    /// The reason, as a clause about the function.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Replaceable => "nothing else uses its return address",
            Self::Absent => "it has no return address",
            Self::Read => "the program reads its return address",
            Self::Moved => "the program switches stacks",
            Self::Unwound => "the program can unwind through it",
            Self::InLibrary => "it is in a library, whose callbacks may throw",
            Self::ForeignCode => "the program uses a library that may throw",
            Self::Unknown => "the file does not show what uses its return address",
        }
    }
}

coded_enum! {
    /// How an instruction leaves its function.
    pub enum ExitKind {
        /// It returns to the caller.
        Return = 0 => "return",
        /// It returns if a condition holds, and otherwise goes on.
        ConditionalReturn = 1 => "conditional-return",
        /// It jumps to another function, which returns in this one's place.
        TailCall = 2 => "tail-call",
        /// It returns, but also for another function, which jumps into the middle of this one.
        SharedReturn = 3 => "shared-return",
    }
}

/// An instruction at which a function can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// Where the instruction starts.
    pub address: Address,
    /// How it leaves.
    pub kind: ExitKind,
}
