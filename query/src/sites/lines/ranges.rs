//! The sites of every line in a range: `FUNC:*`, `FUNC:A-B`, and the same with a file.
//!
//! A range stands for one spec `FUNC:N` for each of its lines. Each function is analysed once, whatever the
//! number of its lines.

use std::ops::RangeInclusive;

use foldhash::HashSet;

use super::outline::Outline;
use super::passage::Passage;
use super::search::source_functions;
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::Site;
use crate::sites::entries::entry_sites;
use crate::sites::rules::Finder;
use crate::spec::{FunctionSpec, LineSpan};
use crate::target::source_file;

/// Each outermost function that has some of `lines`, with the line of its name.
pub(crate) fn passages_on<'o>(
    outline: &'o Outline<'o>,
    lines: RangeInclusive<u32>,
) -> impl Iterator<Item = Result<(u32, Passage<'o>)>> {
    let after = move |function: &RangeInclusive<u32>| {
        function.end().checked_add(1).map(|next| outline.function_around(next))
    };
    std::iter::successors(Some(outline.function_around(*lines.start())), after)
        .take_while(move |function| function.start() <= lines.end())
        .map(|function| Ok((*function.start(), Passage::of_lines(outline, function)?)))
}

/// Adds the sites of the `wanted` lines of `passage`, line by line. They are numbered from the line `origin`.
fn add_sites(
    passage: &Passage<'_>,
    origin: u32,
    wanted: &RangeInclusive<u32>,
    sites: &mut Vec<Site>,
) -> Result<()> {
    for line in passage.lines()?.into_iter().filter(|line| wanted.contains(line)) {
        for site in passage.sites(line)? {
            // A function that is written inside another counts from its own name.
            let own = site.scope.as_ref().filter(|scope| scope.declaration.is_line_inferred.is_none());
            let origin = own.map_or(origin, |scope| scope.declaration.line);
            sites.push(Site { number_in_range: Some(line.saturating_sub(origin)), ..site });
        }
    }
    Ok(())
}

/// `FUNC:*` or `FUNC:A-B`.
pub(crate) fn range_of_function(
    finder: Finder<'_>,
    spec: &FunctionSpec,
    span: LineSpan,
) -> Result<Vec<Site>> {
    let (functions, mut sites) = (source_functions(finder, spec)?, Vec::new());
    // Line 0 is the entry, whichever line has the first statement.
    if span.first == 0 {
        let entries = entry_sites(finder, spec, true)?;
        sites.extend(entries.into_iter().map(|entry| Site { number_in_range: Some(0), ..entry }));
    }
    let after_entry = LineSpan { first: span.first.max(1), ..span };
    for in_file in functions.chunk_by(|a, b| a.file == b.file) {
        let outline = Outline::new(finder, in_file[0].file)?;
        for function in in_file {
            if span.last.is_some() {
                function.check_origin(finder.target)?;
            }
            let passage = Passage::of_function(&outline, &function.declarations)?;
            add_sites(&passage, function.line, &after_entry.lines_from(function.line), &mut sites)?;
        }
    }
    Ok(sites)
}

/// `FILE:*` or `FILE:A-B`.
pub(crate) fn range_of_file(finder: Finder<'_>, name: &str, span: LineSpan) -> Result<Vec<Site>> {
    let outline = Outline::new(finder, source_file(finder.target, name)?.id)?;
    let (wanted, mut sites) = (span.lines_from(0), Vec::new());
    for found in passages_on(&outline, wanted.clone()) {
        let (origin, passage) = found?;
        add_sites(&passage, origin, &wanted, &mut sites)?;
    }
    Ok(sites)
}

/// Leaves out the whole of each line whose hits would not be its executions, one for one. Whoever probes many
/// lines takes a line without hits for one that did not run. `sites` are those of a range, line by line.
///
/// A copy of the function that takes no probe at all, as in init code, does not count against the others.
pub(crate) fn leave_out_inexact_lines(finder: Finder<'_>, sites: &mut [Site]) -> Result<()> {
    for line in sites.chunk_by_mut(|a, b| (a.line, a.number_in_range) == (b.line, b.number_in_range)) {
        if line[0].number_in_range == Some(0) || line.iter().all(|site| site.obstacle.is_none()) {
            continue;
        }
        let (mut probed, mut left_out, mut is_in_doubt) = (Vec::new(), HashSet::default(), false);
        for site in line {
            is_in_doubt |= !matches!(site.obstacle, None | Some(SiteReason::Refused(_)));
            if finder.rules.avoid_obstacles(vec![site.clone()])?.iter().all(|moved| moved.obstacle.is_none())
            {
                probed.push(site);
            } else {
                left_out.insert(site.key().instance);
            }
        }
        if is_in_doubt || probed.iter().any(|site| left_out.contains(&site.key().instance)) {
            probed.into_iter().for_each(|site| site.obstacle = Some(SiteReason::InexactLine));
        }
    }
    Ok(())
}
