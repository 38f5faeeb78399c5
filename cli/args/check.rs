//! `probedex check`, whose bare words are specs and then indexes.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use probedex_query::{Spec, read_script};

use super::action::{Check, Destination, NamedScript};
use super::check_flags::CheckFlags;
use super::{specs, text};
use crate::errors::{self, Usage, UserText};

/// Whether `word` can only be meant as a file. It need not exist, so that a mistyped one is reported as that.
fn is_plainly_a_file(word: &Path) -> bool {
    let text = word.to_string_lossy();
    let is_path =
        ["/", "./", "../"].iter().any(|start| text.starts_with(start)) && !text.contains([':', ';']);
    let name = word.file_name().unwrap_or_default().to_string_lossy();
    let is_named_as_file = name.split(['-', '.']).next() == Some("vmlinux")
        || [".ko", ".debug", ".sqlite"].iter().any(|end| name.ends_with(end))
        // A Go function can have a path in its name, but then a dot follows.
        || text.contains('/') && !name.contains('.');
    word.to_str().is_none()
        || is_path
        || text.ends_with(".db") && !text.contains(' ')
        || is_named_as_file && !text.contains([' ', ':', ';', '@', '%', '='])
        || probedex_schema::is_sqlite(word)
}

/// Whether `word` names a binary that is there. A spec can have the same name, as `main` has.
fn is_a_binary(word: &Path) -> bool {
    let mut start = [0; 4];
    word.is_file()
        && (word.components().count() > 1
            || std::fs::File::open(word).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                && &start == b"\x7fELF")
}

/// Splits `words` into specs and indexes. Without other subjects, the first word is a spec if it can be.
fn split_words(mut words: Vec<PathBuf>, has_other_subjects: bool) -> (Vec<PathBuf>, Vec<PathBuf>) {
    // Once the indexes have begun after a spec, a word that names no file is a mistyped one.
    let first_spec =
        if has_other_subjects { Some(0) } else { words.iter().position(|word| !is_plainly_a_file(word)) };
    let end = first_spec.and_then(|first| (first..words.len()).find(|&at| is_plainly_a_file(&words[at])));
    let before = &words[..end.unwrap_or(words.len())];
    let last_spec = before.iter().rposition(|word| !is_plainly_a_file(word) && !is_a_binary(word));
    let needed = usize::from(!has_other_subjects).min(words.len());
    let last_ones = words.split_off(last_spec.map_or(needed, |last| last + 1));
    let (mut indexes, specs): (Vec<_>, _) = words.into_iter().partition(|word| is_plainly_a_file(word));
    indexes.extend(last_ones);
    (specs, indexes)
}

pub fn action(flags: CheckFlags) -> Result<Check> {
    let (words, indexes) = split_words(flags.words, !flags.specs.is_empty() || !flags.script.is_empty());
    if words.is_empty() && flags.specs.is_empty() && flags.script.is_empty() {
        bail!(Usage("say what to check: a spec, --specs FILE or --script FILE".into()));
    } else if flags.source.len() > 1 && flags.source.len() != indexes.len() {
        bail!(Usage("give -s once, or once for each index".into()));
    }
    let mut texts: Vec<UserText> =
        words.iter().map(|word| UserText::argument(word.to_string_lossy())).collect();
    for path in &flags.specs {
        texts.extend(specs::read_file(path)?);
    }
    let specs =
        errors::each_of(texts.into_iter().map(|text| text.parse(Spec::parse).map(|spec| (text, spec))))?;
    let script = |path: &PathBuf| {
        text::read(path).map(|(name, text)| NamedScript { name, script: read_script(&text) })
    };
    Ok(Check {
        specs,
        scripts: flags.script.iter().map(script).collect::<Result<_>>()?,
        indexes,
        module: flags.module,
        source_trees: flags.source,
        options: specs::site_options(
            flags.max_probes,
            flags.no_inlines,
            &flags.inside,
            flags.with.as_deref(),
        )?,
        strict: flags.strict,
        destination: Destination { file: flags.output, json: flags.json },
    })
}
