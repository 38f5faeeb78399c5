//! What `/proc` says about other processes.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

/// The entries of `folder` whose names are numbers, sorted.
fn numbers_in(folder: impl AsRef<Path>) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut numbers: Vec<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

/// The threads of a process, or none if there is no such process.
pub fn threads_of(pid: u32) -> Vec<u32> {
    numbers_in(format!("/proc/{pid}/task"))
}

/// A process that has ended stays listed until its parent waits for it. So does a first thread that has
/// ended before the others.
pub fn is_running(pid: u32) -> bool {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    field("State:").is_some_and(|state| !state.starts_with(['Z', 'X']) || field("Threads:") != Some("1"))
}

/// The identity of the pipe that a process has open as `descriptor`.
fn pipe_of(pid: u32, descriptor: u8) -> Option<(u64, u64)> {
    let file = fs::metadata(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
    file.file_type().is_fifo().then(|| (file.dev(), file.ino()))
}

/// `pid`, and the commands that come after it in a shell's pipeline.
pub fn pipeline_from(pid: u32) -> Vec<u32> {
    let (mut found, mut next) = (vec![pid], 0);
    while let Some(&writer) = found.get(next) {
        if let Some(pipe) = pipe_of(writer, 1) {
            let mut readers = numbers_in("/proc");
            readers.retain(|reader| !found.contains(reader) && pipe_of(*reader, 0) == Some(pipe));
            found.extend(readers);
        }
        next += 1;
    }
    found
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_pipeline_is_followed_to_its_end_and_a_process_that_has_ended_is_not_running() {
        let cat = |input: Stdio| Command::new("cat").stdin(input).stdout(Stdio::piped()).spawn().unwrap();
        let mut first = cat(Stdio::piped());
        let mut second = cat(first.stdout.take().unwrap().into());
        let mut third = cat(second.stdout.take().unwrap().into());
        assert_eq!(pipeline_from(first.id()), [first.id(), second.id(), third.id()]);
        assert_eq!(threads_of(first.id()), [first.id()]);
        assert!(is_running(first.id()));
        for child in [&mut first, &mut second, &mut third] {
            child.wait().unwrap();
            assert!(!is_running(child.id()));
        }
    }
}
