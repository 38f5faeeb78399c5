//! Sharing out the sites of a spec among events.

use std::cmp::Reverse;

use compact_str::{CompactString, format_compact};
use foldhash::{HashMap, HashSet};

use crate::arguments::room::Room;
use crate::definition::{Argument, Definition, ProbeKind};
use crate::fetch::Element;
use crate::probe::Site;
use crate::{limits, names};

/// What `--fill` records for a number that a site lacks, cut to the field's width.
const FILLER: u64 = 0xdead_beef_dead_beef;

/// The event names that a request has used.
#[derive(Default)]
pub(crate) struct EventNames {
    taken: HashSet<(CompactString, CompactString)>,
    /// Names that are in use in every group.
    pub(crate) reserved: HashSet<CompactString>,
    /// The last suffix that was tried for each name.
    suffixes: HashMap<CompactString, u32>,
}

/// The kernel lets probes share an event when their fields have the same names and types.
fn same_fields(a: &Definition, b: &Definition) -> bool {
    let is_alike = |(a, b): (&Argument, &Argument)| {
        a.name == b.name && a.fetch_type.as_field() == b.fetch_type.as_field()
    };
    a.arguments.len() == b.arguments.len() && a.arguments.iter().zip(&b.arguments).all(is_alike)
}

/// The places in `sites` of those that have one stem and group, in the order of first appearance.
/// Until the events are named, a definition's `event` is its stem.
pub(crate) fn families(sites: &[Site]) -> Vec<Vec<usize>> {
    let (mut numbers, mut families) = (HashMap::default(), Vec::<Vec<usize>>::new());
    for (place, site) in sites.iter().enumerate() {
        let number =
            *numbers.entry((&site.definition.group, &site.definition.event)).or_insert(families.len());
        families.resize_with(families.len().max(number + 1), Vec::new);
        families[number].push(place);
    }
    families
}

impl EventNames {
    fn claim(&mut self, group: &CompactString, name: CompactString) -> Option<CompactString> {
        (!self.reserved.contains(&name) && self.taken.insert((group.clone(), name.clone()))).then_some(name)
    }

    /// Names the events of `sites`. Without `can_share`, the kernel takes one probe in each.
    pub(crate) fn assign(&mut self, sites: &mut [Site], can_share: bool) {
        let mut events: Vec<(Vec<usize>, Option<CompactString>)> = Vec::new();
        // Every bare name is claimed before any numbered one, which a real function could have too.
        for family in families(sites) {
            let mut lists: Vec<Vec<usize>> = Vec::new();
            for place in family {
                let is_alike = |list: &&mut Vec<usize>| {
                    same_fields(&sites[list[0]].definition, &sites[place].definition)
                };
                match can_share.then(|| lists.iter_mut().find(is_alike)).flatten() {
                    Some(list) => list.push(place),
                    None => lists.push(vec![place]),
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
                .for_each(|place| sites[place].definition.event = chosen.clone().unwrap_or_default());
        }
    }
}

fn name(definition: &Definition, number: &str) -> CompactString {
    let suffix = format_compact!("{}{number}", if definition.is_return { "__return" } else { "" });
    names::fitted(&definition.event, &suffix, limits::EVENT_NAME)
}

/// Gives the sites of each function one list of fields, with a placeholder where a site lacks one.
/// A site still gets its own event if it lacks an array or a user string, which have no placeholder,
/// or if the placeholders would take it past one of the kernel's limits.
pub(crate) fn fill(sites: &mut [Site], word_size: u8) {
    for mut family in families(sites) {
        family.sort_by_key(|&place| Reverse(sites[place].definition.arguments.len()));
        let (mut fields, mut seen) = (Vec::<Argument>::new(), HashSet::default());
        for argument in family.iter().flat_map(|&place| &sites[place].definition.arguments) {
            if seen.insert(&argument.name) {
                fields.push(argument.clone());
            }
        }
        for place in family {
            let definition = &mut sites[place].definition;
            if let Some(filled) = filled(definition, &fields, word_size) {
                definition.arguments = filled;
            }
        }
    }
}

/// The arguments of `definition` in the order of `fields`, with placeholders, if the kernel takes that many.
fn filled(definition: &Definition, fields: &[Argument], word_size: u8) -> Option<Vec<Argument>> {
    let (mut room, mut filled) = (Room::new(definition.place.len(), word_size), Vec::new());
    for field in fields {
        let own = definition.arguments.iter().find(|argument| argument.name == field.name).cloned();
        if let Some(argument) = own.or_else(|| filler(field, definition.kind, word_size)) {
            room = room.after(&argument.name, &argument.fetch, argument.fetch_type).ok()?;
            filled.push(Argument { writes_name: true, ..argument });
        }
    }
    Some(filled)
}

fn filler(field: &Argument, kind: ProbeKind, word_size: u8) -> Option<Argument> {
    let fetch_type = field.fetch_type.as_field();
    let fetch = match fetch_type.element {
        _ if fetch_type.length.is_some() => return None,
        // A uprobe looks for a constant string in the program's memory, at the address that it has in the
        // kernel's, so none can be recorded. The string at address 0 is always shown as `(fault)`.
        Element::String if kind == ProbeKind::Uprobe => "@0".into(),
        Element::String => "\\\"(missing)\"".into(),
        element if element.is_text() => return None,
        element => {
            format_compact!("\\{:#x}", FILLER >> (64 - 8 * element.size(word_size).min(word_size.into())))
        }
    };
    Some(Argument { fetch, fetch_type, is_filler: true, writes_type: true, ..field.clone() })
}
