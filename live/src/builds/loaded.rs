//! Checking the index of a kernel or a module.

use probedex_query::{ImageKind, Target};

use super::build_id;
use super::error::{BuildError, Subject};
use crate::running;

/// Succeeds only if `target`, a kernel or a module, is the build that sysfs says is loaded.
pub fn check_loaded(target: &Target<'_>) -> Result<(), BuildError> {
    if target.kind() == ImageKind::Kernel {
        let subject = Subject::Kernel(running::release().unwrap_or_default());
        return build_id::compare(target, subject, running::build_id());
    }
    let name = &target.object().name;
    // The kernel would take the probe unchecked, and put it in whichever build is loaded later.
    if !running::has_module(name) {
        return Err(BuildError::ModuleNotLoaded { name: name.clone() });
    }
    build_id::compare(target, Subject::Module, running::module_build_id(name))
}
