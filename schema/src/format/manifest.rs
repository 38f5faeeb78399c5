//! The list of what the writer put in an index, with digests that do not depend on SQLite's pages.
//!
//! Page checksums are lost when another client moves rows, as `VACUUM` does. The digests then still
//! show whether the rows and the definitions are the ones that were written.

use rusqlite::types::ValueRef;
use xxhash_rust::xxh3::xxh3_64;

use super::table::Record;

/// A table, SQLite index or view, as it was written.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ManifestEntry {
    /// Its row.
    pub(crate) id: u32,
    /// Its name in `sqlite_schema`.
    pub(crate) name: String,
    /// The first page of its b-tree, or 0 for a view.
    pub(crate) root_page: u32,
    /// The digest of the statement that creates it.
    pub(crate) definition: u64,
    /// For a table, the digest of its rows. For the manifest itself, see `seal`.
    pub(crate) rows: Option<u64>,
}

table!(ManifestEntry in "_manifest", key 1 {
    id, name, root_page, definition, rows,
});

/// The sum of a hash of each row, so that threads can add up batches in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RowsDigest(pub(crate) u64);

impl RowsDigest {
    #[inline]
    pub(crate) fn add_row<'a>(&mut self, values: impl Iterator<Item = ValueRef<'a>>) {
        // A kernel has 14 million values, most of them integers, so each costs one multiplication. For a given
        // value the step can be undone, and so a change to a single integer never goes unnoticed.
        let chain = |before: u64, value| {
            let (kind, word) = match value {
                ValueRef::Null => (1, 0),
                ValueRef::Integer(number) => (2, number as u64),
                ValueRef::Real(number) => (3, f64::to_bits(number)),
                ValueRef::Text(bytes) => (4, xxh3_64(bytes)),
                ValueRef::Blob(bytes) => (5, xxh3_64(bytes)),
            };
            (before ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(32).wrapping_add(kind)
        };
        self.add(Self(xxh3_64(&values.fold(0, chain).to_le_bytes())));
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.0 = self.0.wrapping_add(other.0);
    }
}

/// Gives the manifest's entry for itself the digest of the other entries, plus the format version.
/// So no entry can go missing, and the version survives `.dump`, which does not copy the header.
pub(crate) fn seal(entries: &mut [ManifestEntry], format_version: u32) {
    let digest = digest_of_others(entries).wrapping_add(format_version.into());
    for entry in entries.iter_mut().filter(|entry| entry.is_manifest()) {
        entry.rows = Some(digest);
    }
}

/// The format version that [`seal`] was given, unless an entry has changed since.
pub(crate) fn sealed_version(entries: &[ManifestEntry]) -> Option<u32> {
    let stored = entries.iter().find(|entry| entry.is_manifest())?.rows?;
    u8::try_from(stored.wrapping_sub(digest_of_others(entries))).ok().map(u32::from)
}

fn digest_of_others(entries: &[ManifestEntry]) -> u64 {
    let mut digest = RowsDigest::default();
    let integer = |number: u64| ValueRef::Integer(number as i64);
    for entry in entries.iter().filter(|entry| !entry.is_manifest()) {
        let values = [
            integer(entry.id.into()),
            ValueRef::Text(entry.name.as_bytes()),
            integer(entry.root_page.into()),
            integer(entry.definition),
            entry.rows.map_or(ValueRef::Null, integer),
        ];
        digest.add_row(values.into_iter());
    }
    digest.0
}

impl ManifestEntry {
    pub(crate) fn is_manifest(&self) -> bool {
        self.name == Self::TABLE.name
    }
}

/// Format 1 stored no manifest, but all of its files have the same schema. Their rows have no digests.
pub(crate) fn format_1() -> Vec<ManifestEntry> {
    let entry = |(id, line): (u32, &str)| {
        let mut fields = line.split(' ');
        Some(ManifestEntry {
            id,
            name: fields.next()?.into(),
            root_page: fields.next()?.parse().ok()?,
            definition: u64::from_str_radix(fields.next()?, 16).ok()?,
            rows: None,
        })
    };
    let lines = include_str!("format-1.manifest").lines().filter(|line| !line.starts_with('#'));
    (0..).zip(lines).map(entry).collect::<Option<_>>().expect("each line has a name and two numbers")
}

#[cfg(test)]
mod tests {
    use ValueRef::{Blob, Integer, Null, Text};

    use super::*;

    fn digest(rows: &[&[ValueRef<'_>]]) -> u64 {
        let mut digest = RowsDigest::default();
        rows.iter().for_each(|row| digest.add_row(row.iter().copied()));
        digest.0
    }

    #[test]
    fn the_order_of_rows_does_not_matter() {
        assert_eq!(digest(&[&[Integer(1)], &[Text(b"a")]]), digest(&[&[Text(b"a")], &[Integer(1)]]));
    }

    #[test]
    fn types_boundaries_and_repeats_matter() {
        let digests = [
            digest(&[]),
            digest(&[&[Null]]),
            digest(&[&[Null], &[Null]]),
            digest(&[&[Null, Null]]),
            digest(&[&[Integer(0)]]),
            digest(&[&[Text(b"")]]),
            digest(&[&[Blob(b"")]]),
            digest(&[&[Text(b"ab"), Text(b"c")]]),
            digest(&[&[Text(b"a"), Text(b"bc")]]),
            digest(&[&[Integer(1), Integer(2)], &[Integer(3), Integer(4)]]),
            digest(&[&[Integer(1), Integer(4)], &[Integer(3), Integer(2)]]),
        ];
        assert_eq!(digests.iter().collect::<std::collections::BTreeSet<_>>().len(), digests.len());
    }
}
