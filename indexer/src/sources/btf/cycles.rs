//! Refusing types that lead back to themselves, so that everything else can follow references without a bound.

use super::reader::{Btf, Id, Kind, Result};
use crate::error::BtfFault;
use crate::limits;

/// Only a pointer to a struct or a union can close a cycle in C. So a type may neither hold itself, nor be
/// its own target by way of pointers and aliases.
pub(super) fn check(btf: &Btf<'_>) -> Result<()> {
    let mut search = Search { btf, heights: vec![0; btf.ids().len()] };
    for (id, entry) in btf.entries() {
        let mut targets = std::iter::successors(Some(entry), |entry| btf.entry(entry.target()));
        if targets.nth(limits::REFERENCE_CHAIN).is_some() || search.height(id, 0).is_none() {
            return Err(BtfFault::Cycle(id.0));
        }
    }
    Ok(())
}

struct Search<'a> {
    btf: &'a Btf<'a>,
    /// For each of its own entries that has been searched, the levels of types that it holds, with itself.
    heights: Vec<usize>,
}

impl Search<'_> {
    /// `None` if the type nests past the limit, as one that holds itself does.
    fn height(&mut self, id: Id, depth: usize) -> Option<usize> {
        // The kernel's types have been checked, and cannot hold a module's.
        let Some(position) = id.0.checked_sub(self.btf.ids().start) else { return Some(0) };
        let position = position as usize;
        if self.heights[position] == 0 && depth < limits::REFERENCE_CHAIN {
            let entry = self.btf.entry(id)?;
            let target = (entry.is_alias() || entry.kind == Kind::Array).then(|| entry.target());
            let mut highest = 0;
            for part in entry.members().map(|member| member.type_id).chain(target) {
                highest = highest.max(self.height(part, depth + 1)?);
            }
            self.heights[position] = highest + 1;
        }
        Some(self.heights[position]).filter(|height| (1..=limits::REFERENCE_CHAIN).contains(height))
    }
}
