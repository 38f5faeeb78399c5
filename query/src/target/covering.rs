//! The innermost body or inlined copy at each of many addresses.

use foldhash::HashMap;
use intervaltree::IntervalTree;
use probedex_schema::{Address, AddressRange, DeclarationId, Index, Instance, InstanceId};

use super::finder::{AddressFinder, positions_in};
use crate::error::Result;
use crate::site::SourceLine;

/// No real chain of inlined calls is this long. A damaged index could make one endless.
pub(super) const CHAIN_LENGTH: usize = 4096;

/// What a stack needs to know of an instance.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    id: InstanceId,
    pub(crate) declaration: DeclarationId,
    /// The line of the call that was inlined.
    pub(crate) call: Option<SourceLine>,
    caller: Option<InstanceId>,
}

/// The links that have been read.
#[derive(Default)]
struct Links(HashMap<InstanceId, Link>);

impl Links {
    fn add(&mut self, instance: &Instance) {
        self.0.insert(instance.id, link(instance));
    }

    /// Makes `longest` the longest chain that starts at one of `instances`, or the first such. `spare` is room to work in.
    fn longest_chain(
        &self,
        index: &Index,
        instances: impl Iterator<Item = InstanceId>,
        [longest, spare]: &mut [Vec<Link>; 2],
    ) -> Result<()> {
        longest.clear();
        for instance in instances {
            if longest.iter().any(|link| link.id == instance) {
                continue;
            }
            self.follow(index, instance, spare)?;
            if spare.len() > longest.len() {
                std::mem::swap(longest, spare);
            }
        }
        Ok(())
    }

    /// Makes `chain` hold `instance` and those that it is inlined in.
    fn follow(&self, index: &Index, instance: InstanceId, chain: &mut Vec<Link>) -> Result<()> {
        chain.clear();
        let mut next = Some(instance);
        while let Some(id) = next.filter(|_| chain.len() < CHAIN_LENGTH) {
            let found = match self.0.get(&id) {
                Some(known) => *known,
                None => link(&index.instance(id)?),
            };
            chain.push(found);
            next = found.caller;
        }
        Ok(())
    }
}

/// The copies inlined in `body`, at any depth. One whose first statement left no instruction can be entered at the
/// very end of a range.
pub(crate) fn copies_in(index: &Index, body: &Instance) -> Result<Vec<Instance>> {
    copies_entered_in(
        index,
        body.id,
        body.ranges().map(|range| AddressRange { end: range.end.plus(1), ..range }),
    )
}

/// The copies that are entered at an instruction of `host`, which is a body or a copy.
pub(crate) fn copies_at_instructions_of(index: &Index, host: &Instance) -> Result<Vec<Instance>> {
    host.body.map_or(Ok(Vec::new()), |body| copies_entered_in(index, body, host.ranges()))
}

fn copies_entered_in(
    index: &Index,
    body: InstanceId,
    ranges: impl Iterator<Item = AddressRange>,
) -> Result<Vec<Instance>> {
    let mut copies = Vec::new();
    for range in ranges {
        let entered = index.instances_entered_in(range)?;
        copies.extend(entered.into_iter().filter(|copy| copy.is_inlined() && copy.body == Some(body)));
    }
    Ok(copies)
}

/// The code of the copies in one body, for addresses that come one at a time.
pub(super) struct InlinedCode {
    links: Links,
    ranges: IntervalTree<Address, InstanceId>,
}

impl InlinedCode {
    pub(super) fn of(index: &Index, body: &Instance) -> Result<Self> {
        let (mut links, mut ranges) = (Links::default(), Vec::new());
        links.add(body);
        for copy in copies_in(index, body)? {
            links.add(&copy);
            ranges.extend(copy.ranges().map(|range| (range.start..range.end, copy.id)));
        }
        Ok(Self { links, ranges: ranges.into_iter().collect() })
    }

    /// The innermost copy that has the instruction at `address`.
    pub(super) fn innermost_at(&self, index: &Index, address: Address) -> Result<Option<InstanceId>> {
        let mut copies: Vec<_> = self.ranges.query_point(address).map(|found| found.value).collect();
        copies.sort_unstable();
        let mut chains = Default::default();
        self.links.longest_chain(index, copies.into_iter(), &mut chains)?;
        Ok(chains[0].first().map(|link| link.id))
    }
}

/// Finds the functions at some addresses.
pub(crate) struct Covering<'a> {
    index: &'a Index,
    /// In order.
    addresses: &'a [Address],
    links: Links,
    /// The position of an address, and an instance that has code there.
    covers: Vec<(usize, InstanceId)>,
}

impl<'a> Covering<'a> {
    pub(crate) fn at(index: &'a Index, addresses: &'a [Address], by_scan: bool) -> Result<Self> {
        let mut covering = Self { index, addresses, links: Links::default(), covers: Vec::new() };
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
            self.links.add(instance);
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
        cover(&owner, code.unpadded());
        self.links.add(&owner);
        if code.body.is_some() {
            for copy in copies_in(self.index, &owner)? {
                self.links.add(&copy);
                copy.ranges().for_each(|range| cover(&copy, range));
            }
        }
        Ok(inside.len())
    }

    /// The function of each instance that has been read.
    pub(crate) fn declarations(&self) -> impl Iterator<Item = DeclarationId> {
        self.links.0.values().map(|link| link.declaration)
    }

    /// Calls `visit` with the position of each address that is in a function, and the chain of inlined calls
    /// there, innermost first.
    pub(crate) fn each_chain(&self, mut visit: impl FnMut(usize, &[Link]) -> Result<()>) -> Result<()> {
        let mut chains = Default::default();
        for covers in self.covers.chunk_by(|a, b| a.0 == b.0) {
            self.links.longest_chain(self.index, covers.iter().map(|cover| cover.1), &mut chains)?;
            visit(covers[0].0, &chains[0])?;
        }
        Ok(())
    }
}

fn link(instance: &Instance) -> Link {
    let call = instance.call_file.map(|file| (file, instance.call_line));
    Link { id: instance.id, declaration: instance.declaration, call, caller: instance.caller() }
}
