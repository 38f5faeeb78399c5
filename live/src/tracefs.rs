//! Finding tracefs, and reading and appending to its files of events.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use probedex_query::ProbeKind;

use super::event::Listed;
use super::refusal::{self, LOCKDOWN};

const USUAL_FOLDERS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
const ALL_EVENTS: &str = "dynamic_events";
/// Before Linux 5.0 there were only these.
const KERNEL_EVENTS: &str = "kprobe_events";
const PROGRAM_EVENTS: &str = "uprobe_events";

/// A mounted tracefs, or a copy of one.
pub struct Tracefs(PathBuf);

impl Tracefs {
    /// The folder that was `named`, or else the running kernel's.
    pub fn find(named: Option<&Path>) -> Result<Self> {
        if let Some(folder) = named {
            fs::read_dir(folder).map_err(|error| refusal::of_file(folder, &error))?;
            return Ok(Self(folder.into()));
        }
        let mounts = read_text(Path::new("/proc/mounts")).unwrap_or_default();
        let mounted: Vec<&str> = mounts
            .lines()
            .filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
                [_, folder, "tracefs", ..] => Some(folder),
                _ => None,
            })
            .collect();
        let mut closed = None;
        for folder in USUAL_FOLDERS.iter().chain(&mounted).map(Path::new) {
            match folder.join("events").metadata() {
                Ok(_) => return Ok(Self(folder.into())),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    closed.get_or_insert_with(|| refusal::of_file(folder, &error));
                }
                Err(_) => {}
            }
        }
        Err(closed.unwrap_or_else(|| match mounted.first() {
            // A kernel that is locked down from boot creates none of the files.
            Some(folder) => anyhow!("the tracefs at {folder} is empty, which it is when {LOCKDOWN}"),
            None => anyhow!(
                "tracefs is not mounted; run `mount -t tracefs tracefs {}`, or name its folder with --tracefs DIR",
                USUAL_FOLDERS[0]
            ),
        }))
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Result<String> {
        let path = self.path(name);
        crate::overwrite::check_input(&path)?;
        read_text(&path).map_err(|error| refusal::of_file(&path, &error))
    }

    /// The files that together list every probe once.
    fn event_files(&self) -> Result<Vec<&'static str>> {
        let existing = |names: &[&'static str]| {
            let is_missing = |name: &&str| matches!(self.path(name).try_exists(), Ok(false));
            Some(names.iter().copied().filter(|name| !is_missing(name)).collect::<Vec<_>>())
                .filter(|found| !found.is_empty())
        };
        existing(&[ALL_EVENTS]).or_else(|| existing(&[KERNEL_EVENTS, PROGRAM_EVENTS])).ok_or_else(|| {
            anyhow!(
                "{} has no {ALL_EVENTS}, {KERNEL_EVENTS} or {PROGRAM_EVENTS}; it has to be the top of a tracefs, on a kernel with CONFIG_KPROBE_EVENTS or CONFIG_UPROBE_EVENTS",
                self.0.display()
            )
        })
    }

    /// Every probe, whoever made it.
    pub fn probes(&self) -> Result<Vec<Listed>> {
        let mut probes = Vec::new();
        for name in self.event_files()? {
            probes.extend(self.read(name)?.lines().filter_map(Listed::parse));
        }
        Ok(probes)
    }

    /// Opens the files of events, and waits until no other probedex is changing them: two that both
    /// found a name free would end up sharing the event.
    pub fn writer(&self) -> Result<Writer> {
        let open = |name| {
            let path = self.path(name);
            // Truncating it would delete everyone's events.
            let file = File::options().append(true).open(&path).and_then(|file| file.lock().map(|()| file));
            Ok((name, file.map_err(|error| refusal::of_file(&path, &error))?))
        };
        self.event_files()?.into_iter().map(open).collect::<Result<_>>().map(Writer)
    }
}

/// The files of events, open for appending.
pub struct Writer(Vec<(&'static str, File)>);

impl Writer {
    fn file(&self, kind: ProbeKind) -> Option<&File> {
        let older = if kind == ProbeKind::Uprobe { PROGRAM_EVENTS } else { KERNEL_EVENTS };
        self.0.iter().find(|(name, _)| [ALL_EVENTS, older].contains(name)).map(|(_, file)| file)
    }

    pub fn expect_support(&self, kind: ProbeKind) -> Result<()> {
        if self.file(kind).is_none() {
            let option =
                if kind == ProbeKind::Uprobe { "CONFIG_UPROBE_EVENTS" } else { "CONFIG_KPROBE_EVENTS" };
            bail!("this kernel was built without {option}, so it takes no such probe");
        }
        Ok(())
    }

    /// Each write is a command of its own, so `line` and its end go in one.
    pub fn send(&self, kind: ProbeKind, line: &str) -> io::Result<()> {
        self.file(kind).ok_or(ErrorKind::Unsupported)?.write_all([line, "\n"].concat().as_bytes())
    }

    /// Removes an event with all its probes.
    pub fn remove(&self, kind: ProbeKind, group: &str, event: &str) -> io::Result<()> {
        self.send(kind, &format!("-:{group}/{event}"))
    }
}

/// A program's path can hold any bytes.
fn read_text(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (BufReader::new(File::open(path)?), Vec::new());
    // The header files answer only the first read, so that one has to be large.
    file.fill_buf()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
