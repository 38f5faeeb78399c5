//! Writing the index. Threads encode batches of rows or sort the entries of an index, and one at a time hands the
//! results to SQLite.
//!
//! The symbols are written while the debuginfo is still being read. Every other table needs the ids that the merge
//! gives out.
//!
//! The order of the writes never depends on timing, and so the file's bytes do not either.

mod calls;
pub(crate) mod file;
mod instances;
mod jobs;
mod names;
mod pipeline;
mod qualifiers;
mod records;
pub(crate) mod temporary;

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use probedex_schema::{Image, Keys, Symbol, Writer};

use self::jobs::{Batch, Group, Job};
use crate::draft::DraftObject;
use crate::error::{Error, Problem, Result};
use crate::merge::{Instances, Merged};
use crate::timing;

const SYNC_INTERVAL: Duration = Duration::from_millis(60);

/// An index that is being written. Its methods are called once each, in their order here.
pub(crate) struct Output<'a> {
    writer: Writer,
    file: &'a file::Pending,
    /// What is being indexed, for errors to name.
    input: &'a Path,
}

fn failure(file: &file::Pending, error: probedex_schema::Error) -> Error {
    Error::Output { path: file.target().into(), cause: error.into() }
}

/// Lets `write` fill `file` with the index of `input`.
pub(crate) fn fill<T>(
    file: &file::Pending,
    input: &Path,
    write: impl FnOnce(&mut Output<'_>) -> Result<T>,
) -> Result<T> {
    syncing_meanwhile(file.path(), || {
        let writer = Writer::create(file.path()).map_err(|error| failure(file, error))?;
        let mut output = Output { writer, file, input };
        let result = write(&mut output)?;
        output.writer.finish().map_err(|error| failure(file, error))?;
        Ok(result)
    })
}

impl Output<'_> {
    /// Writes the symbols of each object.
    pub(crate) fn write_symbols(&mut self, of_objects: &[&[Symbol]]) -> Result<()> {
        self.write([jobs::symbols(of_objects), Vec::new()])
    }

    /// Writes the rest.
    pub(crate) fn write_merged(
        &mut self,
        image: &Image,
        objects: &[DraftObject],
        merged: &Merged,
        instances: Instances,
    ) -> Result<()> {
        self.write(jobs::with_instances(objects, merged, &instances))?;
        // They take a third of the run's memory, which the other tables can now use.
        timing::parallel(|| instances.free());
        self.write(jobs::rest(image, objects, merged))
    }

    /// Writes `groups` of whole tables. The SQLite indexes of each are sorted and written with the next, which keeps
    /// the other threads busy meanwhile. The smallest come first, since they are ready soonest. The last group
    /// of all must have no index.
    fn write<'a>(&mut self, groups: impl IntoIterator<Item = Group<'a>>) -> Result<()> {
        groups.into_iter().try_for_each(|tables| {
            let mut keys = self.writer.take_keys();
            keys.sort_by_key(Keys::count);
            self.run(keys.into_iter().map(jobs::sorting).chain(tables).collect())
        })
    }

    fn run(&mut self, jobs: Vec<Job<'_>>) -> Result<()> {
        let Self { writer, file, input } = self;
        pipeline::in_order(jobs, timing::parallel, |batch| {
            let written =
                match batch.map_err(|(address, cause)| Problem::TooWide(address, cause).at(input))? {
                    Batch::Rows(tables) => tables.into_iter().try_for_each(|rows| writer.write(rows)),
                    Batch::Keys(keys) => writer.write_keys(&keys),
                };
            written.map_err(|error| failure(file, error))
        })
    }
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
