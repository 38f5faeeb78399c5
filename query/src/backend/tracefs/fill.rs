//! `Options::fill`: one event for all the sites of a function, with placeholders for what some lack.

use std::cmp::Reverse;

use compact_str::format_compact;
use foldhash::HashSet;

use super::definition::{Argument, Definition, ProbeKind};
use super::events::{as_field, families};
use super::fetches::Room;
use super::probe::ProbedSite;
use crate::spec::{Element, Fetch, Source};

/// What is recorded for a number that a site lacks, cut to the field's width.
const FILLER: u64 = 0xdead_beef_dead_beef;

/// Gives the sites of each function one list of fields, with a placeholder where a site lacks one.
/// A site still gets its own event if it lacks an array or a user string, which have no placeholder,
/// or if the placeholders would take it past one of the kernel's limits.
pub(crate) fn fill_in(sites: &mut [ProbedSite], word_size: u8) {
    for mut family in families(sites) {
        family.sort_by_key(|&position| Reverse(sites[position].definition.arguments.len()));
        let (mut fields, mut seen) = (Vec::<Argument>::new(), HashSet::default());
        for argument in family.iter().flat_map(|&position| &sites[position].definition.arguments) {
            if seen.insert(&argument.name) {
                fields.push(argument.clone());
            }
        }
        for position in family {
            let definition = &mut sites[position].definition;
            if let Some(filled) = filled(definition, &fields, word_size) {
                definition.arguments = filled;
            }
        }
    }
}

/// The arguments of `definition` in the order of `fields`, with placeholders, if the kernel takes that many.
fn filled(definition: &Definition, fields: &[Argument], word_size: u8) -> Option<Vec<Argument>> {
    let (mut room, mut filled) = (Room::new(definition.place.text_length(), word_size), Vec::new());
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
    let fetch_type = as_field(field.fetch_type);
    let fetch = match fetch_type.element {
        _ if fetch_type.length.is_some() => return None,
        // A uprobe looks for a constant string in the program's memory, at the address that it has in the
        // kernel's, so none can be recorded. The string at address 0 is always shown as `(fault)`.
        Element::String if kind == ProbeKind::Uprobe => Fetch::of(Source::Address(0)).spelled("@0"),
        Element::String => Fetch::of(Source::Text("(missing)".into())),
        element if element.is_text() => return None,
        element => {
            let number = FILLER >> (64 - 8 * element.size(word_size).min(word_size.into()));
            Fetch::of(Source::Immediate(number.into())).spelled(&format_compact!("\\{number:#x}"))
        }
    };
    Some(Argument { fetch, fetch_type, is_filler: true, writes_type: true, ..field.clone() })
}
