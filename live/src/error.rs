//! What can go wrong with tracefs, and what to do about it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use probedex_query::ProbeKind;
use rustix::io::Errno;

use crate::holder::Holder;

const LOCKDOWN: &str = "the kernel is in lockdown; see /sys/kernel/security/lockdown, and boot without lockdown=confidentiality, which Secure Boot can imply";
const HELD_BY_PERF: &str = "perf or a BPF program has it open; stop that program";

/// The result of an operation on tracefs.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on tracefs failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum Error {
    #[error("tracefs is not mounted; run `mount -t tracefs tracefs /sys/kernel/tracing`")]
    NotMounted,
    /// A kernel that is locked down from boot mounts tracefs, but creates none of its files.
    #[error("the tracefs at {} is empty, which it is when {LOCKDOWN}", folder.display())]
    LockedDown { folder: PathBuf },
    #[error("cannot open {}: {}", path.display(), with_remedy(cause))]
    CannotOpen { path: PathBuf, cause: io::Error },
    #[error(
        "{} has no dynamic_events, kprobe_events or uprobe_events; it has to be the top of a tracefs, on a kernel with CONFIG_KPROBE_EVENTS or CONFIG_UPROBE_EVENTS",
        folder.display()
    )]
    NoEventFiles { folder: PathBuf },
    #[error("this kernel was built without {}, so it takes no such probe", kernel_option(*kind))]
    Unsupported { kind: ProbeKind },
    /// `group` is that of the event which has the name.
    #[error("event \"{event}\" already exists")]
    NameInUse { group: String, event: String },
    /// `reason` is the kernel's own, from its `error_log`.
    #[error("the kernel refused `{line}`: {}{}", as_prefix(reason.as_deref()), with_remedy(cause))]
    Refused { line: String, reason: Option<String>, cause: io::Error },
    /// The event is used from within tracefs, and has not been touched.
    #[error("{group}:{event} is busy: {}; to free it, run `{}`", reasons(holders), remedies(holders))]
    Busy { group: String, event: String, holders: Vec<Holder> },
    /// `lost` counts the probes that the kernel removed before it noticed, and would not take back.
    #[error("{group}:{event} is busy{}: {HELD_BY_PERF}", lost_probes(*lost))]
    HeldByPerf { group: String, event: String, lost: usize },
    #[error("cannot remove {group}:{event}: {}", with_remedy(cause))]
    CannotRemove { group: String, event: String, cause: io::Error },
    #[error("cannot make the tracing instance {}: {}", folder.display(), with_remedy(cause))]
    CannotMakeInstance { folder: PathBuf, cause: io::Error },
    #[error("cannot remove the tracing instance {}: {}", folder.display(), with_remedy(cause))]
    CannotRemoveInstance { folder: PathBuf, cause: io::Error },
    #[error("cannot write `{}` to {}: {}", text.trim_end(), path.display(), with_remedy(cause))]
    CannotWrite { path: PathBuf, text: String, cause: io::Error },
    #[error("cannot read the ring buffers of {}: {cause}", folder.display())]
    CannotReadBuffers { folder: PathBuf, cause: io::Error },
    #[error("the kernel records nothing in a new tracing instance; its log may say why tracing is disabled")]
    NothingRecorded,
    #[error("{} does not describe an event", path.display())]
    BadFormat { path: PathBuf },
    #[error("{} is empty; tracefs gives its files a size of 0, so copy them with cat, not tar", path.display())]
    EmptyFile { path: PathBuf },
    #[error("events/header_page does not describe a ring buffer's page")]
    BadPageHeader,
    /// The error of the check that was given to [`Tracefs::with_read_check`](crate::Tracefs::with_read_check).
    #[error(transparent)]
    ReadCheck(Box<dyn std::error::Error + Send + Sync>),
    /// A folder could not be listed to its end.
    #[error(transparent)]
    Listing(io::Error),
}

impl Error {
    pub(crate) fn cannot_open(path: &Path, cause: io::Error) -> Self {
        Self::CannotOpen { path: path.into(), cause }
    }
}

fn with_remedy(error: &io::Error) -> String {
    // A kernel in lockdown returns `EPERM`. A file's mode gives `EACCES`, which has the same `ErrorKind`.
    if Errno::from_io_error(error) == Some(Errno::PERM) {
        return format!("{error}, which it says when {LOCKDOWN}");
    }
    match error.kind() {
        ErrorKind::PermissionDenied => {
            format!("{error}; run as root, or as a user who has access to tracefs")
        }
        ErrorKind::ReadOnlyFilesystem => format!("{error}; remount tracefs with `mount -o remount,rw`"),
        _ => error.to_string(),
    }
}

fn kernel_option(kind: ProbeKind) -> &'static str {
    if kind == ProbeKind::Uprobe { "CONFIG_UPROBE_EVENTS" } else { "CONFIG_KPROBE_EVENTS" }
}

fn as_prefix(reason: Option<&str>) -> String {
    reason.map(|reason| format!("{reason}: ")).unwrap_or_default()
}

fn reasons(holders: &[Holder]) -> String {
    let mut reasons: Vec<&str> = holders.iter().map(|holder| holder.kind.reason()).collect();
    reasons.sort_unstable();
    reasons.dedup();
    reasons.join(", and ")
}

fn remedies(holders: &[Holder]) -> String {
    holders.iter().map(|holder| holder.remedy.as_str()).collect::<Vec<_>>().join("; ")
}

fn lost_probes(count: usize) -> String {
    match count {
        0 => String::new(),
        1 => ", and the kernel dropped 1 probe of it".into(),
        _ => format!(", and the kernel dropped {count} probes of it"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lockdown_is_told_apart_from_the_mode_of_a_file() {
        // The numbers are those of asm-generic/errno-base.h.
        for (number, remedy) in [(1, "lockdown"), (13, "run as root"), (30, "remount")] {
            let text = with_remedy(&io::Error::from_raw_os_error(number));
            assert!(text.contains(remedy), "{text}");
        }
    }
}
