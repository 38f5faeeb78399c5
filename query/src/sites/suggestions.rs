//! What to tell someone who names a function that does not exist. This reads every name of the object, so
//! it is done only for an error that someone will read.

use probedex_schema::{NameClues, split_scope};

use super::unscoped::unscoped_copies;
use crate::error::{Error, Result};
use crate::languages::go::names::{is_go_program, likely_spellings};
use crate::reason::{Likeness, Misspelt, Renames, closest};
use crate::target::Target;

/// Up to this many edits are more likely a slip of the fingers than a rename.
const SLIP: usize = 2;

/// Why a name is suggested, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Guess {
    SameWords,
    Slip,
    WordAdded,
    Spelling,
    OtherWords,
}

/// Calls `visit` with the name of each function of `target`, with or without its scope. That includes those
/// that exist only inlined, and leaves out the symbols of clones, such as `foo.isra.0`.
pub(crate) fn each_name_to_suggest(
    target: &Target<'_>,
    scoped: bool,
    mut visit: impl FnMut(&str),
) -> Result<()> {
    Ok(target.index.each_function_name(target.object.id, NameClues::default(), |name, uses| {
        if uses.source || !name.contains('.') {
            visit(if scoped || !name.contains(':') { name } else { split_scope(name).1 });
        }
    })?)
}

/// The few functions whose names are a slip of the fingers away from `wanted`.
pub(crate) fn misspelt_functions(target: &Target<'_>, wanted: &str) -> Result<Vec<String>> {
    let (misspelt, mut ranked) = (Misspelt::new(wanted), Vec::new());
    each_name_to_suggest(target, wanted.contains("::"), |name| {
        let edits = misspelt.distance(name).filter(|&edits| edits <= SLIP && name != wanted);
        ranked.extend(edits.map(|edits| ((edits, name.len().abs_diff(wanted.len())), name.to_owned())));
    })?;
    Ok(closest(ranked))
}

/// The few functions that someone who asks for `wanted` most likely means.
fn similar_functions(target: &Target<'_>, wanted: &str) -> Result<Vec<String>> {
    let (mut renames, misspelt, mut ranked) = (Renames::of(&[wanted]), Misspelt::new(wanted), Vec::new());
    let is_go = is_go_program(target)?;
    each_name_to_suggest(target, wanted.contains("::"), |name| {
        renames.consider(name);
        let short_forms = if is_go { likely_spellings(name) } else { Vec::new() };
        let forms = std::iter::once(name).chain(short_forms.iter().map(String::as_str));
        if let Some(edits) = forms.filter_map(|form| misspelt.distance(form)).min().filter(|_| name != wanted)
        {
            let guess = if edits <= SLIP { Guess::Slip } else { Guess::Spelling };
            // `add` is no edit away from `Add`, but a function that has the very word comes first.
            let is_short_form = short_forms.iter().any(|form| form == wanted);
            let difference = if is_short_form { 0 } else { name.len().abs_diff(wanted.len()) };
            ranked.push(((guess, (edits, difference)), name.to_owned()));
        }
    })?;
    for (place, (likeness, name)) in renames.finish().into_iter().flatten().enumerate() {
        let guess = match likeness {
            Likeness::SameWords => Guess::SameWords,
            Likeness::WordAdded => Guess::WordAdded,
            Likeness::WordDropped | Likeness::WordReplaced => Guess::OtherWords,
        };
        ranked.push(((guess, (place, 0)), name));
    }
    // A poorer guess beside a good one only distracts.
    let best = ranked.iter().map(|((guess, _), _)| *guess).min();
    ranked.retain(|((guess, _), _)| Some(*guess) == best);
    Ok(closest(ranked))
}

/// What else `name` may be, as the end of a sentence.
fn note_on(target: &Target<'_>, name: &str) -> Result<String> {
    let unreadable: Vec<String> =
        target.index.unreadable_objects()?.into_iter().map(|object| object.name).collect();
    Ok(if !target.index.symbols_named(name)?.is_empty() {
        "; it is a variable".into()
    } else if name.ends_with(".c") || name.contains('/') && !is_go_program(target)? {
        "; a file needs a line, as in FILE:LINE".into()
    } else if !unscoped_copies(target, name)?.is_empty() {
        format!("; the DWARF gives inlined functions no namespace or class, so try {}", split_scope(name).1)
    } else if !unreadable.is_empty() {
        format!("; these modules could not be indexed: {}", unreadable.join(", "))
    } else {
        String::new()
    })
}

/// `error` with the names that may have been meant, if it is about a function that does not exist.
pub(crate) fn with_suggestions(target: &Target<'_>, error: Error) -> Error {
    let Error::NoSuchFunction { name, object, .. } = error else { return error };
    match (similar_functions(target, &name), note_on(target, &name)) {
        (Ok(similar), Ok(note)) => Error::NoSuchFunction { name, object, similar, note },
        (Err(failure), _) | (_, Err(failure)) => failure,
    }
}
