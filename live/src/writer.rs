//! Sending commands to the kernel. This is the only place that opens its lists of probes for writing.

use std::fs::File;
use std::io::{self, ErrorKind, Write};

use probedex_query::ProbeKind;

use crate::error::{Error, Result};
use crate::tracefs::{DYNAMIC_EVENTS, KPROBE_EVENTS, Tracefs, UPROBE_EVENTS};

/// The files that list probes, each with its name, locked and open for appending.
pub struct Writer(Vec<(&'static str, File)>);

impl Writer {
    /// Waits until no other probedex is changing the files. Without the lock, two runs could both find a
    /// name free, and end up sharing the event.
    pub fn lock(tracefs: &Tracefs) -> Result<Self> {
        let open = |name| {
            let path = tracefs.path(name);
            // Opening it with truncation would delete everyone's events.
            let file = File::options().append(true).open(&path).and_then(|file| file.lock().map(|()| file));
            Ok((name, file.map_err(|error| Error::cannot_open(&path, error))?))
        };
        tracefs.event_files()?.into_iter().map(open).collect::<Result<_>>().map(Self)
    }

    fn file_for(&self, kind: ProbeKind) -> Option<&File> {
        let older = if kind == ProbeKind::Uprobe { UPROBE_EVENTS } else { KPROBE_EVENTS };
        self.0.iter().find(|(name, _)| [DYNAMIC_EVENTS, older].contains(name)).map(|(_, file)| file)
    }

    pub fn supports(&self, kind: ProbeKind) -> bool {
        self.file_for(kind).is_some()
    }

    /// The kernel takes each write as a command of its own, so `line` and its end go in one write.
    pub fn send(&self, kind: ProbeKind, line: &str) -> io::Result<()> {
        self.file_for(kind).ok_or(ErrorKind::Unsupported)?.write_all([line, "\n"].concat().as_bytes())
    }

    /// Removes an event with all its probes.
    pub fn remove(&self, kind: ProbeKind, group: &str, event: &str) -> io::Result<()> {
        self.send(kind, &format!("-:{group}/{event}"))
    }
}
