//! Cutting functions into segments, and putting their lines and conditions on those.

use std::collections::{BTreeMap, BTreeSet};

use probedex_schema::{Address, AddressRange, Codegen, DeclarationId, FlowKind, InstanceId};

use super::callees::{Followed, chain_at, depth_of};
use super::lines::LineList;
use super::map::{FunctionMap, LineStart, Segment};
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::Site;
use crate::sites::{Finder, line_sites_in};
use crate::target::{BlockId, Blocks, Target, copies_at_instructions_of, inline_chain, line_at};

/// A function's map before it has any probe, with what a back end needs to place those.
pub(crate) struct Survey {
    pub(crate) map: FunctionMap,
    /// One for each segment.
    pub(crate) code: Vec<SegmentCode>,
    /// The lines that can run without a sign of it.
    pub(crate) inexact_lines: BTreeSet<usize>,
}

pub(crate) struct SegmentCode {
    pub(crate) range: AddressRange,
    /// One for each of the segment's `starts`.
    pub(crate) sites: Vec<Site>,
    /// Whether it can run twice in a call.
    pub(crate) may_repeat: bool,
}

/// One survey for each of `functions`.
pub(crate) fn survey(
    finder: Finder<'_>,
    functions: &[Followed],
    lines: &mut LineList,
) -> Result<Vec<Survey>> {
    let mut sites = line_sites(finder, functions)?;
    let survey = |function: &Followed| {
        let body = &function.scope.instance;
        let (target, blocks) = (finder.target, finder.target.graph(body.id)?.blocks());
        let sites = sites.remove(&body.id).unwrap_or_default();
        Surveyor { target, function, blocks: &blocks, lines: &mut *lines }.survey(sites)
    };
    functions.iter().map(survey).collect()
}

/// The sites of all lines, by body. A function of the source is analysed once, wherever it is inlined.
fn line_sites(finder: Finder<'_>, functions: &[Followed]) -> Result<BTreeMap<InstanceId, Vec<Site>>> {
    let (target, mut homes) = (finder.target, BTreeMap::<DeclarationId, BTreeSet<InstanceId>>::new());
    for function in functions {
        let body = &function.scope.instance;
        homes.entry(body.declaration).or_default().insert(body.id);
        for copy in copies_at_instructions_of(target.index, body)? {
            let declaration = copy.declaration;
            if depth_of(&inline_chain(target, &copy.into())?) <= function.depth_left {
                homes.entry(declaration).or_default().insert(body.id);
            }
        }
    }
    let mut sites = BTreeMap::<InstanceId, Vec<Site>>::new();
    for (declaration, bodies) in homes {
        for (body, site) in line_sites_in(finder, &*target.declaration(declaration)?, &bodies)? {
            sites.entry(body).or_default().push(site);
        }
    }
    Ok(sites)
}

struct Surveyor<'s> {
    target: &'s Target<'s>,
    function: &'s Followed,
    blocks: &'s Blocks,
    lines: &'s mut LineList,
}

impl Surveyor<'_> {
    fn survey(mut self, mut sites: Vec<Site>) -> Result<Survey> {
        let (scope, mut inexact_lines) = (&self.function.scope, BTreeSet::new());
        sites.sort_by_key(|site| (site.point, site.key()));
        sites.dedup_by_key(|site| (site.key(), site.obstacle));
        let mut starts = BTreeMap::<Address, Vec<(LineStart, Site)>>::new();
        for site in sites {
            let Some(start) = self.line_start(&site)? else { continue };
            let only_from_above = match site.obstacle {
                None | Some(SiteReason::Refused(_)) => false,
                obstacle => {
                    inexact_lines.insert(start.line);
                    if obstacle != Some(SiteReason::SharedAddress)
                        || !self.is_marked_join(site.point.address)?
                    {
                        continue;
                    }
                    true
                }
            };
            starts
                .entry(site.point.address)
                .or_default()
                .push((LineStart { only_from_above, ..start }, site));
        }

        // POWER's callers in the same file skip the first instructions.
        let skipped = self.target.code_at(scope.instance.address)?.map_or(0, |code| code.entry_offset);
        let entry = scope.instance.address.plus(skipped.into());
        let calls = self.function.callees.iter().map(|&(address, _)| address);
        let (mut segments, mut code) =
            self.cut(&starts.keys().copied().chain(calls).chain([entry]).collect())?;
        for (segment, code) in segments.iter_mut().zip(&mut code) {
            (segment.starts, code.sites) = starts.remove(&code.range.start).into_iter().flatten().unzip();
        }
        let name = scope.declaration.file.map(|file| (file, scope.declaration.line));
        let opening = LineStart {
            line: name.map_or(0, |name| self.lines.position(&scope.declaration, name)),
            scope: scope.instance.id.0.into(),
            ..LineStart::default()
        };
        let entry = code.partition_point(|code| code.range.start < entry);
        let map = FunctionMap { is_root: self.function.is_root, entry, opening, segments };
        Ok(Survey { map, code, inexact_lines })
    }

    /// It is `None` for a line that is inlined too deeply to be shown.
    fn line_start(&mut self, site: &Site) -> Result<Option<LineStart>> {
        let Some(line) = site.line else { return Ok(None) };
        // A row that no copy claims is taken for the body's only if that is written around it.
        let body = Some(&self.function.scope)
            .filter(|body| body.declaration.file == Some(line.0) && body.declaration.line <= line.1);
        let Some(scope) = site.scope.as_ref().or(body) else { return Ok(None) };
        let depth = depth_of(&inline_chain(self.target, &scope.instance)?);
        Ok((depth <= self.function.depth_left).then(|| LineStart {
            line: self.lines.position(&scope.declaration, line),
            depth,
            scope: scope.instance.id.0.into(),
            ..LineStart::default()
        }))
    }

    /// Whether control both jumps to `address` and runs into it from above, in code with GCC's markers. The
    /// markers there can stand before the jump's label or after it, but from above control passes them all.
    fn is_marked_join(&self, address: Address) -> Result<bool> {
        let is_join = self.blocks.at(address).is_some_and(|id| {
            let block = &self.blocks.list[id];
            block.range.start == address
                && (block.predecessors.len() > 1 || self.blocks.has_indirect_jump)
                && block.predecessors.iter().any(|&above| self.blocks.falls_into(above, id))
        });
        Ok(is_join && self.target.codegen(&self.function.scope.instance)? == Codegen::StatementMarkers)
    }

    /// The function's blocks, each cut again at `cuts`.
    fn cut(&mut self, cuts: &BTreeSet<Address>) -> Result<(Vec<Segment>, Vec<SegmentCode>)> {
        let (blocks, mut code, mut firsts) = (self.blocks, Vec::new(), Vec::new());
        for (id, block) in blocks.list.iter().enumerate() {
            firsts.push(code.len());
            let AddressRange { mut start, end } = block.range;
            let may_repeat = blocks.has_indirect_jump || blocks.is_in_loop(id);
            for end in cuts.range(start.plus(1)..end).copied().chain([end]) {
                code.push(SegmentCode { range: AddressRange { start, end }, sites: Vec::new(), may_repeat });
                start = end;
            }
        }
        firsts.push(code.len());

        let mut segments = Vec::with_capacity(code.len());
        for (id, block) in blocks.list.iter().enumerate() {
            for below in firsts[id] + 1..firsts[id + 1] {
                segments.push(Segment { next: vec![below], runs_on: true, ..Segment::default() });
            }
            segments.push(Segment {
                branch: self.condition_of(id)?,
                next: block.successors.iter().map(|&next| firsts[next]).collect(),
                runs_on: block.successors.iter().any(|&next| blocks.falls_into(id, next)),
                jumps_anywhere: block.flow == Some(FlowKind::Indirect),
                exits: block.exits,
                ..Segment::default()
            });
        }
        for &(address, callee) in &self.function.callees {
            let before = code.partition_point(|code| code.range.start <= address).checked_sub(1);
            if let Some(segment) = before.filter(|&segment| code[segment].range.contains(address)) {
                segments[segment].callees.push(callee);
            }
        }
        Ok((segments, code))
    }

    /// The line and the depth of the branch that ends the block `id`, if it is a condition of the source.
    fn condition_of(&mut self, id: BlockId) -> Result<Option<(usize, u32)>> {
        let block = &self.blocks.list[id];
        let fails_stack_check = |&next: &BlockId| {
            self.function.stack_check_failures.iter().any(|&call| self.blocks.list[next].range.contains(call))
        };
        if !block.branches() || block.successors.iter().any(fails_stack_check) {
            return Ok(None);
        }
        let address = block.range.end.minus(1);
        let (chain, mut line) = (chain_at(self.target, address)?, line_at(self.target, address)?);
        for (inside, instance) in chain.iter().enumerate() {
            let depth = depth_of(&chain[inside..]);
            if depth <= self.function.depth_left {
                let function = self.target.declaration(instance.declaration)?;
                // The ranges of inlined copies and the line table can disagree on whose instruction it is.
                let own = line.filter(|&(file, line)| function.file == Some(file) && line >= function.line);
                return Ok(own.map(|line| (self.lines.position(&function, line), depth)));
            }
            line = instance.call_file.map(|file| (file, instance.call_line));
        }
        Ok(None)
    }
}
