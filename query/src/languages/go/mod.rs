//! Go: how its functions are named (`names`), how they are called (`calls`), and where that puts their
//! parameters and results (`convention`, from the `parts` of their types). `heap` is about their
//! variables, and `types` knows strings, slices and interfaces. `goroutines` finds the one that runs, and
//! `embedding` a promoted field.

pub(crate) mod calls;
pub(crate) mod convention;
pub(crate) mod embedding;
pub(crate) mod goroutines;
pub(crate) mod heap;
pub(crate) mod names;
mod parts;
pub(crate) mod types;
