//! One trace, from adding its probes to removing them.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use probedex_live::{self as live, Instance, StackKind, Tracefs};
use probedex_query::Glob;

use crate::decoder::Decoder;
use crate::error::Result;
use crate::event::Item;
use crate::filter;
use crate::probes::{Probes, Role, SessionProbe};
use crate::site::TracedSite;
use crate::stacks::WaitingRoom;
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
    /// Whether each event gets its [`stack`](crate::Event::stack).
    pub stacks: bool,
    /// The KiB of each processor's buffer, if not the kernel's default.
    pub buffer_size: Option<u64>,
}

/// What a finished trace has to report.
#[derive(Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The records that were lost because a buffer was full. It is 0 if the caller stopped taking items before
    /// it came to the first of them.
    pub lost: u64,
    /// Whether an event can take several records, as one with a stack, an entry or a string does. Fewer events
    /// than `lost` may then be missing.
    pub has_extra_records: bool,
    /// The events that the kernel dropped because their strings made them larger than a page. They cannot be
    /// told from the lost ones, so if there are any of those, this is 0.
    pub too_large: u64,
    /// The positions of the sites whose kprobe missed hits, and how many. The kernel counts them for all
    /// processes, whatever the subject.
    pub missed: Vec<(usize, u64)>,
    /// The returns whose entry was not seen, since it came before the trace or was lost.
    pub unpaired: u64,
    /// The hits that were left out because their condition could not be read. The kernel's filter may have
    /// left out more.
    pub undecided: u64,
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
    stacks: Option<Stacks>,
    /// A gap that has to wait for the events before it.
    gap: Option<u64>,
    /// `None` once it has been started.
    subject: Option<Subject>,
    running: Running,
    duration: Option<Duration>,
    deadline: Option<Instant>,
    stage: Stage,
    is_stopped: bool,
    /// Whether the items so far have come to a gap or to the end.
    may_lack_events: bool,
}

struct Stacks {
    waiting: WaitingRoom,
    /// For each probe, the ID of the records that have its stacks.
    ids: Vec<u16>,
}

impl Stacks {
    fn record(instance: &Instance<'_>, probes: &Probes<'_>) -> Result<Self> {
        let mut stacks = Self { waiting: WaitingRoom::default(), ids: vec![0; probes.list.len()] };
        for kind in [StackKind::Kernel, StackKind::User] {
            if probes.list.iter().any(|probe| probe.stack_kind() == kind) {
                let layout = instance.record_stacks(kind)?;
                stacks.waiting.expect(&layout, instance.word_size())?;
                let of_kind =
                    stacks.ids.iter_mut().zip(&probes.list).filter(|(_, probe)| probe.stack_kind() == kind);
                of_kind.for_each(|(id, _)| *id = layout.id);
            }
        }
        Ok(stacks)
    }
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
    pub fn prepare(tracefs: &'a Tracefs, sites: &'a [TracedSite<'a>], settings: Settings) -> Result<Self> {
        let Settings { subject, comm, duration, stacks, buffer_size } = settings;
        let probes = Probes::new(sites, stacks)?;
        let mut instance =
            Instance::create(tracefs, probes.list.iter().map(|probe| probe.definition.clone()))?;
        if let Some(kibibytes) = buffer_size {
            instance.set_buffer_size(kibibytes)?;
        }
        let threads = filter::without_threads(&subject.select(&mut instance)?);
        let name = comm.as_ref().and_then(filter::comm_like);
        for (number, probe) in probes.list.iter().enumerate() {
            // A call such as `execve` returns under another name than it began with.
            let name = if let Role::Entry = probe.role { &None } else { &name };
            if let Some(filter) = filter::all_of([&threads, name, &probe.filter]) {
                instance.set_filter(number, &filter)?;
            }
        }
        Ok(Self {
            stacks: stacks.then(|| Stacks::record(&instance, &probes)).transpose()?,
            gap: None,
            decoder: Decoder::new(&instance, sites, probes, comm)?,
            instance,
            subject: Some(subject),
            running: Running::Everything,
            duration,
            deadline: None,
            stage: Stage::Giving,
            is_stopped: false,
            may_lack_events: false,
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
        loop {
            if let Some(waiting) = self.stacks.as_mut().and_then(|stacks| stacks.waiting.next_ready()) {
                if self.decoder.decode(waiting.record(), Some(waiting.addresses()))? {
                    break;
                }
                continue;
            } else if let Some(until) = self.gap.take() {
                self.decoder.note_gap(until);
                return Ok(Some(Item::Gap { until }));
            }
            match (self.instance.next_item(), &mut self.stacks) {
                (Some(live::Item::Record(record)), None) => {
                    if self.decoder.decode(record, None)? {
                        break;
                    }
                }
                (Some(live::Item::Record(record)), Some(Stacks { waiting, ids })) => {
                    waiting.add(record, |bytes| self.decoder.probe_of(bytes).map(|number| ids[number]));
                }
                (Some(live::Item::Gap { until }), stacks) => {
                    (self.gap, self.may_lack_events) = (Some(until), true);
                    stacks.iter_mut().for_each(|stacks| stacks.waiting.give_up());
                }
                (None, _) if self.stage != Stage::GivingLast => {
                    self.stage = Stage::Paused;
                    return Ok(Some(Item::Pause));
                }
                (None, Some(stacks)) if !stacks.waiting.is_empty() => stacks.waiting.give_up(),
                (None, _) => {
                    self.may_lack_events = true;
                    return Ok(None);
                }
            }
        }
        Ok(Some(Item::Event(&self.decoder.event)))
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
        let lost = if self.may_lack_events { self.instance.lost_records()? } else { 0 };
        let is_site = |probe: &SessionProbe| matches!(probe.role, Role::Site { .. });
        let (probes, mut missed) = (&self.decoder.probes().list, self.instance.missed_hits()?);
        let has_extra_records = self.stacks.is_some() || !probes.iter().all(is_site);
        // A miss at an entry is also one of the return probe, which starts its work there.
        missed.retain(|&(number, _)| is_site(&probes[number]));
        let too_large = if lost == 0 { self.decoder.only_witnessed() } else { 0 };
        let (status, Decoder { unpaired, undecided, .. }) = (self.running.status(), self.decoder);
        self.instance.remove()?;
        Ok(Summary {
            lost,
            has_extra_records,
            too_large,
            missed,
            unpaired,
            undecided,
            status,
            survivor: self.running.end(),
        })
    }
}
