//! Which target each question on a command line is for.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ArgMatches;
use probedex_query::Spec;

use crate::failure::Usage;
use crate::inputs::Choice;

/// The values of `flag`, each with its position on the command line.
pub fn positioned<'m, T: Clone + Send + Sync + 'static>(
    matches: &'m ArgMatches,
    flag: &str,
) -> impl Iterator<Item = (usize, &'m T)> + use<'m, T> {
    matches.indices_of(flag).into_iter().flatten().zip(matches.get_many(flag).into_iter().flatten())
}

/// As in perf, `-m` and `-x` hold for what comes after them.
pub struct Choices<'m> {
    matches: &'m ArgMatches,
    /// In the order of their positions.
    targets: Vec<(usize, Choice)>,
}

impl<'m> Choices<'m> {
    pub fn new(matches: &'m ArgMatches) -> Self {
        let modules =
            positioned::<PathBuf>(matches, "module").map(|(at, name)| (at, Choice::Module(name.clone())));
        let programs =
            positioned::<PathBuf>(matches, "exec").map(|(at, path)| (at, Choice::Program(path.clone())));
        let mut targets: Vec<_> = modules.chain(programs).collect();
        targets.sort_by_key(|target| target.0);
        Self { matches, targets }
    }

    /// For the questions of `flag`, which is `-V`, `-L` or `-F`. perf lets their only target come last, as
    /// in `-L main -x app`.
    pub fn for_exploring(matches: &'m ArgMatches, flag: &str) -> Result<Self> {
        let questions: Vec<usize> = matches.indices_of(flag).into_iter().flatten().collect();
        let mut choices = Self::new(matches);
        if let [(position, _)] = &mut choices.targets[..]
            && questions.iter().all(|question| question < position)
        {
            *position = 0;
        }
        choices.check(&questions).map(|()| choices)
    }

    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    /// Takes `path` as if `-m` or `-x` had named it at `position`, which is after those that did.
    pub fn add_file(&mut self, position: usize, path: &str) {
        let choice =
            if path.ends_with(".ko") { Choice::Module(path.into()) } else { Choice::Program(path.into()) };
        self.targets.push((position, choice));
    }

    /// Refuses a command line whose `questions`, given by position, would go to a target that was not meant.
    pub fn check(&self, questions: &[usize]) -> Result<()> {
        if self.targets.last().is_some_and(|(last, _)| questions.iter().all(|question| question < last)) {
            bail!(Usage(
                "-m and -x hold for the specs after them, and the last one has none; put it first".into()
            ));
        }
        // A later `-k` replaces an earlier one, such as an alias's, as long as nothing was asked of that.
        let kernels: Vec<_> = positioned::<PathBuf>(self.matches, "vmlinux").collect();
        let kernel_at =
            |question: &usize| kernels.iter().rfind(|(at, _)| at < question).map(|kernel| kernel.1);
        if let Some((_, last)) = kernels.last()
            && questions.iter().filter_map(kernel_at).any(|kernel| kernel != *last)
        {
            bail!(Usage(
                "a run is for one kernel, and -k names two; ask about each in a run of its own".into()
            ));
        }
        let programs: Vec<&PathBuf> = self.matches.get_many("exec").into_iter().flatten().collect();
        if self.matches.contains_id("installed_as") && programs.iter().any(|program| *program != programs[0])
        {
            bail!(Usage(
                "--installed-as is the path of one program, and -x names several; ask about each in a run of its own"
                    .into()
            ));
        }
        Ok(())
    }

    /// The target of the question at `position`.
    pub fn at(&self, position: usize) -> Choice {
        self.targets
            .iter()
            .rfind(|(at, _)| *at < position)
            .map_or(Choice::Kernel, |(_, choice)| choice.clone())
    }

    /// The same for a spec, which can name its own program as `%MARKER@FILE`.
    pub fn for_spec(&self, position: usize, spec: &Spec) -> Choice {
        spec.marker_file().map_or_else(|| self.at(position), |file| Choice::Program(file.into()))
    }
}
