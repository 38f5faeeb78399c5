//! The sorted names of an object's functions, in a form that globs can scan.
//!
//! A glob has to look at every name. Reading a row of a table for each would be slow, so a row holds a page
//! of names back to back, and one substring search covers them all.

use memchr::memmem::Finder;

use crate::{NameUses, ObjectId};

/// The bytes of a row, so that it fills one page.
const ROW_SIZE: usize = 8000;

/// Some of the names that the functions of one object go by. Those that can take a probe, now or
/// at boot, are in one sorted list, and the others in a second.
#[derive(Clone, Debug, PartialEq)]
pub struct FunctionNames {
    /// From the highest bits down: the object, which of its two lists, and the row's position in that list.
    id: u64,
    /// Whether any name in the object has a namespace or class.
    pub(crate) has_scopes: bool,
    /// For each name, its start in `names` as two little-endian bytes, and the bits of its uses.
    entries: Vec<u8>,
    /// The names, with nothing between them.
    names: String,
}

table!(FunctionNames in "_function_names", key 1 {
    id, has_scopes, entries, names,
});

impl NameUses {
    fn bits(self) -> u8 {
        let flags = [self.probeable_at_boot, self.probeable, self.symbol, self.source];
        flags.into_iter().fold(0, |bits, flag| bits << 1 | u8::from(flag))
    }

    fn from_bits(bits: u8) -> Self {
        Self {
            source: bits & 1 != 0,
            symbol: bits & 2 != 0,
            probeable: bits & 4 != 0,
            probeable_at_boot: bits & 8 != 0,
        }
    }
}

impl FunctionNames {
    /// The rows of `object`. It sorts `names`, and joins the uses of equal ones.
    pub fn of(object: ObjectId, mut names: Vec<(impl AsRef<str>, NameUses)>) -> Vec<Self> {
        names.retain(|(name, _)| !name.as_ref().is_empty());
        names.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        let has_scopes = names.iter().any(|(name, _)| name.as_ref().contains("::"));
        let mut lists: [Vec<(Vec<u8>, String)>; 2] = Default::default();
        for equal in names.chunk_by(|a, b| a.0.as_ref() == b.0.as_ref()) {
            let name = equal[0].0.as_ref();
            let uses = equal.iter().fold(0, |bits, (_, uses)| bits | uses.bits());
            let NameUses { probeable, probeable_at_boot, .. } = NameUses::from_bits(uses);
            let rows = &mut lists[usize::from(!probeable && !probeable_at_boot)];
            let roomy = rows.pop_if(|(entries, names)| entries.len() + names.len() + name.len() < ROW_SIZE);
            let (mut entries, mut names) = roomy.unwrap_or_default();
            entries.extend((names.len() as u16).to_le_bytes().into_iter().chain([uses]));
            names.push_str(name);
            rows.push((entries, names));
        }
        let row = |(id, (entries, names))| Self { id, has_scopes, entries, names };
        Self::ids(object).into_iter().zip(lists).flat_map(|(ids, rows)| ids.zip(rows)).map(row).collect()
    }

    /// The ranges of ids that are set aside for the two lists of `object`. Each is filled from its start.
    pub(crate) fn ids(object: ObjectId) -> [std::ops::Range<u64>; 2] {
        [0, 1].map(|list| (u64::from(object.0) * 2 + list) << 30).map(|first| first..first + (1 << 30))
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    #[inline]
    fn list(&self) -> impl Iterator<Item = (&str, NameUses)> {
        let entries: &[[u8; 3]] = self.entries.as_chunks().0;
        let start = |&[low, high, _]: &[u8; 3]| usize::from(u16::from_le_bytes([low, high]));
        entries.iter().enumerate().map_while(move |(place, entry)| {
            let end = entries.get(place + 1).map_or(self.names.len(), start);
            Some((self.names.get(start(entry)..end)?, NameUses::from_bits(entry[2])))
        })
    }

    pub(crate) fn first(&self) -> &str {
        self.list().next().map_or("", |(name, _)| name)
    }

    /// Calls `visit`, in order, with the names that contain what `finder` looks for.
    pub(crate) fn each_containing(&self, finder: &Finder<'_>, mut visit: impl FnMut(&str, NameUses)) {
        let search = |from: usize| finder.find(&self.names.as_bytes()[from..]).map(|offset| from + offset);
        let (length, mut end, mut next) = (finder.needle().len(), 0, search(0));
        for (name, uses) in self.list() {
            let Some(found) = next else { return };
            end += name.len();
            if found + length <= end {
                visit(name, uses);
            }
            // Every name holds an empty needle, so that is found once and for all.
            if found < end && length > 0 {
                next = search(end);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn name() -> impl Strategy<Value = String> {
        let length = prop_oneof![20 => Just(1), 2 => 1..2000usize, 1 => Just(70_000)];
        ("[abé]{1,5}", length).prop_map(|(part, times): (String, _)| part.repeat(times))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        /// A needle often spans two neighbours here, and some names are longer than a row.
        #[test]
        fn a_search_finds_the_names_that_hold_the_needle(
            names in prop::collection::btree_set(name(), 0..40),
            needle in "[abé]{0,3}",
        ) {
            let uses_of = |name: &str| NameUses::from_bits(name.len() as u8);
            let rows = FunctionNames::of(ObjectId(0), names.iter().map(|name| (name, uses_of(name))).collect());
            let mut found = Vec::new();
            for row in rows {
                row.each_containing(&Finder::new(&needle), |name, uses| found.push((name.to_owned(), uses)));
            }
            found.sort_by(|a, b| a.0.cmp(&b.0));
            let wanted = names.into_iter().filter(|name| name.contains(&needle));
            prop_assert_eq!(found, wanted.map(|name| (name.clone(), uses_of(&name))).collect::<Vec<_>>());
        }
    }
}
