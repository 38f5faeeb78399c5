//! The specs on a command line and in its files, and the flags that say what to make of them.

use std::iter::repeat;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use probedex_query::{Glob, Options, Spec, TypeName};

use super::action::SpecArg;
use super::flags::SiteFlags;
use super::positions::{Positioned, positions_of};
use super::targets::TargetPicker;
use super::text;
use crate::errors::{self, FileLine, UserText};

const MAX_SPECS_IN_FILE: usize = 500_000;

/// The three ways to give specs.
pub struct SpecSources {
    /// One spec each, or `-` for those on stdin.
    pub specs: Vec<Positioned<String>>,
    pub files: Vec<Positioned<PathBuf>>,
    /// The bare words, which together are one spec.
    pub words: Vec<Positioned<String>>,
}

/// Reads and parses all the specs, in the order of the command line. It reports every one that is malformed.
pub fn read(sources: SpecSources, mut picker: TargetPicker) -> Result<Vec<SpecArg>> {
    let mut questions: Vec<Positioned<Vec<UserText>>> = Vec::new();
    for Positioned { position, value: spec } in sources.specs {
        let value = if spec == "-" { read_file(Path::new("-"))? } else { vec![UserText::argument(spec)] };
        questions.push(Positioned { position, value });
    }
    for Positioned { position, value: path } in sources.files {
        questions.push(Positioned { position, value: read_file(&path)? });
    }
    if let Some(&Positioned { position, .. }) = sources.words.first() {
        let words: Vec<String> = sources.words.into_iter().map(|word| word.value).collect();
        // A raw fetch has been given a leading space, to get it past clap.
        let words: Vec<&str> =
            picker.take_leading_file(position, &words).iter().map(|word| word.trim_start()).collect();
        questions.push(Positioned { position, value: vec![UserText::argument(words.join(" "))] });
    }
    questions.sort_by_key(|question| question.position);
    picker.check(&positions_of(&questions))?;

    let texts = questions.into_iter().flat_map(|question| repeat(question.position).zip(question.value));
    errors::each_of(texts.map(|(position, text)| {
        let spec = text.parse(Spec::parse)?;
        Ok(SpecArg { target: picker.for_spec(position, &spec), text, spec })
    }))
}

pub fn read_file(path: &Path) -> Result<Vec<UserText>> {
    let (name, text) = text::read(path)?;
    let specs: Vec<UserText> = Spec::lines(&text)
        .take(MAX_SPECS_IN_FILE + 1)
        .map(|(line, spec)| UserText {
            text: spec.into(),
            origin: Some(FileLine { file: name.clone(), line }),
        })
        .collect();
    match specs.len() {
        0 => bail!("{name} holds no spec"),
        1..=MAX_SPECS_IN_FILE => Ok(specs),
        _ => bail!("{name} is past the limit of {MAX_SPECS_IN_FILE} specs"),
    }
}

/// The options that choose among the sites of a spec.
pub fn site_options(
    max_probes: usize,
    no_inlines: bool,
    inside: &[String],
    with: Option<&str>,
) -> Result<Options> {
    let mut options = Options::default();
    if max_probes > 0 {
        options.max_sites = max_probes;
    }
    for glob in inside {
        options.inside.push(UserText::argument(glob).parse(Glob::parse)?);
    }
    options.with = with.map(|name| UserText::argument(name).parse(TypeName::parse)).transpose()?;
    options.inlines = !no_inlines;
    Ok(options)
}

pub fn query_options(flags: &SiteFlags) -> Result<Options> {
    let mut options = site_options(flags.max_probes, flags.no_inlines, &flags.inside, flags.with.as_deref())?;
    options.fill = flags.fill;
    options.mark_faults = flags.mark_faults;
    options.fprobes = flags.fprobe;
    options.uretprobes = flags.uretprobe;
    Ok(options)
}
