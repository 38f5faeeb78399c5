//! From the targets that a command line names to open indexes.

pub mod builds;
pub mod index_file;
mod running;
mod search;
mod tracefs;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use elsa::FrozenBTreeMap;
use probedex_indexer::Problem;
use probedex_query::{Error, ImageKind, Index, Target};

pub use self::tracefs::open_tracefs;
use crate::args::{InputOptions, Root, TargetArg};
use crate::cache;
use crate::indexing::Input;
use crate::output::overwrite;

/// What to do when the running kernel has no vmlinux.
const REMEDY: &str = "install its debug package, or name a vmlinux or an index with -k";

/// Opens each index once, when it is first needed. A binary is indexed through the cache.
pub struct Inputs<'a> {
    options: &'a InputOptions,
    indexing: probedex_indexer::Options,
    /// This map can grow while targets borrow the indexes that are in it.
    opened: FrozenBTreeMap<TargetArg, Box<Index>>,
}

impl<'a> Inputs<'a> {
    pub fn new(options: &'a InputOptions) -> Self {
        let mut indexing = probedex_indexer::Options::default();
        indexing.symfs = options.root.folder().map(Into::into);
        Self { options, indexing, opened: FrozenBTreeMap::new() }
    }

    /// The target that `arg` names, ready for questions.
    pub fn target(&self, arg: &TargetArg) -> Result<Target<'_>> {
        let mut target = match arg {
            TargetArg::Kernel => match &self.options.kernel {
                Some(path) => Target::new(self.kernel()?)?.with_binary(path.clone()),
                None => Target::new(self.kernel()?)?,
            },
            TargetArg::Module(path) if is_file_name(path) => {
                self.module_in_file(arg, path, self.named_kernel()?)?.with_binary(path.clone())
            }
            TargetArg::Module(name) => self.module_by_name(arg, &name.to_string_lossy())?,
            TargetArg::Program(path) => self.program(arg, path)?,
        };
        if let Some(tree) = &self.options.source_tree {
            target = target.with_sources(tree.clone());
        }
        overwrite::check_sources(&target)?;
        Ok(target)
    }

    /// If `arg` names the index of a program and nothing else says where that program is, this gives the
    /// path that the index has recorded, as it is reached from this machine.
    pub fn recorded_path(&self, arg: &TargetArg, target: &Target<'_>) -> Option<PathBuf> {
        let TargetArg::Program(named) = arg else { return None };
        let root = &self.options.root;
        let named = if let Root::Namespace(_) = root { search::under(root, named) } else { named.clone() };
        if self.options.installed_as.is_some() || !probedex_schema::is_sqlite(&named) {
            return None;
        }
        let recorded = target.path()?;
        Some(if let Root::Symfs(_) = root { search::under(root, recorded) } else { recorded.into() })
    }

    /// The kernel that `-k` names, or else the running one: from its vmlinux, or failing that from its BTF.
    pub fn kernel(&self) -> Result<&Index> {
        match self.opened.get(&TargetArg::Kernel) {
            Some(index) => Ok(index),
            None => Ok(self.opened.insert(TargetArg::Kernel, Box::new(self.open_kernel()?))),
        }
    }

    /// The same index, for the caller to keep. One that the cache could not take has no file to open again.
    pub fn open_kernel(&self) -> Result<Index> {
        let found = search::kernel(self.options).map(|path| self.open(&path, ImageKind::Kernel));
        let wants_btf = self.options.kernel.is_none() && found.as_ref().map_or(true, lacks_dwarf);
        let running = if wants_btf { running::kernel(&self.options.root) } else { None };
        match (running.map(|kernel| running::index(&kernel, &self.indexing)), found) {
            (Some(Ok(index)), _) => Ok(index),
            (_, Ok(of_vmlinux)) => of_vmlinux,
            (Some(Err(cause)), Err(missing)) => {
                Err(cause.context(format!("{missing} ({REMEDY}), and it cannot be indexed as it runs")))
            }
            (None, Err(missing)) => bail!("{missing}; {REMEDY}"),
        }
    }

    /// The kernel, only if `-k` names it.
    pub fn named_kernel(&self) -> Result<Option<&Index>> {
        self.options.kernel.as_ref().map(|_| self.kernel()).transpose()
    }

    /// The index that [`kernel`](Self::kernel) would give, if there is one already.
    pub fn existing_kernel_index(&self) -> Option<Index> {
        let of_vmlinux = search::kernel(self.options).ok().and_then(|path| self.existing_index(&path));
        if self.options.kernel.is_some() || of_vmlinux.as_ref().is_some_and(has_dwarf) {
            return of_vmlinux;
        }
        let running = running::kernel(&self.options.root);
        running.and_then(|kernel| cache::find(Input::Running(&kernel), &self.indexing)).or(of_vmlinux)
    }

    /// The index at `path`, or the cached index of the binary there. It never makes one.
    pub fn existing_index(&self, path: &Path) -> Option<Index> {
        index_file::open_silently(path).ok().or_else(|| cache::find(Input::File(path), &self.indexing))
    }

    /// The index for `arg`, whose file is at `path` and has to be of the `wanted` kind.
    fn index_of(&self, arg: &TargetArg, path: &Path, wanted: ImageKind) -> Result<&Index> {
        match self.opened.get(arg) {
            Some(index) => Ok(index),
            None => Ok(self.opened.insert(arg.clone(), Box::new(self.open(path, wanted)?))),
        }
    }

    /// The index at `path`, or that of the binary there, whatever it is of.
    pub fn open_any(&self, path: &Path) -> Result<Index> {
        overwrite::check_input(path)?;
        if probedex_schema::is_sqlite(path) {
            index_file::open(path)
        } else {
            cache::index_of(Input::File(path), &self.indexing)
        }
    }

    fn open(&self, path: &Path, wanted: ImageKind) -> Result<Index> {
        let index = self.open_any(path)?;
        let found = index.image().kind;
        if found != wanted {
            let (path, flag) = (path.display(), flag_for(found));
            bail!("{path} is a {}, not a {}; name it with {flag}", found.label(), wanted.label());
        }
        Ok(index)
    }

    /// The module in the kernel's index, or else in a file that a search finds.
    fn module_by_name(&self, arg: &TargetArg, name: &str) -> Result<Target<'_>> {
        let kernel = self.kernel()?;
        let missing = match Target::module(kernel, name) {
            Err(missing @ Error::NoSuchModule { .. }) => missing,
            result => return Ok(result?),
        };
        let release = kernel.image().release.as_ref();
        let Some(path) = release.and_then(|release| search::module(self.options, release, name)) else {
            if Target::new(kernel)?.object().is_from_running_kernel() {
                bail!(
                    "{missing}; it has only the modules that were loaded, so load this one, or name its file with -m PATH"
                );
            }
            bail!("{missing}; index the kernel with --modules DIR, or name the module's file with -m PATH");
        };
        self.module_in_file(arg, &path, Some(kernel))
    }

    /// A module that has an index of its own.
    fn module_in_file<'s>(
        &'s self,
        arg: &TargetArg,
        path: &Path,
        kernel: Option<&'s Index>,
    ) -> Result<Target<'s>> {
        let module = self.index_of(arg, path, ImageKind::Module)?;
        let Some(kernel) = kernel else { return Ok(Target::new(module)?) };
        if let (Some(built_for), Some(release)) = (&module.image().release, &kernel.image().release)
            && built_for != release
        {
            bail!("{} is a module for {built_for}, and the kernel is {release}", path.display());
        }
        Ok(Target::new(module)?.with_kernel(kernel))
    }

    fn program(&self, arg: &TargetArg, path: &Path) -> Result<Target<'_>> {
        let path = match &self.options.root {
            // `/proc/PID/root` is a link, and resolving it would lead out of the namespace.
            root @ Root::Namespace(_) => search::under(root, path),
            _ => path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut target = Target::new(self.index_of(arg, &path, ImageKind::Program)?)?;
        let names_the_binary = target.index().path() != path;
        if names_the_binary {
            target = target.with_binary(path.clone());
        }
        if let Some(installed) = &self.options.installed_as {
            target = target.with_path(std::path::absolute(installed)?);
        } else if names_the_binary {
            target = target.with_path(path);
        }
        Ok(match self.named_kernel()? {
            Some(kernel) => target.with_kernel(kernel),
            None => target,
        })
    }
}

fn has_dwarf(index: &Index) -> bool {
    index.object(Default::default()).is_ok_and(|main| main.has_dwarf)
}

/// Some distributions ship a vmlinux without DWARF, or even without symbols, beside the kernel's headers.
fn lacks_dwarf(opened: &Result<Index>) -> bool {
    match opened {
        Ok(index) => !has_dwarf(index),
        Err(error) => {
            matches!(
                error.downcast_ref(),
                Some(probedex_indexer::Error::Input { problem: Problem::Stripped, .. })
            )
        }
    }
}

fn flag_for(kind: ImageKind) -> &'static str {
    match kind {
        ImageKind::Kernel => "-k",
        ImageKind::Module => "-m",
        ImageKind::Program => "-x",
    }
}

/// Whether the value of `-m` is a file, such as `veth.ko` or `./veth`, and not a module's name.
fn is_file_name(module: &Path) -> bool {
    module.to_string_lossy().contains(['/', '.'])
}
