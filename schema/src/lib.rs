//! The probedex index file: its records, how they are stored, and the SQL views over them.
//!
//! This crate is the only place that knows the stored layout. `probedex-indexer` fills a file
//! through [`Writer`], and `probedex-query` reads one through [`Index`].

#[macro_use]
mod macros;

mod address;
mod arch;
mod error;
mod features;
mod location;
mod optimized_probes;
mod packed;
mod records;
mod refusal;
mod scope;
mod store;

pub use address::{Address, AddressRange, FileOffset, Point};
pub use arch::{Arch, ArchFacts, Register};
pub use error::{Error, Result, TooWide};
pub use features::{Feature, Features};
pub use location::{Base, Chain, Load, Location, Opaque, Piece};
pub use optimized_probes::optimized_probe_bans;
pub use packed::Packer;
pub use records::code::{Ban, Code, Flow, FlowKind};
pub use records::contents::{Block, Contents, LocationRange};
pub use records::exits::{Exit, ExitKind, ReturnAddress};
pub use records::function::{Body, BodyPart, Declaration, NameHash};
pub use records::global::Global;
pub use records::image::{Codegen, File, Image, ImageKind, Object, Segment, Unit};
pub use records::instance::{Instance, Role};
pub use records::lines::{Effect, LineBlock, LinePage, LineRow};
pub use records::location::StoredLocation;
pub use records::marker::{Marker, MarkerArgument};
pub use records::names::{FunctionNames, NameClues, NameUses};
pub use records::stand_in::{Changes, StandIn};
pub use records::symbol::{Preemption, Symbol, SymbolKind, Uniqueness};
pub use records::types::{AddressSpace, Enumerator, Member, Type, TypeKind};
pub use records::variable::{Traits, Variable};
pub use records::{DeclarationId, FileId, GlobalId, InstanceId, LocationId, ObjectId, TypeId, UnitId};
pub use refusal::Refusal;
pub use scope::split_scope;
pub use store::header::{FORMAT_VERSION, is_index, is_sqlite, starts_index};
pub use store::keys::{Keys, SortedKeys, text_order};
pub use store::read::touched::CheckedFiles;
pub use store::read::{Counts, Index};
pub use store::rows::{KeyedRows, Rows};
pub use store::survey::Fingerprint;
pub use store::table::Record;
pub use store::write::Writer;
