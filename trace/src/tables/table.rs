//! Which parts of an event a tally counts by.

use probedex_query::Datum;

use super::tally::Tally;
use crate::event::Event;
use crate::site::TracedSite;
use crate::stacks::Frame;

/// Something that an event has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Key {
    /// One of its [`columns`](Event::columns).
    Column(usize),
    /// The thread's ID.
    Pid,
    /// The processor.
    Cpu,
    /// The name of the site's function.
    Function,
    /// The name of the function that called it. The session has to record stacks.
    Caller,
}

/// What a histogram is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// A value of the event.
    Value(Key),
    /// Its [`latency`](Event::latency).
    Latency,
}

/// A way to sum events up.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Table {
    /// Events are counted together if these are the same.
    pub keys: Vec<Key>,
    /// Whether their stacks have to be the same too.
    pub by_stack: bool,
    /// What to make a histogram of, for each group.
    pub measure: Option<Measure>,
    /// The counts so far.
    pub tally: Tally,
    /// Reused for each event.
    found: Vec<Datum>,
}

impl Key {
    fn of(self, event: &Event, site: &TracedSite<'_>) -> Datum {
        let name = |frame: Option<&Frame>| match frame {
            Some(Frame { function: Some(name), .. }) => Datum::Function(0, name.clone()),
            Some(&Frame { address: Some(address), .. }) => Datum::Pointer(address),
            _ => Datum::Unknown,
        };
        match self {
            Self::Column(position) => event.columns.get(position).cloned().unwrap_or(Datum::Unknown),
            Self::Pid => Datum::Integer(event.pid.into()),
            Self::Cpu => Datum::Integer(event.cpu.into()),
            Self::Function => name(site.frames.first()),
            Self::Caller => name(event.stack.as_ref().and_then(|stack| stack.frames.get(1))),
        }
    }
}

impl Table {
    /// Counts `event`, whose site is `site`.
    pub fn add(&mut self, event: &Event, site: &TracedSite<'_>) {
        let measure = match (self.measure, event.latency) {
            (None, _) => None,
            (Some(Measure::Value(key)), _) => Some(key.of(event, site)),
            (Some(Measure::Latency), Some(nanoseconds)) => Some(Datum::Integer(nanoseconds.into())),
            // The session counts these.
            (Some(Measure::Latency), None) => return,
        };
        self.found.clear();
        self.found.extend(self.keys.iter().map(|key| key.of(event, site)));
        self.tally.add(&self.found, event.stack.as_ref().filter(|_| self.by_stack), measure.as_ref());
    }
}
