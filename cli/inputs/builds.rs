//! Making sure that probes go only into the code that they were made for.

use std::path::Path;

use anyhow::Result;
use probedex_live::builds;
use probedex_query::Target;

use super::Inputs;
use crate::args::{SpecArg, TargetArg};

/// Fails unless every index of the run describes the code that the probes would go into.
pub fn check_builds(inputs: &Inputs<'_>, specs: &[SpecArg]) -> Result<()> {
    if let Some(kernel) = inputs.named_kernel()? {
        builds::check_loaded(&Target::new(kernel)?)?;
    }
    let mut checked: Vec<&TargetArg> = Vec::new();
    for SpecArg { target: arg, .. } in specs {
        if checked.contains(&arg) {
            continue;
        }
        let target = inputs.target(arg)?;
        match (arg, target.path()) {
            // The cache gives an index only for the file that it was made from, so this needs no build ID.
            (TargetArg::Program(named), Some(probed)) if is_same_binary(named, probed) => {}
            (TargetArg::Program(_), Some(probed)) => builds::check_installed(&target, probed)?,
            _ => builds::check_loaded(&target)?,
        }
        checked.push(arg);
    }
    Ok(())
}

fn is_same_binary(named: &Path, probed: &Path) -> bool {
    let is_same_file =
        named.canonicalize().is_ok_and(|named| probed.canonicalize().is_ok_and(|probed| named == probed));
    is_same_file && !probedex_schema::is_sqlite(probed)
}
