//! `--add`, `--del`, `--list`, `trace`, formats and boot-time probes, on real kernels. Each kernel boots once and
//! runs `session.sh`, and the tests read what its steps printed.
//!
//! `PROBEDEX_BINARY` names a statically linked binary to test in place of Cargo's.

mod boot;
mod btf;
mod formats;
mod guest;
mod probes;
mod safety;
#[path = "../support/mod.rs"]
mod support;
mod trace;
