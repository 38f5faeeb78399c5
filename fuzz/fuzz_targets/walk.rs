//! Any bytes as an ELF file, indexed and then queried. `fuzz/run` starts it from the toy kernel.

#![no_main]

use probedex_fuzz::{Workshop, ask_all};

libfuzzer_sys::fuzz_target!(|binary: &[u8]| {
    if let Some(index) = Workshop::new().index(binary) {
        ask_all(&index, 0, 1);
    }
});
