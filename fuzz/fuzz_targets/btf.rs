//! Any bytes as a running kernel's BTF, indexed and then queried. Few such files get past the checks, so the
//! bytes are also laid over a sound one.

#![no_main]

use probedex_fuzz::machine::toy_btf;
use probedex_fuzz::{Workshop, ask_all};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (workshop, mut changed) = (Workshop::new(), toy_btf().bytes());
    for &[low, high, value] in bytes.as_chunks().0 {
        let place = usize::from(u16::from_le_bytes([low, high])) % changed.len();
        changed[place] = value;
    }
    for btf in [bytes, &changed] {
        if let Some(index) = workshop.index_running(btf, |_| {}) {
            ask_all(&index, 0, 1);
        }
    }
});
