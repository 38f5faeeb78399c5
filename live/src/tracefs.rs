//! Finding tracefs, and reading its files.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::listed::ListedProbe;
use crate::names::{EventName, NamesInUse};

const USUAL_FOLDERS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
pub const DYNAMIC_EVENTS: &str = "dynamic_events";
// Before Linux 5.0 there were only these two.
pub const KPROBE_EVENTS: &str = "kprobe_events";
pub const UPROBE_EVENTS: &str = "uprobe_events";

type ReadCheck = fn(&Path) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// A mounted tracefs, or a copy of one.
#[derive(Clone, Debug)]
pub struct Tracefs {
    folder: PathBuf,
    read_check: ReadCheck,
}

impl Tracefs {
    /// The running kernel's tracefs, wherever it is mounted.
    pub fn find() -> Result<Self> {
        let mounts = read_text(Path::new("/proc/mounts")).unwrap_or_default();
        let mounted = tracefs_mounts(&mounts);
        let mut first_denial = None;
        for folder in USUAL_FOLDERS.iter().chain(&mounted).map(Path::new) {
            match folder.join("events").metadata() {
                Ok(_) => return Ok(Self::new(folder)),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    first_denial.get_or_insert_with(|| Error::cannot_open(folder, error));
                }
                Err(_) => {}
            }
        }
        Err(match (first_denial, mounted.first()) {
            (Some(denial), _) => denial,
            (None, Some(folder)) => Error::LockedDown { folder: folder.into() },
            (None, None) => Error::NotMounted,
        })
    }

    /// The tracefs, or the copy of one, in `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        fs::read_dir(folder).map_err(|error| Error::cannot_open(folder, error))?;
        Ok(Self::new(folder))
    }

    fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), read_check: |_| Ok(()) }
    }

    /// Has `check` approve each list of probes, format file and log before it is read. A program can use
    /// this to make sure that a file in a copy of tracefs is not also its own output.
    pub fn with_read_check(self, check: ReadCheck) -> Self {
        Self { read_check: check, ..self }
    }

    /// The full path of one of its files.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    /// The text of one of its files.
    pub fn read(&self, name: impl AsRef<Path>) -> Result<String> {
        let path = self.path(name);
        (self.read_check)(&path).map_err(Error::ReadCheck)?;
        read_text(&path).map_err(|error| Error::cannot_open(&path, error))
    }

    /// Every probe, whoever made it.
    pub fn probes(&self) -> Result<Vec<ListedProbe>> {
        let mut probes = Vec::new();
        for name in self.event_files()? {
            probes.extend(self.read(name)?.lines().filter_map(ListedProbe::parse));
        }
        Ok(probes)
    }

    /// The names of the events that have probes.
    pub fn names_in_use(&self) -> Result<NamesInUse> {
        let probes = self.probes()?.into_iter();
        Ok(NamesInUse::new(probes.map(|probe| EventName { group: probe.group, event: probe.event })))
    }

    /// The files that together list every probe once.
    pub(crate) fn event_files(&self) -> Result<Vec<&'static str>> {
        // A file that cannot be examined counts as present, so that opening it reports the real cause.
        let is_present = |name: &&str| !matches!(self.path(name).try_exists(), Ok(false));
        if is_present(&DYNAMIC_EVENTS) {
            return Ok(vec![DYNAMIC_EVENTS]);
        }
        let older: Vec<_> = [KPROBE_EVENTS, UPROBE_EVENTS].into_iter().filter(is_present).collect();
        if older.is_empty() { Err(Error::NoEventFiles { folder: self.folder.clone() }) } else { Ok(older) }
    }
}

/// The folders in `mounts`, the text of `/proc/mounts`, that hold a tracefs.
fn tracefs_mounts(mounts: &str) -> Vec<&str> {
    let folder_of = |line| match str::split(line, ' ').collect::<Vec<_>>()[..] {
        [_device, folder, "tracefs", ..] => Some(folder),
        _ => None,
    };
    mounts.lines().filter_map(folder_of).collect()
}

/// Bytes that are not UTF-8 are replaced, since the path in a uprobe can hold any.
fn read_text(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (BufReader::new(File::open(path)?), Vec::new());
    // `header_page` and `header_event` answer only the first read, so that one has to be large.
    file.fill_buf()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{FakeTracefs, Files};

    #[test]
    fn mounts_are_chosen_by_their_type() {
        let mounts = "tracefs /a tmpfs rw 0 0\nnodev /b tracefs rw 0 0\n";
        assert_eq!(tracefs_mounts(mounts), ["/b"]);
    }

    #[test]
    fn each_probe_is_listed_once() {
        let (kprobes, uprobes) = ((KPROBE_EVENTS, "p:g/k f\n"), (UPROBE_EVENTS, "p:g/u /app:0x10\n"));
        let cases: [(Files<'_>, &[&str]); 3] = [
            (&[(DYNAMIC_EVENTS, "p:g/k f\np:g/u /app:0x10\n"), kprobes, uprobes], &["k", "u"]),
            (&[kprobes, uprobes], &["k", "u"]),
            (&[uprobes], &["u"]),
        ];
        for (files, expected) in cases {
            let probes = FakeTracefs::with(files).tracefs.probes().unwrap();
            assert_eq!(probes.iter().map(|probe| &probe.event).collect::<Vec<_>>(), expected);
        }
        assert!(matches!(FakeTracefs::with(&[]).tracefs.probes(), Err(Error::NoEventFiles { .. })));
    }

    #[test]
    fn a_read_check_can_refuse_a_file() {
        let fake = FakeTracefs::with(&[(DYNAMIC_EVENTS, "")]);
        let checked = fake.tracefs.clone().with_read_check(|_| Err("not this one".into()));
        assert_eq!(checked.probes().unwrap_err().to_string(), "not this one");
    }
}
