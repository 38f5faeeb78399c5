//! From the place in a spec to the points in the code that it means.

mod blocks;
mod entries;
pub(crate) mod flow;
pub(crate) mod format_1;
mod ftrace;
mod labels;
pub(crate) mod lines;
mod markers;
mod stand_ins;

use std::sync::Arc;

use compact_str::CompactString;
use probedex_schema::{Address, Declaration, Instance, Marker, Point, Refusal};

use crate::error::{Error, Result};
use crate::frames::SourceLine;
use crate::spec::{PlaceSpec, Position};
use crate::{Options, SiteReason, Spec, Target, functions};

/// The function that a point is in.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub(crate) declaration: Arc<Declaration>,
    pub(crate) instance: Arc<Instance>,
}

/// A point that a spec means, whether or not it can be probed.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    /// Where its variables are looked up. The probe goes there too, but for POWER's local entry.
    pub(crate) point: Point,
    /// Where the probe goes instead, when the place that was asked for takes none.
    pub(crate) stand_in: Option<Address>,
    /// Where the probe goes instead, when a program's `%return` is a `p:` probe on each return instruction.
    /// `point` stays the function's entry, so registers and stack slots are not those of `point`.
    pub(crate) return_instruction: Option<Address>,
    pub(crate) scope: Option<Scope>,
    /// Whether it stands for the start of a call, so that no statement of the function has run.
    pub(crate) is_entry: bool,
    pub(crate) line: Option<SourceLine>,
    /// The name that the spec matched, where that is not the function's own.
    pub(crate) alias: Option<CompactString>,
    pub(crate) marker: Option<Arc<Marker>>,
    pub(crate) obstacle: Option<SiteReason>,
    /// For a line that has no exact site, the nearest that has.
    pub(crate) nearest_exact_line: Option<u32>,
}

impl Candidate {
    fn at(point: Point, scope: Option<Scope>, refusal: Option<Refusal>) -> Self {
        let obstacle = refusal.map(SiteReason::Refused);
        Self {
            point,
            stand_in: None,
            return_instruction: None,
            scope,
            is_entry: false,
            line: None,
            alias: None,
            marker: None,
            obstacle,
            nearest_exact_line: None,
        }
    }

    /// Whether it is the very first instruction of a function that was really called.
    pub(crate) fn is_function_start(&self) -> bool {
        self.scope.as_ref().is_some_and(|scope| {
            let is_at_start = self.stand_in.is_none() && scope.instance.address == self.point.address;
            self.is_entry && !scope.instance.is_inlined() && is_at_start
        })
    }

    /// The name of its function, for an event or a message.
    pub(crate) fn function_name(&self) -> Option<CompactString> {
        self.alias.clone().or_else(|| Some(self.scope.as_ref()?.declaration.qualified_name().into()))
    }
}

impl Target<'_> {
    pub(crate) fn scope_of(&self, instance: Arc<Instance>) -> Result<Scope> {
        Ok(Scope { declaration: self.declaration(instance.declaration)?, instance })
    }

    /// Why `address` takes no probe. That includes what an old index cannot show to be safe.
    pub(crate) fn refusal_at(&self, address: Address) -> Result<Option<Refusal>> {
        let Some(code) = self.code_at(address)? else { return Ok(Some(Refusal::OutsideText)) };
        let refusal = code.refusal_at(address);
        if self.index.format_version() < 2 && matches!(refusal, None | Some(Refusal::InitText)) {
            return Ok(self.unrecorded_refusal(&code, address)?.or(refusal));
        }
        Ok(refusal)
    }

    /// Every point that the place of `spec` means, in a fixed order.
    pub(crate) fn candidates(&self, spec: &Spec, options: &Options) -> Result<Vec<Candidate>> {
        let mut candidates = match &spec.place {
            PlaceSpec::Function(function, Position::Entry | Position::Return | Position::Line(0)) => {
                self.entries(function, options.inlines)?
            }
            PlaceSpec::Function(function, Position::Offset(offset)) => self.offsets(function, *offset)?,
            PlaceSpec::Function(function, position) => self.lines_of_function(function, position, options)?,
            PlaceSpec::File(file, Position::Pattern(pattern)) => self.pattern_in_file(file, pattern)?,
            PlaceSpec::File(file, Position::Line(line)) => self.line_of_file(file, *line, options)?,
            PlaceSpec::File(..) => return Err(Error::Unsupported("a file needs a line or a pattern")),
            PlaceSpec::Address { value, .. } => vec![self.at_number(*value)?],
            PlaceSpec::Marker { provider, name, .. } => self.markers(provider.as_ref(), name)?,
        };
        if options.fprobes {
            self.mark_unhookable(&mut candidates)?;
        }
        if !options.inside.is_empty() {
            let mut kept = Vec::new();
            for candidate in candidates {
                kept.extend(self.is_inside(&candidate, options)?.then_some(candidate));
            }
            candidates = Some(kept)
                .filter(|kept| !kept.is_empty())
                .ok_or_else(|| Error::NotInside(spec.place_text().into()))?;
        }
        self.clear_obstacles(candidates, options)
    }

    /// An inlined copy is inside its callers. A body is inside no function but itself.
    fn is_inside(&self, candidate: &Candidate, options: &Options) -> Result<bool> {
        let Some(scope) = &candidate.scope else { return Ok(false) };
        for caller in self.chain(&scope.instance)?.iter().skip(scope.instance.is_inlined().into()) {
            let declaration = self.declaration(caller.declaration)?;
            if options.inside.iter().any(|glob| functions::glob_matches(glob, &declaration.qualified_name()))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Steps past jump labels and harmful instructions, and lets probes that are set at boot into init code.
    pub(crate) fn clear_obstacles(
        &self,
        candidates: Vec<Candidate>,
        options: &Options,
    ) -> Result<Vec<Candidate>> {
        let is_label =
            |candidate: &Candidate| candidate.obstacle == Some(SiteReason::Refused(Refusal::JumpLabel));
        // Most labels give two places, and a list of every site in a kernel is slow to grow.
        let labels = candidates.iter().filter(|candidate| is_label(candidate)).count();
        let mut cleared = Vec::with_capacity(candidates.len() + 2 * labels);
        for candidate in candidates {
            let stand_ins = if is_label(&candidate) { self.past_jump_label(&candidate)? } else { Vec::new() };
            if stand_ins.is_empty() { cleared.push(candidate) } else { cleared.extend(stand_ins) }
        }
        for candidate in &mut cleared {
            self.move_to_stand_in(candidate)?;
            self.doubt_if_old(candidate)?;
        }
        // No module is loaded yet at boot.
        if options.at_boot && self.kind() == probedex_schema::ImageKind::Kernel {
            for candidate in &mut cleared {
                candidate.obstacle.take_if(|obstacle| *obstacle == SiteReason::Refused(Refusal::InitText));
            }
        }
        Ok(cleared)
    }
}
