//! Where a function's prologue ends, as its line table shows.

use probedex_schema::{Address, AddressRange, Instance, LineBlock, LineRow};

use super::reader::Target;
use crate::error::Result;

/// The rows in the first page or more of `body`.
fn first_rows(target: &Target<'_>, body: &Instance) -> Result<Vec<LineRow>> {
    let Some(range) = body.ranges().find(|range| range.contains(body.address)) else {
        return Ok(Vec::new());
    };
    let (range, mut rows) = (AddressRange { start: body.address, ..range }, Vec::new());
    for page in [body.address, body.address.plus(LineBlock::PAGE_SIZE)] {
        let near = target.rows_near(page)?;
        rows.extend(near.iter().map(|&(_, row)| row).filter(|row| range.contains(row.point.address)));
    }
    Ok(rows)
}

/// The first address of `body` after its prologue: the one that the compiler marks, or else the
/// second at which a statement starts. The first can come after no-ops that have no line.
pub(crate) fn prologue_end(target: &Target<'_>, body: &Instance) -> Result<Option<Address>> {
    let rows = first_rows(target, body)?;
    let marked = rows.iter().find(|row| row.prologue_end);
    let mut statements = rows.iter().filter(|row| row.statement);
    let first = statements.next().map(|row| row.point.address);
    let second = statements.find(|row| Some(row.point.address) > first);
    Ok(marked.or(second).map(|row| row.point.address))
}

/// Where the code of the opening line of `body` and of its first statement is over. Only what comes
/// between `prologue_end` and the next jump counts.
pub(crate) fn first_statement_end(
    target: &Target<'_>,
    body: &Instance,
    prologue_end: Address,
) -> Result<Address> {
    let code = target.code_at(prologue_end)?;
    let jump = code.and_then(|code| code.flows().find(|flow| flow.end > prologue_end)).map(|flow| flow.end);
    let mut rows = first_rows(target, body)?;
    let opening = rows.first().map(|row| row.line);
    rows.retain(|row| {
        row.size > 0 && row.range().end > prologue_end && jump.is_none_or(|jump| row.point.address < jump)
    });
    let first = rows.iter().map(|row| row.line).find(|&line| Some(line) != opening);
    let last = rows.iter().rfind(|row| [opening, first].contains(&Some(row.line)));
    Ok(last
        .map(|row| row.range().end)
        .into_iter()
        .chain(jump)
        .min()
        .filter(|_| last.is_some())
        .unwrap_or(prologue_end))
}
