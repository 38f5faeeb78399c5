//! The machine code of an object: where its instructions are, and which of them can be probed.
//!
//! Nothing here reads debuginfo. It is told only where the bodies of functions lie.
//!
//! | Module | Job |
//! |---|---|
//! | `arch` | Decodes instructions, and judges each by itself |
//! | `kernel` | Reads the tables in which a kernel or a module rules places out |
//! | `program` | What only programs need: returns, IFUNCs, restartable sequences |
//! | `calls` | Finds the calls, the functions whose address is taken, and the size of each frame |
//! | `stretch` | Cuts the code into *stretches*, from one function or part of one to the next, and decodes them |
//! | `review`, `stand_ins` | Add what depends on the jumps of other stretches |
//! | `sorted_bans` | Finds a stretch's bans by address |
//! | `destinations` | Says which functions a piece of code calls |

pub(crate) mod arch;
pub(crate) mod body_range;
pub(crate) mod calls;
pub(crate) mod destinations;
pub(crate) mod kernel;
pub(crate) mod program;
pub(crate) mod review;
pub(crate) mod sorted_bans;
mod stand_ins;
pub(crate) mod stretch;
