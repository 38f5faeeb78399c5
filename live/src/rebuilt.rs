//! Noticing that a program was rebuilt after it was indexed.
//!
//! A uprobe is a path and an offset, and the kernel checks neither against the other. With the offsets of
//! another build it can land inside an instruction, and corrupt the program.

use std::path::Path;

use anyhow::{Result, bail};
use probedex_query::Target;
use probedex_schema::Segment;

/// Fails if `path` holds something other than the build that `target` is the index of. A path where
/// nothing can be read passes, since definitions are often made for another machine.
pub fn check(target: &Target<'_>, path: &Path) -> Result<()> {
    let Some(difference) = difference(target, path)? else { return Ok(()) };
    bail!(
        "the index is of another build than {}, {difference}; index that file again, or pass --installed-as {} if the indexed build will be there when it is traced",
        path.display(),
        target.path().unwrap_or(path).display()
    )
}

fn difference(target: &Target<'_>, path: &Path) -> Result<Option<String>> {
    use probedex_indexer::{Error, Problem};
    let actual = match probedex_indexer::build_id(path) {
        Ok(actual) => actual,
        Err(Error::Input { problem: Problem::Io(_), .. }) => return Ok(None),
        Err(_) => return Ok(Some("which is not a program".into())),
    };
    let (indexed, index) = (&target.object().build_id, target.index());
    Ok(if *indexed != actual {
        let shown =
            |id: &Option<String>| id.as_ref().map_or("no build ID".into(), |id| format!("build ID {id}"));
        Some(format!("which has {} where the index has {}", shown(&actual), shown(indexed)))
    } else if !has_indexed_layout(target, path)? {
        Some("whose segments lie elsewhere in the file".into())
    } else if indexed.is_some() {
        None
    } else if let Some(hash) = &index.image().code_hash {
        (*hash != probedex_indexer::code_hash(path)?).then(|| "whose code differs".into())
    } else {
        // Format 1 has nothing to tell two builds without an ID apart, so only the dates are left.
        let modified = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
        (modified(path) > modified(index.path())).then(|| "which has no build ID and is newer".into())
    })
}

/// Whether the file at `path` has each segment at the offset that the index has. A debug file keeps the
/// build ID but not the offsets, and so does a tool that rewrites a program and moves its code.
pub fn has_indexed_layout(target: &Target<'_>, path: &Path) -> Result<bool> {
    let segments = probedex_indexer::segments(path)?;
    let is_in_place = |indexed: &Segment| {
        let offset = segments.iter().find_map(|segment| segment.file_offset(indexed.range.start));
        indexed.file_size == 0 || offset == Some(indexed.offset)
    };
    Ok(target.object().segments.iter().all(is_in_place))
}
