//! The errors for places that an index of a running kernel cannot know.

use crate::error::Error;
use crate::reason::DebugPackage;
use crate::target::Target;

pub(crate) const LINES: &str = "source files and lines";

/// The error for a request for `what`, which only DWARF describes, if `target` was read from a running kernel.
pub(crate) fn needs_dwarf(target: &Target<'_>, what: &'static str) -> Option<Error> {
    let package = || DebugPackage::of(target.index.image());
    target.object.is_from_running_kernel().then(|| Error::NeedsDwarf { what, package: package() })
}

/// `error`, or the one that names the real cause if `target` was read from a running kernel.
pub(crate) fn blame_missing_dwarf(target: &Target<'_>, mut error: Error) -> Error {
    let what = match &mut error {
        Error::NoLines(_) => LINES,
        Error::NoCallGraph { .. } => "the calls of a function",
        Error::InsideInstruction { .. } => "places inside a function",
        Error::NoSuchFunction { note, .. } if note.is_empty() => {
            if let Some(cause) = needs_dwarf(target, "functions that exist only inlined") {
                *note = format!("; {cause}");
            }
            return error;
        }
        _ => return error,
    };
    needs_dwarf(target, what).unwrap_or(error)
}
