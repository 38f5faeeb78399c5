//! A tracing instance of one's own, with events that exist only for it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use probedex_query::Definition;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;

use crate::error::{Error, Result};
use crate::fields::{EventLayout, Field};
use crate::guard::EventGuard;
use crate::leftovers;
use crate::removal::Remover;
use crate::ring::{Item, Merger, PageLayout, SETTLING_TIME};
use crate::tracefs::Tracefs;

/// Which stack the kernel records after each event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackKind {
    /// The kernel's own.
    Kernel,
    /// That of the program, by its frame pointers.
    User,
}

/// A ring buffer for each processor, and one event for each probe. The events are numbered from 0.
///
/// The top instance and everyone else's events stay as they are, and any number of instances can exist at
/// once. Dropping it removes it all. If the process is killed instead, the next one to be made does that.
pub struct Instance<'a> {
    tracefs: &'a Tracefs,
    /// Of the instance, and of the group of its events.
    name: String,
    folder: PathBuf,
    /// Empty once the instance is removed.
    buffers: Merger<File>,
    layout: PageLayout,
    is_recording: bool,
    is_removed: bool,
    abandoned: usize,
}

impl<'a> Instance<'a> {
    /// Adds an event for each of `definitions`, whatever group and name they have. Nothing is recorded yet.
    ///
    /// Check first, with [`builds`](crate::builds), that the definitions were made for the code that runs.
    pub fn create(tracefs: &'a Tracefs, definitions: impl IntoIterator<Item = Definition>) -> Result<Self> {
        let abandoned = leftovers::remove_abandoned(tracefs)?;
        let ring = tracefs.ring_buffer()?;
        let layout = PageLayout { word_size: ring.word_size.into(), page_size: ring.page_size as usize };

        let mut guard = EventGuard::new(tracefs)?;
        // A process in another PID namespace can have the same number.
        let mut number = u64::from(std::process::id());
        let (name, folder) = loop {
            let name = leftovers::trace_name(number);
            let folder = tracefs.path("instances").join(&name);
            if !folder.exists() && !tracefs.path("events").join(&name).exists() {
                break (name, folder);
            }
            number += 1;
        };
        // The events come first. Before Linux 5.16, one that is added later ignores the instance's list of PIDs.
        for (number, mut definition) in definitions.into_iter().enumerate() {
            (definition.group, definition.event) = (name.as_str().into(), event_name(&name, number).into());
            guard.add(&definition)?;
        }
        fs::create_dir(&folder)
            .map_err(|cause| Error::CannotMakeInstance { folder: folder.clone(), cause })?;
        let files = open_buffers(&folder).inspect_err(|_| drop(fs::remove_dir(&folder)))?;
        guard.keep();

        let buffers = Merger::new(layout, files);
        let instance = Self {
            tracefs,
            name,
            folder,
            buffers,
            layout,
            is_recording: false,
            is_removed: false,
            abandoned,
        };
        instance.set_defaults()?;
        Ok(instance)
    }

    /// A new instance copies the options of the top one, so each that matters is set.
    fn set_defaults(&self) -> Result<()> {
        self.write("tracing_on", "0")?;
        // The default clock is not comparable between processors.
        self.write("trace_clock", "mono")?;
        // Only when the oldest records give way does the kernel mark where some are missing.
        self.write("options/overwrite", "1")?;
        self.write("options/markers", "1")?;
        for file in ["options/stacktrace", "options/userstacktrace", "options/block", "buffer_percent"] {
            if self.folder.join(file).exists() {
                self.write(file, "0")?;
            }
        }
        Ok(())
    }

    fn write(&self, file: &str, text: &str) -> Result<()> {
        let path = self.folder.join(file);
        // The kernel takes a long list of PIDs in parts. Enabling a uprobe can fail with `EINTR`, but only if perf has it.
        let written =
            File::options().append(true).open(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|cause| Error::CannotWrite { path, text: text.into(), cause })
    }

    /// How many traces that had been killed were cleaned up to make way for this one.
    pub fn abandoned(&self) -> usize {
        self.abandoned
    }

    /// The bytes of the kernel's `long`.
    pub fn word_size(&self) -> usize {
        self.layout.word_size
    }

    /// The layout of the records of event `number`.
    pub fn layout(&self, number: usize) -> Result<EventLayout> {
        self.layout_of(&format!("{}/{}", self.name, event_name(&self.name, number)))
    }

    fn layout_of(&self, event: &str) -> Result<EventLayout> {
        let path = self.tracefs.path(format!("events/{event}/format"));
        EventLayout::parse(&self.tracefs.read(&path)?).ok_or(Error::BadFormat { path })
    }

    /// Records only those hits of event `number` that pass `filter`, which is in the kernel's syntax.
    pub fn set_filter(&self, number: usize, filter: &str) -> Result<()> {
        self.write(&format!("events/{}/{}/filter", self.name, event_name(&self.name, number)), filter)
    }

    /// Gives each processor's buffer this many KiB.
    pub fn set_buffer_size(&self, kibibytes: u64) -> Result<()> {
        self.write("buffer_size_kb", &kibibytes.to_string())
    }

    /// Has a record with a stack follow each event, and returns the layout of those records.
    pub fn record_stacks(&self, kind: StackKind) -> Result<EventLayout> {
        let (option, event) = match kind {
            StackKind::Kernel => ("options/stacktrace", "ftrace/kernel_stack"),
            StackKind::User => ("options/userstacktrace", "ftrace/user_stack"),
        };
        self.write(option, "1")?;
        self.layout_of(event)
    }

    /// Records only these threads, those of earlier calls, and the threads and processes that they start.
    pub fn follow(&self, threads: &[u32]) -> Result<()> {
        self.write("options/event-fork", "1")?;
        self.write("set_event_pid", &threads.iter().map(|thread| format!("{thread}\n")).collect::<String>())
    }

    /// The ID that records have for the calling thread, which in a container is not the one that it knows
    /// itself by. It writes a record to find out, so call it before [`start`](Self::start).
    pub fn own_thread_id(&mut self) -> Result<u32> {
        self.write("tracing_on", "1")?;
        self.write("trace_marker", "who am I?")?;
        self.write("tracing_on", "0")?;
        self.read()?;
        let mut thread = None;
        while let Some(item) = self.next_item() {
            if let Item::Record(record) = item {
                thread = Field::PID.number(record.bytes);
            }
        }
        thread.map(|id| id as u32).ok_or(Error::NothingRecorded)
    }

    /// Arms the probes, and then starts to record them all at the same moment.
    pub fn start(&mut self) -> Result<()> {
        self.write(&format!("events/{}/enable", self.name), "1")?;
        self.is_recording = true;
        self.write("tracing_on", "1")
    }

    /// Stops recording. What is in the buffers can still be read.
    pub fn stop(&mut self) -> Result<()> {
        self.is_recording = false;
        self.write("tracing_on", "0")
    }

    /// Takes records from the kernel, for [`next_item`](Self::next_item). It does not wait for any.
    pub fn read(&mut self) -> Result<()> {
        let read = self.buffers.fill(self.is_recording, Instant::now);
        read.map_err(|cause| Error::CannotReadBuffers { folder: self.folder.clone(), cause })
    }

    /// The next item in time order, or `None` if it takes another [`read`](Self::read) to know it.
    #[inline]
    pub fn next_item(&mut self) -> Option<Item<'_>> {
        self.buffers.next_item()
    }

    /// Whether the last [`read`](Self::read) left records in the kernel.
    pub fn is_behind(&self) -> bool {
        self.buffers.is_behind()
    }

    /// Sleeps until it is worth reading again, a signal comes, or `limit` is over.
    pub fn wait(&self, limit: Duration) {
        if self.is_behind() {
            return;
        }
        // To be woken for each record would cost the traced code an interrupt each time.
        std::thread::sleep(limit.min(SETTLING_TIME / 2));
        if self.buffers.is_empty() {
            let mut files: Vec<_> =
                self.buffers.sources().map(|(_, file)| PollFd::new(file, PollFlags::IN)).collect();
            // Whatever ends the wait, the caller looks for itself what there is to do.
            let _ = poll(&mut files, Timespec::try_from(limit).ok().as_ref());
        }
    }

    /// How many records were lost because a buffer was full.
    pub fn lost_records(&self) -> Result<u64> {
        let mut lost = 0;
        for (cpu, _) in self.buffers.sources() {
            let statistics = self.tracefs.read(self.folder.join(format!("per_cpu/cpu{cpu}/stats")))?;
            let counts = statistics.lines().filter_map(|line| line.split_once(": "));
            let losses =
                counts.filter(|(name, _)| ["overrun", "commit overrun", "dropped events"].contains(name));
            lost += losses.filter_map(|(_, count)| count.trim().parse::<u64>().ok()).sum::<u64>();
        }
        Ok(lost)
    }

    /// The events whose kprobe has missed hits, in any process, and how many. It misses a hit while another
    /// kprobe is at work on the same processor, and a return when it has no slot left for the call.
    pub fn missed_hits(&self) -> Result<Vec<(usize, u64)>> {
        if !self.tracefs.path("kprobe_profile").exists() {
            return Ok(Vec::new());
        }
        let missed = |line: &str| {
            let [event, _hits, missed] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
            let number = event.strip_prefix(&self.name)?.strip_prefix('_')?.parse().ok()?;
            Some((number, missed.parse().ok().filter(|&count| count > 0)?))
        };
        Ok(self.tracefs.read("kprobe_profile")?.lines().filter_map(missed).collect())
    }

    /// Removes the instance and its events, as dropping it does, and reports a failure.
    pub fn remove(mut self) -> Result<()> {
        self.remove_once()
    }

    fn remove_once(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_removed, true) {
            return Ok(());
        }
        // If another program has a file of the instance open, this at least disarms the probes.
        let _ = self.write(&format!("events/{}/enable", self.name), "0");
        let remover = Remover::new(self.tracefs)?;
        self.buffers = Merger::new(self.layout, Vec::new());
        leftovers::remove(self.tracefs, &remover, &self.name)
    }
}

impl Drop for Instance<'_> {
    fn drop(&mut self) {
        // A caller who wants to hear of failures calls `remove`.
        let _ = self.remove_once();
    }
}

/// `kprobe_profile` does not show groups, and a name is in use whichever group has it. So each event has
/// the name of its trace in its own.
fn event_name(trace: &str, number: usize) -> String {
    format!("{trace}_{number}")
}

fn open_buffers(instance: &Path) -> Result<Vec<(u32, File)>> {
    let (parent, mut buffers) = (instance.join("per_cpu"), Vec::new());
    let entries = parent.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    for entry in entries.map_err(|error| Error::cannot_open(&parent, error))? {
        let Some(cpu) = entry.file_name().to_str().and_then(|name| name.strip_prefix("cpu")?.parse().ok())
        else {
            continue;
        };
        let path = entry.path().join("trace_pipe_raw");
        let file = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(&path);
        buffers.push((cpu, file.map_err(|error| Error::cannot_open(&path, error))?));
    }
    Ok(buffers)
}
