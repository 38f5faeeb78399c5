//! Any text as a filter and as a glob, against any name.

#![no_main]

use probedex_query::{Filter, Glob};

libfuzzer_sys::fuzz_target!(|input: (&str, &str)| {
    let (text, name) = input;
    match Filter::parse(text) {
        Ok(filter) => {
            if let Ok(opposite) = Filter::parse(&format!("!({text} )")) {
                assert!(filter.matches(name) != opposite.matches(name) || text.ends_with('\\'));
            }
        }
        Err(error) => assert!(text.get(error.span).is_some()),
    }
    match Glob::parse(text) {
        Ok(glob) => assert!(glob.as_literal().is_none_or(|only| (only == name) == glob.matches(name))),
        Err(error) => assert!(text.get(error.span).is_some()),
    }
});
