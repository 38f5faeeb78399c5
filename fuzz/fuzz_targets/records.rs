//! The toy kernel's index, with values of the fuzzer's choosing behind good checksums.

#![no_main]

use probedex_fuzz::{Cells, TOY_KERNEL, Workshop, ask_all};

thread_local! {
    static SUBJECT: (Workshop, Cells) = {
        let workshop = Workshop::new();
        let cells = Cells::of(workshop.index(TOY_KERNEL).expect("the toy kernel is sound").path());
        (workshop, cells)
    };
}

libfuzzer_sys::fuzz_target!(|choices: &[u8]| SUBJECT.with(|(workshop, cells)| {
    if let Some(index) = workshop.open(&cells.altered(workshop, choices)) {
        ask_all(&index, 0, 1);
    }
}));
