//! The third phase: encoding rows on every thread while one at a time writes them.

pub(crate) mod file;
mod jobs;
mod names;
mod pipeline;
pub(crate) mod temporary;

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use probedex_schema::{Image, KeyedRows, Keys, Rows, SortedKeys, Writer};

use crate::draft::DraftObject;
use crate::error::{Error, Problem, Result};
use crate::merge::{Merged, Overflow};
use crate::timing;

const SYNC_INTERVAL: Duration = Duration::from_millis(60);

enum Batch {
    Rows(Vec<KeyedRows>),
    Keys(SortedKeys),
}

impl Batch {
    fn of(tables: Vec<Rows>) -> Self {
        Self::Rows(tables.into_iter().map(Rows::with_keys).collect())
    }
}

type Job<'a> = Box<dyn FnOnce() -> std::result::Result<Batch, Overflow> + Send + 'a>;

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
        pipeline::in_order(
            jobs,
            |job| timing::parallel(job),
            |batch| match batch {
                Ok(Batch::Rows(tables)) => {
                    tables.into_iter().try_for_each(|rows| writer.write(rows)).map_err(failure)
                }
                Ok(Batch::Keys(keys)) => writer.write_keys(&keys).map_err(failure),
                Err(overflow) => Err(Problem::from(overflow).at(input)),
            },
        )
    };
    syncing_meanwhile(file.path(), || {
        let mut writer = Writer::create(file.path()).map_err(failure)?;
        let encoder = jobs::Encoder { image, objects, merged };
        run(encoder.indexed_tables(), &mut writer)?;

        // The code keeps the writer busy while the first keys are sorted.
        let sort = |keys: Keys| -> Job<'_> { Box::new(|| Ok(Batch::Keys(keys.sorted()))) };
        let mut keys = writer.take_keys();
        keys.sort_by_key(Keys::count);
        let mut jobs = encoder.code();
        jobs.extend(keys.into_iter().map(sort));
        run(jobs, &mut writer)?;
        writer.finish().map_err(failure)
    })
}

/// Lets the disk take what `write` has written so far, so that little is left for the last sync. That
/// one, on a handle of its own, reports any failure.
fn syncing_meanwhile<T>(path: &Path, write: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let _running = running;
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(SYNC_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = std::fs::File::open(path).and_then(|file| file.sync_data());
            }
        });
        write()
    })
}
