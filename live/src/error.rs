//! Why the kernel said no, and what to do about it.

use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Error, anyhow};

/// Lockdown gives this. The mode of a file gives `EACCES`, which is the same `ErrorKind`.
const EPERM: i32 = 1;

pub const LOCKDOWN: &str = "the kernel is in lockdown; see /sys/kernel/security/lockdown, and boot without lockdown=confidentiality, which Secure Boot can imply";

/// `error`, with advice where its cause is known.
pub fn explained(error: &io::Error) -> String {
    match error.kind() {
        _ if error.raw_os_error() == Some(EPERM) => format!("{error}, which it says when {LOCKDOWN}"),
        ErrorKind::PermissionDenied => {
            format!("{error}; run as root, or as a user who has access to tracefs")
        }
        ErrorKind::ReadOnlyFilesystem => format!("{error}; remount tracefs with `mount -o remount,rw`"),
        _ => error.to_string(),
    }
}

/// A file of tracefs that does not open.
pub fn of_file(path: &Path, error: &io::Error) -> Error {
    anyhow!("cannot open {}: {}", path.display(), explained(error))
}

/// A definition that the kernel refused. `before` and `after` are the texts of its `error_log`.
pub fn of_definition(line: &str, error: &io::Error, before: &str, after: &str) -> Error {
    let reason = logged_reason(after, line).filter(|_| before != after);
    let reason = reason.map(|reason| format!("{reason}: ")).unwrap_or_default();
    anyhow!("the kernel refused `{line}`: {reason}{}", explained(error))
}

/// The log is everyone's, so it is never cleared, and its last entry counts only if it quotes `line`.
fn logged_reason<'a>(log: &'a str, line: &str) -> Option<&'a str> {
    let (earlier, last) = log.rsplit_once("\n  Command: ")?;
    // Older kernels keep only the start of a long command.
    let is_ours = line.starts_with(last.lines().next()?.trim_end());
    Some(earlier.lines().next_back()?.split_once("error: ")?.1).filter(|_| is_ours)
}
