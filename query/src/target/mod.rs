//! The thing to probe, and what the index says about it: its records, frames, jumps and source files.
//!
//! [`Target`] reads and caches. The other files hold functions that borrow it.

mod blocks;
mod cache;
mod covering;
mod file_contents;
mod finder;
mod frames;
mod graph;
mod hoisted_copies;
mod made_types;
mod members;
mod names;
mod order;
mod points;
mod prologue;
mod reader;
mod source_names;
mod sources;
mod variables;

pub(crate) use self::blocks::{BlockId, Blocks, Direction};
pub(crate) use self::cache::Cache;
pub(crate) use self::covering::{Covering, Link, copies_at_instructions_of, copies_in};
pub(crate) use self::finder::AddressFinder;
pub use self::frames::{Frame, frames_at, frames_of};
pub(crate) use self::frames::{inline_chain, innermost_at, line_at, line_in};
pub(crate) use self::graph::Graph;
pub(crate) use self::hoisted_copies::{CallsBegin, where_calls_begin};
pub(crate) use self::made_types::TypeRecipe;
pub(crate) use self::names::{glob_matches, scope_matches};
pub(crate) use self::points::{Points, after};
pub(crate) use self::prologue::{first_statement_end, prologue_end};
pub(crate) use self::reader::Sharers;
pub use self::reader::Target;
pub(crate) use self::source_names::SourceNames;
pub use self::sources::sources_named;
pub(crate) use self::sources::{files_matching, path_matches, source_file, source_lines, source_path};
pub(crate) use self::variables::{Visibility, Whereabouts};

/// Hand-built functions for the tests of other modules.
#[cfg(test)]
pub(crate) mod fixtures {
    pub(crate) use super::blocks::tests::{branch, function, jump};
    pub(crate) use super::graph::tests::{graph, points};
}
