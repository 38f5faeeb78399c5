//! What to try in place of a value that cannot be had.

use probedex_schema::TypeKind;

use super::outcome::answer;
use super::types::{all_members, known_type};
use crate::error::Result;
use crate::reason::{Misspelt, Suggestions, Unavailable, UnknownMember, closest};
use crate::site::Site;
use crate::target::{Target, line_in};

/// The most structs that are searched. `task_struct` holds about a hundred.
const RECORDS: usize = 256;

/// The paths to the members whose names are closest to the `unknown` one. The structs inside it
/// are searched too, since macros hide them: the kernel's `sk_state` is `__sk_common.skc_state`.
pub(crate) fn similar_members(target: &Target<'_>, unknown: &UnknownMember) -> Result<Vec<String>> {
    let (record, unit, wanted) = (unknown.record, unknown.unit, &unknown.name);
    let mut records = vec![(target.type_(record)?, String::new(), 0)];
    let (misspelt, mut close) = (Misspelt::new(wanted), Vec::new());
    for next in 0..RECORDS {
        let Some((record, path, depth)) = records.get(next).cloned() else { break };
        for member in answer(all_members(target, &record, unit))?.unwrap_or_default().iter() {
            let Some(name) = &member.name else { continue };
            if let Some(distance) = misspelt.distance(name) {
                close.push(((distance, depth), format!("{path}{name}")));
            }
            if let Some(inner) = known_type(target, member.type_id, unit)?
                && matches!(inner.kind, TypeKind::Struct | TypeKind::Union)
                && records.len() < RECORDS
            {
                records.push((inner, format!("{path}{name}."), depth + 1));
            }
        }
    }
    let best = close.iter().map(|(rank, _)| *rank).min();
    close.retain(|(rank, _)| Some(*rank) == best);
    Ok(closest(close))
}

/// For a variable that is not live at `site`, `; it is available at …`. For an unknown member,
/// `; did you mean …?`. These take a search, so they are made only for a message that is shown.
pub fn availability_hint(target: &Target<'_>, site: &Site, reason: &Unavailable) -> Result<String> {
    if let Unavailable::NoSuchMember(unknown) = reason {
        return Ok(Suggestions(&similar_members(target, unknown)?).to_string());
    }
    let (Unavailable::NotLiveHere { nearest: Some(nearest) }, Some(scope)) = (reason, &site.scope) else {
        return Ok(String::new());
    };
    let line = line_in(target, &scope.instance, *nearest)?
        .map(|(file, line)| Result::Ok(format!(" ({}:{line})", target.file(file)?.path)));
    Ok(format!("; it is available at {}{}", target.label(*nearest)?, line.transpose()?.unwrap_or_default()))
}
