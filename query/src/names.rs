//! Names that the kernel takes for events, groups and arguments.

use std::path::Path;

use compact_str::{CompactString, format_compact};

use crate::limits;
use crate::spec::is_identifier;

/// `text` as a C identifier. Each run of other characters becomes one `_`, or goes at either end.
pub(crate) fn identifier(text: &str) -> CompactString {
    if is_identifier(text) {
        return text.into();
    }
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("_");
    if is_identifier(&joined) { joined.into() } else { format_compact!("_{joined}") }
}

/// `stem` and `suffix` in at most `limit` characters. A stem that is cut ends in a hash of the
/// whole, so that long names that start alike stay apart, and stay the same from run to run.
pub(crate) fn fitted(stem: &str, suffix: &str, limit: usize) -> CompactString {
    if stem.len() + suffix.len() <= limit {
        return CompactString::from(stem) + suffix;
    }
    let hash = format!("_{:08x}", xxhash_rust::xxh3::xxh3_64(stem.as_bytes()) as u32);
    [&stem[..limit - suffix.len() - hash.len()], &hash, suffix].into_iter().collect()
}

/// The first of `name`, `name_1`, `name_2`… that is legal and free.
pub(crate) fn argument_name(name: &str, is_taken: impl Fn(&str) -> bool) -> CompactString {
    let stem = identifier(name);
    let (mut name, mut number) = (fitted(&stem, "", limits::ARGUMENT_NAME), 0);
    while is_taken(&name) || limits::RESERVED_NAMES.contains(&name.as_str()) {
        number += 1;
        name = fitted(&stem, &format!("_{number}"), limits::ARGUMENT_NAME);
    }
    name
}

/// A function's name as an event's: without any clone suffix or symbol version.
pub(crate) fn event_stem(function: &str) -> CompactString {
    if is_identifier(function) {
        return function.into();
    }
    identifier(function.split(['.', '@']).find(|part| !part.is_empty()).unwrap_or(function))
}

/// `probe_` and a program's file name, up to its first character that a group cannot have.
pub(crate) fn program_group(path: &Path) -> CompactString {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let start = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
    fitted(&format!("probe_{start}"), "", limits::EVENT_NAME)
}
