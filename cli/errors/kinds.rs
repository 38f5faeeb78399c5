//! The errors that the command itself adds to those of the libraries.

/// A command line that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Errors that are each reported on their own, such as those of several specs.
#[derive(Debug, thiserror::Error)]
#[error("{} specs failed", .0.len())]
pub struct Several(pub Vec<anyhow::Error>);

/// Fails with all of `errors`, if there are any.
pub fn all_of(errors: Vec<anyhow::Error>) -> anyhow::Result<()> {
    if errors.is_empty() { Ok(()) } else { Err(Several(errors).into()) }
}

/// The values of `results`, or else all their errors.
pub fn each_of<T>(results: impl Iterator<Item = anyhow::Result<T>>) -> anyhow::Result<Vec<T>> {
    let mut errors = Vec::new();
    let values = results.filter_map(|result| result.map_err(|error| errors.push(error)).ok()).collect();
    all_of(errors).map(|()| values)
}
