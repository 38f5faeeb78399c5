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
//!
//! A [`Spec`] and a [`Target`] give a [`Plan`], which knows no rule of the kernel. [`Request::resolve`] makes
//! the plan and lowers it to [`Definition`]s for tracefs.

#![forbid(unsafe_code)]

// ARCHITECTURE.md gives the order in which these may import each other, and tests/architecture.rs checks it.
mod backend;
mod check;
mod decode;
mod error;
mod explore;
mod languages;
mod meaning;
mod options;
mod paths;
mod plan;
mod reason;
mod site;
mod sites;
mod spec;
mod symbolize;
mod target;
mod values;

pub use backend::bpftrace::{BpftraceVariable, Clause, resolve_for_bpftrace};
pub use backend::tracefs::limits;
pub use backend::tracefs::{
    Argument, BootError, Checkpoint, Definition, EntryProbe, EventFormat, GOROUTINE_FIELDS, Hit, Input,
    KeptSite, Omission, Origin, PathProbe, PathProbes, PathQuestion, Place, Probe, ProbeKind, ProbedSite,
    Recipe, RecordLayout, RecordedValue, Request, RingBuffer, TracefsRules, bootconfig, command_line,
    command_line_room, load_bias, origin_of, resolve_path, share_max_active,
};
pub use check::{
    AttachKind, AttachPoint, Build, Detail, Finding, Places, Script, Status, Subject, UnreadPoint, Verdict,
    check, read_script,
};
pub use decode::{
    DecodedDump, DecodedFrame, DecodedPart, Decoder, DumpedVariable, FaultingAccess, FrameVariables, Objects,
    Undecoded,
};
pub use error::{Error, Home};
pub use explore::{
    FunctionListing, Listing, ListingLine, SiteVariables, VariableListing, VisibleVariable, list_functions,
    list_lines, list_variables,
};
pub use meaning::{CodeNames, Datum, Shape, shape_of_type, shape_of_value};
pub use options::Options;
pub use paths::{Callee, FunctionMap, LineStart, PathLine, Segment, UnreadSource};
pub use plan::{NamedValue, Plan, Reading, ValueName};
pub use probedex_schema::{
    Address, AddressRange, Base, Chain, Expr, ImageKind, Index, Machine, NoValue, Refusal, ReturnAddress,
};
pub use reason::{
    BpftraceLimit, DebugPackage, KernelRule, NeedsDwarf, SiteReason, Unattachable, Unavailable,
    UnknownMember, shortlist,
};
pub use site::{Site, SiteKey, Skipped};
pub use sites::{ProbeRules, shared_with};
pub use spec::{
    Cast, Element, Fetch, FetchType, Filter, Format, Glob, LineRange, Read, Source, Span, Spec, SpecLimits,
    SyntaxError, TypeName,
};
pub use symbolize::{Stack, StackFrame, Symbolizer};
pub use target::{Frame, Target, frames_at, frames_of, sources_named};
pub use values::{
    AddressOwner, Operand, SiteContext, Storage, Subscript, TypedValue, Value, availability_hint,
    is_same_type, resolve_type,
};

// This is here, and not in `spec`, because it joins the parser to a back end.
impl Spec {
    /// Parses a spec for the tracefs back end.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        Self::parse_within(text, &limits::OF_SPECS)
    }

    /// [`Self::add_argument_within`], for the tracefs back end.
    pub fn add_argument(&mut self, text: &str) -> Result<usize, SyntaxError> {
        self.add_argument_within(text, &limits::OF_SPECS)
    }
}
