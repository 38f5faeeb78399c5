//! Where a function is written, when its debuginfo does not say.
//!
//! Go 1.19 gives no function a line, and no release of Go gives a file to one that is inlined somewhere. With
//! line tables only, clang gives neither. The rows of the function's own code then have to tell.

use foldhash::HashMap;
use probedex_schema::{Address, FileId, Language, LineBlock, Role};
use rayon::prelude::*;

use crate::draft::{DraftDeclaration, DraftInstance, DraftObject, DraftUnit, Key, part};

/// What one body or inlined copy shows of its function. Of two, the lesser says more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sighting {
    /// Only a prologue has the function's opening line. Other code has the line of a statement.
    is_statement: bool,
    line: u32,
    file: Key,
}

/// Gives a file and a line to each of `declarations` that lacks one, if its code has any.
pub(super) fn fill_in(declarations: &mut HashMap<Key, Box<DraftDeclaration>>, objects: &[DraftObject]) {
    let units = objects.iter().flat_map(|object| &object.units);
    let units: Vec<&DraftUnit> =
        units.filter(|unit| unit.lacks_variables || unit.language.is_some()).collect();
    if units.is_empty() {
        return;
    }
    // A Go function's body declares more variables than its inlined copies, but no other function has its name.
    let identity = |key: Key, draft: &DraftDeclaration| {
        if draft.language == Some(Language::Go) { Key::of(&draft.name) } else { key }
    };
    let mut best = HashMap::<Key, Sighting>::default();
    for (key, sighting) in units.into_par_iter().flat_map_iter(sightings).collect::<Vec<_>>() {
        let draft = &declarations[&key];
        let parameters =
            draft.variables.list().iter().filter(|variable| variable.parameter && variable.line > 0);
        let line = parameters.map(|parameter| parameter.line).fold(sighting.line, u32::min);
        let sighting = Sighting { line, ..sighting };
        let known = best.entry(identity(key, draft)).or_insert(sighting);
        *known = sighting.min(*known);
    }
    for (&key, draft) in
        declarations.iter_mut().filter(|(_, draft)| draft.file.get().is_none() || draft.line == 0)
    {
        let Some(sighting) = best.get(&identity(key, draft)) else { continue };
        draft.file = Some(sighting.file).into();
        if draft.line == 0 {
            draft.line = sighting.line;
            // In C, the opening line is that of the brace, which can come after that of the name.
            draft.is_line_inferred = sighting.is_statement || draft.language != Some(Language::Go);
        }
    }
}

/// What each instance of `unit` shows, with the key of its function.
fn sightings(unit: &DraftUnit) -> Vec<(Key, Sighting)> {
    let (mut rows, mut prologue_ends) = (Vec::<(Address, u32, Key)>::new(), Vec::new());
    for (file, lines) in &unit.lines {
        for row in (LineBlock { file: FileId(0), lines: lines.clone() }).rows().filter(|row| row.line > 0) {
            rows.push((row.point.address, row.line, *file));
            prologue_ends.extend(row.prologue_end.then_some(row.point.address));
        }
    }
    rows.sort_unstable();
    prologue_ends.sort_unstable();
    let has_prologue = |instance: &DraftInstance| {
        let end = prologue_ends.get(prologue_ends.partition_point(|&end| end <= instance.address));
        end.is_some_and(|&end| part(&unit.ranges, &instance.ranges).iter().any(|code| code.contains(end)))
    };
    let first_at = |address| rows.partition_point(|row| row.0 < address);
    // An instance comes before the copies that are inlined in it, which then take their rows from it.
    let mut owners = vec![None; rows.len()];
    for (place, instance) in unit.instances.iter().enumerate() {
        for range in part(&unit.ranges, &instance.ranges).iter().filter(|range| range.size() > 0) {
            owners[first_at(range.start)..first_at(range.end)].fill(Some(place));
        }
    }
    let own_rows =
        rows.iter().zip(owners).filter_map(|(&(at, line, file), owner)| Some((owner?, Some(at), line, file)));
    let inlined_calls = unit
        .instances
        .iter()
        .filter_map(|copy| Some((copy.caller()? as usize, None, copy.call_line, copy.call_file.get()?)));
    let mut found: Vec<Option<Sighting>> = vec![None; unit.instances.len()];
    for (place, address, line, file) in own_rows.chain(inlined_calls) {
        let instance = &unit.instances[place];
        let opens_body = instance.body.get() == Some(place as u32) && address == Some(instance.address);
        let sighting = Sighting { is_statement: !(opens_body && has_prologue(instance)), line, file };
        let known = found[place].get_or_insert(sighting);
        // A macro or a `//line` directive can give some of the code to another file.
        if known.file == file {
            *known = sighting.min(*known);
        }
    }
    let with_key = unit.instances.iter().zip(found).filter(|(instance, _)| instance.role != Role::Wrapper);
    with_key.filter_map(|(instance, sighting)| Some((instance.declaration, sighting?))).collect()
}
