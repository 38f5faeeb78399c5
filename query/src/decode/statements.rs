//! What a line of a kernel's log says besides frames and registers.

use super::instruction::CodeBytes;
use super::words::{after, hex, is_hex};

/// The kernel prints a build ID as 20 bytes, with zeros after a shorter one.
const BUILD_ID_DIGITS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Statement<'t> {
    /// The banner of a kernel that has just started.
    Boot,
    /// The title of a report, with the address that faulted if it gives one.
    Title(Option<u64>),
    /// The line of a report that says which kernel wrote it.
    Build {
        release: &'t str,
        build_id: Option<&'t str>,
    },
    /// How far KASLR has moved the kernel.
    Slide(u64),
    Code(CodeBytes),
    /// The first of the registers of the program that entered the kernel.
    UserRegisters,
    TraceStart,
    ReportEnd,
}

/// What comes before the faulting address on x86, on x86 before 5.1, and on arm64.
const FAULT_PHRASES: [&str; 6] = [
    "dereference, address: ",
    "page fault for address: ",
    "non-canonical address ",
    " at virtual address ",
    "pointer dereference at ",
    "paging request at ",
];
const TITLES: [&str; 4] = ["BUG: ", "WARNING: ", "[ cut here ]", "general protection fault"];

pub(super) fn statement(line: &str) -> Option<Statement<'_>> {
    let has = |phrase: &&str| line.contains(phrase);
    if let Some((address, _)) = FAULT_PHRASES.iter().find_map(|phrase| hex(after(line, phrase)?)) {
        Some(Statement::Title(Some(address)))
    } else if TITLES.iter().any(has) {
        Some(Statement::Title(None))
    } else if let Some(rest) = after(line, "Kernel Offset: ") {
        if rest.starts_with("disabled") {
            Some(Statement::Slide(0))
        } else {
            Some(Statement::Slide(hex(rest)?.0))
        }
    } else if let Some(rest) = after(line, "Code: ") {
        CodeBytes::parse(rest).map(Statement::Code)
    } else if let Some(rest) = after(line, " Comm: ") {
        build(rest)
    } else if ["Call Trace:", "Call trace:", "<stack trace>"].iter().any(has) {
        Some(Statement::TraceStart)
    } else if line.contains("RSP: 002b:") {
        // x86-64 gives every program this stack segment.
        Some(Statement::UserRegisters)
    } else if line.contains("---[ end ") {
        Some(Statement::ReportEnd)
    } else {
        line.contains("Linux version ").then_some(Statement::Boot)
    }
}

/// Reads `sh Tainted: G  W  6.12.0-cloud-amd64 #1 Debian 6.12.0-1`, which may end in a build ID.
fn build(text: &str) -> Option<Statement<'_>> {
    let text = after(text, "Not tainted ").or_else(|| after(text, "Tainted: "))?;
    let (before, rest) = text.split_once(" #")?;
    let is_build_id = |word: &&str| word.len() == BUILD_ID_DIGITS && word.bytes().all(is_hex);
    let build_id = rest.split_ascii_whitespace().find(is_build_id);
    Some(Statement::Build { release: before.split_ascii_whitespace().next_back()?, build_id })
}

#[cfg(test)]
mod tests {
    use super::Statement::{Build, Slide, Title};
    use super::*;

    #[test]
    fn each_kind_of_line_is_recognised() {
        let id = "0123456789abcdef0123456789abcdef01234567";
        let with_id = format!("CPU: 0 PID: 1 Comm: a b Not tainted 6.1.0 #1 {id}");
        let cases = [
            ("BUG: kernel NULL pointer dereference, address: 0000000000000018", Some(Title(Some(0x18)))),
            (
                "Unable to handle kernel NULL pointer dereference at virtual address 0048",
                Some(Title(Some(0x48))),
            ),
            (
                "general protection fault, probably for non-canonical address 0xdead: 0000",
                Some(Title(Some(0xdead))),
            ),
            ("BUG: KASAN: use-after-free in f+0x1/0x2", Some(Title(None))),
            (
                "Kernel Offset: 0x1a000000 from 0xffffffff81000000 (relocation range: …)",
                Some(Slide(0x1a00_0000)),
            ),
            ("Kernel Offset: disabled", Some(Slide(0))),
            (
                "PID: 9 Comm: sh Tainted: G   W  6.12.0+ #1  Debian",
                Some(Build { release: "6.12.0+", build_id: None }),
            ),
            (&with_id, Some(Build { release: "6.1.0", build_id: Some(id) })),
            ("Code: Unable to access opcode bytes at 0xffd6.", None),
        ];
        for (line, expected) in cases {
            assert_eq!(statement(line), expected, "{line}");
        }
    }
}
