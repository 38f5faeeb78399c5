//! What all the probes of one spec share.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use compact_str::{CompactString, format_compact};
use probedex_schema::{Address, Feature, ImageKind};

use super::definition::ProbeKind;
use super::limits;
use super::max_active::initial_max_active;
use super::mode::Mode;
use super::names::{EventStems, as_identifier, fitted, program_group};
use super::obstacles::TracefsRules;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::site::Site;
use crate::sites::place_in;
use crate::spec::{PlaceSpec, Position, Spec};
use crate::target::Target;

/// The choices that are made once for a spec.
pub(crate) struct Setup<'a> {
    pub(super) target: &'a Target<'a>,
    spec: &'a Spec,
    place: Cow<'a, PlaceSpec>,
    pub(super) options: &'a Options,
    pub(crate) rules: TracefsRules<'a>,
    pub(crate) mode: Mode,
    group: CompactString,
    stems: EventStems,
    pub(super) max_active: Option<u32>,
    pub(super) reads_return_value: bool,
    /// The path of a program, if a definition can hold it.
    pub(super) path: Option<Arc<str>>,
}

/// This leaves a quarter of a line for the rest of the definition.
const PATH_LENGTH: usize = 3000;

/// The kernel splits a line at white space, which for it includes the byte 0xa0, and ends it at a `#`.
fn usable_path(path: &Path) -> Option<Arc<str>> {
    let text = path.to_str()?;
    let splits_line = text.bytes().any(|byte| b" #\xa0".contains(&byte));
    (!splits_line && text.contains('/') && !text.contains(char::is_control) && text.len() < PATH_LENGTH)
        .then(|| text.into())
}

impl<'a> Setup<'a> {
    pub(crate) fn new(target: &'a Target<'a>, spec: &'a Spec, options: &'a Options) -> Result<Self> {
        let kind = match target.kind() {
            ImageKind::Program if options.at_boot || options.fprobes => {
                return Err(Error::Unsupported("a program takes uprobes only"));
            }
            ImageKind::Program => ProbeKind::Uprobe,
            _ if options.fprobes && !target.has(Feature::Fprobes) => {
                return Err(Error::Unsupported("this kernel has no fprobe events"));
            }
            _ if options.fprobes && matches!(spec.place, PlaceSpec::Function(_, Position::Call)) => {
                return Err(Error::Unsupported(
                    "an fprobe needs a function's entry, and `%call` probes its callers",
                ));
            }
            _ if options.fprobes => ProbeKind::Fprobe,
            _ => ProbeKind::Kprobe,
        };
        let default_group = target
            .path
            .as_deref()
            .filter(|_| kind == ProbeKind::Uprobe)
            .map_or("probe".into(), program_group);
        let mode = Mode {
            kind,
            is_return: spec.place.is_return(),
            at_boot: options.at_boot,
            computes: options.computes,
            marks_faults: options.mark_faults,
        };
        Ok(Self {
            target,
            spec,
            place: place_in(target, spec)?,
            options,
            rules: TracefsRules::new(target, options),
            mode,
            group: spec.group.as_ref().map_or(default_group, Into::into),
            stems: EventStems::default(),
            max_active: if mode.is_return { initial_max_active(target, kind)? } else { None },
            reads_return_value: spec.reads_return_value(),
            path: target.path().and_then(usable_path),
        })
    }

    /// The group of the event of `site`. As in perf, a marker's is named after its provider.
    pub(super) fn group(&self, site: &Site) -> CompactString {
        match site.marker.as_ref().filter(|_| self.spec.group.is_none()) {
            Some(marker) => {
                fitted(&as_identifier(&format!("sdt_{}", marker.provider)), "", limits::EVENT_NAME)
            }
            None => self.group.clone(),
        }
    }

    /// The name of the event of `site`, before any suffix that makes it unique.
    pub(crate) fn event_stem(&self, site: &Site) -> Result<CompactString> {
        let own = || {
            let function = site.function().map_or_else(|| holder_name(self.target, site.address()), Ok)?;
            Result::Ok(self.stems.of(&function, site.is_in_go()))
        };
        let stem = match (&self.spec.event, &*self.place, &site.marker) {
            (Some(event), ..) => event.into(),
            (_, _, Some(marker)) => as_identifier(&marker.name),
            (_, PlaceSpec::Address { value, .. }, _) => format_compact!("abs_{value:x}"),
            (_, PlaceSpec::Function(function, _), _) => function
                .name
                .as_literal()
                .map_or_else(own, |name| Ok(self.stems.of(name, site.is_in_go())))?,
            _ => own()?,
        };
        if let (None, PlaceSpec::Function(_, Position::Call)) = (&self.spec.event, &*self.place) {
            return Ok(format_compact!("{stem}__call"));
        }
        let line = match (&self.spec.event, &*self.place) {
            (None, PlaceSpec::Function(_, Position::Line(line))) => Some(*line),
            _ => site.number_in_range,
        };
        Ok(if let Some(line @ 1..) = line { format_compact!("{stem}_L{line}") } else { stem })
    }
}

fn holder_name(target: &Target<'_>, address: Address) -> Result<CompactString> {
    Ok(target
        .holder(address)?
        .map_or_else(|| format_compact!("abs_{:x}", address.0), |(name, _)| name.into()))
}
