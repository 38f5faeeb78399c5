//! Keeping each event until the record with its stack has come.
//!
//! That is usually the very next one. But other processors write records in between, and so can an interrupt,
//! and a task that hit a uprobe can be preempted between the two.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use probedex_live::{EventLayout, Field, Record};

use crate::error::Result;
use crate::record::{IN_INTERRUPT, field_named};

/// An event whose stack has not come after this long, or after this many others, goes on without one.
const PATIENCE: Duration = Duration::from_millis(500);
const MOST_WAITING: usize = 1 << 14;

/// A thread, or an interrupt that has arrived in one. Its records follow one another.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Context {
    pid: u64,
    interrupt: u8,
    /// Each processor has an idle task of its own, though all of them have the PID 0.
    idle_cpu: Option<u32>,
}

impl Context {
    fn of(Record { cpu, bytes, .. }: Record<'_>) -> Option<Self> {
        let (pid, flags) = (Field::PID.number(bytes)?, Field::FLAGS.number(bytes)? as u8);
        Some(Self { pid, interrupt: flags & IN_INTERRUPT, idle_cpu: (pid == 0).then_some(cpu) })
    }
}

/// A copy of a record.
pub struct Waiting {
    time: u64,
    cpu: u32,
    bytes: Vec<u8>,
    context: Context,
    since: Instant,
    /// `None` until it has come, or is known not to.
    addresses: Option<Vec<u64>>,
}

impl Waiting {
    pub fn record(&self) -> Record<'_> {
        Record { time: self.time, cpu: self.cpu, bytes: &self.bytes }
    }

    pub fn addresses(&self) -> &[u64] {
        self.addresses.as_deref().unwrap_or_default()
    }
}

/// The layout of the records of one kind of stack.
struct StackLayout {
    id: u16,
    first: Field,
    /// The kernel's stacks state their length. A program's end with zeros.
    count: Option<Field>,
}

#[derive(Default)]
pub struct WaitingRoom {
    layouts: Vec<StackLayout>,
    queue: VecDeque<Waiting>,
}

impl WaitingRoom {
    /// Takes the records of `layout` for stacks.
    pub fn expect(&mut self, layout: &EventLayout, word_size: usize) -> Result<()> {
        let first = Field { size: word_size, ..field_named(layout, "caller")? };
        self.layouts.push(StackLayout { id: layout.id, first, count: layout.field("size") });
        Ok(())
    }

    /// Adds the record of an event or of a stack. `wanted_stack` gives the ID of the stack that an event needs.
    pub fn add(&mut self, record: Record<'_>, wanted_stack: impl Fn(&[u8]) -> Option<u16>) {
        let Some(context) = Context::of(record) else { return };
        let id = Field::EVENT_ID.number(record.bytes).map(|id| id as u16);
        let latest = self.queue.iter_mut().rev().find(|event| event.context == context);
        match self.layouts.iter().find(|layout| Some(layout.id) == id) {
            Some(layout) => {
                if let Some(event) = latest.filter(|event| wanted_stack(&event.bytes) == id) {
                    event.addresses.get_or_insert_with(|| layout.addresses(record.bytes));
                }
            }
            None => {
                if let Some(earlier) = latest {
                    earlier.addresses.get_or_insert_default();
                }
                let Record { time, cpu, bytes } = record;
                let addresses = wanted_stack(bytes).is_none().then(Vec::new);
                let since = Instant::now();
                self.queue.push_back(Waiting { time, cpu, bytes: bytes.into(), context, since, addresses });
            }
        }
    }

    /// No stack will come for the events that are here now.
    pub fn give_up(&mut self) {
        for event in &mut self.queue {
            event.addresses.get_or_insert_default();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// The oldest event, if it need not wait any longer.
    pub fn next_ready(&mut self) -> Option<Waiting> {
        let first = self.queue.front()?;
        let is_ready =
            first.addresses.is_some() || self.queue.len() > MOST_WAITING || first.since.elapsed() > PATIENCE;
        if is_ready { self.queue.pop_front() } else { None }
    }
}

impl StackLayout {
    fn addresses(&self, record: &[u8]) -> Vec<u64> {
        let count =
            self.count.and_then(|count| count.number(record)).map_or(usize::MAX, |count| count as usize);
        let word =
            |position: usize| Field { offset: self.first.offset + position * self.first.size, ..self.first };
        (0..count)
            .map_while(|position| word(position).number(record).filter(|&address| address != 0))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STACK: u16 = 4;

    #[test]
    fn each_event_gets_the_stack_of_its_own_thread_and_keeps_its_turn() {
        let layout = StackLayout { id: STACK, first: Field { offset: 8, size: 8 }, count: None };
        let mut room = WaitingRoom { layouts: vec![layout], queue: VecDeque::new() };
        let mut found = Vec::new();
        // The stack of thread 3's first event never comes.
        let records =
            [(9, 1, 0), (9, 2, 0), (STACK, 2, 22), (9, 3, 0), (STACK, 1, 11), (9, 3, 0), (STACK, 3, 33)];
        for (time, (id, pid, address)) in (0..).zip(records) {
            let bytes =
                [&id.to_ne_bytes()[..], &[0; 2], &u32::to_ne_bytes(pid), &u64::to_ne_bytes(address)].concat();
            room.add(Record { time, cpu: 0, bytes: &bytes }, |_| Some(STACK));
            found.extend(
                std::iter::from_fn(|| room.next_ready())
                    .map(|event| (event.time, event.addresses().to_vec())),
            );
        }
        assert_eq!(found, [(0, vec![11]), (1, vec![22]), (3, vec![]), (5, vec![33])]);
    }
}
