//! One trace, from adding its probes to removing them.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use probedex_live::{self as live, Instance, Tracefs};
use probedex_query::Glob;

use crate::decoder::Decoder;
use crate::error::Result;
use crate::event::Item;
use crate::filter;
use crate::site::TracedSite;
use crate::subject::{Running, Subject};

/// The longest that an idle session goes without looking whether its subject has ended.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

/// How to run a trace.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Whose hits to record.
    pub subject: Subject,
    /// Of those, only the hits in threads whose name matches.
    pub comm: Option<Glob>,
    /// When to stop, counted from the start.
    pub duration: Option<Duration>,
    /// The KiB of each processor's buffer, if not the kernel's default.
    pub buffer_size: Option<u64>,
}

/// What a finished trace has to report.
#[derive(Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The records that were lost because a buffer was full.
    pub lost: u64,
    /// The positions of the sites whose kprobe missed hits, and how many. The kernel counts them for all
    /// processes, whatever the subject.
    pub missed: Vec<(usize, u64)>,
    /// How the command ended, if it did so before the trace.
    pub status: Option<ExitStatus>,
    /// The PID of a command that was asked to end with the trace, and did not.
    pub survivor: Option<u32>,
}

/// A trace. Dropping it removes all that it has added to the kernel, and ends its command.
///
/// It installs no signal handler. A program that catches a signal calls [`stop`](Self::stop) at the next
/// [`Item::Pause`].
pub struct Session<'a> {
    instance: Instance<'a>,
    decoder: Decoder<'a>,
    /// `None` once it has been started.
    subject: Option<Subject>,
    running: Running,
    duration: Option<Duration>,
    deadline: Option<Instant>,
    stage: Stage,
    is_stopped: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Giving out the records of the last read.
    Giving,
    Paused,
    /// Giving out those of the read that emptied the buffers for good.
    GivingLast,
}

impl<'a> Session<'a> {
    /// Adds the probes of `sites`, but does not arm them yet.
    ///
    /// Check first, with [`probedex_live::builds`], that they were made for the code that runs.
    pub fn prepare(tracefs: &'a Tracefs, sites: &'a [TracedSite], settings: Settings) -> Result<Self> {
        let Settings { subject, comm, duration, buffer_size } = settings;
        let mut instance = Instance::create(tracefs, sites.iter().map(|site| site.definition.clone()))?;
        if let Some(kibibytes) = buffer_size {
            instance.set_buffer_size(kibibytes)?;
        }
        let threads = filter::without_threads(&subject.select(&mut instance)?);
        if let Some(filter) = filter::all_of([&threads, &comm.as_ref().and_then(filter::comm_like)]) {
            (0..sites.len()).try_for_each(|number| instance.set_filter(number, &filter))?;
        }
        Ok(Self {
            decoder: Decoder::new(&instance, sites, comm)?,
            instance,
            subject: Some(subject),
            running: Running::Everything,
            duration,
            deadline: None,
            stage: Stage::Giving,
            is_stopped: false,
        })
    }

    /// How many traces that had been killed were cleaned up to make way for this one.
    pub fn abandoned(&self) -> usize {
        self.instance.abandoned()
    }

    /// Arms the probes, and starts any command.
    pub fn start(&mut self) -> Result<()> {
        if let Some(subject) = self.subject.take() {
            self.running = subject.start(&mut self.instance)?;
            self.deadline = self.duration.and_then(|duration| Instant::now().checked_add(duration));
        }
        Ok(())
    }

    /// Stops recording. [`next_item`](Self::next_item) still gives what has been recorded.
    pub fn stop(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_stopped, true) {
            self.instance.stop()?;
        }
        Ok(())
    }

    /// The next item in time order, for which it may wait a moment, or `None` at the end of the trace.
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>> {
        if self.stage == Stage::Paused {
            self.read_more()?;
        }
        while let Some(item) = self.instance.next_item() {
            match item {
                live::Item::Gap { until } => return Ok(Some(Item::Gap { until })),
                live::Item::Record(record) => {
                    if self.decoder.decode(record).is_some() {
                        return Ok(Some(Item::Event(&self.decoder.event)));
                    }
                }
            }
        }
        if self.stage == Stage::GivingLast {
            return Ok(None);
        }
        self.stage = Stage::Paused;
        Ok(Some(Item::Pause))
    }

    fn read_more(&mut self) -> Result<()> {
        let time_left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        if !self.is_stopped {
            self.instance.wait(self.deadline.map_or(LONGEST_WAIT, time_left).min(LONGEST_WAIT));
            if self.deadline.map(time_left) == Some(Duration::ZERO) || self.running.has_ended() {
                self.stop()?;
            }
        }
        self.instance.read()?;
        let is_last = self.is_stopped && !self.instance.is_behind();
        self.stage = if is_last { Stage::GivingLast } else { Stage::Giving };
        Ok(())
    }

    /// Removes the probes and ends the command, as dropping the session does, and reports on the trace.
    pub fn finish(mut self) -> Result<Summary> {
        self.stop()?;
        let (lost, missed) = (self.instance.lost_records()?, self.instance.missed_hits()?);
        let status = self.running.status();
        self.instance.remove()?;
        Ok(Summary { lost, missed, status, survivor: self.running.end() })
    }
}
