//! Programs and modules from many compilers, linkers and packaging tools.

/// One test for each `name: call;`.
macro_rules! cases {
    ($($name:ident: $call:expr;)*) => {$(
        #[test]
        fn $name() {
            $call
        }
    )*};
}

mod assembly;
mod calls;
mod compilers;
mod computed;
mod copies;
mod cxx;
mod debuginfo;
mod debuginfod;
mod expectations;
mod folding;
mod go;
mod go_counts;
mod inputs;
mod kernels;
mod libraries;
mod lifetimes;
mod line_counts;
#[path = "../support/objdump.rs"]
mod objdump;
mod recipes;
mod remapped;
mod returns;
mod rust;
#[allow(dead_code, reason = "the kernel tests use all of it")]
#[path = "../kernel/sample.rs"]
mod sample;
#[path = "../support/mod.rs"]
mod support;
mod thin;
mod values;
