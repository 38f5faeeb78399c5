//! Any text as a spec and as a range of lines, put to the toy kernel if it parses.

#![no_main]

use probedex_fuzz::{TOY_KERNEL, Workshop, ask};
use probedex_query::{Index, Target};

thread_local! {
    static INDEX: Index = Workshop::new().index(TOY_KERNEL).expect("the toy kernel is sound");
}

libfuzzer_sys::fuzz_target!(|text: &str| INDEX.with(|index| {
    ask(&Target::new(index).expect("the index is sound"), text);
}));
