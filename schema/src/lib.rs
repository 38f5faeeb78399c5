//! The probedex index file: what it says, how that is stored, and the SQL views over it.
//!
//! This crate is the only place that knows the stored layout. `probedex-indexer` fills a file
//! through [`Writer`], and `probedex-query` reads one through [`Index`].
//!
//! It has four layers, and each uses only those before it:
//!
//! | Module | Job |
//! |---|---|
//! | `model` | Plain types for functions, instances, types, lines and values |
//! | `format` | Turns those into rows and back |
//! | `views` | The SQL that shows the rows to any SQLite client |
//! | `sqlite` | Writes, opens and checks the file |

mod error;
mod format;
mod model;
mod optimized_probes;
mod sqlite;
mod views;

pub use error::{Error, Result, TooWide};
pub use format::FORMAT_VERSION;
pub use format::bodies::{Body, BodyPart};
pub use format::calls::{CallNode, PackedCalls};
pub use format::code::{Code, PackedCodeLists};
pub use format::contents::PackedContents;
pub use format::declaration::{Declaration, PackedLocals};
pub use format::instance::Instance;
pub use format::lines::{LineBlock, LinePage, PackedLines};
pub use format::location::StoredLocation;
pub use format::names::FunctionNames;
pub use format::rows::Rows;
pub use format::table::Record;
pub use format::unit::{PackedGlobals, Unit};
pub use format::variables::VariableRows;
pub use model::address::{Address, AddressRange, FileOffset, Point};
pub use model::arch::{Arch, ArchFacts, Register};
pub use model::calls::{Call, CallKind, CallNodeWith};
pub use model::chain::{Base, Chain, ChainMemory, Load};
pub use model::code::{Ban, CodeWith, Flow, FlowKind};
pub use model::contents::{Block, Contents, LocationRange};
pub use model::exits::{Exit, ExitKind, ReturnAddress};
pub use model::expr::evaluate::{Machine, NoValue};
pub use model::expr::numeric::{BinaryOp, Numeric, UnaryOp};
pub use model::expr::{AddressOwner, Expr};
pub use model::features::{Feature, Features};
pub use model::function::{DeclarationWith, Heading, NameHash, Variable};
pub use model::global::Global;
pub use model::ids::{
    CallNodeId, DeclarationId, FileId, GlobalId, InstanceId, LocationId, ObjectId, TypeId, UnitId,
};
pub use model::image::{Codegen, File, Image, ImageKind, Object, Segment, UnitWith};
pub use model::instance::{InstanceWith, Role};
pub use model::language::{GoCall, GoConvention, Language, RefQualifier, SignatureItem};
pub use model::lines::{Effect, LineRow};
pub use model::location::{Location, Opaque, Piece, Pointee};
pub use model::marker::{Marker, MarkerArgument};
pub use model::names::{NameClues, NameUses};
pub use model::qualified_name::{LAMBDA_PREFIX, is_mangled, join_scope, split_scope};
pub use model::refusal::Refusal;
pub use model::stand_in::{Changes, StandIn};
pub use model::symbol::{Preemption, Symbol, SymbolKind, Uniqueness};
pub use model::types::{AddressSpace, Enumerator, Member, TAG_MEMBER, Type, TypeKind};
pub use optimized_probes::optimized_probe_bans;
pub use sqlite::header::{is_index, is_sqlite, starts_index};
pub use sqlite::keys::{KeyedRows, Keys, SortedKeys, text_order};
pub use sqlite::read::touched::CheckedFiles;
pub use sqlite::read::{Counts, Index};
pub use sqlite::survey::Fingerprint;
pub use sqlite::write::Writer;
