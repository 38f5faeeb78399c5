//! Parsing the arguments of a probe.

use winnow::combinator::{alt, eof, opt, peek, preceded, terminated};
use winnow::prelude::*;

use super::c::{self, Root, Term};
use super::fetch::{Fetch, FetchType, Format, Source};
use super::input::{Input, input, parse_all};
use super::limits::SpecLimits;
use super::place::PlaceSpec;
use super::raw::{fetch_type, format};
use super::syntax_error::{Span, SyntaxError};
use super::words::is_identifier;

/// `[NAME=]EXPRESSION`.
#[derive(Clone, Debug)]
pub(crate) struct ArgumentSpec {
    pub(crate) name: Option<String>,
    pub(crate) expression: Expression,
    /// The text after `NAME=`.
    pub(crate) text: String,
    pub(crate) span: Span,
    /// It ends in `:ipv4` or `:ipv6`.
    pub(crate) ip_version: Option<IpVersion>,
    /// It was not in the spec's own text.
    pub(crate) is_added: bool,
}

/// The kind of IP address that a value is to be shown as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IpVersion {
    V4,
    V6,
}

impl IpVersion {
    /// How an argument asks for it.
    pub(crate) fn suffix(self) -> &'static str {
        if self == Self::V4 { ":ipv4" } else { ":ipv6" }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Expression {
    /// `$params`.
    Parameters,
    /// `$vars`.
    Variables,
    Path(PathSpec),
    /// In the kernel's own syntax.
    Raw(Fetch, Option<FetchType>),
}

/// A C expression, with how to record its value: `file->f_path.dentry->d_iname:string`.
#[derive(Clone, Debug)]
pub(crate) struct PathSpec {
    pub(crate) term: Term,
    /// `term` reads `(name)-x` as a cast. This is that name, and what the text means if it is not a type's.
    pub(crate) without_cast: Option<Box<(String, Term)>>,
    pub(crate) cast: Option<Cast>,
    /// `@user`: its pointers lead to the memory of the current process.
    pub(crate) user: bool,
}

/// The type that a spec gives a value after a `:`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cast {
    /// `:s`, `:u` or `:x`, which keep the size.
    Format(Format),
    /// A whole type, such as `:u8` or `:string`.
    Type(FetchType),
}

impl Expression {
    /// Whether `test` holds for any root in it, however it is read.
    pub(crate) fn has_root<'e>(&'e self, mut test: impl FnMut(&'e Root) -> bool) -> bool {
        let Self::Path(path) = self else { return false };
        path.term.has_root(&mut test)
            || path.without_cast.as_ref().is_some_and(|other| other.1.has_root(&mut test))
    }

    pub(super) fn reads_variables(&self) -> bool {
        matches!(self, Self::Parameters | Self::Variables)
            || self.has_root(|root| matches!(root, Root::Variable(_) | Root::SizeOfType(_)))
    }

    /// Whether it is `$retval` itself.
    pub(crate) fn is_return_value(&self) -> bool {
        matches!(self, Self::Path(path) if matches!(path.term.as_root(), Some(Root::ReturnValue)))
    }

    pub(crate) fn reads_return_value(&self) -> bool {
        let is_result = |fetch: &Fetch| fetch.source == Source::ReturnValue;
        matches!(self, Self::Raw(fetch, _) if is_result(fetch))
            || self.has_root(|root| {
                matches!(root, Root::ReturnValue) || matches!(root, Root::Raw(fetch) if is_result(fetch))
            })
    }
}

/// What comes before the `=` of `NAME=`. That of `==`, `!=`, `<=` or `>=`, or one in a literal, ends no name.
fn given_name(word: &str) -> Option<&str> {
    let (name, rest) = word.split_once('=')?;
    (!name.contains(['"', '\'']) && !name.ends_with(['!', '<', '>']) && !rest.starts_with('='))
        .then_some(name)
}

/// Parses the part `span` of `spec`, which has no white space at either end.
pub(super) fn parse(spec: &str, span: Span, limits: &SpecLimits) -> Result<ArgumentSpec, SyntaxError> {
    let word = &spec[span.clone()];
    let name = given_name(word);
    if let Some(name) = name {
        let is_assignment = name.contains(['(', '[', '.', '>']) || name.ends_with(char::is_whitespace);
        let checked = if is_assignment {
            Err("a probe cannot assign; to compare, write `==`".into())
        } else {
            check_name(name, limits)
        };
        checked.map_err(|message| SyntaxError::new(span.start..span.start + name.len(), message))?;
    }
    let text = &word[name.map_or(0, |name| name.len() + 1)..];
    // `net::ipv4` is a name.
    let ends_text =
        |version: &IpVersion| text.strip_suffix(version.suffix()).is_some_and(|rest| !rest.ends_with(':'));
    let ip_version = [IpVersion::V4, IpVersion::V6].into_iter().find(ends_text);
    let end = span.end - ip_version.map_or(0, |version| version.suffix().len());
    let expression = match text {
        "$params" | "$vars" if name.is_some() => {
            return Err(SyntaxError::new(
                span,
                format!("`{text}` stands for many arguments, so it takes no name"),
            ));
        }
        "$params" => Expression::Parameters,
        "$vars" => Expression::Variables,
        _ => either_reading(input(spec, span.end - text.len()..end, limits))?,
    };
    Ok(ArgumentSpec {
        name: name.map(Into::into),
        expression,
        text: text.into(),
        span,
        ip_version,
        is_added: false,
    })
}

/// Parses an expression, and parses it again if it has parentheses that may or may not be a cast.
fn either_reading(mut input: Input<'_>) -> Result<Expression, SyntaxError> {
    const NEXT: &str = "`->`, `.`, `[`, `:`, an operator or the end of the argument";
    let mut again = input.clone();
    let with_cast = parse_all(&mut input, expression, NEXT);
    let Some(name) = input.state.doubtful_name else { return with_cast };
    again.state.prefers_casts = false;
    match (with_cast, parse_all(&mut again, expression, NEXT)) {
        (Ok(Expression::Path(path)), Ok(Expression::Path(other))) => {
            Ok(Expression::Path(PathSpec { without_cast: Some(Box::new((name, other.term))), ..path }))
        }
        (Err(_), Ok(only)) => Ok(only),
        (with_cast, _) => with_cast,
    }
}

fn check_name(name: &str, limits: &SpecLimits) -> Result<(), String> {
    if !is_identifier(name) {
        Err("an argument's name must be a C identifier".into())
    } else if name.len() > limits.argument_name {
        Err(format!("an argument's name may have at most {} characters", limits.argument_name))
    } else if limits.reserved_names.contains(&name) {
        Err("the kernel keeps this name for a field of its own".into())
    } else {
        Ok(())
    }
}

/// The rules that an argument can only break together with the place or with other arguments.
pub(super) fn check_together(
    arguments: &[ArgumentSpec],
    place: &PlaceSpec,
    limits: &SpecLimits,
) -> Result<(), SyntaxError> {
    for (position, argument) in arguments.iter().enumerate() {
        let has_its_name = |other: &ArgumentSpec| other.name == argument.name;
        let problem = if position == limits.arguments {
            format!("a probe may have at most {} arguments", limits.arguments)
        } else if argument.expression.reads_return_value() && !place.is_return() {
            "`$retval` needs a return probe; add `%return` to the function".into()
        } else if argument.name.is_some() && arguments[..position].iter().any(has_its_name) {
            "an earlier argument has this name".into()
        } else {
            continue;
        };
        return Err(SyntaxError::new(argument.span.clone(), problem));
    }
    Ok(())
}

fn expression(input: &mut Input<'_>) -> ModalResult<Expression> {
    let term = c::expression(input)?;
    // A fetch that is all of an argument goes to the kernel as it is.
    if let Some(Root::Raw(fetch)) = term.as_root() {
        return Ok(Expression::Raw(fetch.clone(), opt(preceded(':', fetch_type)).parse_next(input)?));
    }
    let cast = alt((terminated(format, peek(alt((eof, "@")))).map(Cast::Format), fetch_type.map(Cast::Type)));
    let (early, cast, late) = (opt("@user"), opt(preceded(':', cast)), opt("@user")).parse_next(input)?;
    Ok(Expression::Path(PathSpec { term, without_cast: None, cast, user: early.or(late).is_some() }))
}
