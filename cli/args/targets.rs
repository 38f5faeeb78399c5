//! Which target each question on a command line is for. This is the only place that decides it.
//!
//! A *question* is a spec, a file of specs, or a value of `-V`, `-L` or `-F`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use probedex_query::Spec;

use super::action::{InputOptions, Root, TargetArg};
use super::flags::TargetFlags;
use super::positions::{Positioned, Positions};
use crate::errors::Usage;

/// As in perf, `-m` and `-x` hold for the questions after them, and the kernel gets those before the first.
pub struct TargetPicker {
    /// Each `-m` and `-x`, from left to right.
    targets: Vec<Positioned<TargetArg>>,
    /// Each `-k`, from left to right.
    kernels: Vec<Positioned<PathBuf>>,
    has_installed_as: bool,
}

/// Separates the flags that depend on their position from those that hold for the whole run.
pub fn split(flags: TargetFlags, positions: &Positions) -> (TargetPicker, InputOptions) {
    let root = match (flags.target_ns, flags.symfs) {
        (Some(pid), _) => Root::Namespace(format!("/proc/{pid}/root").into()),
        (None, Some(folder)) => Root::Symfs(folder),
        (None, None) => Root::Host,
    };
    let inputs = InputOptions {
        kernel: flags.vmlinux.last().cloned(),
        installed_as: flags.installed_as,
        source_tree: flags.source,
        root,
    };
    let mut targets = positions.attach("module", flags.module.into_iter().map(TargetArg::Module).collect());
    targets.extend(positions.attach("exec", flags.exec.into_iter().map(TargetArg::Program).collect()));
    targets.sort_by_key(|target| target.position);
    let kernels = positions.attach("vmlinux", flags.vmlinux);
    (TargetPicker { targets, kernels, has_installed_as: inputs.installed_as.is_some() }, inputs)
}

/// The target whose functions the shell offers, given the last `-x` and the last `-m` so far. A program
/// that does not exist is passed over.
pub fn for_completion(program: Option<PathBuf>, module: Option<PathBuf>) -> TargetArg {
    match (program.and_then(|path| path.canonicalize().ok()), module) {
        (Some(program), _) => TargetArg::Program(program),
        (None, Some(module)) => TargetArg::Module(module),
        (None, None) => TargetArg::Kernel,
    }
}

impl TargetPicker {
    /// The target of the question at `position`.
    pub fn at(&self, position: usize) -> TargetArg {
        let latest = self.targets.iter().rfind(|target| target.position < position);
        latest.map_or(TargetArg::Kernel, |target| target.value.clone())
    }

    /// The same for a spec, which can name its own program as `%MARKER@FILE`.
    pub fn for_spec(&self, position: usize, spec: &Spec) -> TargetArg {
        spec.marker_file().map_or_else(|| self.at(position), |file| TargetArg::Program(file.into()))
    }

    /// All the modules and then all the programs, for `--list`, which asks no question of any one.
    pub fn into_all(self) -> Vec<TargetArg> {
        let mut targets: Vec<_> = self.targets.into_iter().map(|target| target.value).collect();
        targets.sort_by_key(|target| matches!(target, TargetArg::Program(_)));
        targets
    }

    /// Like [`check`](Self::check), for the questions of `-V`, `-L` and `-F`. perf lets their only target
    /// come last, as in `-L main -x app`.
    pub fn for_exploring(mut self, questions: &[usize]) -> Result<Self> {
        if let [only] = &mut self.targets[..]
            && questions.iter().all(|&question| question < only.position)
        {
            only.position = 0;
        }
        self.check(questions)?;
        Ok(self)
    }

    /// perf takes `probe /usr/bin/app main` to mean `probe -x /usr/bin/app main`. If `words`, which start at
    /// `position`, have that form, this makes the first one their target. It returns the words of the spec.
    pub fn take_leading_file<'w>(&mut self, position: usize, words: &'w [String]) -> &'w [String] {
        let [first, rest @ ..] = words else { return words };
        let path = PathBuf::from(first);
        if !(self.targets.is_empty() && first.starts_with('/') && !rest.is_empty() && path.is_file()) {
            return words;
        }
        let value = if first.ends_with(".ko") { TargetArg::Module(path) } else { TargetArg::Program(path) };
        self.targets.push(Positioned { position: position - 1, value });
        rest
    }

    /// Refuses a command line whose `questions`, given by position, would go to a target that was not meant.
    pub fn check(&self, questions: &[usize]) -> Result<()> {
        let problem = if self.last_target_has_no_question(questions) {
            "-m and -x hold for the specs after them, and the last one has none; put it first"
        } else if self.asks_a_replaced_kernel(questions) {
            "a run is for one kernel, and -k names two; ask about each in a run of its own"
        } else if self.has_installed_as && self.names_several_programs() {
            "--installed-as is the path of one program, and -x names several; ask about each in a run of its own"
        } else {
            return Ok(());
        };
        bail!(Usage(problem.into()))
    }

    fn last_target_has_no_question(&self, questions: &[usize]) -> bool {
        self.targets.last().is_some_and(|last| questions.iter().all(|&question| question < last.position))
    }

    /// A later `-k` replaces an earlier one, such as that of a shell alias. That is only a mistake if a
    /// question stands between the two.
    fn asks_a_replaced_kernel(&self, questions: &[usize]) -> bool {
        let Some(last) = self.kernels.last() else { return false };
        let kernel_at = |&question: &usize| self.kernels.iter().rfind(|kernel| kernel.position < question);
        questions.iter().filter_map(kernel_at).any(|kernel| kernel.value != last.value)
    }

    fn names_several_programs(&self) -> bool {
        let targets = self.targets.iter().map(|target| &target.value);
        let mut programs = targets.filter(|target| matches!(target, TargetArg::Program(_)));
        programs.next().is_some_and(|first| programs.any(|other| other != first))
    }
}
