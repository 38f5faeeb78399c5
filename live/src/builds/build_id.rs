//! Comparing build IDs.

use probedex_query::Target;

use super::error::{BuildError, Subject};

/// Succeeds only if `target` has the build ID `actual`, which is that of `subject`.
pub fn compare(target: &Target<'_>, subject: Subject, actual: Option<String>) -> Result<(), BuildError> {
    let name = target.object().name.clone();
    match (target.object().build_id.clone(), actual) {
        (Some(indexed), Some(actual)) if indexed == actual => Ok(()),
        (Some(indexed), Some(actual)) => Err(BuildError::OtherBuild { name, indexed, subject, actual }),
        (None, _) => Err(BuildError::IndexHasNoId { name, subject }),
        (_, None) => Err(BuildError::SubjectHasNoId { name, subject }),
    }
}
