//! The probedex index file: its records, how they are stored, and the SQL views over them.
//!
//! This crate is the only place that knows the stored layout. `probedex-indexer` fills a file
//! through [`Writer`], and `probedex-query` reads one through [`Index`].

#[macro_use]
mod macros;

mod error;
mod format;
mod model;
mod optimized_probes;
mod sqlite;
mod views;

pub use error::{Error, Result, TooWide};
pub use format::contents::{Block, Contents, LocationRange};
pub use format::keys::{Keys, SortedKeys, text_order};
pub use format::location::StoredLocation;
pub use format::names::{FunctionNames, NameClues, NameUses};
pub use format::packed::Packer;
pub use format::rows::{KeyedRows, Rows};
pub use format::table::Record;
pub use model::address::{Address, AddressRange, FileOffset, Point};
pub use model::arch::{Arch, ArchFacts, Register};
pub use model::code::{Ban, Code, Flow, FlowKind};
pub use model::exits::{Exit, ExitKind, ReturnAddress};
pub use model::expr::{Expr, Memory};
pub use model::features::{Feature, Features};
pub use model::function::{Body, BodyPart, Declaration, NameHash};
pub use model::global::Global;
pub use model::image::{Codegen, File, Image, ImageKind, Object, Segment, Unit};
pub use model::instance::{Instance, Role};
pub use model::lines::{Effect, LineBlock, LinePage, LineRow};
pub use model::location::{Base, Chain, Load, Location, Opaque, Piece};
pub use model::marker::{Marker, MarkerArgument};
pub use model::refusal::Refusal;
pub use model::scope::split_scope;
pub use model::stand_in::{Changes, StandIn};
pub use model::symbol::{Preemption, Symbol, SymbolKind, Uniqueness};
pub use model::types::{AddressSpace, Enumerator, Member, Type, TypeKind};
pub use model::variable::{Traits, Variable};
pub use model::{DeclarationId, FileId, GlobalId, InstanceId, LocationId, ObjectId, TypeId, UnitId};
pub use optimized_probes::optimized_probe_bans;
pub use sqlite::header::{FORMAT_VERSION, is_index, is_sqlite, starts_index};
pub use sqlite::read::touched::CheckedFiles;
pub use sqlite::read::{Counts, Index};
pub use sqlite::survey::Fingerprint;
pub use sqlite::write::Writer;
