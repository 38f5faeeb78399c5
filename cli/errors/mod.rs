//! Errors as the user sees them, and the exit codes.

mod kinds;
mod live_advice;
pub mod query_advice;
mod report;
mod user_text;

pub use self::kinds::{Several, Usage, all_of, each_of};
pub use self::report::{MAX_ERRORS_SHOWN, damaged_index, is_closed_pipe, report, report_usage};
pub use self::user_text::{FileLine, UserText};
