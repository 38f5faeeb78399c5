//! The back end for the kernel's `dynamic_events`: kprobes, uprobes and fprobes.
//!
//! `request` is the entry point. For each site of a plan, `placement` decides where the probe goes and how
//! to name that place, and `fetches` lowers the values. `events` then shares the sites out among events.
//! The result is a [`Definition`], whose text is made only when it is displayed.

mod anchors;
mod blocks;
mod boot;
mod definition;
mod entries;
mod events;
mod failures;
mod fetches;
mod fill;
mod formats;
mod goroutines;
pub mod limits;
mod max_active;
mod mode;
mod names;
mod obstacles;
mod origin;
mod paths;
mod place;
mod placement;
mod probe;
mod recipe;
mod recorded;
mod request;
mod setup;
mod void_results;

pub(crate) use self::anchors::{
    is_fixed_per_cpu, is_in_vmlinux, is_unique_beside_kernel, kernel_data_source, per_cpu_source,
};
pub use self::boot::{BootError, bootconfig, command_line, command_line_room};
pub use self::definition::{Argument, Definition, ProbeKind};
pub(crate) use self::failures::{missing_everywhere, no_site_left};
pub use self::fetches::Omission;
pub(crate) use self::fetches::{
    ProbeContext, array_type, as_number, check_subscripts, lower_reading, plain_parts, sequence_storage,
    with_nearest_live,
};
pub use self::formats::{EventFormat, RecordLayout, RingBuffer};
pub use self::goroutines::GOROUTINE_FIELDS;
pub use self::max_active::share_max_active;
pub(crate) use self::names::argument_name;
pub use self::obstacles::TracefsRules;
pub(crate) use self::obstacles::survives_move;
pub use self::origin::{Origin, origin_of};
pub use self::paths::{Checkpoint, PathProbe, PathProbes, PathQuestion, resolve_path};
pub use self::place::Place;
pub(crate) use self::placement::{
    adjust_function_start, kernel_return_obstacle, needs_return_instruction, place_of, place_sites,
};
pub use self::probe::{EntryProbe, KeptSite, Probe, ProbedSite};
pub use self::recipe::{Hit, Input, Recipe, load_bias};
pub use self::recorded::RecordedValue;
pub use self::request::Request;
pub(crate) use self::request::{check_probe, check_site_count, lower_spec};
pub(crate) use self::setup::Setup;
