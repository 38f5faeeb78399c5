//! The specs on a command line and in its files, each with the target that it is for.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::ArgMatches;
use probedex_query::Spec;

use crate::failure::{self, Typed, Usage};
use crate::inputs::Choice;

/// The most specs in one file.
const FILE_SPECS: usize = 500_000;

pub struct Order {
    pub typed: Typed,
    pub spec: Spec,
    pub choice: Choice,
}

/// The values of `flag`, each with its position on the command line.
pub fn positioned<'m, T: Clone + Send + Sync + 'static>(
    matches: &'m ArgMatches,
    flag: &str,
) -> impl Iterator<Item = (usize, &'m T)> + use<'m, T> {
    matches.indices_of(flag).into_iter().flatten().zip(matches.get_many(flag).into_iter().flatten())
}

/// As in perf, `-m` and `-x` hold for what comes after them.
pub struct Choices(Vec<(usize, Choice)>);

impl Choices {
    pub fn new(matches: &ArgMatches) -> Self {
        let modules =
            positioned::<PathBuf>(matches, "module").map(|(at, name)| (at, Choice::Module(name.clone())));
        let programs =
            positioned::<PathBuf>(matches, "exec").map(|(at, path)| (at, Choice::Program(path.clone())));
        let mut all: Vec<_> = modules.chain(programs).collect();
        all.sort_by_key(|choice| choice.0);
        Self(all)
    }

    pub fn before(&self, position: usize) -> Option<Choice> {
        self.0.iter().rfind(|choice| choice.0 < position).map(|choice| choice.1.clone())
    }

    pub fn last(&self) -> Choice {
        self.before(usize::MAX).unwrap_or(Choice::Kernel)
    }
}

/// Parses the specs given with `spec_flag`, those in the files of `file_flag`, and the one in `words`.
pub fn read(
    matches: &ArgMatches,
    spec_flag: &str,
    file_flag: &str,
    mut words: &[String],
) -> Result<Vec<Order>> {
    let mut choices = Choices::new(matches);
    let mut texts: Vec<(usize, Vec<Typed>)> = Vec::new();
    for (at, text) in positioned::<String>(matches, spec_flag) {
        texts.push((at, if text == "-" { read_file(Path::new("-"))? } else { vec![Typed::argument(text)] }));
    }
    for (at, path) in positioned::<PathBuf>(matches, file_flag) {
        texts.push((at, read_file(path)?));
    }
    if let [first, rest @ ..] = words
        && choices.0.is_empty()
        && first.starts_with('/')
        && !rest.is_empty()
        && Path::new(first).is_file()
    {
        choices.0.push((
            usize::MAX - 1,
            if first.ends_with(".ko") { Choice::Module(first.into()) } else { Choice::Program(first.into()) },
        ));
        words = rest;
    }
    texts.extend((!words.is_empty()).then(|| (usize::MAX, vec![Typed::argument(&words.join(" "))])));
    texts.sort_by_key(|text| text.0);
    if choices.0.last().is_some_and(|choice| texts.iter().all(|text| text.0 < choice.0)) {
        bail!(Usage(
            "-m and -x hold for the specs after them, and the last one has none; put it first".into()
        ));
    }

    let (mut orders, mut errors) = (Vec::new(), Vec::new());
    for (at, typed) in texts.into_iter().flat_map(|(at, list)| list.into_iter().map(move |typed| (at, typed)))
    {
        match typed.parse(Spec::parse) {
            Ok(spec) => {
                let choice = spec
                    .marker_file()
                    .map(|file| Choice::Program(file.into()))
                    .or(choices.before(at))
                    .unwrap_or(Choice::Kernel);
                orders.push(Order { typed, spec, choice });
            }
            Err(error) => errors.push(error),
        }
    }
    failure::all_of(errors).map(|()| orders)
}

fn read_file(path: &Path) -> Result<Vec<Typed>> {
    let (name, text) = crate::text::read(path)?;
    let specs: Vec<Typed> = Spec::lines(&text)
        .take(FILE_SPECS + 1)
        .map(|(line, spec)| Typed { text: spec.into(), origin: Some((name.clone(), line)) })
        .collect();
    match specs.len() {
        0 => bail!("{name} holds no spec"),
        1..=FILE_SPECS => Ok(specs),
        _ => bail!("{name} is past the limit of {FILE_SPECS} specs"),
    }
}
