//! The sites at which a line starts to run, in one part.

use foldhash::HashMap;
use probedex_schema::{AddressRange, Codegen, Instance, InstanceId, Point};

use super::executions::once_per_execution;
use super::gcc::{Doubt, StatementMarker, Surroundings, doubt_of_marker};
use super::part::{Part, Statement};
use super::verdict::Verdict;
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::{Scope, Site};

/// The places where `line` starts to run. They come from its statement rows where the compiler's can be
/// trusted, and otherwise from its instructions. A doubtful place is a site too, with an obstacle.
pub(super) fn sites_in_part(part: &Part<'_>, line: u32) -> Result<Vec<Site>> {
    let on_line: Vec<&Statement> = part.on_line(line).iter().collect();
    let Some(body) = part.body else {
        return on_line.into_iter().map(|row| part.site(line, row.point, row.scope.clone(), None)).collect();
    };
    match part.codegen {
        Codegen::Unoptimized => statement_sites(part, body, &on_line),
        Codegen::StatementMarkers if on_line.is_empty() => {
            let verdict = part.verdict_without_marker(body, line)?;
            instruction_sites(part, line, &verdict, |point| part.outline.scope_at(line, point, body))
        }
        Codegen::StatementMarkers => statement_sites(part, body, &on_line),
        // The opening line stands for the start of the call, wherever its instructions have gone.
        Codegen::Optimized if line <= part.function.opening && !on_line.is_empty() => {
            statement_sites(part, body, &on_line)
        }
        Codegen::Optimized => {
            // A row that lies in no copy has no landmarks to go by.
            let unclaimed: Vec<&Statement> = on_line.into_iter().filter(|row| row.scope.is_none()).collect();
            let mut sites = statement_sites(part, body, &unclaimed)?;
            for (copy, code) in part.copies.iter().zip(part.attributed(body)?) {
                sites.extend(instruction_sites(part, line, &code.verdict(line), |_| Ok(Some(copy.clone())))?);
            }
            Ok(sites)
        }
    }
}

/// A site for each of `rows`, all of one line, that begins an execution of it.
fn statement_sites(part: &Part<'_>, body: InstanceId, rows: &[&Statement]) -> Result<Vec<Site>> {
    let mut by_owner = HashMap::<_, Vec<&Statement>>::default();
    rows.iter().for_each(|&row| by_owner.entry(row.owner()).or_default().push(row));
    let mut sites = Vec::new();
    for rows in by_owner.into_values() {
        for (row, mut reason) in once_per_execution(part, body, &rows)? {
            if reason.is_none() && part.codegen == Codegen::StatementMarkers && !part.copies.is_empty() {
                reason = doubt_of_row(part, body, row)?.map(|doubt| match doubt {
                    Doubt::NoColumns if part.target().has_old_index() => SiteReason::OldIndex,
                    _ => SiteReason::SharedAddress,
                });
            }
            sites.push(part.site(row.line, row.point, row.scope.clone(), reason)?);
        }
    }
    Ok(sites)
}

/// The sites of `verdict`, each on the first of its instructions that takes a probe, and then its doubtful
/// places with their obstacle. `scope_at` gives the copy that a point is in.
fn instruction_sites(
    part: &Part<'_>,
    line: u32,
    verdict: &Verdict,
    scope_at: impl Fn(Point) -> Result<Option<Scope>>,
) -> Result<Vec<Site>> {
    let at = |address, reason| {
        // Only GCC has several views at an address, and its instruction comes after them all.
        let point =
            if part.codegen == Codegen::Optimized { Point::first(address) } else { Point::last(address) };
        part.site(line, point, scope_at(point)?, reason)
    };
    let mut sites = Vec::new();
    for starts in &verdict.sites {
        let choices = starts.iter().map(|&address| at(address, None)).collect::<Result<Vec<_>>>()?;
        sites.extend(choices.iter().find(|choice| choice.obstacle.is_none()).or(choices.first()).cloned());
    }
    for &address in &verdict.doubtful {
        let is_old = part.target().has_old_index();
        sites.push(at(address, Some(if is_old { SiteReason::OldIndex } else { SiteReason::SharedAddress }))?);
    }
    Ok(sites)
}

/// Why GCC's marker `row` may fire when its line does not run. This gathers what the line table says of the
/// instructions around it, and `false_hits` judges.
fn doubt_of_row(part: &Part<'_>, body: InstanceId, row: &Statement) -> Result<Option<Doubt>> {
    if row.line <= part.function.opening {
        return Ok(None);
    }
    let (marked, address) = (part.marked(body)?, row.point.address);
    let Some(block) = marked.blocks.at(address).map(|id| &marked.blocks.list[id]) else {
        return Ok(None);
    };
    let mut has_own_instruction = part.line_at(address) == Some(row.line);
    // Where paths join, an instruction of a function that is inlined on the line counts as its own too.
    if !has_own_instruction && block.range.start == address && block.predecessors.len() > 1 {
        let is_callee = |copy: &Instance| {
            copy.call_line == row.line && copy.ranges().any(|range| range.contains(address))
        };
        has_own_instruction =
            part.target().index.instances_entered_in(AddressRange::sized(address, 1))?.iter().any(is_callee);
    }
    let parent = part.function.nesting.position(row.line).parent;
    // The block ends in a branch of no later line, and either has code of the `if` or loop around the
    // marker, or the marker is the last statement inside that.
    let precedes_parents_test = block.branches()
        && part.line_at(block.range.end.minus(1)).is_none_or(|last| last <= row.line)
        && (part.has_code_in(parent, block.range) || part.function.nesting.position(parent).last == row.line);
    let marker = StatementMarker { point: row.point, line: row.line };
    Ok(doubt_of_marker(
        marked,
        marker,
        Surroundings { instruction_line: part.line_at(address), has_own_instruction, precedes_parents_test },
    ))
}
