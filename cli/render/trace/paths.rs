//! The path of a call, as text and as JSON.

use std::io::Write;

use anyhow::Result;
use probedex_query::{Datum, PathLine};
use probedex_trace::{CallPath, Step};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::output;
use crate::output::terminal::printable;
use crate::render::datum::DatumJson;

/// The width of a line's number and text, up to which the values after them line up.
const TEXT_WIDTH: usize = 72;

/// ```text
///    12.345678           mount 123     parse mm/shmem.c:40 text="12q"
///      42    size = memparse(text, &rest);    size=12 rest="q"
///      43 ?  if (*rest)
///      44    return -EINVAL;
///            returned -22 (EINVAL)
/// ```
pub fn write_text(out: &mut dyn Write, call: &CallPath, lines: &[PathLine]) -> Result<()> {
    let (seconds, micros) = (call.time / 1_000_000_000, call.time % 1_000_000_000 / 1000);
    let comm = String::from_utf8_lossy(call.comm.as_bytes());
    write!(out, "{seconds:>5}.{micros:06} {:>15} {:<7} ", printable(&comm), call.pid)?;
    let Some((opening, steps)) = call.steps.split_first() else { return Ok(writeln!(out)?) };
    let mut before = &lines[opening.line];
    writeln!(out, "{}{}", heading(before), changes(opening))?;
    let mut depth = 0;
    for step in steps {
        let (line, indent) = (&lines[step.line], "    ".repeat(step.depth as usize));
        // A callee's line says where it is, unless the line above has.
        let is_elsewhere = (&line.function, &line.file) != (&before.function, &before.file);
        if step.depth > 0 && (is_elsewhere || step.depth > depth) {
            writeln!(out, "{:10}{indent}in {}", "", heading(line))?;
        }
        let text = line
            .text
            .as_deref()
            .map_or(format!("{}:{}", line.file, line.line), |text| text.replace('\t', " "));
        let mark = if step.branches { '?' } else { ' ' };
        let source = format!("{:>7} {mark} {indent}{}", line.line, printable(text.trim()));
        let width = if line.text.is_some() { TEXT_WIDTH } else { 0 };
        writeln!(out, "{}", format!("{source:width$} {}", changes(step)).trim_end())?;
        if let Some(result) = &step.result {
            writeln!(out, "{:10}{indent}returned {result}", "")?;
        }
        (before, depth) = (line, step.depth);
    }
    if !call.is_complete {
        writeln!(out, "{:10}(the rest of the path was not seen)", "")?;
    }
    if let Some(result) = &call.result {
        writeln!(out, "{:10}returned {result}", "")?;
    }
    Ok(())
}

fn heading(line: &PathLine) -> String {
    printable(&format!("{} {}:{}", line.function, line.file, line.line)).into_owned()
}

fn changes(step: &Step) -> String {
    step.changes.iter().map(|(name, value)| format!(" {}={value}", printable(name))).collect()
}

pub fn write_json(out: &mut dyn Write, call: &CallPath, lines: &[PathLine]) -> Result<()> {
    output::json(out, &CallJson { call, lines })
}

struct CallJson<'a> {
    call: &'a CallPath,
    lines: &'a [PathLine],
}

struct StepJson<'a> {
    step: &'a Step,
    line: &'a PathLine,
}

struct ValuesJson<'a>(&'a [(std::sync::Arc<str>, Datum)]);

impl Serialize for CallJson<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (call, mut map) = (self.call, out.serialize_map(None)?);
        map.serialize_entry("time", &(call.time as f64 / 1e9))?;
        map.serialize_entry("cpu", &call.cpu)?;
        map.serialize_entry("pid", &call.pid)?;
        map.serialize_entry("comm", &String::from_utf8_lossy(call.comm.as_bytes()))?;
        let steps: Vec<_> =
            call.steps.iter().map(|step| StepJson { step, line: &self.lines[step.line] }).collect();
        if let Some(opening) = steps.first() {
            opening.add_place(&mut map)?;
        }
        map.serialize_entry("path", &steps)?;
        map.serialize_entry("complete", &call.is_complete)?;
        map.serialize_entry("result", &call.result.as_ref().map(DatumJson))?;
        map.end()
    }
}

impl StepJson<'_> {
    fn add_place<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry("function", &self.line.function)?;
        map.serialize_entry("file", &self.line.file)?;
        map.serialize_entry("line", &self.line.line)?;
        map.serialize_entry("values", &ValuesJson(&self.step.changes))
    }
}

impl Serialize for StepJson<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(None)?;
        self.add_place(&mut map)?;
        map.serialize_entry("depth", &self.step.depth)?;
        map.serialize_entry("branches", &self.step.branches)?;
        map.serialize_entry("text", &self.line.text)?;
        if let Some(result) = &self.step.result {
            map.serialize_entry("result", &DatumJson(result))?;
        }
        map.end()
    }
}

impl Serialize for ValuesJson<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(name, value)| (&**name, DatumJson(value))))
    }
}
