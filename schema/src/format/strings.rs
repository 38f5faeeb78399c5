//! Many byte strings in one buffer.

#[derive(Default)]
pub(crate) struct Strings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    /// With room for `count` of the usual length.
    pub(crate) fn with_capacity(count: usize) -> Self {
        Self { bytes: Vec::with_capacity(count * 64), ends: Vec::with_capacity(count) }
    }

    /// Adds `string`, and returns the position by which `get` finds it.
    #[inline]
    pub(crate) fn push(&mut self, string: &[u8]) -> u32 {
        self.bytes.extend_from_slice(string);
        self.ends.push(self.bytes.len());
        self.ends.len() as u32 - 1
    }

    #[inline]
    pub(crate) fn get(&self, place: u32) -> &[u8] {
        let start = (place as usize).checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[place as usize]]
    }
}
