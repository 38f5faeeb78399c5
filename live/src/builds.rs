//! Making sure that an index is of the very code that runs. With another build's, a probe reads the
//! wrong values, and a uprobe can land inside an instruction and corrupt the program.

use std::path::Path;

use anyhow::{Context, Result, bail};
use probedex_query::{ImageKind, Target};

use crate::inputs::Choice;
use crate::running;

fn compare(target: &Target<'_>, what: &str, actual: Option<String>) -> Result<()> {
    let name = &target.object().name;
    match (&target.object().build_id, actual) {
        (Some(indexed), Some(actual)) if *indexed == actual => Ok(()),
        (Some(indexed), Some(actual)) => bail!(
            "the index of {name} is of another build: it has build ID {indexed}, and {what} has {actual}; index the build that runs here"
        ),
        (None, _) => {
            bail!("the index of {name} has no build ID to check against {what}; link it with --build-id")
        }
        (_, None) => bail!("{what} shows no build ID, so the index of {name} cannot be checked against it"),
    }
}

/// Checks a kernel or a module against what sysfs says is loaded.
pub fn check_loaded(target: &Target<'_>) -> Result<()> {
    if target.kind() == ImageKind::Kernel {
        let what = format!("the running kernel ({})", running::release().unwrap_or_default());
        return compare(target, &what, running::build_id());
    }
    let name = &target.object().name;
    // The kernel would take the probe unchecked, and put it in whichever build is loaded later.
    if !running::has_module(name) {
        bail!(
            "module {name} is not loaded, so its build cannot be checked; load it first with `modprobe {name}`"
        );
    }
    compare(target, "the loaded module", running::module_build_id(name))
}

/// Checks a program against the file at `path`.
pub fn check_installed(target: &Target<'_>, path: &Path) -> Result<()> {
    let advice =
        || format!("cannot probe {}; say where the program is with --installed-as PATH", path.display());
    compare(target, &path.display().to_string(), probedex_indexer::build_id(path).with_context(advice)?)?;
    if !crate::rebuilt::has_indexed_layout(target, path)? {
        bail!(
            "{} has the build ID of the index, but its segments lie elsewhere in the file; index the program as it is installed",
            path.display()
        );
    }
    Ok(())
}

/// Checks the target that was made of `choice`.
pub fn check(target: &Target<'_>, choice: &Choice) -> Result<()> {
    let (Choice::Program(named), Some(path)) = (choice, target.path()) else { return check_loaded(target) };
    // The cache gives an index only for the file that it was made from, so that needs no build ID.
    let is_same_file =
        named.canonicalize().is_ok_and(|named| path.canonicalize().is_ok_and(|path| named == path));
    if is_same_file && !probedex_schema::is_sqlite(path) { Ok(()) } else { check_installed(target, path) }
}
