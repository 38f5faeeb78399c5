//! The ways in which a check of a build fails.

use std::fmt;
use std::path::PathBuf;

/// Why an index cannot be trusted to describe some code. `name` is that of the indexed kernel, module or
/// program.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum BuildError {
    #[error(
        "the index of {name} is of another build: it has build ID {indexed}, and {subject} has {actual}; index the build that runs here"
    )]
    OtherBuild { name: String, indexed: String, subject: Subject, actual: String },
    #[error("the index of {name} has no build ID to check against {subject}; link it with --build-id")]
    IndexHasNoId { name: String, subject: Subject },
    #[error("{subject} shows no build ID, so the index of {name} cannot be checked against it")]
    SubjectHasNoId { name: String, subject: Subject },
    #[error(
        "module {name} is not loaded, so its build cannot be checked; load it first with `modprobe {name}`"
    )]
    ModuleNotLoaded { name: String },
    #[error("cannot probe {}", path.display())]
    UnreadableProgram { path: PathBuf, source: probedex_indexer::Error },
    #[error(
        "{} has the build ID of the index, but its segments lie elsewhere in the file; index the program as it is installed",
        path.display()
    )]
    SegmentsMoved { path: PathBuf },
    /// `path` is the file that was examined, and `probed_path` is the one that definitions name.
    #[error("the index is of another build than {}, {difference}; index that file again", path.display())]
    Rebuilt { path: PathBuf, probed_path: PathBuf, difference: Difference },
    /// The program has a readable header, but the rest of it could not be read.
    #[error(transparent)]
    Input(#[from] probedex_indexer::Error),
}

/// The code that an index was compared with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The running kernel, with its release.
    Kernel(String),
    /// A loaded module.
    Module,
    /// The file of a program.
    Program(PathBuf),
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel(release) => write!(out, "the running kernel ({release})"),
            Self::Module => out.write_str("the loaded module"),
            Self::Program(path) => path.display().fmt(out),
        }
    }
}

/// How a file differs from the program that was indexed. It displays as a clause about the file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Difference {
    /// It cannot be read as ELF.
    NotAProgram,
    /// The build IDs differ, or only one of the two has one.
    BuildId {
        /// The file's.
        actual: Option<String>,
        /// The index's.
        indexed: Option<String>,
    },
    /// Its segments are at other offsets in the file.
    Layout,
    /// Neither has a build ID, and the hashes of their code differ.
    Code,
    /// Neither has a build ID, the index has no hash of the code, and the file is newer than the index.
    Newer,
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown =
            |id: &Option<String>| id.as_ref().map_or("no build ID".into(), |id| format!("build ID {id}"));
        match self {
            Self::NotAProgram => out.write_str("which is not a program"),
            Self::BuildId { actual, indexed } => {
                write!(out, "which has {} where the index has {}", shown(actual), shown(indexed))
            }
            Self::Layout => out.write_str("whose segments lie elsewhere in the file"),
            Self::Code => out.write_str("whose code differs"),
            Self::Newer => out.write_str("which has no build ID and is newer"),
        }
    }
}
