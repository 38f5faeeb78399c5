//! The callers of an event.

use std::io::Write;

use anyhow::Result;
use probedex_trace::{CallStack, Frame, StackEnd};
use serde::Serialize;

use crate::output::terminal::printable;

/// The keys that a stack adds to an object.
#[derive(Serialize)]
pub struct StackJson<'a> {
    stack: Vec<FrameJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack_end: Option<&'static str>,
}

#[derive(Serialize)]
struct FrameJson<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    inlined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
}

impl<'a> StackJson<'a> {
    pub fn new(stack: &'a CallStack) -> Self {
        let frame = |frame: &'a Frame| FrameJson {
            function: frame.function.as_deref(),
            file: frame.file.as_deref(),
            line: frame.line,
            inlined: frame.is_inlined,
            module: frame.module.as_deref(),
            address: frame.address.map(|address| format!("{address:#x}")),
        };
        Self { stack: stack.frames.iter().map(frame).collect(), stack_end: stack.end.map(StackEnd::label) }
    }
}

/// One indented line for each frame, and one that says why the stack ends early.
pub fn write_stack(out: &mut dyn Write, stack: &CallStack) -> Result<()> {
    const INDENT: &str = "              ";
    for Frame { function, file, line, is_inlined, module, address, .. } in &stack.frames {
        match (function, address) {
            (Some(function), _) => write!(out, "{INDENT}{}", printable(function))?,
            (None, Some(address)) => write!(out, "{INDENT}{address:#x}")?,
            (None, None) => write!(out, "{INDENT}?")?,
        }
        if let Some(module) = module {
            write!(out, " [{}]", printable(module))?;
        }
        if let (Some(file), Some(line)) = (file, line) {
            write!(out, " at {}:{line}", printable(file))?;
        }
        writeln!(out, "{}", if *is_inlined { " (inlined)" } else { "" })?;
    }
    let why = match stack.end {
        None => return Ok(()),
        Some(StackEnd::NoFramePointer) => {
            "no frame pointer leads further; build with -fno-omit-frame-pointer"
        }
        Some(StackEnd::OutsideProgram) => "that is outside the program",
        Some(StackEnd::TooDeep) => "the kernel records only 8 frames of a program",
        Some(_) => "the kernel recorded no more",
    };
    Ok(writeln!(out, "{INDENT}({why})")?)
}
