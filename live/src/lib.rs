//! Adds, lists and removes the probes of a running kernel through tracefs, and checks that an index
//! describes the code that is running. It prints nothing.
//!
//! ```no_run
//! use probedex_live::{EventGuard, Tracefs, builds};
//! use probedex_query::{Index, Options, Request, Spec, Target};
//!
//! let index = Index::open("vmlinux.db")?;
//! let target = Target::new(&index)?;
//! builds::check_loaded(&target)?;
//!
//! let mut options = Options::default();
//! // A loaded module that the index lacks may have a function of the same name.
//! options.clash_proof = true;
//! let probe = Request::new(options).resolve(&target, &Spec::parse("vfs_write count")?)?;
//!
//! let tracefs = Tracefs::find()?;
//! let mut events = EventGuard::new(&tracefs)?;
//! for site in &probe.sites {
//!     // If this fails, the guard is dropped, and it removes what has been added so far.
//!     events.add(&site.definition)?;
//! }
//! events.keep();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A *probe* is one line of the kernel's `dynamic_events`. An *event* is all the probes that have the same
//! group and name. [`Tracefs`] lists probes, [`EventGuard`] adds them, and [`Remover`] removes events.
//! An [`Instance`] has events and ring buffers of its own, and gives their records in time order.

#![forbid(unsafe_code)]

pub mod builds;
mod error;
mod fields;
mod formats;
mod guard;
mod holder;
mod holder_search;
mod instance;
mod kallsyms;
mod leftovers;
mod listed;
mod names;
mod removal;
mod ring;
pub mod running;
#[cfg(test)]
mod testing;
mod tracefs;
mod writer;

pub use error::{Error, Result};
pub use fields::{EventLayout, Field};
pub use guard::{EventGuard, NotRemoved};
pub use holder::{Holder, HolderKind};
pub use holder_search::HolderSearch;
pub use instance::{Instance, StackKind};
pub use listed::ListedProbe;
pub use names::{EventName, NamesInUse};
pub use removal::{Remover, by_event};
pub use ring::{Item, Record};
pub use tracefs::Tracefs;
