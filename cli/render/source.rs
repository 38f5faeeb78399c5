//! The source lines of `-L`, in perf's form and as JSON.

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use probedex_query::Listing;
use serde::Serialize;

use crate::output::terminal::{printable, printable_with};
use crate::output::{json_array_in_line, json_part};

#[derive(Serialize)]
struct ListingJson<'a> {
    function: Option<&'a str>,
    file: &'a str,
    source: Option<Cow<'a, str>>,
    lines: Vec<LineJson<'a>>,
}

#[derive(Serialize)]
struct LineJson<'a> {
    line: u32,
    number: u32,
    probeable: bool,
    text: Option<&'a str>,
}

fn as_json(listing: &Listing) -> ListingJson<'_> {
    let lines = listing.lines.iter().map(|line| LineJson {
        line: line.line,
        number: line.line - listing.origin,
        probeable: line.probeable,
        text: line.text.as_deref(),
    });
    ListingJson {
        function: listing.function.as_deref(),
        file: &listing.file,
        source: listing.source.as_ref().map(|path| path.to_string_lossy()),
        lines: lines.collect(),
    }
}

pub fn write_json(out: &mut dyn Write, listings: &[Listing]) -> Result<()> {
    out.write_all(b"{\"listings\":")?;
    json_array_in_line(out, listings, |out, listing| json_part(out, &as_json(listing)))?;
    Ok(out.write_all(b"}\n")?)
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
