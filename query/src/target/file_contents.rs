//! The functions and the line rows of a source file, kept for the next question about that file.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{AddressRange, Declaration, FileId, Index, LineRow, ObjectId};

use super::cache::Cache;
use crate::error::Result;

/// Finding the rows of a few lines passes over all the file's blocks. After this many such searches, it is
/// cheaper to read the file's rows once and for all.
const SEARCHES_BEFORE_READING_ALL: u32 = 32;

/// A function, and whether it is written inside another.
pub(crate) type Defined = (Arc<Declaration>, bool);

/// What has been read of the source files of one object.
pub(crate) struct FileContents<'a> {
    index: &'a Index,
    object: ObjectId,
    extent: AddressRange,
    declarations: Cache<FileId, Arc<[Arc<Declaration>]>>,
    outlines: Cache<FileId, Arc<[Defined]>>,
    searches: RefCell<HashMap<FileId, u32>>,
    /// In the order of lines.
    all_rows: Cache<FileId, Arc<[LineRow]>>,
}

impl<'a> FileContents<'a> {
    /// `extent` has the addresses of `object`.
    pub(super) fn new(index: &'a Index, object: ObjectId, extent: AddressRange) -> Self {
        let (declarations, outlines, searches, all_rows) = Default::default();
        Self { index, object, extent, declarations, outlines, searches, all_rows }
    }

    /// The functions that `file` defines, in the order of their lines.
    pub(crate) fn declarations(&self, file: FileId) -> Result<Arc<[Arc<Declaration>]>> {
        self.declarations.get(file, || {
            let mut found = self.index.declarations_in(file, self.object)?;
            found.sort_by_key(|declaration| (declaration.line, declaration.id));
            Result::Ok(found.into_iter().map(Arc::new).collect())
        })
    }

    /// The same, each with whether it is written inside another. `is_inner` tells that from the function and
    /// the last one before it that is not.
    pub(crate) fn outline(
        &self,
        file: FileId,
        is_inner: fn(&Declaration, Option<&Declaration>) -> bool,
    ) -> Result<Arc<[Defined]>> {
        self.outlines.get(file, || {
            let (declarations, mut outer) = (self.declarations(file)?, None);
            let mut outline = Vec::with_capacity(declarations.len());
            for declaration in declarations.iter() {
                let is_inner = is_inner(declaration, outer);
                if !is_inner {
                    outer = Some(&**declaration);
                }
                outline.push((declaration.clone(), is_inner));
            }
            Result::Ok(outline.into())
        })
    }

    /// The rows of `lines`.
    pub(crate) fn rows(&self, file: FileId, lines: &RangeInclusive<u32>) -> Result<Vec<LineRow>> {
        if self.count_search(file) <= SEARCHES_BEFORE_READING_ALL {
            return self.search(file, lines);
        }
        let all = self.all_rows.get(file, || {
            let mut rows = self.search(file, &(0..=u32::MAX))?;
            rows.sort_by_key(|row| row.line);
            Result::Ok(rows.into())
        })?;
        let rest = &all[all.partition_point(|row| row.line < *lines.start())..];
        Ok(rest[..rest.partition_point(|row| row.line <= *lines.end())].into())
    }

    fn count_search(&self, file: FileId) -> u32 {
        *self.searches.borrow_mut().entry(file).and_modify(|count| *count += 1).or_insert(1)
    }

    fn search(&self, file: FileId, lines: &RangeInclusive<u32>) -> Result<Vec<LineRow>> {
        let blocks = self.index.line_blocks_of(file, *lines.start(), *lines.end(), self.extent)?;
        let is_wanted = |row: &LineRow| {
            row.line > 0 && lines.contains(&row.line) && self.extent.contains(row.point.address)
        };
        Ok(blocks.iter().flat_map(|block| block.rows()).filter(is_wanted).collect())
    }
}
