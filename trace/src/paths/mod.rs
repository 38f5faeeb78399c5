//! The lines that each call has run, from the hits of the probes that
//! [`resolve_path`](probedex_query::resolve_path) gives.
//!
//! `follower` decides which call a hit belongs to, and `walk` turns the hits of one call into steps.

mod follower;
mod walk;

pub use self::follower::{CallPath, Follower};
pub use self::walk::Step;
