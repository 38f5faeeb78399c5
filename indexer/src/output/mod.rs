//! The third phase: writing the index. Every thread encodes batches of rows or sorts the entries of an index,
//! and one at a time hands the results to SQLite.

mod calls;
pub(crate) mod file;
mod jobs;
mod names;
mod pipeline;
mod records;
pub(crate) mod temporary;

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use probedex_schema::{Image, Keys, Writer};

use self::jobs::{Batch, Job};
use crate::draft::DraftObject;
use crate::error::{Error, Problem, Result};
use crate::merge::Merged;
use crate::timing;

const SYNC_INTERVAL: Duration = Duration::from_millis(60);

/// Fills `file` with the index of `input`.
pub(crate) fn write(
    file: &file::Pending,
    input: &Path,
    image: &Image,
    objects: &[DraftObject],
    merged: &Merged,
) -> Result<()> {
    let failure =
        |error: probedex_schema::Error| Error::Output { path: file.target().into(), cause: error.into() };
    let run = |jobs: Vec<Job<'_>>, writer: &mut Writer| {
        pipeline::in_order(jobs, timing::parallel, |batch| match batch {
            Ok(Batch::Rows(tables)) => {
                tables.into_iter().try_for_each(|rows| writer.write(rows)).map_err(failure)
            }
            Ok(Batch::Keys(keys)) => writer.write_keys(&keys).map_err(failure),
            Err(overflow) => Err(Problem::from(overflow).at(input)),
        })
    };
    syncing_meanwhile(file.path(), || {
        let mut writer = Writer::create(file.path()).map_err(failure)?;
        run(jobs::indexed_tables(image, objects, merged), &mut writer)?;

        // The other tables keep the writer busy while the first indexes are sorted. The smallest of those
        // come first, since they are ready soonest.
        let mut keys = writer.take_keys();
        keys.sort_by_key(Keys::count);
        let mut jobs = jobs::other_tables(objects, merged);
        jobs.extend(keys.into_iter().map(jobs::sorting));
        run(jobs, &mut writer)?;
        writer.finish().map_err(failure)
    })
}

/// Runs `write`, and syncs the file at `path` now and then, so that little is left for the sync at the end.
/// Failures are ignored here. That last sync uses a handle of its own, and so reports them again.
fn syncing_meanwhile<T>(path: &Path, write: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        // Dropping this ends the thread, even if `write` panics.
        let _running = running;
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(SYNC_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = std::fs::File::open(path).and_then(|file| file.sync_data());
            }
        });
        write()
    })
}
