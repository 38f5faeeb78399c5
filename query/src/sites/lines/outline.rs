//! The functions of a source file, and which copy of them each row of the line table is in.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{Declaration, DeclarationId, FileId, Instance, InstanceId, LineRow, Point};

use super::copies::Copies;
use crate::error::Result;
use crate::languages::go;
use crate::site::Scope;
use crate::sites::rules::{Finder, ProbeRules};
use crate::sites::shared_code::code_owner;
use crate::target::{Cache, Target};

/// A function's copies, by the body that they are in.
type CopiesByBody = HashMap<InstanceId, Copies>;

/// The functions that one file defines.
pub(crate) struct Outline<'t> {
    pub(super) target: &'t Target<'t>,
    pub(super) rules: &'t dyn ProbeRules,
    pub(crate) file: FileId,
    /// In the order of their lines, each with whether it is written inside another.
    declarations: Arc<[Defined]>,
    copies: Cache<DeclarationId, Rc<CopiesByBody>>,
}

/// A function, and whether it is written inside another.
type Defined = (Arc<Declaration>, bool);

/// Whether `inner`, which starts after `outer`, is written inside it. The lines after it then still belong to `outer`.
fn is_written_inside(inner: &Declaration, outer: Option<&Declaration>) -> bool {
    let is_closure = inner.name.starts_with('{') || inner.name.starts_with("operator()");
    // rustc puts an inner function in a namespace that is named after the outer one.
    let is_named_after = |outer: &Declaration| {
        let name = outer.name.split('<').next().unwrap_or_default();
        inner.scope.as_deref().is_some_and(|scope| scope.split("::").any(|part| part == name))
            && inner.scope != outer.scope
    };
    is_closure
        || go::names::is_go(inner) && go::names::is_closure(&inner.name)
        || inner.is_local == Some(true)
        || outer.is_some_and(is_named_after)
}

impl<'t> Outline<'t> {
    pub(crate) fn new(Finder { target, rules, .. }: Finder<'t>, file: FileId) -> Result<Self> {
        let declarations = target.file_contents.outline(file, is_written_inside)?;
        Ok(Self { target, rules, file, declarations, copies: Cache::default() })
    }

    /// The functions whose name is on `line` or earlier, and the later ones.
    fn split_after(&self, line: u32) -> (&[Defined], &[Defined]) {
        self.declarations.split_at(self.declarations.partition_point(|found| found.0.line <= line))
    }

    /// The lines from the name of the outermost function that holds `line` up to that of the next.
    pub(crate) fn function_around(&self, line: u32) -> RangeInclusive<u32> {
        let (earlier, later) = self.split_after(line);
        let first = earlier.iter().rfind(|(_, is_inner)| !is_inner).map_or(0, |found| found.0.line);
        first..=later.iter().find(|(_, is_inner)| !is_inner).map_or(u32::MAX, |next| next.0.line - 1)
    }

    /// The functions whose name is on one of `lines`.
    pub(super) fn declarations_on(&self, lines: &RangeInclusive<u32>) -> Vec<Arc<Declaration>> {
        let earlier = self.split_after(*lines.end()).0;
        let inside = &earlier[earlier.partition_point(|found| found.0.line < *lines.start())..];
        inside.iter().map(|found| found.0.clone()).collect()
    }

    /// The rows of `lines`.
    pub(super) fn rows(&self, lines: &RangeInclusive<u32>) -> Result<Vec<LineRow>> {
        self.target.file_contents.rows(self.file, lines)
    }

    /// The body and the inlined copies of a function.
    pub(super) fn copies(&self, declaration: &Declaration) -> Result<Rc<CopiesByBody>> {
        self.copies.get(declaration.id, || {
            let mut by_body = HashMap::<_, Vec<Arc<Instance>>>::default();
            for instance in self.target.index.instances_of(declaration, true)? {
                by_body
                    .entry(code_owner(self.target, declaration, &instance)?)
                    .or_default()
                    .push(Arc::new(instance));
            }
            Result::Ok(Rc::new(by_body.into_iter().map(|(body, list)| (body, Copies::new(list))).collect()))
        })
    }

    /// The copy, in `body`, that a statement on `line` at `point` belongs to.
    ///
    /// The function is the last whose name is on `line` or before it. If that is a closure with no copy at
    /// `point`, the line comes after the closure's end, and the search goes on upward. Several functions can
    /// start on one line, as a template's instances do; the copy with the firmest hold wins.
    pub(super) fn scope_at(&self, line: u32, point: Point, body: InstanceId) -> Result<Option<Scope>> {
        for same_line in self.split_after(line).0.chunk_by(|a, b| a.0.line == b.0.line).rev() {
            let mut best = None;
            for (declaration, _) in same_line {
                let by_body = self.copies(declaration)?;
                for (hold, instance) in
                    by_body.get(&body).into_iter().flat_map(|copies| copies.holding(point))
                {
                    let rank = (hold, instance.entry(), instance.is_inlined());
                    if best.as_ref().is_none_or(|(best, _)| rank > *best) {
                        best = Some((
                            rank,
                            Scope { declaration: declaration.clone(), instance: instance.clone() },
                        ));
                    }
                }
            }
            if best.is_some() || !same_line.iter().all(|&(_, is_inner)| is_inner) {
                return Ok(best.map(|(_, scope)| scope));
            }
        }
        Ok(None)
    }
}
