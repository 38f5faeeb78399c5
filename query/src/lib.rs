//! Answers `perf probe` questions from a probedex index alone. It reads no ELF or DWARF, and prints
//! nothing.
//!
//! ```no_run
//! use probedex_query::{Index, Options, Request, Spec, Target};
//!
//! let index = Index::open("vmlinux.db")?;
//! let target = Target::new(&index)?;
//! let probe = Request::new(Options::default()).resolve(&target, &Spec::parse("vfs_write $params")?)?;
//! for site in &probe.sites {
//!     println!("{}", site.definition);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod anchor;
mod arguments;
mod boot;
mod definition;
mod error;
mod events;
mod explore;
mod fetch;
mod filter;
mod formats;
mod frames;
mod functions;
mod glob;
pub mod limits;
mod names;
mod origin;
mod probe;
mod reason;
mod shared_code;
mod sites;
mod source;
mod spec;
mod target;

pub use arguments::Omission;
pub use boot::{BootError, bootconfig, command_line, command_line_room};
pub use definition::{Argument, Definition, ProbeKind};
pub use error::Error;
pub use explore::{FunctionListing, Listing, ListingLine, SiteVariables, VariableListing, VisibleVariable};
pub use fetch::{Element, FetchType, Format};
pub use filter::Filter;
pub use formats::{EventFormat, RecordLayout, RingBuffer};
pub use frames::Frame;
pub use glob::Glob;
pub use origin::Origin;
pub use probe::{Options, Probe, Request, Site, Skipped, Spot, share_max_active};
pub use probedex_schema::{Address, AddressRange, ImageKind, Index, Refusal, ReturnAddress};
pub use reason::{SiteReason, Unavailable, UnknownMember};
pub use spec::{LineRange, Span, Spec, SyntaxError};
pub use target::Target;
