//! Errors as the user sees them, and the exit codes.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use probedex_query::{Span, SyntaxError};

use crate::terminal::{self, printable};

const CANNOT_BE_MET: u8 = 1;
const WRONG_USAGE: u8 = 2;
/// The most errors that one run prints.
const SHOWN: usize = 20;

/// A command line that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Something that the user typed, with the file and line that it is from.
#[derive(Clone, Debug)]
pub struct Typed {
    pub text: String,
    pub origin: Option<(String, usize)>,
}

/// An error about one part of something typed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Marked {
    typed: Typed,
    span: Span,
    message: String,
    is_syntax: bool,
}

/// The errors of several specs.
#[derive(Debug, thiserror::Error)]
#[error("{} specs failed", .0.len())]
pub struct Several(pub Vec<anyhow::Error>);

impl Typed {
    pub fn argument(text: &str) -> Self {
        Self { text: text.into(), origin: None }
    }

    /// Parses the text, and points at it if that fails.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, SyntaxError>) -> anyhow::Result<T> {
        parse(&self.text).map_err(|SyntaxError { span, message }| {
            Marked { typed: self.clone(), span, message, is_syntax: true }.into()
        })
    }

    /// Points at the part of the text that `error` is about, which is `place` unless it says otherwise.
    pub fn blame(&self, error: probedex_query::Error, place: &str) -> anyhow::Error {
        if matches!(error, probedex_query::Error::Index(_)) {
            return error.into();
        }
        let start =
            self.text.rfind(&format!("={place}")).map(|at| at + 1).or(self.text.find(place)).unwrap_or(0);
        let span = error.span().unwrap_or(start..start + place.len());
        Marked { typed: self.clone(), span, message: error.to_string(), is_syntax: false }.into()
    }
}

/// Fails with all of `errors`, if there are any.
pub fn all_of(errors: Vec<anyhow::Error>) -> anyhow::Result<()> {
    if errors.is_empty() { Ok(()) } else { Err(Several(errors).into()) }
}

/// Prints `error`, and gives the exit code for it.
pub fn report(error: &anyhow::Error) -> u8 {
    let is_closed_pipe = |error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(is_closed_pipe) {
        return 0;
    }
    let errors = error.downcast_ref().map_or(std::slice::from_ref(error), |Several(errors)| errors);
    errors.iter().take(SHOWN).for_each(print);
    if errors.len() > SHOWN {
        terminal::say(format_args!("and {} more", errors.len() - SHOWN));
    }
    if damaged_index(error).is_some_and(crate::cache::discard) {
        terminal::say("that index was in the cache and has been removed, so run this again");
    }
    let is_usage = |error: &anyhow::Error| {
        error.is::<Usage>() || error.downcast_ref::<Marked>().is_some_and(|marked| marked.is_syntax)
    };
    if errors.iter().any(is_usage) { WRONG_USAGE } else { CANNOT_BE_MET }
}

fn damaged_index(error: &anyhow::Error) -> Option<&Path> {
    let cause = match error.downcast_ref() {
        Some(probedex_query::Error::Index(cause)) => cause,
        _ => error.downcast_ref()?,
    };
    if let probedex_schema::Error::Damaged { path, .. } = cause { Some(path) } else { None }
}

fn print(error: &anyhow::Error) {
    let marked = error.downcast_ref::<Marked>();
    let origin = marked.and_then(|marked| marked.typed.origin.as_ref());
    let message =
        origin.map_or(String::new(), |(file, line)| format!("{file}, line {line}: ")) + &format!("{error:#}");
    let title = Level::ERROR.primary_title(printable(&message).into_owned());
    let group = match marked.filter(|marked| marked.typed.text.len() <= probedex_query::limits::SPEC_LENGTH) {
        Some(Marked { typed, span, .. }) => {
            let shown = |end: usize| printable(&typed.text[..typed.text.floor_char_boundary(end)]).len();
            let snippet =
                Snippet::source(printable(&typed.text)).line_start(origin.map_or(1, |origin| origin.1));
            title
                .element(snippet.annotation(AnnotationKind::Primary.span(shown(span.start)..shown(span.end))))
        }
        None => Group::with_title(title),
    };
    terminal::write_styled(&(Renderer::styled().render(&[group]) + "\n"));
}

/// Prints help, or what is wrong with the flags.
pub fn report_usage(error: &clap::Error) -> u8 {
    use clap::error::{ContextKind, ErrorKind};
    let is_empty = error.get(ContextKind::InvalidValue).is_some_and(|value| value.to_string().is_empty());
    match error.get(ContextKind::InvalidArg).filter(|_| is_empty && error.kind() == ErrorKind::InvalidValue) {
        // Scripts that were written for perf look for these words.
        Some(flag) => report(&Usage(format!("'{flag}' requires a value")).into()),
        None => match error.print() {
            _ if error.use_stderr() => WRONG_USAGE,
            Ok(()) => 0,
            Err(cause) => report(&anyhow::Error::from(cause).context("cannot write to stdout")),
        },
    }
}
