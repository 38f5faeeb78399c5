//! Why a request cannot be met.
//!
//! No message names a flag of the command. The command adds that advice itself.

use std::fmt::{self, Display};
use std::path::PathBuf;

use crate::reason::{DebugPackage, SiteReason, Suggestions, Unavailable, shortlist};
use crate::site::Skipped;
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
    #[error("several modules in the index are called {0}")]
    AmbiguousModule(String),
    #[error("module {name} could not be indexed: {reason}")]
    UnreadableModule { name: String, reason: String },
    #[error("no function matches {name} in {object}{}{note}", Suggestions(similar))]
    NoSuchFunction { name: String, object: String, similar: Vec<String>, note: String },
    #[error("no overload matches {name}; try {}{}", overloads.join(" or "), if *others > 0 { format!(", or one of {others} more") } else { String::new() })]
    NoSuchOverload { name: String, overloads: Vec<String>, others: usize },
    #[error("{name} is not in {object}; it is in {}", shortlist(homes, Home::SHOWN))]
    InAnotherObject { name: String, object: String, homes: Vec<Home> },
    #[error("{name} is not defined in {file}; it is in {}", shortlist(files, 8))]
    InAnotherFile { name: String, file: String, files: Vec<String> },
    #[error("{name} exists only as inlined copies")]
    OnlyInlined { name: String },
    #[error(
        "{name} exists only as inlined copies, and an offset needs a body; name the line, or the function that it is inlined in"
    )]
    OffsetInInlined { name: String },
    #[error("no instruction calls {0} directly")]
    NeverCalled(String),
    #[error("{}", if *is_old {
        "an earlier probedex wrote this index, and it lacks the calls; index the binary again [old-index]"
    } else {
        "the index was made without the code, so it lacks the calls; index the binary that has the code"
    })]
    NoCallGraph { is_old: bool },
    #[error("no site of {0} is inside one of the functions that it was limited to")]
    NotInside(String),
    #[error("{0} has no parameter of the type that it was limited to")]
    NoSuchParameter(String),
    #[error("{reason}")]
    ParameterType { name: String, reason: Unavailable },
    #[error("`$it` names the parameter that has a given type, and no type is given")]
    NoParameterType(Span),
    #[error("no source file with code in {object} matches {name}")]
    NoSuchFile { name: String, object: String },
    #[error("{name} matches several files; give more of the path: {}", shortlist(files, 12))]
    AmbiguousFile { name: String, files: Vec<String> },
    #[error("{name} names several functions; pick one with NAME@FILE: {}", shortlist(choices, 12))]
    AmbiguousFunction { name: String, choices: Vec<String> },
    #[error("{name} fits functions of several packages; write one of {}", shortlist(choices, 8))]
    AmbiguousPackage { name: String, choices: Vec<String> },
    #[error("there is no DWARF for {0}, so it has no lines; build with -g or install the debug package")]
    NoLines(String),
    #[error(
        "the debuginfo does not say on which line {name} begins, and its source was not found; its code starts at {file}:{first_line}, so name a line of that file"
    )]
    UnknownOrigin { name: String, file: String, first_line: u32 },
    #[error("{what} need DWARF; {package}")]
    NeedsDwarf { what: &'static str, package: DebugPackage },
    #[error("{place} has no code{}", if nearest.is_empty() { String::new() } else { format!("; the nearest lines to try are {}", nearest.join(" and ")) })]
    NoCodeAtLine { place: String, nearest: Vec<String> },
    #[error("no line of {0} takes a probe")]
    NoProbeableLine(String),
    #[error("cannot find the source file {}", .0.display())]
    NoSource(PathBuf),
    #[error("no line in {0} matches the pattern, which has to match a whole line: try * at its ends")]
    NoPatternMatch(String),
    #[error(
        "the pattern matches {} in {place}, but the compiler left no instruction that runs just when {}",
        Lines(lines),
        if lines.len() == 1 { "that does" } else { "one of those does" }
    )]
    MatchesHaveNoCode { place: String, lines: Vec<u32> },
    #[error("no line of {place} takes a probe: {reason} [{}]", reason.label())]
    EveryLineRefused { place: String, reason: SiteReason },
    #[error(
        "{} is not the text that was compiled, as its checksum shows; build again",
        .0.display()
    )]
    SourceChanged(PathBuf),
    #[error(
        "{} was modified after the binary was built, so its lines may have moved; build again",
        .0.display()
    )]
    SourceIsNewer(PathBuf),
    #[error("{place} is inside an instruction; the boundaries on either side are {before} and {after}")]
    InsideInstruction { place: String, before: String, after: String },
    #[error("{place} is past the end of the function, which has {size} bytes")]
    PastTheEnd { place: String, size: u64 },
    #[error("{0} is not in the code of any function")]
    NotCode(String),
    #[error("no SDT marker matches{}", if known.is_empty() { "; the file has none".into() } else { format!("; the file has {}", known.join(", ")) })]
    NoSuchMarker { known: Vec<String> },
    #[error("{place} cannot be probed: {reasons}")]
    NoSiteLeft { place: String, reasons: String, skipped: Vec<Skipped> },
    #[error("it has {sites} sites, past the limit of {limit}; narrow it")]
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

/// The part of a kernel that has a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    /// The kernel itself.
    Vmlinux,
    /// The module of this name.
    Module(String),
}

impl Home {
    /// How many of them a message names.
    pub const SHOWN: usize = 5;
}

impl Display for Home {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vmlinux => f.write_str("vmlinux"),
            Self::Module(name) => write!(f, "module {name}"),
        }
    }
}

impl Error {
    /// The part of the spec that the error is about, if that is not the place.
    pub fn span(&self) -> Option<Span> {
        if let Self::Argument { span, .. } | Self::NoParameterType(span) = self {
            Some(span.clone())
        } else {
            None
        }
    }
}

/// Displays as `line 7`, or as `lines 7, 9, 12`, with a count in place of all but the first few.
struct Lines<'a>(&'a [u32]);

impl Display for Lines<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.0.len() == 1 { "line" } else { "lines" }, shortlist(self.0, 8))
    }
}
