//! The indexes that are made on first use.
//!
//! A binary's entry is `KEY.inputs`, which lists every path that indexing read or found missing, and
//! `KEY-STAMPS.db`, whose name hashes the state of those paths. So an index is found only while all
//! of its inputs are as they were, and installing a debug package is noticed too.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use probedex_indexer::{Leftover, Options, Temporary};
use probedex_query::Index;
use serde_json::json;

use crate::args::{CacheAction, CacheArgs};
use crate::terminal::{self, counted, printable};
use crate::{indexing, output, ownership, signals};

const LIMIT_VARIABLE: &str = "PROBEDEX_CACHE_MB";
const DEFAULT_LIMIT_MB: u64 = 2048;
/// A hit renews a file's time at most this often, so that a query writes nothing.
const RENEWAL: Duration = Duration::from_secs(600);

pub fn folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("probedex"))
}

/// The folder, made if need be. It is private, since the binaries may be.
pub fn writable_folder() -> Option<PathBuf> {
    signals::clean_up_on_stop();
    folder().filter(|folder| ownership::create_private_folders(folder).is_ok())
}

/// Writes a small file of the cache in one step. A link at `path` is replaced and not followed, since root
/// may be writing in a user's folder.
pub fn write_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let file = Temporary::file(path.parent().unwrap_or(path), 0o666)?;
    file.handle().write_all(contents)?;
    publish(file.path(), path)
}

fn publish(finished: &Path, path: &Path) -> io::Result<()> {
    ownership::inherit(finished);
    fs::rename(finished, path)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Changes when the file does. Unlike the time of modification, the time of change cannot be set.
fn stamp(path: &Path) -> u64 {
    hash((
        path,
        path.metadata()
            .ok()
            .map(|found| (found.dev(), found.ino(), found.len(), found.ctime(), found.ctime_nsec())),
    ))
}

struct Entry {
    folder: PathBuf,
    key: String,
}

impl Entry {
    fn new(folder: PathBuf, input: &Path, options: &Options) -> Self {
        Self { folder, key: format!("{:016x}", hash((input, &options.symfs, crate::debuginfod::servers()))) }
    }

    fn file(&self, ending: &str) -> PathBuf {
        self.folder.join(format!("{}{ending}", self.key))
    }

    /// Another build of probedex may index differently.
    fn index_path(&self, stamps: impl Iterator<Item = u64>) -> PathBuf {
        let program = std::env::current_exe().map(|path| stamp(&path)).unwrap_or_default();
        self.file(&format!("-{:016x}.db", stamps.fold(program, u64::wrapping_add)))
    }

    fn inputs(&self) -> Option<Vec<PathBuf>> {
        Some(
            fs::read(self.file(".inputs"))
                .ok()?
                .split(|&byte| byte == 0)
                .map(|path| OsStr::from_bytes(path).into())
                .collect(),
        )
    }

    /// Waits for whoever is building this entry, and takes the sole right to.
    fn lock(&self) -> Option<Temporary> {
        Temporary::lock(&self.folder, &self.key).ok().inspect(|lock| ownership::inherit(lock.path()))
    }

    fn find(&self) -> Option<Index> {
        let path = self.index_path(self.inputs()?.iter().map(|input| stamp(input)));
        // A server that lacked the debug file, or was down, may have it now.
        let is_complete = |index: &Index| {
            crate::debuginfod::servers().is_empty()
                || index.object(Default::default()).is_ok_and(|main| main.has_dwarf)
        };
        let index = Index::open(&path).ok().filter(is_complete)?;
        if path
            .metadata()
            .and_then(|found| found.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > RENEWAL))
        {
            // A cache that can only be read still serves.
            let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        Some(index)
    }

    fn build(&self, input: &Path, options: &Options) -> Result<Index> {
        let unwritable = |cause: io::Error| probedex_indexer::Error::Output {
            path: self.folder.clone(),
            cause: cause.into(),
        };
        let scratch = Temporary::folder(&self.folder).map_err(unwritable)?;
        ownership::inherit(scratch.path());
        let (inputs, fresh) = (Mutex::new(Vec::new()), scratch.path().join("index.db"));
        let note = |path: &Path| {
            inputs.lock().into_iter().for_each(|mut inputs| inputs.push((path.to_owned(), stamp(path))))
        };
        indexing::index(input, &fresh, options, &note)?;
        let inputs = inputs.into_inner().unwrap_or_default();
        let path = self.index_path(inputs.iter().map(|input| input.1));
        let listing = inputs.iter().map(|(path, _)| path.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0);
        for old in stored(&self.folder).into_iter().filter(|old| old.key() == self.key) {
            let _ = fs::remove_file(old.path);
        }
        // It is opened first, since another run's trimming may remove it at any time.
        let index = Index::open(&fresh)?.shown_as(&path);
        publish(&fresh, &path)
            .and_then(|()| write_file(&self.file(".inputs"), &listing))
            .map_err(unwritable)?;
        trim(&self.folder, &path);
        Ok(index)
    }
}

/// The cached index of `input`, if there is one.
pub fn find(input: &Path, options: &Options) -> Option<Index> {
    Entry::new(folder()?, &std::path::absolute(input).ok()?, options).find()
}

/// The index of `input`, made now if the cache lacks it.
pub fn index_of(input: &Path, options: &Options) -> Result<Index> {
    if let Some(index) = find(input, options) {
        return Ok(index);
    }
    let input = &std::path::absolute(input)?;
    let entry = writable_folder().map(|folder| Entry::new(folder, input, options));
    if let Some(entry) = entry
        && let Some(_lock) = entry.lock()
    {
        // Whoever comes second waits, and then finds the index.
        match entry.find().map_or_else(|| entry.build(input, options), Ok) {
            Err(error) if matches!(error.downcast_ref(), Some(probedex_indexer::Error::Output { .. })) => {}
            result => return result,
        }
    }
    terminal::warn(
        "the cache cannot be written, so this index lasts for one run; set XDG_CACHE_HOME, or keep one with `probedex index`",
    );
    let scratch = indexing::scratch_folder()?;
    indexing::index(input, &scratch.path().join("index.db"), options, &|_| {})?;
    Ok(Index::open(scratch.path().join("index.db"))?)
}

/// Removes the index at `path` if it is one of the cache's, and returns whether it did.
pub fn discard(path: &Path) -> bool {
    folder()
        .is_some_and(|folder| stored(&folder).iter().any(|file| file.path == path && file.remove().is_ok()))
}

/// An index, or a debug file from debuginfod.
struct Stored {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

impl Stored {
    fn key(&self) -> String {
        self.path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .split('-')
            .next()
            .unwrap_or_default()
            .into()
    }

    fn remove(&self) -> io::Result<()> {
        let _ = fs::remove_file(self.path.with_file_name(self.key()).with_extension("inputs"));
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

/// The most recently used first. Only files that the cache itself names count.
fn stored(folder: &Path) -> Vec<Stored> {
    let describe = |entry: fs::DirEntry| {
        let (path, found) = (entry.path(), entry.metadata().ok()?);
        let is_ours =
            path.file_stem()?.as_bytes().iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
        let is_payload = is_ours
            && ["db", "debug"].contains(&path.extension()?.to_str()?)
            && path.file_stem()?.len() >= 16;
        is_payload.then_some(Stored { path, bytes: found.len(), used: found.modified().ok()? })
    };
    let mut files: Vec<Stored> =
        folder.read_dir().into_iter().flatten().flatten().filter_map(describe).collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.used));
    files
}

fn limit() -> u64 {
    std::env::var(LIMIT_VARIABLE)
        .ok()
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(DEFAULT_LIMIT_MB)
        .saturating_mul(1 << 20)
}

/// Removes the least recently used files, other than `kept`, that take the cache past its limit.
fn trim(folder: &Path, kept: &Path) {
    let mut total = kept.metadata().map_or(0, |found| found.len());
    for file in stored(folder).into_iter().filter(|file| file.path != kept) {
        total += file.bytes;
        if total > limit() {
            let _ = file.remove();
        }
    }
}

fn clear(files: &[Stored], leftovers: &[Leftover]) -> Result<()> {
    let failed = |path: &Path| format!("cannot remove {}", path.display());
    files.iter().try_for_each(|file| file.remove().with_context(|| failed(&file.path)))?;
    leftovers.iter().try_for_each(|leftover| leftover.remove().with_context(|| failed(leftover.path())))
}

pub fn run(args: &CacheArgs) -> Result<()> {
    let folder = folder().context("there is no cache, since neither XDG_CACHE_HOME nor HOME is set")?;
    let (files, leftovers) = (stored(&folder), Leftover::all_in(&folder).collect::<Vec<_>>());
    let left_over: u64 = leftovers.iter().map(Leftover::bytes).sum();
    let total = left_over + files.iter().map(|file| file.bytes).sum::<u64>();
    if let CacheAction::Clear = args.action {
        clear(&files, &leftovers)?;
        let removed = counted(files.len() + leftovers.len(), "file");
        terminal::say(format_args!("removed {removed}, {}", HumanBytes(total)));
        return Ok(());
    }
    // Their locks must not keep an indexing waiting while a pager shows the list.
    drop(leftovers);
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let input =
        |file: &Stored| Some(text(Entry { folder: folder.clone(), key: file.key() }.inputs()?.first()?));
    output::deliver(None, |out| {
        if args.json {
            let describe = |file: &Stored| json!({ "path": text(&file.path), "bytes": file.bytes, "input": input(file) });
            let files: Vec<_> = files.iter().map(describe).collect();
            return output::json(
                out,
                &json!({ "folder": text(&folder), "bytes": total, "leftover_bytes": left_over, "limit": limit(), "files": files }),
            );
        }
        let mut row = |bytes, what: String| {
            writeln!(out, "{:>11}  {}", HumanBytes(bytes).to_string(), printable(&what))
        };
        for file in &files {
            row(file.bytes, input(file).unwrap_or_else(|| text(&file.path)))?;
        }
        if left_over > 0 {
            row(left_over, "left by killed runs, until the next indexing or `probedex cache clear`".into())?;
        }
        Ok(row(total, format!("in {}, of at most {}", folder.display(), HumanBytes(limit())))?)
    })
}
