//! The functions of a source file, and which copy of them each row of the line table is in.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{
    AddressRange, Declaration, DeclarationId, FileId, Instance, InstanceId, LineRow, Point,
};

use crate::error::Result;
use crate::site::Scope;
use crate::sites::rules::{Finder, ProbeRules};
use crate::sites::shared_code::code_owner;
use crate::target::{Cache, Target};

/// How far after its entry an inlined copy can have a statement that lies in none of its ranges.
const SCATTER: u64 = 4096;

/// A function's copies, by the body that they are in.
pub(super) type Copies = HashMap<InstanceId, Vec<Arc<Instance>>>;

/// The functions that one file defines.
pub(crate) struct Outline<'t> {
    pub(super) target: &'t Target<'t>,
    pub(super) rules: &'t dyn ProbeRules,
    pub(crate) file: FileId,
    /// In the order of their lines, each with whether it is written inside another.
    declarations: Vec<Defined>,
    copies: Cache<DeclarationId, Rc<Copies>>,
}

/// A function, and whether it is written inside another.
type Defined = (Arc<Declaration>, bool);

/// Whether `inner`, which starts after `outer`, is written inside it. The lines after it then still belong to `outer`.
fn is_written_inside(inner: &Declaration, outer: Option<&Declaration>) -> bool {
    let is_closure = inner.name.starts_with('{') || inner.name.starts_with("operator()");
    // rustc puts an inner function in a namespace that is named after the outer one, and Go calls it `outer.func1`.
    let is_named_after = |outer: &Declaration| {
        let name = outer.name.split('<').next().unwrap_or_default();
        inner.scope.as_deref().is_some_and(|scope| scope.split("::").any(|part| part == name))
            && inner.scope != outer.scope
            || inner.name.strip_prefix(&outer.name).is_some_and(|rest| rest.starts_with(".func"))
    };
    is_closure || inner.is_local == Some(true) || outer.is_some_and(is_named_after)
}

impl<'t> Outline<'t> {
    pub(crate) fn new(Finder { target, rules }: Finder<'t>, file: FileId) -> Result<Self> {
        let mut found = target.index.declarations_in(file, target.object.id)?;
        found.sort_by_key(|declaration| (declaration.line, declaration.id));
        let (mut declarations, mut outer) = (Vec::with_capacity(found.len()), None);
        for declaration in found.into_iter().map(Arc::new) {
            let is_inner = is_written_inside(&declaration, outer.as_deref());
            if !is_inner {
                outer = Some(declaration.clone());
            }
            declarations.push((declaration, is_inner));
        }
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
        let extent = self.target.extent();
        let blocks = self.target.index.line_blocks_of(self.file, *lines.start(), *lines.end(), extent)?;
        let is_wanted =
            |row: &LineRow| row.line > 0 && lines.contains(&row.line) && extent.contains(row.point.address);
        Ok(blocks.iter().flat_map(|block| block.rows()).filter(is_wanted).collect())
    }

    /// The body and the inlined copies of a function.
    pub(super) fn copies(&self, declaration: &Declaration) -> Result<Rc<Copies>> {
        self.copies.get(declaration.id, || {
            let mut by_body = Copies::default();
            for instance in self.target.index.instances_of(declaration, true)? {
                by_body
                    .entry(code_owner(self.target, declaration, &instance)?)
                    .or_default()
                    .push(Arc::new(instance));
            }
            Result::Ok(Rc::new(by_body))
        })
    }

    /// The copy, in `body`, that a statement on `line` at `point` belongs to.
    ///
    /// The function is the last whose name is on `line` or before it. If that is a closure with no copy at
    /// `point`, the line comes after the closure's end, and the search goes on upward. Several functions can
    /// start on one line, as a template's instances do; the copy with the firmest [`Hold`] wins.
    pub(super) fn scope_at(&self, line: u32, point: Point, body: InstanceId) -> Result<Option<Scope>> {
        for same_line in self.split_after(line).0.chunk_by(|a, b| a.0.line == b.0.line).rev() {
            let mut best = None;
            for (declaration, _) in same_line {
                for instance in self.copies(declaration)?.get(&body).into_iter().flatten() {
                    let rank =
                        hold_on(instance, point).map(|hold| (hold, instance.entry(), instance.is_inlined()));
                    if rank > best.as_ref().map(|(rank, _)| *rank) {
                        let scope = Scope { declaration: declaration.clone(), instance: instance.clone() };
                        best = rank.map(|rank| (rank, scope));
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

/// How firmly a statement belongs to a copy of its function, weakest first. One that left no instruction
/// has the address of the next, which can belong to the caller.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hold {
    BetweenRanges,
    AtEndOfRange,
    InRange,
    AtEntry,
}

fn hold_on(instance: &Instance, point: Point) -> Option<Hold> {
    let (address, entry) = (point.address, instance.entry());
    if address == entry.address {
        return (entry <= point).then_some(Hold::AtEntry);
    }
    let hold = |range: AddressRange| {
        if range.contains(address) {
            Some(Hold::InRange)
        } else if range.end == address {
            Some(Hold::AtEndOfRange)
        } else {
            let is_near =
                entry.address < address && address < range.end && range.end.0 - entry.address.0 < SCATTER;
            is_near.then_some(Hold::BetweenRanges)
        }
    };
    instance.ranges().filter_map(hold).max()
}
