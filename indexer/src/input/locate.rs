//! Finding the files that hold a binary's DWARF.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use super::elf::Elf;
use crate::error::{InFile, Problem, Result};
use crate::options::{Observer, Options};

const DEBUG_FOLDER: &str = "usr/lib/debug";

/// Opens input files, and tells the observer of each path that it tries.
#[derive(Clone, Copy)]
pub(crate) struct Locator<'a> {
    pub(crate) options: &'a Options,
    pub(crate) observer: &'a dyn Observer,
}

/// How to tell that a debug file belongs to a binary.
#[derive(Clone, Copy)]
enum Proof<'a> {
    BuildId(&'a str),
    Checksum(u32),
    /// The user named the file, and the binary has nothing to compare.
    None,
}

impl Locator<'_> {
    pub(crate) fn open(&self, path: &Path) -> Result<Elf> {
        self.observer.consulting(path);
        Elf::open(path)
    }

    /// Opens the first of `candidates` that exists.
    pub(crate) fn open_any(&self, candidates: impl IntoIterator<Item = PathBuf>) -> Result<Option<Elf>> {
        candidates.into_iter().find(|path| self.exists(path)).map(|path| Elf::open(&path)).transpose()
    }

    /// `path` as seen from `--symfs`.
    pub(crate) fn rooted(&self, path: &Path) -> PathBuf {
        self.options.symfs.as_deref().unwrap_or(Path::new("/")).join(path.strip_prefix("/").unwrap_or(path))
    }

    fn exists(&self, path: &Path) -> bool {
        self.observer.consulting(path);
        path.is_file()
    }

    /// The separate debug file of `binary`: `named`, or the one that the usual places hold.
    pub(crate) fn debug_file(&self, binary: &Elf, named: Option<&Path>) -> Result<Option<Elf>> {
        let file = binary.file()?;
        let link = file.gnu_debuglink().in_file(&binary.path)?;
        let proof =
            binary.build_id.as_deref().map(Proof::BuildId).or(link.map(|(_, crc)| Proof::Checksum(crc)));
        if let Some(path) = named {
            let debug = self.open(path)?;
            return proof.unwrap_or(Proof::None).check(&debug).in_file(&binary.path).map(|()| Some(debug));
        }
        let (Some(proof), false) = (proof, binary.has_dwarf()) else { return Ok(None) };
        let link = link.map(|(name, _)| Path::new(OsStr::from_bytes(name)));
        self.first_matching(binary, self.debug_file_candidates(binary, link), proof)
    }

    /// The places for the debug file of `/usr/bin/ls`, in order, where `link` is its `.gnu_debuglink`:
    ///
    /// 1. `/usr/lib/debug/.build-id/ab/cdef.debug`
    /// 2. `link` and `ls.debug`, in `/usr/bin` and in `/usr/bin/.debug`
    /// 3. Those two and `ls`, in `/usr/lib/debug/usr/bin` and in `/usr/lib/debug/bin`
    fn debug_file_candidates(&self, binary: &Elf, link: Option<&Path>) -> Vec<PathBuf> {
        let mut path = binary.path.canonicalize().unwrap_or_else(|_| binary.path.clone());
        // A compressed module, such as `m.ko.xz`, has the debug file of `m.ko`.
        if path.file_stem().is_some_and(|stem| stem.as_bytes().ends_with(b".ko")) {
            path.set_extension("");
        }
        let folder = path.parent().unwrap_or(Path::new("/"));
        let mut candidates: Vec<PathBuf> = self.by_build_id(binary.build_id.as_deref()).into_iter().collect();
        let name = Path::new(path.file_name().unwrap_or_default());
        let names: Vec<PathBuf> =
            link.map(Into::into).into_iter().chain([suffixed(name, ".debug")]).collect();
        candidates
            .extend(names.iter().flat_map(|name| [folder.join(name), folder.join(".debug").join(name)]));

        // An unpacked kernel package mirrors its own tree, wherever that tree is.
        let package = folder.ancestors().find(|folder| folder.ends_with("lib/modules")).and_then(|modules| {
            let root = modules.parent()?.parent()?;
            if root.ends_with("usr") { root.parent() } else { Some(root) }
        });
        let symfs = self.options.symfs.as_ref().and_then(|root| root.canonicalize().ok());
        for root in [Some(symfs.as_deref().unwrap_or(Path::new("/"))), package].into_iter().flatten() {
            let inside = folder.strip_prefix(root).or(folder.strip_prefix("/")).unwrap_or(folder);
            for inside in [Some(inside), inside.strip_prefix("usr").ok()].into_iter().flatten() {
                let mirror = root.join(DEBUG_FOLDER).join(inside);
                candidates
                    .extend(names.iter().map(PathBuf::as_path).chain([name]).map(|name| mirror.join(name)));
            }
        }
        candidates
    }

    fn by_build_id(&self, build_id: Option<&str>) -> Option<PathBuf> {
        let (head, tail) = build_id?.split_at_checked(2)?;
        Some(self.rooted(&Path::new(DEBUG_FOLDER).join(format!(".build-id/{head}/{tail}.debug"))))
    }

    /// The first candidate that `proof` accepts, or else one from debuginfod. Finding only damaged
    /// files or those of other builds is an error.
    fn first_matching(&self, owner: &Elf, candidates: Vec<PathBuf>, proof: Proof<'_>) -> Result<Option<Elf>> {
        let fetched = std::iter::once_with(|| match proof {
            Proof::BuildId(build_id) => self.observer.fetch_debuginfo(build_id),
            _ => None,
        });
        let mut refusal = None;
        for path in candidates.into_iter().chain(fetched.flatten()).filter(|path| self.exists(path)) {
            let checked =
                Elf::open(&path).and_then(|found| proof.check(&found).in_file(&owner.path).map(|()| found));
            match checked {
                Ok(found) if found.has_dwarf() || found.section(".debug_str").is_some() => {
                    return Ok(Some(found));
                }
                Ok(_) => {}
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        refusal.map_or(Ok(None), Err)
    }

    /// The file into which dwz moved the DWARF that `debug` shares with others.
    pub(crate) fn alternate_file(&self, debug: &Elf) -> Result<Option<Elf>> {
        let file = debug.file()?;
        let supplement = debug.data_of(".debug_sup")?;
        let (name, build_id) = match (file.gnu_debugaltlink().in_file(&debug.path)?, supplement.get(2..)) {
            (Some((name, build_id)), _) => (name, Some(hex::encode(build_id))),
            // DWARF 5's form: a version, a flag that is 0 in the referring file, then the name.
            (None, Some([0, rest @ ..])) => (rest.split(|&byte| byte == 0).next().unwrap_or_default(), None),
            _ => return Ok(None),
        };
        let name = Path::new(OsStr::from_bytes(name));
        let real = debug.path.canonicalize().in_file(&debug.path)?;
        let beside = |name: &Path| real.with_file_name("").join(name);
        let mut candidates = vec![if name.is_absolute() { self.rooted(name) } else { beside(name) }];
        candidates.extend(self.by_build_id(build_id.as_deref()));
        candidates.extend(name.file_name().map(|name| beside(name.as_ref())));
        let found =
            self.first_matching(debug, candidates, build_id.as_deref().map_or(Proof::None, Proof::BuildId))?;
        found.ok_or_else(|| Problem::MissingPart(name.into()).at(&debug.path)).map(Some)
    }
}

impl Proof<'_> {
    fn check(self, debug: &Elf) -> std::result::Result<(), Problem> {
        let build = |id: Option<&str>| id.map_or("no build ID".into(), |id| format!("build ID {id}"));
        let checksum = |crc: u32| format!("checksum {crc:08x}");
        let (expected, found) = match self {
            Self::BuildId(id) => (build(Some(id)), build(debug.build_id.as_deref())),
            Self::Checksum(crc) => (checksum(crc), checksum(crc32fast::hash(&debug.bytes))),
            Self::None => return Ok(()),
        };
        if expected == found {
            Ok(())
        } else {
            Err(Problem::OtherBuild { debug: debug.path.clone(), found, expected })
        }
    }
}

pub(crate) fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The modules under `folder`, in path order.
pub(crate) fn modules_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_module = |path: &Path| {
        let endings = [".ko", ".ko.xz", ".ko.zst", ".ko.gz", ".ko.debug"];
        endings.iter().any(|ending| path.as_os_str().as_bytes().ends_with(ending.as_bytes()))
    };
    let mut paths = Vec::new();
    // Links to folders are not followed: `build` and `source` lead into a whole kernel tree.
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry.map_err(std::io::Error::from).in_file(folder)?;
        if !entry.file_type().is_dir() && is_module(entry.path()) {
            paths.push(entry.into_path());
        }
    }
    // A debug file stands for its module only where the module itself is absent.
    let is_debug = |path: &Path| path.extension().is_some_and(|extension| extension == "debug");
    let loadable: foldhash::HashSet<_> = paths
        .iter()
        .filter(|path| !is_debug(path))
        .filter_map(|path| Some(path.file_prefix()?.to_owned()))
        .collect();
    paths.retain(|path| !is_debug(path) || path.file_prefix().is_none_or(|name| !loadable.contains(name)));
    match paths.len() {
        1..=crate::limits::MODULES => Ok(paths),
        count => Err(Problem::ModuleCount(count).at(folder)),
    }
}

/// A module's name as its file gives it.
pub(crate) fn module_name_of_path(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(".ko").next().unwrap_or_default().replace('-', "_")
}
