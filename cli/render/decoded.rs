//! A decoded log: the log itself with notes between its lines, or JSON.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;
use probedex_query::{
    Datum, DecodedDump, DecodedFrame, DecodedPart, DumpedVariable, FaultingAccess, StackFrame,
};
use serde::Serialize;
use serde_json::json;

use super::datum::DatumJson;
use crate::output::json_part;
use crate::output::terminal::printable;

/// A note stands this far to the right of its frame, but no further from the margin than `DEEPEST`.
const INDENT: usize = 4;
const DEEPEST: usize = 24;
/// Output is gathered up to this size, since a call through `dyn Write` for each word would be slow.
const FLUSH_SIZE: usize = 64 << 10;

/// Writes every byte of `log`, with notes after the lines that have frames and after each register dump. With
/// `explains`, it also lists the variables whose values are not known.
pub fn write_text(out: &mut dyn Write, log: &[u8], part: &DecodedPart, explains: bool) -> Result<()> {
    let mut text = Annotated { log, copied: 0, bytes: Vec::new(), line_end: b"\n" };
    let mut dumps = part.dumps.iter().peekable();
    for frame in &part.frames {
        while let Some(dump) = dumps.next_if(|dump| dump.end < frame.line.end) {
            text.dump(dump, explains);
        }
        text.frame(frame);
        if text.bytes.len() > FLUSH_SIZE {
            out.write_all(&text.bytes)?;
            text.bytes.clear();
        }
    }
    dumps.for_each(|dump| text.dump(dump, explains));
    out.write_all(&text.bytes)?;
    Ok(out.write_all(&log[text.copied..])?)
}

struct Annotated<'a> {
    log: &'a [u8],
    /// How much of the log has been written.
    copied: usize,
    bytes: Vec<u8>,
    /// That of the last line of the log.
    line_end: &'static [u8],
}

impl Annotated<'_> {
    fn copy_up_to(&mut self, end: usize) {
        let Some(lines) = self.log.get(self.copied..end).filter(|lines| !lines.is_empty()) else { return };
        self.bytes.extend_from_slice(lines);
        self.copied = end;
        self.line_end = if lines.ends_with(b"\r\n") { b"\r\n" } else { b"\n" };
        if !lines.ends_with(b"\n") {
            self.bytes.push(b'\n');
        }
    }

    fn note(&mut self, indent: usize, words: &[&str]) {
        self.bytes.resize(self.bytes.len() + indent, b' ');
        words.iter().for_each(|word| self.bytes.extend_from_slice(printable(word).as_bytes()));
        self.bytes.extend_from_slice(self.line_end);
    }

    fn frame(&mut self, frame: &DecodedFrame) {
        self.copy_up_to(frame.line.end);
        let indent = (frame.span.start - frame.line.start + INDENT).min(DEEPEST);
        let stack = match &frame.stack {
            Ok(stack) => stack,
            Err(reason) => return self.note(indent, &["not decoded: ", &reason.to_string()]),
        };
        let mut digits = itoa::Buffer::new();
        for (position, StackFrame { function, file, line, .. }) in stack.iter().enumerate() {
            let mark = if position + 1 < stack.len() { " (inlined)" } else { "" };
            match (file, line) {
                (Some(file), Some(line)) => {
                    self.note(indent, &[function, " at ", file, ":", digits.format(*line), mark])
                }
                _ => self.note(indent, &[function, ", line unknown", mark]),
            }
        }
    }

    fn dump(&mut self, dump: &DecodedDump, explains: bool) {
        self.copy_up_to(dump.end);
        for function in &dump.functions {
            let shown = function.variables.iter().filter(|variable| explains || known(variable).is_some());
            for (position, variable) in shown.enumerate() {
                if position == 0 {
                    self.note(INDENT, &["Variables of ", &function.function, ":"]);
                }
                let value = match &variable.value {
                    Ok(Datum::Unknown) => " is not in the log".into(),
                    Ok(datum) => format!(" = {datum}"),
                    Err(reason) => format!(" is unknown: {reason}"),
                };
                let space = if variable.type_name.ends_with('*') { "" } else { " " };
                self.note(2 * INDENT, &[&variable.type_name, space, &variable.name, &value]);
            }
        }
        for access in &dump.accesses {
            self.note(INDENT, &[&sentence(access, dump.fault_address.unwrap_or(0))]);
        }
    }
}

fn known(variable: &DumpedVariable) -> Option<&Datum> {
    variable.value.as_ref().ok().filter(|datum| **datum != Datum::Unknown)
}

fn sentence(access: &FaultingAccess, address: u64) -> String {
    let FaultingAccess { function, variable, value, members, .. } = access;
    let verb = if access.is_certain { "is" } else { "may be" };
    let mut text = format!("In {function}, `{variable}` is {value}, and {address:#x} {verb}");
    for (position, member) in members.iter().enumerate() {
        let _ = write!(text, "{} `{member}`", if position == 0 { "" } else { " or" });
    }
    text
}

/// Writes one JSON object for a whole log, each frame as soon as it is known.
#[derive(Default)]
pub struct JsonLog {
    has_frames: bool,
    dumps: Vec<serde_json::Value>,
}

#[derive(Serialize)]
struct FrameJson<'a> {
    text: &'a str,
    stack: Vec<StackFrameJson<'a>>,
    return_address: bool,
    reliable: bool,
    reason: Option<&'static str>,
    detail: Option<String>,
}

#[derive(Serialize)]
struct StackFrameJson<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
}

impl JsonLog {
    pub fn write_part(&mut self, out: &mut dyn Write, log: &[u8], part: &DecodedPart) -> Result<()> {
        for frame in &part.frames {
            out.write_all(if self.has_frames { b",\n" } else { b"{\"frames\":[\n" })?;
            self.has_frames = true;
            let stack = frame.stack.as_deref().unwrap_or_default().iter().map(|entry| StackFrameJson {
                function: &entry.function,
                file: entry.file.as_deref(),
                line: entry.line,
            });
            let reason = frame.stack.as_ref().err();
            let frame = FrameJson {
                text: &String::from_utf8_lossy(&log[frame.span.clone()]),
                stack: stack.collect(),
                return_address: frame.is_return_address,
                reliable: frame.is_reliable,
                reason: reason.map(|reason| reason.label()),
                detail: reason.map(ToString::to_string),
            };
            json_part(out, &frame)?;
        }
        self.dumps.extend(part.dumps.iter().map(dump_as_json));
        Ok(())
    }

    pub fn finish(self, out: &mut dyn Write) -> Result<()> {
        write!(out, "{}],\"register_dumps\":", if self.has_frames { "" } else { "{\"frames\":[" })?;
        json_part(out, &self.dumps)?;
        Ok(writeln!(out, "}}")?)
    }
}

fn dump_as_json(dump: &DecodedDump) -> serde_json::Value {
    let mut variables = Vec::new();
    for function in &dump.functions {
        variables.extend(function.variables.iter().map(|variable| {
            let reason = match &variable.value {
                Ok(Datum::Unknown) => Some("not-in-log"),
                value => value.as_ref().err().map(|reason| reason.label()),
            };
            // A number of 128 bits is too wide for a `Value`, so it is given as text.
            let value = known(variable).map(|datum| {
                serde_json::to_value(DatumJson(datum)).unwrap_or_else(|_| datum.to_string().into())
            });
            json!({
                "function": function.function,
                "name": variable.name,
                "c_type": variable.type_name,
                "value": value,
                "reason": reason,
            })
        }));
    }
    let accesses = dump.accesses.iter().map(|access| {
        json!({
            "function": access.function,
            "variable": access.variable,
            "members": access.members,
            "certain": access.is_certain,
        })
    });
    json!({
        "frame": dump.frame,
        "variables": variables,
        "fault_address": dump.fault_address.map(|address| format!("{address:#x}")),
        "accesses": accesses.collect::<Vec<_>>(),
    })
}
