//! The innermost body or inlined copy at each of many addresses.

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, DeclarationId, Index, Instance, InstanceId};

use super::finder::{AddressFinder, positions_in};
use crate::error::Result;
use crate::site::SourceLine;

/// No real chain of inlined calls is this long. A damaged index could make one endless.
pub(super) const CHAIN_LENGTH: usize = 4096;

/// What a stack needs to know of an instance.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(super) id: InstanceId,
    pub(crate) declaration: DeclarationId,
    /// The line of the call that was inlined.
    pub(crate) call: Option<SourceLine>,
    caller: Option<InstanceId>,
}

/// Finds the functions at some addresses.
pub(crate) struct Covering<'a> {
    index: &'a Index,
    /// In order.
    addresses: &'a [Address],
    links: HashMap<InstanceId, Link>,
    /// The position of an address, and an instance that has code there.
    covers: Vec<(usize, InstanceId)>,
}

impl<'a> Covering<'a> {
    pub(crate) fn at(index: &'a Index, addresses: &'a [Address], by_scan: bool) -> Result<Self> {
        let mut covering = Self { index, addresses, links: HashMap::default(), covers: Vec::new() };
        let mut unsettled = vec![true; addresses.len()];
        if by_scan {
            covering.scan(&mut unsettled)?;
        }
        let mut next = 0;
        while next < addresses.len() {
            next += if unsettled[next] { covering.read_function_at(next, &unsettled)? } else { 1 };
        }
        covering.covers.sort_unstable();
        Ok(covering)
    }

    /// Reads every instance once. That settles each address that is in exactly one body. The others are in code
    /// that has no DWARF, or that several functions share.
    fn scan(&mut self, unsettled: &mut [bool]) -> Result<()> {
        let (finder, mut bodies) = (AddressFinder::new(self.addresses), vec![0u8; self.addresses.len()]);
        let is_wanted = |range| finder.positions_in(range).next().is_some();
        self.index.each_instance_with_range(is_wanted, |instance| {
            for range in instance.ranges().filter(|_| instance.body.is_some()) {
                for position in finder.positions_in(range) {
                    self.covers.push((position, instance.id));
                    bodies[position] = bodies[position].saturating_add((!instance.is_inlined()).into());
                }
            }
            self.links.insert(instance.id, link(instance));
        })?;
        unsettled.iter_mut().zip(bodies).for_each(|(unsettled, bodies)| *unsettled = bodies != 1);
        self.covers.retain(|&(position, _)| !unsettled[position]);
        Ok(())
    }

    /// Reads the function that holds the address at `first`, and returns how many addresses that settles.
    fn read_function_at(&mut self, first: usize, unsettled: &[bool]) -> Result<usize> {
        let Some(code) = self.index.code_at(self.addresses[first])? else { return Ok(1) };
        let inside = &self.addresses[first..];
        let inside = &inside[..inside.partition_point(|&address| address < code.range().end)];
        let owner = match code.body {
            Some(body) => Some(self.index.instance(body)?),
            None => {
                let entered = self.index.instances_entered_in(AddressRange::sized(code.address, 1))?;
                entered.into_iter().find(|instance| !instance.is_inlined())
            }
        };
        let Some(owner) = owner else { return Ok(inside.len()) };
        let mut cover = |instance: &Instance, range| {
            let positions = positions_in(inside, range).map(|position| first + position);
            self.covers.extend(positions.filter(|&at| unsettled[at]).map(|position| (position, instance.id)));
        };
        cover(&owner, AddressRange::sized(code.address, code.size.saturating_sub(code.padding)));
        self.links.insert(owner.id, link(&owner));
        for range in owner.ranges().filter(|_| code.body.is_some()) {
            // A copy whose first statement left no instruction can be entered at the very end of a range.
            for copy in self.index.instances_entered_in(AddressRange { end: range.end.plus(1), ..range })? {
                if copy.is_inlined() && copy.body == code.body {
                    self.links.insert(copy.id, link(&copy));
                    copy.ranges().for_each(|range| cover(&copy, range));
                }
            }
        }
        Ok(inside.len())
    }

    /// The function of each instance that has been read.
    pub(crate) fn declarations(&self) -> impl Iterator<Item = DeclarationId> {
        self.links.values().map(|link| link.declaration)
    }

    /// Calls `visit` with the position of each address that is in a function, and the chain of inlined calls
    /// there, innermost first.
    pub(crate) fn each_chain(&self, mut visit: impl FnMut(usize, &[Link]) -> Result<()>) -> Result<()> {
        let (mut longest, mut chain) = (Vec::<Link>::new(), Vec::new());
        for covers in self.covers.chunk_by(|a, b| a.0 == b.0) {
            longest.clear();
            for &(_, instance) in covers {
                if longest.iter().any(|link| link.id == instance) {
                    continue;
                }
                self.follow(instance, &mut chain)?;
                if chain.len() > longest.len() {
                    std::mem::swap(&mut longest, &mut chain);
                }
            }
            visit(covers[0].0, &longest)?;
        }
        Ok(())
    }

    /// Makes `chain` hold `instance` and those that it is inlined in.
    fn follow(&self, instance: InstanceId, chain: &mut Vec<Link>) -> Result<()> {
        chain.clear();
        let mut next = Some(instance);
        while let Some(id) = next.filter(|_| chain.len() < CHAIN_LENGTH) {
            let found = match self.links.get(&id) {
                Some(known) => *known,
                None => link(&self.index.instance(id)?),
            };
            chain.push(found);
            next = found.caller;
        }
        Ok(())
    }
}

fn link(instance: &Instance) -> Link {
    let call = instance.call_file.map(|file| (file, instance.call_line));
    Link { id: instance.id, declaration: instance.declaration, call, caller: instance.caller() }
}
