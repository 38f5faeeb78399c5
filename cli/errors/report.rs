//! Printing an error, and choosing the exit code for it.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::kinds::{Several, Usage};
use super::user_text::{FileLine, TextError};
use super::{live_advice, query_advice};
use crate::output::terminal::{self, printable};

const CANNOT_BE_MET: u8 = 1;
const WRONG_USAGE: u8 = 2;
/// Further errors are only counted.
pub const MAX_ERRORS_SHOWN: usize = 20;

/// Whether `error` only says that a reader such as `head` has had enough.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

/// Prints `error`, and gives the exit code for it.
pub fn report(error: &anyhow::Error) -> u8 {
    if is_closed_pipe(error) {
        return 0;
    }
    let errors = error.downcast_ref().map_or(std::slice::from_ref(error), |Several(errors)| errors);
    errors.iter().take(MAX_ERRORS_SHOWN).for_each(print);
    if errors.len() > MAX_ERRORS_SHOWN {
        terminal::say(format_args!("and {} more", errors.len() - MAX_ERRORS_SHOWN));
    }
    let is_usage = |error: &anyhow::Error| {
        error.is::<Usage>() || error.downcast_ref::<TextError>().is_some_and(|error| error.is_syntax)
    };
    if errors.iter().any(is_usage) { WRONG_USAGE } else { CANNOT_BE_MET }
}

/// The path of the index, if `error` says that one is damaged.
pub fn damaged_index(error: &anyhow::Error) -> Option<&Path> {
    let cause = match error.downcast_ref() {
        Some(probedex_query::Error::Index(cause)) => cause,
        _ => error.downcast_ref()?,
    };
    if let probedex_schema::Error::Damaged { path, .. } = cause { Some(path) } else { None }
}

/// `error` and then its causes, each with the flags that would help.
fn message(error: &anyhow::Error) -> String {
    let parts = error.chain().map(|part| {
        query_advice::message(part)
            .unwrap_or_else(|| format!("{part}{}", live_advice::for_error(part).unwrap_or_default()))
    });
    parts.collect::<Vec<_>>().join(": ")
}

fn print(error: &anyhow::Error) {
    let in_text = error.downcast_ref::<TextError>();
    let origin = in_text.and_then(|error| error.text.origin.as_ref());
    let message = match origin {
        Some(FileLine { file, line }) => format!("{file}, line {line}: {}", message(error)),
        None => message(error),
    };
    let title = Level::ERROR.primary_title(printable(&message).into_owned());
    let group = match in_text.filter(|error| error.text.text.len() <= probedex_query::Spec::MAX_LENGTH) {
        Some(TextError { text, span, .. }) => {
            // Escaping a control character makes the text longer, and so moves the span.
            let escaped =
                |offset: usize| printable(&text.text[..text.text.floor_char_boundary(offset)]).len();
            let underline = AnnotationKind::Primary.span(escaped(span.start)..escaped(span.end));
            let snippet =
                Snippet::source(printable(&text.text)).line_start(origin.map_or(1, |origin| origin.line));
            title.element(snippet.annotation(underline))
        }
        None => Group::with_title(title),
    };
    terminal::write_styled(&(Renderer::styled().render(&[group]) + "\n"));
}

/// Prints help, or what is wrong with the flags, and gives the exit code.
pub fn report_usage(error: &clap::Error) -> u8 {
    use clap::error::{ContextKind, ErrorKind};
    let is_empty = error.get(ContextKind::InvalidValue).is_some_and(|value| value.to_string().is_empty());
    if let Some(flag) = error.get(ContextKind::InvalidArg)
        && error.kind() == ErrorKind::InvalidValue
        && is_empty
    {
        // Scripts that were written for perf look for these words.
        return report(&Usage(format!("'{flag}' requires a value")).into());
    }
    let printed = error.print();
    // clap prints help on stdout, and mistakes on stderr.
    if error.use_stderr() {
        return WRONG_USAGE;
    }
    match printed {
        Ok(()) => 0,
        Err(cause) => report(&anyhow::Error::from(cause).context("cannot write to stdout")),
    }
}
