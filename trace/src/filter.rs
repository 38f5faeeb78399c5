//! The filters that spare the ring buffer. Each lets through at least all the events that are wanted.

use probedex_query::Glob;

use crate::comm::Comm;
use crate::record::{COMM_FIELD, IN_INTERRUPT};

/// The kernel takes a filter of less than a page, and each thread takes 25 bytes of that.
const MOST_THREADS: usize = 64;

/// Leaves out what `threads` do. An interrupt that happens to arrive while one of them runs is not their doing.
pub fn without_threads(threads: &[u32]) -> Option<String> {
    let tests: Vec<_> =
        threads.iter().take(MOST_THREADS).map(|thread| format!("common_pid != {thread}")).collect();
    (!tests.is_empty()).then(|| format!("({}) || common_flags & {IN_INTERRUPT}", tests.join(" && ")))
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
