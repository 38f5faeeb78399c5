//! From an address back to the source.

use std::sync::Arc;

use probedex_schema::{Address, Instance, LineRow};

use super::covering::CHAIN_LENGTH;
use super::reader::Target;
use crate::error::Result;
use crate::site::{Placement, Site, SourceLine};

/// A function, and a line in it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The function's qualified name.
    pub function: String,
    /// The file of the line.
    pub file: Option<String>,
    /// The line.
    pub line: Option<u32>,
    /// The line of the function's name.
    pub function_line: Option<u32>,
    /// The entry of this body or inlined copy.
    pub entry: Address,
}

/// The function whose code is at `address`, then those that it is inlined in.
pub fn frames_at(target: &Target<'_>, address: Address) -> Result<Vec<Frame>> {
    let Some(innermost) = innermost_at(target, address)? else { return Ok(Vec::new()) };
    frames_from(target, &innermost, line_at(target, address)?)
}

/// The function and line of `site`, then each function that it is inlined in, with the line of the call.
/// A site of `%call` is in the callee, which is followed by the frames of the call instruction.
pub fn frames_of(target: &Target<'_>, site: &Site) -> Result<Vec<Frame>> {
    if let Some(call) = site.call {
        let (function, entry) = (site.function().unwrap_or_default().into(), site.point.address);
        let mut frames = match &site.scope {
            Some(scope) => frames_from(target, &scope.instance, site.line)?,
            None => vec![Frame { function, file: None, line: None, function_line: None, entry }],
        };
        if let Some(caller) = innermost_at(target, call.address)? {
            frames.extend(frames_from(target, &caller, call.line)?);
        }
        return Ok(frames);
    }
    let Some(scope) = &site.scope else { return Ok(Vec::new()) };
    let line = match site.placement {
        Placement::ReturnInstruction(address) => line_in(target, &scope.instance, address)?.or(site.line),
        _ => site.line,
    };
    frames_from(target, &scope.instance, line)
}

fn frames_from(
    target: &Target<'_>,
    instance: &Arc<Instance>,
    mut line: Option<SourceLine>,
) -> Result<Vec<Frame>> {
    let mut frames = Vec::new();
    for instance in inline_chain(target, instance)? {
        let heading = target.heading(instance.declaration)?;
        frames.push(Frame {
            function: heading.qualified_name.clone(),
            file: line.map(|(file, _)| target.file(file)).transpose()?.map(|file| file.path.clone()),
            line: line.map(|(_, line)| line).filter(|&line| line > 0),
            function_line: Some(heading.line).filter(|&line| line > 0),
            entry: instance.address,
        });
        line = instance.call_file.map(|file| (file, instance.call_line));
    }
    Ok(frames)
}

/// `instance`, then those that it is inlined in.
pub(crate) fn inline_chain(target: &Target<'_>, instance: &Arc<Instance>) -> Result<Vec<Arc<Instance>>> {
    let mut chain = vec![instance.clone()];
    while let Some(caller) = chain[chain.len() - 1].caller().filter(|_| chain.len() < CHAIN_LENGTH) {
        chain.push(target.instance(caller)?);
    }
    Ok(chain)
}

/// The innermost instance that the instruction at `address` belongs to.
pub(crate) fn innermost_at(target: &Target<'_>, address: Address) -> Result<Option<Arc<Instance>>> {
    let Some(code) = target.code_at(address)? else { return Ok(None) };
    let Some(body) = code.body else { return target.function_entered_at(code.address) };
    let copy = target.inlined_code(body)?.innermost_at(target.index, address)?;
    target.instance(copy.unwrap_or(body)).map(Some)
}

/// The line that the instruction at `address` belongs to.
pub(crate) fn line_at(target: &Target<'_>, address: Address) -> Result<Option<SourceLine>> {
    let holds = |row: &LineRow| row.range().contains(address);
    Ok(target.rows_near(address)?.iter().find(|(_, row)| holds(row)).map(|&(file, row)| (file, row.line)))
}

/// The line of `instance` that is running at `address`: a call's, if that was inlined there.
pub(crate) fn line_in(
    target: &Target<'_>,
    instance: &Instance,
    address: Address,
) -> Result<Option<SourceLine>> {
    let chain = innermost_at(target, address)?
        .map(|innermost| inline_chain(target, &innermost))
        .transpose()?
        .unwrap_or_default();
    match chain.iter().find(|copy| copy.caller() == Some(instance.id)) {
        Some(callee) => Ok(callee.call_file.map(|file| (file, callee.call_line))),
        None => line_at(target, address),
    }
}
