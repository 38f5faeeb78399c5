//! From the address of a probe back to a place that a spec could name.

use probedex_schema::{Address, AddressRange, Exit, ExitKind};

use super::names::event_stem;
use crate::error::Result;
use crate::languages::go;
use crate::target::{Target, frames_at};

/// Where in the source a probe is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The function's qualified name.
    pub function: String,
    /// The file of the line.
    pub file: Option<String>,
    /// The line, which at the function's entry is that of its name.
    pub line: Option<u32>,
    /// The same line counted from that of the function's name, if it is further down.
    pub relative_line: Option<u32>,
    /// The bytes from the function's entry.
    pub offset: i64,
    /// Whether it is one of the probes on return instructions that stand for the function's `%return`.
    /// The other fields are then those of the function's entry.
    pub is_return: bool,
}

/// The place of a probe of `event` at `address`. An address can be in several functions at once,
/// inlined in each other, and then the one that the event is named after is preferred.
pub fn origin_of(target: &Target<'_>, address: Address, event: &str) -> Result<Option<Origin>> {
    if event.contains("__return")
        && let Some(entry) = function_returning_at(target, address)?
    {
        return Ok(place_at(target, entry, event)?.map(|origin| Origin { is_return: true, ..origin }));
    }
    place_at(target, address, event)
}

/// The entry of the program's function that has a return instruction at `address`.
fn function_returning_at(target: &Target<'_>, address: Address) -> Result<Option<Address>> {
    let Some(code) = target.code_at(address)? else { return Ok(None) };
    let entry =
        code.body.map(|body| target.instance(body)).transpose()?.map_or(code.address, |body| body.address);
    let exits = target.code_at(entry)?.and_then(|first| first.exits()).unwrap_or_default();
    Ok(exits.contains(&Exit { address, kind: ExitKind::Return }).then_some(entry))
}

fn place_at(target: &Target<'_>, address: Address, event: &str) -> Result<Option<Origin>> {
    let is_go = go::calls::call_around(target, address)?.is_some();
    // The probe on the entry of a Go function is after its stack check.
    let check = go::calls::stack_check_around(target, address)?.filter(|check| check.test.end == address);
    let address = check.map_or(address, |check| check.test.start);
    let likeness = |function: &str| {
        let stem = event_stem(function, is_go);
        let rest = event.strip_prefix(stem.as_str());
        rest.filter(|rest| rest.is_empty() || rest.starts_with('_')).map_or(0, |_| stem.len())
    };
    let mut entered = target.index.instances_entered_in(AddressRange::sized(address, 1))?;
    let is_body = entered.iter().any(|instance| !instance.is_inlined());
    entered.sort_by_key(|instance| instance.is_inlined());
    let mut origins = Vec::new();
    for instance in entered {
        let declaration = target.declaration(instance.declaration)?;
        let function = declaration.qualified_name().into_owned();
        if is_body || likeness(&function) > 0 {
            let file = declaration.file.map(|file| target.file(file)).transpose()?;
            let (file, line) = (file.map(|file| file.path.clone()), Some(declaration.line));
            let line = line.filter(|&line| line > 0);
            origins.push(Origin { function, file, line, relative_line: None, offset: 0, is_return: false });
        }
    }
    origins.extend(frames_at(target, address)?.into_iter().map(|frame| {
        let distance = frame.line.zip(frame.function_line).and_then(|(line, top)| line.checked_sub(top));
        let is_on_top = distance == Some(0);
        Origin {
            function: frame.function,
            file: frame.file,
            line: frame.line,
            relative_line: distance.filter(|_| !is_on_top),
            offset: address.offset_from(frame.entry),
            is_return: false,
        }
    }));
    Ok(origins.into_iter().min_by_key(|origin| std::cmp::Reverse(likeness(&origin.function))))
}
