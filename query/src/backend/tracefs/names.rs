//! Names that the kernel takes for events, groups and arguments.

use std::path::Path;

use compact_str::{CompactString, format_compact};

use super::limits;
use crate::languages::name_in_words;
use crate::languages::rust::names::shortened;
use crate::spec::is_identifier;
use crate::target::Cache;

/// `text` as a C identifier. Each run of other characters becomes one `_`, or goes at either end.
pub(crate) fn as_identifier(text: &str) -> CompactString {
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
    let stem = as_identifier(name);
    let (mut name, mut number) = (fitted(&stem, "", limits::ARGUMENT_NAME), 0);
    while is_taken(&name) || limits::RESERVED_NAMES.contains(&name.as_str()) {
        number += 1;
        name = fitted(&stem, &format!("_{number}"), limits::ARGUMENT_NAME);
    }
    name
}

/// The name of `function` as an event's.
pub(crate) fn event_stem(function: &str, is_go: bool) -> CompactString {
    if is_identifier(function) {
        return function.into();
    }
    let whole = as_identifier(&name_in_words(function, is_go));
    // Cut at its end, a name with generics would lose the method. The signs of an operator can look like brackets.
    if whole.len() > limits::EVENT_NAME && function.contains("::") && !function.contains("operator") {
        return as_identifier(&name_in_words(
            &shortened(function, limits::EVENT_NAME - "__return".len()),
            is_go,
        ));
    }
    whole
}

/// Remembers each [`event_stem`]. A C++ or Rust function can have a long name and thousands of inlined copies.
#[derive(Default)]
pub(super) struct EventStems(Cache<(CompactString, bool), CompactString>);

impl EventStems {
    pub(super) fn of(&self, function: &str, is_go: bool) -> CompactString {
        if is_identifier(function) {
            return function.into();
        }
        self.0.get_or_make((function.into(), is_go), || event_stem(function, is_go))
    }
}

/// `probe_` and a program's file name, up to its first character that a group cannot have.
pub(crate) fn program_group(path: &Path) -> CompactString {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let start = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
    fitted(&format!("probe_{start}"), "", limits::EVENT_NAME)
}

#[cfg(test)]
mod tests {
    use super::event_stem;

    #[test]
    fn a_long_name_keeps_its_type_and_its_method() {
        let sink = "printer::standard::Sink<&regex::matcher::Matcher, cli::writer::Stream>";
        for (function, event) in [
            (format!("{sink}::replace<u8>"), "printer_standard_Sink_replace"),
            (format!("<{sink} as searcher::sink::Drain>::matched"), "Sink_as_Drain_matched"),
            (
                format!("{}Sink::write::{{closure#1}}", "a_module_with_a_long_name::".repeat(3)),
                "a_module_with_a_long_name_Sink_write_closure_1",
            ),
            ("shop::Stack<u8>::push".into(), "shop_Stack_u8_push"),
        ] {
            assert_eq!(event_stem(&function, false), event);
        }
    }

    #[test]
    fn destructors_and_operators_have_events_of_their_own() {
        for (function, event) in [
            ("Item::Item", "Item_Item"),
            ("Item::~Item", "Item_dtor_Item"),
            ("~Item", "dtor_Item"),
            ("Item::operator~", "Item_operator_compl"),
            ("Item::operator+=", "Item_operator_plus_eq"),
            ("Item::operator()", "Item_operator_call"),
            ("operator new", "operator_new"),
            ("operator new[]", "operator_new_array"),
            ("Item::operators<int>", "Item_operators_int"),
            ("Item::operator+(int) const", "Item_operator_plus_int_const"),
            ("operator< <int>", "operator_lt_int"),
            ("Item::operator char*", "Item_operator_char_star"),
            ("main::{lambda:4}::operator()", "main_lambda_4"),
            ("Item::~Item::{lambda:9}::operator()<int>", "Item_dtor_Item_lambda_9_int"),
            ("grow.isra.0", "grow"),
        ] {
            assert_eq!(event_stem(function, false), event);
        }
    }
}
