//! Sharing out the sites of a spec among events.

use std::cmp::Reverse;

use compact_str::{CompactString, format_compact};
use foldhash::{HashMap, HashSet};

use super::definition::{Argument, Definition};
use super::limits;
use super::names::{EventStems, fitted};
use super::probe::ProbedSite;
use crate::spec::{Element, FetchType, Format, is_identifier};

/// The event names that a request has used.
#[derive(Default)]
pub(crate) struct EventNames {
    taken: HashSet<(CompactString, CompactString)>,
    /// Names that are in use in every group.
    pub(crate) reserved: HashSet<CompactString>,
    /// The last suffix that was tried for each name.
    suffixes: HashMap<CompactString, u32>,
}

/// What the kernel compares of a type when probes share an event. A bitfield counts as its container.
pub(super) fn as_field(fetch_type: FetchType) -> FetchType {
    match fetch_type.element {
        Element::Bitfield { container, .. } => {
            FetchType { element: Element::Integer(Format::Unsigned, container), ..fetch_type }
        }
        _ => fetch_type,
    }
}

/// The kernel lets probes share an event when their fields have the same names and types. Their tags have to
/// mean the same too.
fn same_fields(a: &Definition, b: &Definition) -> bool {
    let is_alike = |(a, b): (&Argument, &Argument)| {
        a.name == b.name && as_field(a.fetch_type) == as_field(b.fetch_type) && a.valid_if == b.valid_if
    };
    a.arguments.len() == b.arguments.len() && a.arguments.iter().zip(&b.arguments).all(is_alike)
}

/// The function that the stem of `probed` is made from, if others can give that stem too. Go's `main.T.M` and
/// `main.(*T).M` do, and so do C++'s `twice<int>` and `twice<int*>`. They must not share an event.
fn namesake(probed: &ProbedSite, stems: &EventStems) -> Option<CompactString> {
    let (site, declaration) = (&probed.site, &probed.site.scope.as_ref()?.declaration);
    if declaration.scope.is_none() && is_identifier(&declaration.name) {
        return None;
    }
    let function = if site.is_in_go() { site.function()? } else { declaration.qualified_name().into() };
    probed.definition.event.starts_with(stems.of(&function, site.is_in_go()).as_str()).then_some(function)
}

/// The positions in `sites` of those that have one stem and group, in the order of first appearance.
/// Until the events are named, a definition's `event` is its stem.
pub(crate) fn families(sites: &[ProbedSite]) -> Vec<Vec<usize>> {
    let (mut numbers, mut families) = (HashMap::default(), Vec::<Vec<usize>>::new());
    let stems = EventStems::default();
    for (position, site) in sites.iter().enumerate() {
        let number = *numbers
            .entry((&site.definition.group, &site.definition.event, namesake(site, &stems)))
            .or_insert(families.len());
        families.resize_with(families.len().max(number + 1), Vec::new);
        families[number].push(position);
    }
    families
}

/// For each site, how many before it have its address.
fn turns_at_addresses(sites: &[ProbedSite]) -> Vec<u32> {
    let mut counts = HashMap::default();
    let turn =
        |probed: &ProbedSite| *counts.entry(probed.site.address()).and_modify(|n| *n += 1).or_insert(0);
    sites.iter().map(turn).collect()
}

impl EventNames {
    fn claim(&mut self, group: &CompactString, name: CompactString) -> Option<CompactString> {
        (!self.reserved.contains(&name) && self.taken.insert((group.clone(), name.clone()))).then_some(name)
    }

    /// Names the events of `sites`. Without `can_share`, the kernel takes one probe in each. With
    /// `one_per_address`, a reader can tell from the event and the probe's address which site has fired.
    pub(crate) fn assign(&mut self, sites: &mut [ProbedSite], can_share: bool, one_per_address: bool) {
        let mut events: Vec<(Vec<usize>, Option<CompactString>)> = Vec::new();
        let turns = if one_per_address { turns_at_addresses(sites) } else { Vec::new() };
        // Every bare name is claimed before any numbered one, which a real function could have too.
        for family in families(sites) {
            let mut lists: Vec<Vec<usize>> = Vec::new();
            for position in family {
                let is_alike = |list: &&mut Vec<usize>| {
                    turns.get(list[0]) == turns.get(position)
                        && same_fields(&sites[list[0]].definition, &sites[position].definition)
                };
                match can_share.then(|| lists.iter_mut().find(is_alike)).flatten() {
                    Some(list) => list.push(position),
                    None => lists.push(vec![position]),
                }
            }
            lists.sort_by_key(|list| {
                (Reverse(sites[list[0]].definition.arguments.len()), Reverse(list.len()))
            });
            let first = &sites[lists[0][0]].definition;
            let mut bare = self.claim(&first.group, name(first, ""));
            events.extend(lists.into_iter().map(|list| (list, bare.take())));
        }
        for (list, mut chosen) in events {
            let first = &sites[list[0]].definition;
            while chosen.is_none() {
                let number =
                    self.suffixes.entry(format_compact!("{}/{}", first.group, name(first, ""))).or_default();
                *number += 1;
                let numbered = name(first, &format_compact!("_{number}"));
                chosen = self.claim(&first.group, numbered);
            }
            list.into_iter()
                .for_each(|position| sites[position].definition.event = chosen.clone().unwrap_or_default());
        }
    }
}

fn name(definition: &Definition, number: &str) -> CompactString {
    let suffix = format_compact!("{}{number}", if definition.is_return { "__return" } else { "" });
    fitted(&definition.event, &suffix, limits::EVENT_NAME)
}
