//! Why a request cannot be met.

use std::path::PathBuf;

use crate::Unavailable;
use crate::reason::Suggestions;
use crate::spec::Span;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A request that cannot be met.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error(transparent)]
    Index(#[from] probedex_schema::Error),
    #[error("the index has no module called {name}{}", Suggestions(similar))]
    NoSuchModule { name: String, similar: Vec<String> },
    #[error("several modules in the index are called {0}; name the file with -m PATH")]
    AmbiguousModule(String),
    #[error("module {name} could not be indexed: {reason}")]
    UnreadableModule { name: String, reason: String },
    #[error("no function matches {name} in {object}{}{note}", Suggestions(similar))]
    NoSuchFunction { name: String, object: String, similar: Vec<String>, note: String },
    #[error("{name} is not in {object}; it is in {}", homes.join(", "))]
    InAnotherObject { name: String, object: String, homes: Vec<String> },
    #[error("{name} is not defined in {file}; it is in {}", files.join(", "))]
    InAnotherFile { name: String, file: String, files: Vec<String> },
    #[error("{name} exists only as inlined copies, and {why}")]
    OnlyInlined { name: String, why: &'static str },
    #[error("no site of {0} is inside a function that --in matches")]
    NotInside(String),
    #[error("no source file with code in {object} matches {name}")]
    NoSuchFile { name: String, object: String },
    #[error("{name} matches several files; give more of the path: {}", files.join(", "))]
    AmbiguousFile { name: String, files: Vec<String> },
    #[error("{name} names several functions; pick one with NAME@FILE: {}", choices.join(", "))]
    AmbiguousFunction { name: String, choices: Vec<String> },
    #[error("there is no DWARF for {0}, so it has no lines; build with -g or install the debug package")]
    NoLines(String),
    #[error("{place} has no code{}", if nearest.is_empty() { String::new() } else { format!("; the nearest lines that have are {}", nearest.join(" and ")) })]
    NoCodeAtLine { place: String, nearest: Vec<String> },
    #[error("no line of {0} takes a probe")]
    NoProbeableLine(String),
    #[error("cannot find the source file {}; name its tree with -s DIR", .0.display())]
    NoSource(PathBuf),
    #[error(
        "no line with code in {0} matches the pattern, which has to match a whole line: try * at its ends"
    )]
    NoPatternMatch(String),
    #[error("{place} is inside an instruction; the boundaries on either side are {before} and {after}")]
    InsideInstruction { place: String, before: String, after: String },
    #[error("{place} is past the end of the function, which has {size} bytes")]
    PastTheEnd { place: String, size: u64 },
    #[error("{0} is not in the code of any function")]
    NotCode(String),
    #[error("no SDT marker matches{}", if known.is_empty() { "; the file has none".into() } else { format!("; the file has {}", known.join(", ")) })]
    NoSuchMarker { known: Vec<String> },
    #[error("{place} cannot be probed: {reasons}")]
    NoSiteLeft { place: String, reasons: String, probe: Box<crate::Probe> },
    #[error("it has {sites} sites, past the limit of {limit}; narrow it, or pass --max-probes {sites}")]
    TooManySites { sites: usize, limit: usize },
    #[error("Failed to find '{expression}' {scope}: {reason}{hint}")]
    Argument { expression: String, scope: &'static str, reason: Unavailable, hint: String, span: Span },
    #[error(
        "a uprobe cannot name {0:?}: the kernel takes no white space, `#` or control character in a path; use a link to it"
    )]
    UnusablePath(PathBuf),
    #[error("{0}")]
    Unsupported(&'static str),
}

impl Error {
    /// The part of the spec that the error is about, if that is not the place.
    pub fn span(&self) -> Option<Span> {
        if let Self::Argument { span, .. } = self { Some(span.clone()) } else { None }
    }
}
