//! Runs probes in a tracing instance of its own, and streams their hits as typed events. It prints nothing.
//!
//! ```no_run
//! use probedex_live::{Tracefs, builds};
//! use probedex_query::{Index, Request, Spec, Target};
//! use probedex_trace::{Item, Roles, Session, Settings, TracedSite, query_options};
//!
//! let index = Index::open("vmlinux.db")?;
//! let target = Target::new(&index)?;
//! builds::check_loaded(&target)?;
//! let spec = Spec::parse("vfs_write count")?;
//! let probe = Request::new(query_options(Default::default())).resolve(&target, &spec)?;
//! let sites = TracedSite::all_of(&target, &probe, &Roles::default())?;
//!
//! let (tracefs, mut settings) = (Tracefs::find()?, Settings::default());
//! settings.duration = Some(std::time::Duration::from_secs(1));
//! let mut session = Session::prepare(&tracefs, &sites, settings)?;
//! session.start()?;
//! while let Some(item) = session.next_item()? {
//!     if let Item::Event(event) = item {
//!         println!("thread {} writes {} bytes", event.pid, event.values[0]);
//!     }
//! }
//! println!("{} events were lost", session.finish()?.lost);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod calls;
mod code;
mod comm;
mod condition;
mod decoder;
mod error;
mod event;
mod filter;
mod paths;
mod probes;
mod processes;
mod record;
mod session;
mod site;
mod stacks;
mod subject;
mod tables;

pub use comm::Comm;
pub use error::{Error, Result};
pub use event::{Event, Item};
pub use paths::{CallPath, Follower, Step};
pub use session::{Session, Settings, Summary};
pub use site::{Roles, TracedSite, query_options};
pub use stacks::{CallStack, Frame, StackEnd};
pub use subject::Subject;
pub use tables::{Bucket, Group, Histogram, Key, Measure, Table, Tally};
