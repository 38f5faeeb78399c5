//! Checking the index of a program against the program's file.

use std::path::Path;

use probedex_indexer::{Error, Problem};
use probedex_query::Target;
use probedex_schema::Segment;

use super::build_id;
use super::error::{BuildError, Difference, Subject};

/// Succeeds only if the file at `path` is shown to be the build of `target`, which takes a build ID. Use it
/// before adding a probe.
pub fn check_installed(target: &Target<'_>, path: &Path) -> Result<(), BuildError> {
    let actual = probedex_indexer::build_id(path)
        .map_err(|source| BuildError::UnreadableProgram { path: path.into(), source })?;
    build_id::compare(target, Subject::Program(path.into()), actual)?;
    if has_indexed_layout(target, path)? {
        Ok(())
    } else {
        Err(BuildError::SegmentsMoved { path: path.into() })
    }
}

/// Fails only if the file at `path` is seen to differ from the build of `target`. A path where nothing can
/// be read passes, since definitions are often made for another machine.
pub fn check_not_rebuilt(target: &Target<'_>, path: &Path) -> Result<(), BuildError> {
    let Some(difference) = difference(target, path)? else { return Ok(()) };
    Err(BuildError::Rebuilt {
        path: path.into(),
        probed_path: target.path().unwrap_or(path).into(),
        difference,
    })
}

fn difference(target: &Target<'_>, path: &Path) -> Result<Option<Difference>, Error> {
    let actual = match probedex_indexer::build_id(path) {
        Ok(actual) => actual,
        Err(Error::Input { problem: Problem::Io(_), .. }) => return Ok(None),
        Err(_) => return Ok(Some(Difference::NotAProgram)),
    };
    let (indexed, index) = (&target.object().build_id, target.index());
    Ok(if *indexed != actual {
        Some(Difference::BuildId { actual, indexed: indexed.clone() })
    } else if !has_indexed_layout(target, path)? {
        Some(Difference::Layout)
    } else if indexed.is_some() {
        None
    } else if let Some(hash) = &index.image().code_hash {
        (*hash != probedex_indexer::code_hash(path)?).then_some(Difference::Code)
    } else {
        // An index of format 1 has no hash of the code, so only the dates are left to go by.
        let modified = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
        (modified(path) > modified(index.path())).then_some(Difference::Newer)
    })
}

/// Whether the file at `path` has each segment at the offset that the index has. A debug file keeps the
/// build ID but not the offsets, and so does a tool that rewrites a program and moves its code.
fn has_indexed_layout(target: &Target<'_>, path: &Path) -> Result<bool, Error> {
    let segments = probedex_indexer::segments(path)?;
    let is_in_place = |indexed: &Segment| {
        let offset = segments.iter().find_map(|segment| segment.file_offset(indexed.range.start));
        indexed.file_size == 0 || offset == Some(indexed.offset)
    };
    Ok(target.object().segments.iter().all(is_in_place))
}
