//! What build pipelines and scripts rely on, and what bad input cannot do.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod cache;
mod elf;
mod hostile;
mod limits;
mod manners;
mod mutations;
mod names;
mod odd_bytes;
mod reading;
mod running;
mod signals;
mod specs;
mod sql;
mod subjects;
mod targets;
mod tuning;
mod writing;
