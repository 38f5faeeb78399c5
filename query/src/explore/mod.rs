//! Finding out what can be probed: functions, lines and variables.

mod functions;
mod lines;
mod sources;
mod variables;

pub use functions::FunctionListing;
pub use lines::{Listing, ListingLine};
pub use variables::{SiteVariables, VariableListing, VisibleVariable};
