//! A bpftrace program: each clause under a comment that says where it is.

use std::io::Write;

use anyhow::Result;
use probedex_query::{Clause, ImageKind, frames_of};

use crate::answers::Answer;
use crate::output::terminal::printable;

/// Debian 12 builds bpftrace without the disassembler that checks an offset, and it then refuses the offset.
/// In the kernel it skips the check if it finds no vmlinux.
const OFFSETS_IN_KERNEL: &str =
    "// If bpftrace says that it can't check a kprobe, run it with BPFTRACE_VMLINUX=/dev/null.";
const OFFSETS_IN_PROGRAM: &str =
    "// This needs a bpftrace that takes a uprobe inside a function. Debian 12's build of 0.17 does not.";

pub fn write_program(out: &mut dyn Write, answers: &[Answer<'_, Clause>]) -> Result<()> {
    let mut gap = "";
    for (in_program, note) in [(false, OFFSETS_IN_KERNEL), (true, OFFSETS_IN_PROGRAM)] {
        let alike =
            answers.iter().filter(|answer| (answer.target.kind() == ImageKind::Program) == in_program);
        if alike.flat_map(|answer| &answer.probe.sites).any(|clause| clause.is_at_offset) {
            writeln!(out, "{note}")?;
            gap = "\n";
        }
    }
    for Answer { target, probe, .. } in answers {
        for clause in &probe.sites {
            let frames = frames_of(target, &clause.site)?;
            let functions: Vec<&str> = frames.iter().map(|frame| frame.function.as_str()).collect();
            let line = frames.first().and_then(|own| Some(format!(", {}:{}", own.file.as_ref()?, own.line?)));
            let place = if functions.is_empty() {
                target.label(clause.site.address())?
            } else {
                functions.join(" in ")
            };
            writeln!(out, "{gap}// {}\n{clause}", printable(&(place + &line.unwrap_or_default())))?;
            gap = "\n";
        }
    }
    Ok(())
}
