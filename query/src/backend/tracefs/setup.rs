//! What all the sites of one spec share, and the definition of each.

use compact_str::{CompactString, format_compact};
use probedex_schema::{Address, Feature, ImageKind};

use super::{Options, Site, Spot};
use crate::arguments::{Here, Mode};
use crate::definition::{Definition, ProbeKind};
use crate::error::{Error, Result};
use crate::fetch::Source;
use crate::spec::{Expression, PlaceSpec, Position, Root};
use crate::{Spec, Target, names};

/// Turns the candidates of one spec into sites.
pub(crate) struct Resolver<'a> {
    pub(super) target: &'a Target<'a>,
    pub(super) spec: &'a Spec,
    pub(super) options: &'a Options,
    pub(crate) mode: Mode,
    group: CompactString,
    max_active: Option<u32>,
    pub(crate) wants_variables: bool,
    pub(super) reads_return_value: bool,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(target: &'a Target<'a>, spec: &'a Spec, options: &'a Options) -> Result<Self> {
        let kind = match target.kind() {
            ImageKind::Program if options.at_boot || options.fprobes => {
                return Err(Error::Unsupported("a program takes uprobes only"));
            }
            ImageKind::Program => ProbeKind::Uprobe,
            _ if options.fprobes && !target.has(Feature::Fprobes) => {
                return Err(Error::Unsupported("this kernel has no fprobe events"));
            }
            _ if options.fprobes => ProbeKind::Fprobe,
            _ => ProbeKind::Kprobe,
        };
        let default_group = target
            .path
            .as_deref()
            .filter(|_| kind == ProbeKind::Uprobe)
            .map_or("probe".into(), names::program_group);
        let wants_variables = spec.arguments.iter().any(|argument| match &argument.expression {
            Expression::Path(path) => matches!(path.root, Root::Variable(_)),
            other => !matches!(other, Expression::Raw(..)),
        });
        let reads_return_value = spec.arguments.iter().any(|argument| match &argument.expression {
            Expression::Path(path) => matches!(path.root, Root::ReturnValue),
            other => matches!(other, Expression::Raw(fetch, _) if fetch.source == Source::ReturnValue),
        });
        let mode = Mode { kind, is_return: spec.place.is_return(), at_boot: options.at_boot };
        Ok(Self {
            target,
            spec,
            options,
            mode,
            group: spec.group.as_ref().map_or(default_group, Into::into),
            max_active: if mode.is_return { target.max_active(kind)? } else { None },
            wants_variables,
            reads_return_value,
        })
    }

    pub(super) fn site(&self, spot: Spot, place: CompactString) -> Result<Site> {
        let here = Here::new(self.target, &spot.candidate, spot.address, self.mode, self.wants_variables)?;
        let arguments = here.arguments(&self.spec.arguments, place.len())?;
        let marker_group = spot.candidate.marker.as_ref().filter(|_| self.spec.group.is_none());
        let marker_group = marker_group.map(|marker| {
            names::fitted(
                &names::identifier(&format!("sdt_{}", marker.provider)),
                "",
                crate::limits::EVENT_NAME,
            )
        });
        let definition = Definition {
            kind: self.mode.kind,
            is_return: self.mode.is_return,
            is_on_return_instruction: spot.candidate.return_instruction.is_some(),
            max_active: self.max_active,
            group: marker_group.unwrap_or_else(|| self.group.clone()),
            event: self.event_stem(&spot)?,
            place,
            arguments: arguments.list,
        };
        drop(here);
        Ok(Site { spot, definition, omitted: arguments.omitted })
    }

    pub(super) fn event_stem(&self, spot: &Spot) -> Result<CompactString> {
        let own = || {
            Result::Ok(names::event_stem(
                &spot.function().map_or_else(|| self.target.holder_name(spot.address), Ok)?,
            ))
        };
        Ok(match (&self.spec.event, &self.spec.place, &spot.candidate.marker) {
            (Some(event), ..) => event.into(),
            (_, _, Some(marker)) => names::identifier(&marker.name),
            (_, PlaceSpec::Address { value, .. }, _) => format_compact!("abs_{value:x}"),
            (_, PlaceSpec::Function(function, position), _) => {
                let stem = function.name.as_literal().map_or_else(own, |name| Ok(names::event_stem(name)))?;
                if let Position::Line(line @ 1..) = position {
                    format_compact!("{stem}_L{line}")
                } else {
                    stem
                }
            }
            _ => own()?,
        })
    }
}

impl Target<'_> {
    fn holder_name(&self, address: Address) -> Result<CompactString> {
        Ok(self
            .holder(address)?
            .map_or_else(|| format_compact!("abs_{:x}", address.0), |(name, _)| name.into()))
    }
}
