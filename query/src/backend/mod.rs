//! Back ends. Each lowers a [`Plan`](crate::Plan), and says with a typed reason what it cannot do.

pub(crate) mod bpftrace;
pub(crate) mod tracefs;
