//! From the kernel's records to events.

use std::sync::Arc;

use foldhash::HashMap;
use probedex_live::{Field, Instance, Record};
use probedex_query::{Datum, Glob, Hit};

use crate::calls::{CallKey, OpenCalls};
use crate::code::{LoadBias, RunningCode};
use crate::comm::Comm;
use crate::error::Result;
use crate::event::Event;
use crate::probes::{Probes, Role};
use crate::record::Slots;
use crate::site::{TracedSite, Wanted};
use crate::stacks::{CallStack, Start, Unwinding};
use crate::subject::STARTER;

/// The record of a call's entry, kept for its return.
struct Entry {
    bytes: Vec<u8>,
    stack: Vec<u64>,
}

/// One record, as the query's recipes read it.
#[derive(Clone, Copy)]
struct View<'v> {
    slots: &'v Slots,
    bytes: &'v [u8],
    code: &'v RunningCode<'v>,
    /// The record of the entry, and the first of its fields that are kept for this one.
    entry: Option<(&'v View<'v>, usize)>,
}

impl Hit for View<'_> {
    fn number(&self, field: usize) -> Option<u64> {
        self.slots.number(self.bytes, field)
    }

    fn is_fault(&self, field: usize) -> bool {
        self.string(field, 0).is_none()
    }

    fn probe_address(&self) -> Option<u64> {
        self.slots.address.number(self.bytes)
    }

    fn symbol_address(&self, name: &str) -> Option<u64> {
        self.code.address_of(name)
    }

    fn entry_number(&self, field: usize) -> Option<u64> {
        self.entry.and_then(|(entry, first)| entry.number(first + field))
    }

    fn bytes(&self, field: usize) -> Option<&[u8]> {
        self.slots.bytes(self.bytes, field)
    }

    fn string(&self, field: usize, element: usize) -> Option<&[u8]> {
        self.slots.string(self.bytes, field, element)
    }
}

impl View<'_> {
    fn read(&self, wanted: &Wanted, bias: LoadBias) -> Datum {
        // If the index cannot be read, the pointer is still shown.
        let names = |address| self.code.function_at(address, bias).ok().flatten();
        match (wanted.is_at_entry, self.entry) {
            (false, _) => wanted.value.datum(self, &names),
            (true, Some((entry, _))) => wanted.value.datum(entry, &names),
            (true, None) => Datum::Unknown,
        }
    }
}

pub struct Decoder<'a> {
    sites: &'a [TracedSite<'a>],
    probes: Probes<'a>,
    slots: Vec<Slots>,
    /// The number of each probe, by the ID of its event.
    numbers: HashMap<u16, usize>,
    comm: Option<Glob>,
    word_size: u64,
    calls: OpenCalls<Entry>,
    /// For each site, its records less those of any witness.
    unwitnessed: Vec<i64>,
    /// The latest event.
    pub event: Event,
    /// The returns whose entry was not seen.
    pub unpaired: u64,
    /// The hits whose condition could not be read.
    pub undecided: u64,
}

impl<'a> Decoder<'a> {
    pub fn new(
        instance: &Instance<'_>,
        sites: &'a [TracedSite<'a>],
        probes: Probes<'a>,
        comm: Option<Glob>,
    ) -> Result<Self> {
        let (mut slots, mut numbers) = (Vec::new(), HashMap::default());
        for (number, probe) in probes.list.iter().enumerate() {
            let layout = instance.layout(number)?;
            slots.push(Slots::new(&probe.definition, probe.asked, &layout)?);
            numbers.insert(layout.id, number);
        }
        let (word_size, (calls, event, unpaired, undecided)) =
            (instance.word_size() as u64, Default::default());
        let unwitnessed = vec![0; sites.len()];
        Ok(Self {
            sites,
            probes,
            slots,
            unwitnessed,
            numbers,
            comm,
            word_size,
            calls,
            event,
            unpaired,
            undecided,
        })
    }

    pub fn probes(&self) -> &Probes<'a> {
        &self.probes
    }

    /// The number of the probe that wrote `record`, if one did.
    pub fn probe_of(&self, record: &[u8]) -> Option<usize> {
        self.numbers.get(&(Field::EVENT_ID.number(record)? as u16)).copied()
    }

    /// The hits that only a witness has seen.
    pub fn only_witnessed(&self) -> u64 {
        self.unwitnessed.iter().map(|&balance| balance.min(0).unsigned_abs()).sum()
    }

    pub fn note_gap(&mut self, until: u64) {
        self.calls.note_gap(until);
    }

    /// Returns whether `record` is an event, which is then [`Self::event`]. `stack` has the addresses that the
    /// kernel recorded for it, if stacks are wanted.
    pub fn decode(&mut self, record: Record<'_>, stack: Option<&[u64]>) -> Result<bool> {
        let Record { time, cpu, bytes } = record;
        let (Some(number), Some(pid)) = (self.probe_of(bytes), Field::PID.number(bytes)) else {
            return Ok(false);
        };
        let (probe, slots) = (&self.probes.list[number], &self.slots[number]);
        let position = slots.stack_pointer.and_then(|field| field.number(bytes)).unwrap_or(0);
        let [goroutine, stack_top, goroutine_id] = slots.goroutine.map(|field| field?.number(bytes));
        let (thread, position) = (goroutine.unwrap_or(pid), position.wrapping_sub(stack_top.unwrap_or(0)));
        let call = |function| CallKey { function, thread, position };
        let entry_probe = match probe.role {
            Role::Site { entry } => entry,
            Role::Entry => {
                self.calls.enter(
                    call(number),
                    time,
                    Entry { bytes: bytes.into(), stack: stack.unwrap_or_default().into() },
                );
                return Ok(false);
            }
            Role::Witness { site } => {
                self.unwitnessed[site] -= 1;
                return Ok(false);
            }
        };
        self.unwitnessed[number] += 1;
        let popped = if probe.definition.is_return_probe() { self.word_size } else { 0 };
        let entry = entry_probe.and_then(|entry| Some((entry, self.calls.leave(call(entry), popped)?)));
        let comm = slots.comm(bytes);
        if !wants(self.comm.as_ref(), comm) {
            return Ok(false);
        }
        self.unpaired += u64::from(entry_probe.is_some() && entry.is_none());

        let (site, code) = (&self.sites[number], &self.probes.code[probe.code].0);
        let at_entry = entry.as_ref().map(|(number, (_, entry))| View {
            slots: &self.slots[*number],
            bytes: &entry.bytes,
            code,
            entry: None,
        });
        let first_kept = site.entry.as_ref().map_or(0, |entry| entry.first_kept);
        let view = View { slots, bytes, code, entry: at_entry.as_ref().map(|view| (view, first_kept)) };
        let bias = LoadBias::new(probe.address, view.probe_address().unwrap_or(0));
        if let Some(condition) = &site.condition {
            let truth = is_true(&view.read(condition, bias));
            self.undecided += u64::from(truth.is_none());
            if truth != Some(true) {
                return Ok(false);
            }
        }

        // The stack of the entry has the same callers, and no return probe's trampoline in its way.
        self.event.stack = match (stack, &entry) {
            (None, _) => None,
            (Some(_), Some((probe, (_, entry)))) => {
                Some(self.unwind(site, *probe, &entry.bytes, &entry.stack, bias)?)
            }
            (Some(stack), None) => Some(self.unwind(site, number, bytes, stack, bias)?),
        };
        let event = &mut self.event;
        (event.site, event.time, event.cpu, event.pid, event.comm) = (number, time, cpu, pid as u32, comm);
        // The runtime's own stacks have the number 0.
        event.goroutine = goroutine_id.filter(|&id| id != 0);
        event.latency = entry.as_ref().map(|(_, (entered, _))| time.saturating_sub(*entered));
        event.values.clear();
        event.values.extend(site.shown.iter().map(|wanted| view.read(wanted, bias)));
        event.columns.clear();
        let column = |wanted: &Option<Wanted>| {
            wanted.as_ref().map_or(Datum::Unknown, |wanted| view.read(wanted, bias))
        };
        event.columns.extend(site.columns.iter().map(column));
        Ok(true)
    }

    /// The stack of `site`, from a record of the probe `number` and the addresses that came with it.
    fn unwind(
        &self,
        site: &TracedSite<'_>,
        number: usize,
        record: &[u8],
        addresses: &[u64],
        bias: LoadBias,
    ) -> Result<Arc<CallStack>> {
        let (probe, slots) = (&self.probes.list[number], &self.slots[number]);
        let (code, links) = &self.probes.code[probe.code];
        let read = |field: Option<Field>| field?.number(record);
        let start = if let Some(address) = read(slots.returned_to) {
            Start::Returned(address)
        } else if let Some(return_address) = read(slots.caller) {
            let link = links.as_ref().and_then(|links| links.at(probe.address));
            Start::Frameless {
                return_address,
                keeps_callers_frame: link == Some(probedex_indexer::FrameLink::Stack(0)),
            }
        } else {
            Start::Inside(read(Some(slots.address)).unwrap_or(0))
        };
        Unwinding { code, links: links.as_ref(), own_frames: &site.frames }.stack(start, addresses, bias)
    }
}

fn wants(glob: Option<&Glob>, comm: Comm) -> bool {
    let name = comm.as_bytes();
    let matches = |glob: &Glob| match glob.as_literal() {
        // A program's full name is meant to match, though the kernel keeps only its start.
        Some(whole) => comm == Comm::new(whole.as_bytes()),
        None => glob.matches(&String::from_utf8_lossy(name)),
    };
    name != STARTER.as_bytes() && glob.is_none_or(matches)
}

/// What C makes of `datum` as a condition. A value that could not be read is neither true nor false.
pub fn is_true(datum: &Datum) -> Option<bool> {
    match *datum {
        // A field of a variant that is not active passes no test.
        Datum::Absent => Some(false),
        _ if datum.is_missing() => None,
        Datum::Float(bits) => Some(f32::from_bits(bits) != 0.0),
        Datum::Double(bits) => Some(f64::from_bits(bits) != 0.0),
        // A string or an array stands for its address.
        _ => Some(datum.integer() != Some(0)),
    }
}
