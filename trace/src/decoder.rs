//! From the kernel's records to events.

use foldhash::HashMap;
use probedex_live::{Field, Instance, Record};
use probedex_query::{Datum, Glob};

use crate::error::Result;
use crate::event::{Comm, Event};
use crate::record::{Slot, slots_of};
use crate::site::TracedSite;
use crate::subject::STARTER;

pub struct Decoder<'a> {
    sites: &'a [TracedSite],
    /// The position of each site and its slots, by the ID of its event.
    events: HashMap<u16, (usize, Vec<Slot>)>,
    comm: Option<Glob>,
    /// The latest event.
    pub event: Event,
}

impl<'a> Decoder<'a> {
    pub fn new(instance: &Instance<'_>, sites: &'a [TracedSite], comm: Option<Glob>) -> Result<Self> {
        let mut events = HashMap::default();
        for (position, site) in sites.iter().enumerate() {
            let layout = instance.layout(position)?;
            events.insert(layout.id, (position, slots_of(&site.definition, &layout)?));
        }
        Ok(Self { sites, events, comm, event: Event::default() })
    }

    /// Fills [`Self::event`], unless the record is not one that is wanted.
    pub fn decode(&mut self, Record { time, cpu, bytes }: Record<'_>) -> Option<()> {
        let (position, slots) = self.events.get(&(Field::EVENT_ID.number(bytes)? as u16))?;
        let comm = Comm::new(slots[0].string(bytes, 0).unwrap_or_default());
        if !self.wants(comm) {
            return None;
        }
        let (event, site) = (&mut self.event, &self.sites[*position]);
        (event.site, event.time, event.cpu, event.comm) = (*position, time, cpu, comm);
        event.pid = Field::PID.number(bytes)? as u32;
        event.values.clear();
        for ((slot, argument), shape) in
            slots.iter().zip(&site.definition.arguments).skip(1).zip(&site.shapes)
        {
            let read =
                |bytes: Option<&[u8]>| bytes.map_or(Datum::Faulted, |bytes| shape.read(bytes, &|_| None));
            event.values.push(match (argument.fetch_type.element.is_text(), argument.fetch_type.length) {
                (false, _) => read(slot.bytes(bytes)),
                (true, None) => read(slot.string(bytes, 0)),
                (true, Some(length)) => {
                    Datum::List((0..length.into()).map(|at| read(slot.string(bytes, at))).collect())
                }
            });
        }
        Some(())
    }

    fn wants(&self, comm: Comm) -> bool {
        let name = comm.as_bytes();
        let matches = |glob: &Glob| match glob.as_literal() {
            // A program's full name is meant to match, though the kernel keeps only its start.
            Some(whole) => name == Comm::new(whole.as_bytes()).as_bytes(),
            None => glob.matches(&String::from_utf8_lossy(name)),
        };
        name != STARTER.as_bytes() && self.comm.as_ref().is_none_or(matches)
    }
}
