//! The sites of a source line, or of the lines that match a pattern.
//!
//! A hit has to mean that the line ran, and one execution has to be one hit. What the line table shows of
//! that depends on the compiler:
//!
//! - Unoptimised code has a row where each statement starts. `executions` picks one for each execution.
//! - Optimising GCC has a *marker* where each statement starts. `gcc` checks the markers against the
//!   function's jumps.
//! - Other optimisers only say which line each instruction came from, and `landmarks` chooses among those.
//!
//! `search` and `ranges` are the entry points. They narrow down from a file (`outline`) to a function of the source
//! (`passage`), and to the code of that function in one body (`part`). A *body* is a function in the
//! binary, and a *copy* of a function is either its own body or one place where it is inlined. For each
//! part, `starts` finds where the line starts to run, and `unseen` where it may run without a hit.

mod bodies;
mod copies;
mod executions;
mod gcc;
mod landmarks;
mod origins;
mod outline;
mod part;
mod passage;
mod ranges;
mod search;
mod starts;
mod unseen;
mod verdict;

pub(crate) use self::bodies::line_sites_in;
pub(crate) use self::outline::Outline;
pub(crate) use self::passage::Passage;
pub(crate) use self::ranges::{leave_out_inexact_lines, passages_on, range_of_file, range_of_function};
pub(crate) use self::search::{
    SourceFunction, line_of_file, lines_of_function, pattern_in_file, source_functions,
};
