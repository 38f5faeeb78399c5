//! Why a frame of a log is not decoded.

use std::fmt::{self, Display};

/// Why a frame of a log gets no source line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Undecoded {
    /// There is no index of the module or program that it is in.
    NoObject(String),
    /// The object has no function of that name.
    NoSymbol,
    /// No function of that name has the size that the log gives. These are the sizes that they have.
    SizeMismatch(Vec<u64>),
    /// The log gives another build ID than the index's, which this is.
    BuildIdMismatch(String),
    /// The log names another release than the index's, which this is, and some of its frames do not fit either.
    ReleaseMismatch(String),
    /// This many different functions have its name and its size.
    Ambiguous(usize),
    /// The frame has only a function's name.
    NoOffset,
    /// The offset is past the end of the function.
    PastTheEnd,
    /// The address is in no function.
    NotCode,
    /// The address is a run-time one that fits no instruction, and the log does not say how far the kernel was moved.
    UnknownOffset,
}

impl Undecoded {
    /// A short name that stays the same from release to release.
    pub fn label(&self) -> &'static str {
        match self {
            Self::NoObject(_) => "no-object",
            Self::NoSymbol => "no-symbol",
            Self::SizeMismatch(_) => "size-mismatch",
            Self::BuildIdMismatch(_) => "build-id-mismatch",
            Self::ReleaseMismatch(_) => "release-mismatch",
            Self::Ambiguous(_) => "ambiguous",
            Self::NoOffset => "no-offset",
            Self::PastTheEnd => "past-the-end",
            Self::NotCode => "not-code",
            Self::UnknownOffset => "unknown-offset",
        }
    }
}

impl Display for Undecoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoObject(name) => write!(f, "there is no index of {name}"),
            Self::NoSymbol => f.write_str("the index has no function of this name"),
            Self::SizeMismatch(sizes) => {
                let sizes: Vec<String> = sizes.iter().map(|size| format!("{size:#x}")).collect();
                write!(
                    f,
                    "the size does not match the index's {}, so this is another build",
                    sizes.join(" or ")
                )
            }
            Self::BuildIdMismatch(own) => write!(f, "the build ID does not match the index's {own}"),
            Self::ReleaseMismatch(own) => write!(f, "the release does not match the index's {own}"),
            Self::Ambiguous(count) => write!(f, "{count} functions have this name and size"),
            Self::NoOffset => f.write_str("there is no offset; turn on ftrace's option sym-offset"),
            Self::PastTheEnd => f.write_str("the offset is past the end of the function"),
            Self::NotCode => f.write_str("the address is in no function of the index"),
            Self::UnknownOffset => {
                f.write_str("the address fits no code, and the log has no \"Kernel Offset\" line")
            }
        }
    }
}
