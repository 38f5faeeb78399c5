//! From `-k`, `-m` and `-x` to an open index and a target in it.

pub mod index_file;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use probedex_query::{Error, ImageKind, Index, Target};

use crate::args::TargetArgs;
use crate::{cache, debuginfod, overwrite, running};

/// What a spec is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    Kernel,
    Module(PathBuf),
    Program(PathBuf),
}

/// Opens each input once, when it is first needed.
pub struct Inputs<'a> {
    args: &'a TargetArgs,
    indexing: probedex_indexer::Options,
    kernel: OnceCell<Index>,
    others: Vec<(Choice, OnceCell<Index>)>,
}

fn flag_for(kind: ImageKind) -> &'static str {
    match kind {
        ImageKind::Kernel => "-k",
        ImageKind::Module => "-m",
        ImageKind::Program => "-x",
    }
}

fn names_file(module: &Path) -> bool {
    module.to_string_lossy().contains(['/', '.'])
}

impl<'a> Inputs<'a> {
    /// `choices` are all that will be asked for.
    pub fn new<'c>(args: &'a TargetArgs, choices: impl IntoIterator<Item = &'c Choice>) -> Self {
        let mut indexing = probedex_indexer::Options::default();
        indexing.symfs = args.target_ns.map(|pid| format!("/proc/{pid}/root").into()).or(args.symfs.clone());
        let mut others: Vec<(Choice, _)> = Vec::new();
        for choice in choices {
            others.extend(
                (!others.iter().any(|other| other.0 == *choice)).then(|| (choice.clone(), OnceCell::new())),
            );
        }
        Self { args, indexing, kernel: OnceCell::new(), others }
    }

    pub fn target(&self, choice: &Choice) -> Result<Target<'_>> {
        let target = match choice {
            Choice::Kernel => match self.args.vmlinux.last() {
                Some(path) => Target::new(self.kernel()?)?.with_binary(path.clone()),
                None => Target::new(self.kernel()?)?,
            },
            Choice::Module(path) if names_file(path) => {
                self.lone_module(choice, path, self.named_kernel()?)?.with_binary(path.clone())
            }
            Choice::Module(name) => {
                let (kernel, name) = (self.kernel()?, name.to_string_lossy());
                match Target::module(kernel, &name) {
                    Err(missing @ Error::NoSuchModule { .. }) => {
                        let advice = || {
                            format!(
                                "{missing}; index the kernel with --modules DIR, or name the module's file with -m PATH"
                            )
                        };
                        self.lone_module(
                            choice,
                            &self.find_module(kernel, &name).with_context(advice)?,
                            Some(kernel),
                        )?
                    }
                    found => found?,
                }
            }
            Choice::Program(path) => self.program(choice, path)?,
        };
        let target = match &self.args.source {
            Some(root) => target.with_sources(root.clone()),
            None => target,
        };
        overwrite::check_sources(&target).map(|()| target)
    }

    /// Where on this machine to look for the program of `target`, if only its index says what its path is.
    pub fn recorded_path(&self, choice: &Choice, target: &Target<'_>) -> Option<PathBuf> {
        let Choice::Program(named) = choice else { return None };
        let named = if self.args.target_ns.is_some() { self.rooted(named) } else { named.clone() };
        if self.args.installed_as.is_some() || !probedex_schema::is_sqlite(&named) {
            return None;
        }
        target.path().map(|path| if self.args.symfs.is_some() { self.rooted(path) } else { path.into() })
    }

    /// The kernel that `-k` names, or else the running one.
    pub fn kernel(&self) -> Result<&Index> {
        once(&self.kernel, || self.open(&self.kernel_path()?, ImageKind::Kernel))
    }

    /// The kernel, only if `-k` names it.
    pub fn named_kernel(&self) -> Result<Option<&Index>> {
        self.args.vmlinux.last().map(|_| self.kernel()).transpose()
    }

    /// The index of the binary at `path`, only if that is one or the cache has it.
    pub fn at_hand(&self, path: &Path) -> Option<Index> {
        index_file::open_silently(path).ok().or_else(|| cache::find(path, &self.indexing))
    }

    fn open(&self, path: &Path, wanted: ImageKind) -> Result<Index> {
        overwrite::check_input(path)?;
        let index = if probedex_schema::is_sqlite(path) {
            index_file::open(path)?
        } else {
            cache::index_of(path, &self.indexing)?
        };
        let found = index.image().kind;
        if found != wanted {
            bail!(
                "{} is a {}, not a {}; name it with {}",
                path.display(),
                found.label(),
                wanted.label(),
                flag_for(found)
            );
        }
        Ok(index)
    }

    fn other(&self, choice: &Choice, path: &Path, wanted: ImageKind) -> Result<&Index> {
        let (_, cell) =
            self.others.iter().find(|other| other.0 == *choice).context("a target was not announced")?;
        once(cell, || self.open(path, wanted))
    }

    fn lone_module<'s>(
        &'s self,
        choice: &Choice,
        path: &Path,
        kernel: Option<&'s Index>,
    ) -> Result<Target<'s>> {
        let module = self.other(choice, path, ImageKind::Module)?;
        let Some(kernel) = kernel else { return Ok(Target::new(module)?) };
        if let Some((built_for, release)) =
            module.image().release.as_ref().zip(kernel.image().release.as_ref()).filter(|(a, b)| a != b)
        {
            bail!("{} is a module for {built_for}, and the kernel is {release}", path.display());
        }
        Ok(Target::new(module)?.with_kernel(kernel))
    }

    fn program(&self, choice: &Choice, path: &Path) -> Result<Target<'_>> {
        // Resolving the link to another namespace's root would lead out of that namespace.
        let path = match self.args.target_ns {
            Some(_) => self.rooted(path),
            None => path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut target = Target::new(self.other(choice, &path, ImageKind::Program)?)?;
        if target.index().path() != path {
            target = target.with_binary(path.clone());
        }
        if let Some(installed) = &self.args.installed_as {
            target = target.with_path(std::path::absolute(installed)?);
        } else if target.index().path() != path {
            target = target.with_path(path);
        }
        Ok(match self.named_kernel()? {
            Some(kernel) => target.with_kernel(kernel),
            None => target,
        })
    }

    fn rooted(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.indexing.symfs.as_deref().unwrap_or(Path::new("/")).join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Under `--symfs` the kernel can be another machine's, so any build will do.
    pub fn kernel_path(&self) -> Result<PathBuf> {
        if let Some(path) = self.args.vmlinux.last() {
            return Ok(Some(self.rooted(path))
                .filter(|rooted| self.args.symfs.is_some() && !path.exists() && rooted.exists())
                .unwrap_or(path.clone()));
        }
        let (release, running) = (running::release().unwrap_or_default(), running::build_id());
        let mut candidates =
            vec![if self.args.symfs.is_some() { self.rooted("vmlinux") } else { "vmlinux".into() }];
        let usual = [
            "/boot/vmlinux",
            "/boot/vmlinux-{}",
            "/usr/lib/debug/boot/vmlinux-{}",
            "/lib/modules/{}/build/vmlinux",
            "/usr/lib/debug/lib/modules/{}/vmlinux",
            "/usr/lib/debug/boot/vmlinux-{}.debug",
        ];
        candidates.extend(usual.map(|path| self.rooted(path.replace("{}", &release))));
        let is_right = |path: &&PathBuf| {
            self.args.symfs.is_some()
                || running.is_none()
                || probedex_indexer::build_id(path).is_ok_and(|found| found == running)
        };
        let existing: Vec<&PathBuf> = candidates.iter().filter(|path| path.is_file()).collect();
        let found =
            existing.iter().copied().find(is_right).cloned().or_else(|| debuginfod::fetch(running.as_ref()?));
        found.with_context(|| {
            let others = existing.iter().map(|path| format!(" ({} is of another build)", path.display())).collect::<String>();
            format!("no vmlinux of the running kernel, {release}, is in the usual places{others}; install its debug package, or name a vmlinux or an index with -k")
        })
    }

    /// Looks beside the vmlinux first, which covers a build tree and an unpacked debug package.
    fn find_module(&self, kernel: &Index, name: &str) -> Option<PathBuf> {
        let modules = Path::new("lib/modules").join(kernel.image().release.as_ref()?);
        let home = self.kernel_path().ok()?.canonicalize().ok()?.parent()?.to_owned();
        let is_tree = home.ends_with(&modules) || home.join("modules.order").exists();
        let folders = [
            home.join("..").join(&modules),
            self.rooted("usr/lib/debug").join(&modules),
            self.rooted(&modules),
        ];
        is_tree
            .then_some(home)
            .into_iter()
            .chain(folders)
            .find_map(|folder| probedex_indexer::find_module(&folder, name))
    }
}

fn once(cell: &OnceCell<Index>, open: impl FnOnce() -> Result<Index>) -> Result<&Index> {
    match cell.get() {
        Some(index) => Ok(index),
        None => open().map(|index| cell.get_or_init(|| index)),
    }
}
