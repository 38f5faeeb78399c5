//! An attach point: where a script of another tracer hooks the kernel.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use regex_lite::Regex;

use crate::spec::Glob;

/// What a script attaches to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Script {
    /// Its kprobe, kretprobe, fentry and fexit points, in the order of their lines.
    pub points: Vec<AttachPoint>,
    /// Those whose function is known only when the script runs.
    pub unread: Vec<UnreadPoint>,
}

/// An attach point whose function cannot be told from the source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UnreadPoint {
    /// The line of the script, from 1.
    pub line: usize,
    /// What stands in place of the name.
    pub text: String,
}

/// How a script hooks a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachKind {
    /// A kprobe.
    Kprobe,
    /// A return probe.
    Kretprobe,
    /// A BPF trampoline at the entry, which bpftrace and BCC used to call `kfunc`.
    Fentry,
    /// The same at the return.
    Fexit,
}

impl AttachKind {
    /// The kind that bpftrace, BCC or libbpf calls `word`.
    pub(super) fn named(word: &str) -> Option<Self> {
        Some(match word {
            "kprobe" | "k" => Self::Kprobe,
            "kretprobe" | "kr" => Self::Kretprobe,
            "fentry" | "kfunc" | "f" => Self::Fentry,
            "fexit" | "kretfunc" | "fr" => Self::Fexit,
            _ => return None,
        })
    }

    /// Its name in bpftrace.
    pub fn label(self) -> &'static str {
        match self {
            Self::Kprobe => "kprobe",
            Self::Kretprobe => "kretprobe",
            Self::Fentry => "fentry",
            Self::Fexit => "fexit",
        }
    }

    /// Whether it fires when the function returns.
    pub fn is_return(self) -> bool {
        matches!(self, Self::Kretprobe | Self::Fexit)
    }

    pub(crate) fn is_kprobe(self) -> bool {
        self == self.as_kprobe()
    }

    pub(crate) fn as_kprobe(self) -> Self {
        if self.is_return() { Self::Kretprobe } else { Self::Kprobe }
    }
}

/// The symbols that an attach point means. A pattern comes with its text.
#[derive(Clone, Debug)]
pub(crate) enum Name {
    Symbol(String),
    /// A system call, whose symbol depends on the architecture.
    Syscall(String),
    Glob(Glob, String),
    Regex(Regex, String),
}

impl Name {
    /// `text`, which may have wildcards.
    pub(super) fn glob(text: &str) -> Option<Self> {
        let glob = Glob::parse(text).ok()?;
        Some(if glob.as_literal().is_some() {
            Self::Symbol(text.into())
        } else {
            Self::Glob(glob, text.into())
        })
    }

    /// BCC matches an expression at the start of a name.
    pub(super) fn regex(text: &str) -> Option<Self> {
        Some(Self::Regex(Regex::new(&format!("^(?:{text})")).ok()?, text.into()))
    }

    pub(crate) fn text(&self) -> &str {
        let (Self::Symbol(text) | Self::Syscall(text) | Self::Glob(_, text) | Self::Regex(_, text)) = self;
        text
    }

    pub(crate) fn is_pattern(&self) -> bool {
        matches!(self, Self::Glob(..) | Self::Regex(..))
    }

    pub(crate) fn matches(&self, symbol: &str) -> bool {
        match self {
            Self::Symbol(name) => name == symbol,
            Self::Syscall(_) => false,
            Self::Glob(glob, _) => glob.matches(symbol),
            Self::Regex(regex, _) => regex.is_match(symbol),
        }
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.text() == other.text()
    }
}

/// A test that a script makes before it attaches.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Condition {
    pub(crate) name: Name,
    /// Whether the kernel has to have that symbol, or has to lack it.
    pub(crate) exists: bool,
}

/// A value that a script reads at an attach point.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Read {
    /// A parameter, counted from 0.
    Position(usize),
    Named(String),
    Result,
}

/// One place at which a script hooks the kernel. It displays much as bpftrace writes it.
#[derive(Clone, Debug)]
pub struct AttachPoint {
    /// How it hooks.
    pub kind: AttachKind,
    /// The line of the script, from 1.
    pub line: usize,
    pub(crate) module: Option<Name>,
    pub(crate) name: Name,
    pub(crate) offset: u64,
    /// The script attaches here only if all of these hold.
    pub(crate) conditions: Vec<Condition>,
    /// Other names for the same function, to which the script attaches too in case this one is missing.
    pub(crate) fallbacks: Vec<Name>,
    pub(crate) reads: BTreeSet<Read>,
}

impl AttachPoint {
    pub(super) fn new(kind: AttachKind, line: usize, name: Name) -> Self {
        let (conditions, fallbacks, reads) = Default::default();
        Self { kind, line, module: None, name, offset: 0, conditions, fallbacks, reads }
    }
}

impl Display for AttachPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", self.kind.label())?;
        if let Some(module) = &self.module {
            write!(f, "{}:", module.text())?;
        }
        match &self.name {
            Name::Syscall(call) => write!(f, "syscall({call})")?,
            Name::Regex(_, text) => write!(f, "/{text}/")?,
            name => f.write_str(name.text())?,
        }
        if self.offset > 0 { write!(f, "+{}", self.offset) } else { Ok(()) }
    }
}
