//! How resolving a value can end early: with a reason to report, or with a failure to read the index.

use crate::error::{Error, Result};
use crate::reason::Unavailable;
use crate::spec::Span;

/// Why an evaluation ends without a value. The span is that of the step of a path that failed.
pub(crate) enum Stop {
    Unavailable(Unavailable, Option<Span>),
    Failed(Box<Error>),
}

pub(crate) type Outcome<T> = std::result::Result<T, Stop>;

impl From<Unavailable> for Stop {
    fn from(reason: Unavailable) -> Self {
        Self::Unavailable(reason, None)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<probedex_schema::Error> for Stop {
    fn from(error: probedex_schema::Error) -> Self {
        Error::from(error).into()
    }
}

/// Tells an answer, even a negative one, from a failure to read the index.
pub(crate) fn answer<T>(outcome: Outcome<T>) -> Result<std::result::Result<T, Unavailable>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Unavailable(reason, _)) => Ok(Err(reason)),
        Err(Stop::Failed(error)) => Err(*error),
    }
}

/// The expression does not fit the types, as `text` explains.
pub(crate) fn mismatch<T>(text: String) -> Outcome<T> {
    Err(Unavailable::Mismatch(text).into())
}
