//! perf's tracing data, version 0.6: what a `perf.data` file holds so that its events can be decoded.

use std::collections::BTreeMap;

use probedex_query::{EventFormat, RingBuffer};

const MAGIC_AND_VERSION: &[u8] = b"\x17\x08\x44tracing0.6\0";
/// The events of this group, the tracer's own, come in a section before all the others.
const FTRACE: &str = "ftrace";

/// Integers are in the traced machine's byte order.
struct Blob {
    bytes: Vec<u8>,
    big_endian: bool,
}

impl Blob {
    fn number(&mut self, value: usize, size: usize) {
        let value = value as u64;
        if self.big_endian {
            self.bytes.extend(&value.to_be_bytes()[8 - size..]);
        } else {
            self.bytes.extend(&value.to_le_bytes()[..size]);
        }
    }

    fn name(&mut self, name: &str) {
        self.bytes.extend(name.bytes().chain([0]));
    }

    fn file(&mut self, text: &str) {
        self.number(text.len(), 8);
        self.bytes.extend(text.bytes());
    }

    fn files(&mut self, texts: &[&str]) {
        self.number(texts.len(), 4);
        texts.iter().for_each(|text| self.file(text));
    }
}

pub fn encode(ring_buffer: &RingBuffer, formats: &[EventFormat]) -> Vec<u8> {
    let mut systems = BTreeMap::<&str, Vec<&str>>::new();
    for format in formats {
        systems.entry(&format.group).or_default().push(&format.text);
    }
    let mut blob = Blob { bytes: MAGIC_AND_VERSION.into(), big_endian: ring_buffer.big_endian };
    blob.bytes.extend([ring_buffer.big_endian.into(), ring_buffer.word_size]);
    blob.number(ring_buffer.page_size as usize, 4);
    blob.name("header_page");
    blob.file(&ring_buffer.header_page);
    blob.name("header_event");
    blob.file(&ring_buffer.header_event);
    blob.files(&systems.remove(FTRACE).unwrap_or_default());
    blob.number(systems.len(), 4);
    for (system, texts) in systems {
        blob.name(system);
        blob.files(&texts);
    }
    // The sizes of kallsyms, the printk formats and the saved command lines, which are all left out.
    [4, 4, 8].into_iter().for_each(|size| blob.number(0, size));
    blob.bytes
}
