//! Where the variables of a unit's instances are. A kernel has millions of these ranges, and all are kept until
//! the locations have their ids, so they take as little room as they can.

use std::ops::Range;

use probedex_schema::{Address, LocationId, LocationRange, Point};

/// A [`LocationRange`] that counts from its instance's entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DraftLocation {
    pub(crate) variable: u32,
    pub(crate) location: LocationId,
    /// Bytes from the instance's entry, and a view.
    pub(crate) start: (i32, u32),
    pub(crate) end: (i32, u32),
}

/// The bits that a word has for the variable, the location, the start, the length and the two views.
const WIDTHS: [u32; 6] = [8, 18, 14, 12, 5, 6];
/// Added to a start, since an inlined copy can have code before its entry.
const START_BIAS: i32 = 1 << 11;
/// Marks a word that holds a position in [`DraftLocations::wide`].
const IS_WIDE: u64 = 1 << 63;

impl DraftLocation {
    /// The full range, given its instance's entry and the location's id in the index.
    pub(crate) fn expand(self, entry: Address, location: LocationId) -> LocationRange {
        let point = |(offset, view): (i32, u32)| Point { address: entry.plus(offset as u64), view };
        LocationRange { variable: self.variable, start: point(self.start), end: point(self.end), location }
    }

    #[inline]
    fn as_word(self) -> Option<u64> {
        let Self { variable, location, start, end } = self;
        let (offset, length) = (start.0.wrapping_add(START_BIAS) as u32, end.0.wrapping_sub(start.0) as u32);
        let fields = [variable, location.0, offset, length, start.1, end.1].into_iter().zip(WIDTHS);
        let (word, excess) = fields.fold((0, 0), |(word, excess), (field, width)| {
            (word << width | u64::from(field), excess | field >> width)
        });
        (excess == 0).then_some(word)
    }

    #[inline]
    fn of_word(mut word: u64) -> Self {
        let mut fields = [0; 6];
        for (field, width) in fields.iter_mut().zip(WIDTHS).rev() {
            (*field, word) = (word as u32 & ((1 << width) - 1), word >> width);
        }
        let [variable, location, offset, length, start_view, end_view] = fields;
        let start = offset as i32 - START_BIAS;
        let (start, end) = ((start, start_view), (start + length as i32, end_view));
        Self { variable, location: LocationId(location), start, end }
    }
}

/// A list of [`DraftLocation`]s. Nearly every one fits in a word.
#[derive(Default)]
pub(crate) struct DraftLocations {
    words: Vec<u64>,
    wide: Vec<DraftLocation>,
}

impl DraftLocations {
    pub(crate) fn of(list: &[DraftLocation]) -> Self {
        let mut locations = Self::default();
        locations.words = list.iter().map(|&location| locations.word_for(location)).collect();
        locations.wide.shrink_to_fit();
        locations
    }

    pub(crate) fn len(&self) -> usize {
        self.words.len()
    }

    pub(crate) fn push(&mut self, location: DraftLocation) {
        let word = self.word_for(location);
        self.words.push(word);
    }

    /// The part that an instance owns.
    pub(crate) fn part(&self, range: &Range<u32>) -> impl Iterator<Item = DraftLocation> {
        self.words[range.start as usize..range.end as usize].iter().map(|&word| self.location_of(word))
    }

    /// Brings the start and the end of such a part into the processor's cache.
    #[inline]
    pub(crate) fn touch(&self, range: &Range<u32>) -> u64 {
        let word = |position: u32| self.words.get(position as usize).copied().unwrap_or(0);
        word(range.start) ^ word(range.end)
    }

    /// Lets `change` edit each location of such a part.
    pub(crate) fn change(&mut self, range: Range<u32>, change: impl Fn(&mut DraftLocation)) {
        for position in range {
            let mut location = self.location_of(self.words[position as usize]);
            change(&mut location);
            self.words[position as usize] = self.word_for(location);
        }
    }

    #[inline]
    fn word_for(&mut self, location: DraftLocation) -> u64 {
        location.as_word().unwrap_or_else(|| {
            self.wide.push(location);
            IS_WIDE | (self.wide.len() as u64 - 1)
        })
    }

    #[inline]
    fn location_of(&self, word: u64) -> DraftLocation {
        if word & IS_WIDE == 0 { DraftLocation::of_word(word) } else { self.wide[(word ^ IS_WIDE) as usize] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_comes_back_whichever_field_is_too_wide_for_a_word() {
        let edges = |width: u32| [0, 1, (1 << width) - 1, 1 << width, u32::MAX];
        let usual = DraftLocation { variable: 3, location: LocationId(9), start: (4, 1), end: (20, 0) };
        let mut list = Vec::new();
        list.extend(edges(8).map(|variable| DraftLocation { variable, ..usual }));
        list.extend(edges(18).map(|id| DraftLocation { location: LocationId(id), ..usual }));
        list.extend(edges(5).map(|view| DraftLocation { start: (4, view), ..usual }));
        list.extend(edges(6).map(|view| DraftLocation { end: (20, view), ..usual }));
        for start in [i32::MIN, -2049, -2048, -1, 14_335, 14_336, i32::MAX - 4096] {
            let ends = [start, start + 4095, start + 4096, i32::MAX];
            list.extend(ends.map(|end| DraftLocation { start: (start, 0), end: (end, 1), ..usual }));
        }
        let locations = DraftLocations::of(&list);
        assert_eq!(locations.part(&(0..list.len() as u32)).collect::<Vec<_>>(), list);
        assert_eq!(list.len() - locations.wide.len(), 4 * 3 + 3 * 2);
    }
}
