//! The filters that spare the ring buffer. Each lets through at least all the events that are wanted.

use probedex_query::Glob;

use crate::comm::Comm;
use crate::record::{COMM_FIELD, IN_INTERRUPT};

/// The kernel takes a filter of less than a page, and each thread takes 25 bytes of that.
const MOST_THREADS: usize = 64;

/// Bits of `common_flags` (`enum trace_flag_type`).
const IN_SOFT_INTERRUPT: u8 = 0x10;
const IN_NMI: u8 = 0x40;

/// Leaves out what `threads` do. An interrupt that happens to arrive while one of them runs is not their doing.
///
/// x86 handles a kprobe's breakpoint as an NMI, which sets the flag of a hard interrupt too. A probe that is not
/// optimised into a jump, as when another is close by, has those two flags wherever it fires.
pub fn without_threads(threads: &[u32]) -> Option<String> {
    let tests: Vec<_> =
        threads.iter().take(MOST_THREADS).map(|thread| format!("common_pid != {thread}")).collect();
    let in_interrupt = format!(
        "common_flags & {IN_SOFT_INTERRUPT} || (common_flags & {IN_INTERRUPT} && !(common_flags & {IN_NMI}))"
    );
    (!tests.is_empty()).then(|| format!("({}) || {in_interrupt}", tests.join(" && ")))
}

/// Tests the plain start of `glob`. The kernel's globs differ from ours in the details, and one that starts
/// with a digit or `!` has another meaning.
pub fn comm_like(glob: &Glob) -> Option<String> {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "_-./:".contains(*c);
    let start: String = glob.prefix().chars().take_while(is_plain).take(Comm::LONGEST).collect();
    start.starts_with(|c: char| c.is_ascii_alphabetic()).then(|| format!("{COMM_FIELD} ~ \"{start}*\""))
}

pub fn all_of<'a>(filters: impl IntoIterator<Item = &'a Option<String>>) -> Option<String> {
    let parts: Vec<_> = filters.into_iter().flatten().map(|filter| format!("({filter})")).collect();
    (!parts.is_empty()).then(|| parts.join(" && "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_plain_start_of_a_name_reaches_the_kernel() {
        for (glob, expected) in
            [("kworker/?:*", Some("kworker/")), ("a\" || b", Some("a")), ("*sh", None), ("7z*", None)]
        {
            let expected = expected.map(|start| format!("{COMM_FIELD} ~ \"{start}*\""));
            assert_eq!(comm_like(&Glob::parse(glob).unwrap()), expected);
        }
    }
}
