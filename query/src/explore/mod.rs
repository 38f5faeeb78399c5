//! Finding out what can be probed: functions, lines and variables. These take the same steps as a request, so
//! what they offer can be probed.

mod functions;
mod lines;
mod variables;

pub use self::functions::{FunctionListing, list_functions};
pub use self::lines::{Listing, ListingLine, list_lines};
pub use self::variables::{SiteVariables, VariableListing, VisibleVariable, list_variables};
