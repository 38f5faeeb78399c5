//! The places at which a line may run without a hit, in one part. Each becomes a site with an obstacle, so
//! that the answer says that its count may be low.

use foldhash::HashSet;
use probedex_schema::{Address, AddressRange, Codegen, Instance, InstanceId, Point};

use super::gcc::unmarked_path;
use super::part::{Part, Statement};
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::{Scope, Site};

/// The bytes of an inlined copy that is only a load or two.
const TINY_COPY: u64 = 12;

/// The places where `line`, which has a site in some copy of the function, may run without a probe.
pub(super) fn unseen_in_part(part: &Part<'_>, line: u32) -> Result<Vec<Site>> {
    let Some(body) = part.body.filter(|_| line > part.function.opening) else { return Ok(Vec::new()) };
    let mut places: Vec<(Address, Option<Scope>)> = Vec::new();
    if part.codegen == Codegen::Optimized {
        for (copy, code) in part.copies.iter().zip(part.attributed(body)?) {
            let unseen =
                if code.has_line(line) { code.verdict(line).unseen } else { Some(copy.instance.address) };
            places.extend(unseen.map(|address| (address, Some(copy.clone()))));
        }
    } else if part.codegen == Codegen::StatementMarkers {
        match unseen_by_markers(part, body, line)? {
            Some(address) => places.push((address, part.outline.scope_at(line, Point::last(address), body)?)),
            None => places
                .extend(copies_that_lack(part, line).map(|copy| (copy.instance.address, Some(copy.clone())))),
        }
    }
    let site = |(address, scope): (Address, Option<Scope>)| {
        let scope = scope.or_else(|| part.copies.first().cloned());
        part.site(line, Point::last(address), scope, Some(SiteReason::UnseenExecutions))
    };
    places.into_iter().map(site).collect()
}

/// A place in code from GCC where `line` may run without passing a marker. The cheap signs come first, and
/// then those that take a search of the jumps.
fn unseen_by_markers(part: &Part<'_>, body: InstanceId, line: u32) -> Result<Option<Address>> {
    let (verdict, rows) = (part.verdict_without_marker(body, line)?, part.on_line(line));
    if !verdict.sites.is_empty() {
        return Ok(verdict.unseen);
    } else if rows.is_empty() && (part.function.is_split || !part.function.nesting.has(line)) {
        return Ok(part.code_of(line).first().copied());
    }
    // Two markers of one statement show that GCC has copied it, and a further copy may have lost its own.
    let (mut seen, is_simple) = (HashSet::default(), part.function.nesting.position(line).last == line);
    let copied = rows.iter().find(|row| is_simple && !seen.insert((row.owner(), row.column)));
    // A copy of a few instructions shows that others may have had none left, and so have vanished.
    let is_tiny = |copy: &Instance| {
        copy.is_inlined() && copy.ranges().map(AddressRange::size).sum::<u64>() <= TINY_COPY
    };
    let tiny = part.copies.iter().find(|copy| part.function.has_several_copies && is_tiny(&copy.instance));
    match copied.map(|row| row.point.address).or(tiny.map(|copy| copy.instance.address)) {
        None => Ok(unmarked_path(part.marked(body)?, line, &part.code_of(line), part.code_of_calls(line)?)),
        found => Ok(found),
    }
}

/// The copies that have no marker of `line`, though every call runs it. A line inside an `if` does not count:
/// with constant arguments, the compiler may rightly have dropped it from that copy.
fn copies_that_lack<'p>(part: &'p Part<'_>, line: u32) -> impl Iterator<Item = &'p Scope> {
    let rows = part.on_line(line);
    let is_due = part.function.nesting.is_outermost(line)
        && !part.function.is_split
        && rows.len() < part.copies.len()
        && (!rows.is_empty() || part.code_of(line).is_empty());
    let owners: HashSet<_> = rows.iter().filter(|_| is_due).filter_map(Statement::owner).collect();
    part.copies.iter().filter(move |copy| is_due && !owners.contains(&copy.instance.id))
}
