//! The specs on a command line and in its files, each with the target that it is for.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::ArgMatches;
use probedex_query::Spec;

use super::choices::{Choices, positioned};
use crate::failure::{self, Typed};
use crate::inputs::Choice;

/// The most specs in one file.
const FILE_SPECS: usize = 500_000;

pub struct Order {
    pub typed: Typed,
    pub spec: Spec,
    pub choice: Choice,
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
    if !words.is_empty() {
        let at = matches.index_of("words").unwrap_or(usize::MAX);
        if let [first, rest @ ..] = words
            && choices.is_empty()
            && first.starts_with('/')
            && !rest.is_empty()
            && Path::new(first).is_file()
        {
            choices.add_file(at - 1, first);
            words = rest;
        }
        let words: Vec<&str> = words.iter().map(|word| word.trim_start()).collect();
        texts.push((at, vec![Typed::argument(&words.join(" "))]));
    }
    texts.sort_by_key(|text| text.0);
    choices.check(&texts.iter().map(|text| text.0).collect::<Vec<_>>())?;

    let (mut orders, mut errors) = (Vec::new(), Vec::new());
    for (at, typed) in texts.into_iter().flat_map(|(at, list)| list.into_iter().map(move |typed| (at, typed)))
    {
        match typed.parse(Spec::parse) {
            Ok(spec) => {
                let choice = choices.for_spec(at, &spec);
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
