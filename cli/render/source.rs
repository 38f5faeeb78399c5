//! The source lines of `-L`, in perf's form and as JSON.

use std::io::Write;

use anyhow::Result;
use probedex_query::Listing;
use serde_json::json;

use crate::output::terminal::{printable, printable_with};

pub fn as_json(listing: &Listing) -> serde_json::Value {
    let lines = listing.lines.iter().map(|line| {
        json!({ "line": line.line, "number": line.line - listing.origin, "probeable": line.probeable, "text": line.text })
    });
    let source = listing.source.as_ref().map(|path| path.to_string_lossy());
    json!({ "function": listing.function, "file": listing.file, "source": source, "lines": lines.collect::<Vec<_>>() })
}

/// Only the lines that take a probe get a number.
pub fn write(out: &mut dyn Write, listing: &Listing) -> Result<()> {
    let path = listing.source.as_ref().map_or(listing.file.clone(), |path| path.display().to_string());
    let function = listing.function.as_ref().map(|function| format!("{function}@")).unwrap_or_default();
    writeln!(out, "{}", printable(&format!("<{function}{path}:{}>", listing.first)))?;
    for line in &listing.lines {
        let number = if line.probeable { (line.line - listing.origin).to_string() } else { String::new() };
        match &line.text {
            Some(text) => writeln!(out, "{number:>7}  {}", printable_with(text, ['\t']))?,
            None => writeln!(out, "{number:>7}")?,
        }
    }
    Ok(())
}
