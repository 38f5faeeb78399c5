//! Fetches that show whether a read of memory faulted.
//!
//! When the read of a number faults, its field keeps whatever the ring buffer held before, and nothing says so.
//! A `:string` fetch of the same address gets the length 0, which the kernel shows as `(fault)`. It also does
//! that for a readable value with no zero byte between it and an unmapped page, which errs on the safe side.

use probedex_schema::ArchFacts;

use crate::spec::{Element, Fetch, FetchType, Source};

/// The fetches, each to be given the type `string`, of which one faults if `fetch` does. The outermost read
/// comes first.
///
/// Each read needs its own. If an inner read of a string's fetch faults, `store_trace_args` leaves the field
/// with the room that was left as its length, and it shows the text of the next string.
pub(super) fn fault_marks(fetch: &Fetch, fetch_type: FetchType, arch: &ArchFacts) -> Vec<Fetch> {
    let up_to = |reads: usize| {
        let mut mark = Fetch::of(fetch.source.clone());
        mark.reads.extend_from_slice(&fetch.reads[..reads]);
        mark
    };
    let is_string = fetch_type.element.is_string();
    let marks_itself = is_string && fetch_type.length.is_none();
    let levels = 0..fetch.reads.len() + usize::from(!marks_itself);
    let mut marks: Vec<_> = levels.rev().map(up_to).filter(|mark| can_fault(mark, arch)).collect();
    // An array can run on into a page that is not mapped.
    if let (Some(length), Some(first)) = (fetch_type.length, marks.first()) {
        let element = if is_string { arch.word_size.into() } else { fetch_type.element.size(arch.word_size) };
        let mut end = first.clone();
        if let Some(read) = end.reads.last_mut() {
            read.offset += (usize::from(length) * element) as i64 - 1;
            marks.push(end);
        }
    }
    // The per-CPU pointer is a word, but any type of number has the same marks.
    if let Source::PerCpu(pointer) = &fetch.source {
        marks.extend(fault_marks(pointer, Element::Char.into(), arch));
    }
    marks
}

/// Whether the last step of `fetch` is a read that can fail. The kernel's symbols and the stack are always there.
fn can_fault(fetch: &Fetch, arch: &ArchFacts) -> bool {
    match (&fetch.source, fetch.reads.len()) {
        (source, 0) => matches!(source, Source::Address(_)),
        (Source::Stack(None), 1) => false,
        (Source::Register(name), 1) => arch.fetch(arch.stack_pointer) != Some(name),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::Arch;

    use super::*;
    use crate::spec::{Format, Read};

    #[test]
    fn every_read_that_can_fail_has_a_mark() {
        let register = |name: &str| Source::Register(name.into());
        let number = FetchType::from(Element::Integer(Format::Hex, 32));
        let cases: [(_, &[i64], _, &[&str]); 7] = [
            (register("%di"), &[], number, &[]),
            (register("%di"), &[32, 80], number, &["+80(+32(%di))", "+32(%di)"]),
            (register("%di"), &[40, 0], Element::String.into(), &["+40(%di)"]),
            (register("%di"), &[8], FetchType { length: Some(4), ..number }, &["+8(%di)", "+23(%di)"]),
            (register("%sp"), &[16, 4], number, &["+4(+16(%sp))"]),
            (Source::Symbol("init_net".into(), 8), &[0], number, &["+0(@init_net+8)"]),
            (Source::Address(0x1000), &[], number, &["@0x1000"]),
        ];
        for (source, offsets, fetch_type, expected) in cases {
            let mut fetch = Fetch::of(source);
            fetch.reads.extend(offsets.iter().map(|&offset| Read { offset, user: false }));
            let marks = fault_marks(&fetch, fetch_type, Arch::X86_64.facts());
            assert_eq!(marks.iter().map(Fetch::to_string).collect::<Vec<_>>(), expected, "{fetch}");
        }
    }
}
