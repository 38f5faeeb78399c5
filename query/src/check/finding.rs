//! What a check has to say about one subject on one build.

use std::fmt::{self, Display};

use crate::error::Error;
use crate::reason::{SiteReason, Suggestions, Unavailable};

/// How a subject fares on a build, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// The script does not use this attach point on this kernel.
    Skipped,
    /// It works, and sees every call.
    Ok,
    /// It works, but some calls or values go unrecorded.
    Misses,
    /// It works, but not as it does on the reference.
    Changed,
    /// It does not work.
    Fails,
}

impl Status {
    /// A short name that stays the same from release to release.
    pub fn label(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Ok => "ok",
            Self::Misses => "misses",
            Self::Changed => "changed",
            Self::Fails => "fails",
        }
    }
}

/// One subject on one build.
#[derive(Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The worst status of its findings.
    pub status: Status,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// How many probes it comes to.
    pub sites: usize,
    /// The module that has its function.
    pub module: Option<String>,
}

/// One thing that is worth knowing.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finding {
    /// What it means for the subject. [`Status::Ok`] marks a fact that does no harm.
    pub status: Status,
    /// The fact.
    pub detail: Detail,
    /// For an attach point, what a script can attach to in its place or beside it.
    pub attach_to: Places,
}

/// Attach points that see the calls which another one cannot.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Places {
    /// Each as bpftrace writes it.
    pub points: Vec<String>,
    /// Whether some of those calls pass none of them.
    pub is_partial: bool,
}

impl Finding {
    pub(super) fn new(status: Status, detail: Detail) -> Self {
        Self { status, detail, attach_to: Places::default() }
    }
}

/// A fact about a subject on a build.
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment describes its fields")]
pub enum Detail {
    /// No function has the name. It may be one of `likely` now, or in a module if the index `lacks_modules`.
    Gone { function: String, likely: Vec<String>, lacks_modules: bool, lacks_inlined: bool },
    /// The function has no body, only inlined copies. `callers` are the first few functions that hold them.
    Inlined { function: String, copies: usize, callers: Vec<String> },
    /// The function has a body, and inlined copies too.
    PartlyInlined { function: String, copies: usize, callers: Vec<String> },
    /// The compiler has made clones of the function, which have these `symbols`.
    Clone { function: String, symbols: Vec<String> },
    /// Some `sites` of the function get no probe.
    Refused { function: String, sites: usize, reason: SiteReason },
    /// Several `symbols` have the name, and a kprobe is either refused or put on the first alone.
    Ambiguous { function: String, symbols: usize },
    /// A value is left out at some of the function's sites. Without a `reason`, the function no longer has it.
    ArgumentLost {
        function: String,
        expression: String,
        sites: usize,
        of_sites: usize,
        reason: Option<Unavailable>,
    },
    /// A value has another type than on the reference.
    TypeChanged { function: String, expression: String, was: String, now: String },
    /// The struct `record` has no such `member`. It may be one of `likely` now.
    MemberGone { expression: String, record: String, member: String, likely: Vec<String> },
    /// The function is in another module than on the reference. `None` is the vmlinux.
    Moved { was: Option<String>, now: Option<String> },
    /// The spec fails for another reason.
    Unanswered(Box<Error>),
}

impl Detail {
    /// A short name that stays the same from release to release.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Gone { .. } => "gone",
            Self::Inlined { .. } => "inlined",
            Self::PartlyInlined { .. } => "partly-inlined",
            Self::Clone { .. } => "clone",
            Self::Refused { .. } => "refused",
            Self::Ambiguous { .. } => "ambiguous",
            Self::ArgumentLost { .. } => "argument-lost",
            Self::TypeChanged { .. } => "type-changed",
            Self::MemberGone { .. } => "member-gone",
            Self::Moved { .. } => "moved",
            Self::Unanswered(error) => match **error {
                Error::NoSuchFile { .. }
                | Error::InAnotherFile { .. }
                | Error::NoSuchModule { .. }
                | Error::NoSuchMarker { .. }
                | Error::NoCodeAtLine { .. }
                | Error::NoPatternMatch(_) => "gone",
                _ => "error",
            },
        }
    }

    /// The function that it is about.
    pub fn function(&self) -> Option<&str> {
        match self {
            Self::Gone { function, .. }
            | Self::Inlined { function, .. }
            | Self::PartlyInlined { function, .. }
            | Self::Clone { function, .. }
            | Self::Refused { function, .. }
            | Self::Ambiguous { function, .. }
            | Self::ArgumentLost { function, .. }
            | Self::TypeChanged { function, .. } => Some(function),
            Self::MemberGone { .. } | Self::Moved { .. } | Self::Unanswered(_) => None,
        }
    }

    /// The value that it is about.
    pub fn expression(&self) -> Option<&str> {
        match self {
            Self::ArgumentLost { expression, .. }
            | Self::TypeChanged { expression, .. }
            | Self::MemberGone { expression, .. } => Some(expression),
            _ => None,
        }
    }

    /// The label of the reason why a site or a value is left out.
    pub fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Refused { reason, .. } => Some(reason.label()),
            Self::ArgumentLost { reason, .. } => reason.as_ref().map(Unavailable::label),
            _ => None,
        }
    }

    /// The names that a function or a member may have now, the likeliest first.
    pub fn likely(&self) -> &[String] {
        if let Self::Gone { likely, .. } | Self::MemberGone { likely, .. } = self { likely } else { &[] }
    }
}

/// Displays as `1 copy, in a` or as `9 copies, in a, b and others`.
struct Copies<'a>(usize, &'a [String]);

impl Display for Copies<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (named, others) = self.1.split_at(self.1.len().min(3));
        write!(f, "{} {}, in {}", self.0, if self.0 == 1 { "copy" } else { "copies" }, named.join(", "))?;
        if others.is_empty() { Ok(()) } else { f.write_str(" and others") }
    }
}

impl Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gone { function, likely, lacks_modules, lacks_inlined } => {
                write!(f, "{function} is gone")?;
                if *lacks_inlined {
                    // The index of a running kernel has only the modules that were loaded.
                    f.write_str(", or is in a module that was not loaded")?;
                    f.write_str(", or exists only inlined, which takes DWARF to see")?;
                } else if *lacks_modules {
                    f.write_str(", or is in a module, and this index has no modules")?;
                }
                if !likely.is_empty() {
                    write!(f, "; its name here is likely {}", likely.join(" or "))?;
                }
                Ok(())
            }
            Self::Inlined { function, copies, callers } => {
                write!(f, "{function} is now inlined, and has no body ({})", Copies(*copies, callers))
            }
            Self::PartlyInlined { function, copies, callers } => {
                write!(
                    f,
                    "{function} is partly inlined, so some calls bypass its body ({})",
                    Copies(*copies, callers)
                )
            }
            Self::Clone { function, symbols } => {
                write!(
                    f,
                    "calls of {function} go to a clone, whose arguments can differ: {}",
                    symbols.join(", ")
                )
            }
            Self::Refused { function, sites: 1, reason } => {
                write!(f, "a site of {function} is refused: {reason} [{}]", reason.label())
            }
            Self::Refused { function, sites, reason } => {
                write!(f, "{sites} sites of {function} are refused: {reason} [{}]", reason.label())
            }
            Self::Ambiguous { function, symbols } => write!(f, "{symbols} symbols are called {function}"),
            Self::ArgumentLost { function, expression, reason: None, .. } => {
                write!(f, "{expression} is lost: {function} no longer has it")
            }
            Self::ArgumentLost { function, expression, sites, of_sites, reason: Some(reason) } => {
                let share = if sites < of_sites {
                    format!("{sites} of the {of_sites} sites of ")
                } else {
                    String::new()
                };
                write!(f, "{expression} is lost at {share}{function}: {reason} [{}]", reason.label())
            }
            Self::TypeChanged { function, expression, was, now } => {
                write!(f, "the type of {expression} in {function} changed from {was} to {now}")
            }
            Self::MemberGone { record, member, likely, .. } => {
                write!(f, "the member {member} is gone from {record}{}", Suggestions(likely))
            }
            Self::Moved { was, now } => {
                let home = |module: &Option<String>| {
                    module.as_ref().map_or("vmlinux".into(), |name| format!("module {name}"))
                };
                write!(f, "it has moved from {} to {}", home(was), home(now))
            }
            Self::Unanswered(error) => error.fmt(f),
        }
    }
}
