//! From a spec to its definitions.

use std::collections::BTreeMap;

use compact_str::{CompactString, format_compact};
use foldhash::HashSet;
use probedex_schema::{Address, Arch, Codegen, Feature, ImageKind, Point, Refusal};

use crate::arguments::{Here, Mode, Omission};
use crate::definition::{Definition, ProbeKind};
use crate::error::{Error, Result};
use crate::events::{self, EventNames};
use crate::frames::Frame;
use crate::sites::Candidate;
use crate::spec::{Expression, PlaceSpec, Position, Root};
use crate::{Glob, SiteReason, Spec, Target, Unavailable, names};

/// How to resolve specs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whether a function's inlined copies are sites too.
    pub inlines: bool,
    /// The most sites that one spec may have.
    pub max_sites: usize,
    /// If not empty, only the sites inside a function that one of these matches.
    pub inside: Vec<Glob>,
    /// Whether the sites of a function share one event, with placeholders for what some lack.
    pub fill: bool,
    /// Whether the probes are set at boot, when init code and data are still there.
    pub at_boot: bool,
    /// Whether to use fprobes, and not kprobes.
    pub fprobes: bool,
    /// Whether to spell every place in a vmlinux from `_stext`, which no module's name can clash with.
    pub clash_proof: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            inlines: true,
            max_sites: 128,
            inside: Vec::new(),
            fill: false,
            at_boot: false,
            fprobes: false,
            clash_proof: false,
        }
    }
}

/// Where in the code and the source a site is.
#[derive(Clone, Debug)]
pub struct Spot {
    pub(crate) address: Address,
    pub(crate) candidate: Candidate,
}

/// A site that gets a probe.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Site {
    /// Where it is.
    pub spot: Spot,
    /// The line for the kernel.
    pub definition: Definition,
    /// The arguments that it lacks.
    pub omitted: Vec<Omission>,
}

/// A site that gets none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// Where it is.
    pub spot: Spot,
    /// Why it is left out.
    pub reason: SiteReason,
}

/// The answer to one spec.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Probe {
    /// The sites that get a probe.
    pub sites: Vec<Site>,
    /// The sites that are left out.
    pub skipped: Vec<Skipped>,
}

/// Specs that are answered together, so that their events get distinct names.
#[derive(Default)]
pub struct Request {
    options: Options,
    names: EventNames,
}

impl Spot {
    /// The address of the probe.
    pub fn address(&self) -> Address {
        self.address
    }

    /// The entry of the body or inlined copy that it is in.
    pub fn entry(&self) -> Option<Point> {
        self.candidate.scope.as_ref().map(|scope| scope.instance.entry())
    }

    /// Whether it is in an inlined copy.
    pub fn is_inlined(&self) -> bool {
        self.candidate.scope.as_ref().is_some_and(|scope| scope.instance.is_inlined())
    }

    /// The name of its function, as the spec matched it.
    pub fn function(&self) -> Option<CompactString> {
        self.candidate.function_name()
    }

    /// Its function and line, then each function that it is inlined in, with the line of the call.
    pub fn frames(&self, target: &Target<'_>) -> Result<Vec<Frame>> {
        self.candidate
            .scope
            .as_ref()
            .map_or(Ok(Vec::new()), |scope| target.frames(&scope.instance, self.candidate.line))
    }
}

impl Request {
    /// A request with no events yet.
    pub fn new(options: Options) -> Self {
        Self { options, names: EventNames::default() }
    }

    /// Keeps later specs from using the event name `name`, in any group.
    pub fn reserve(&mut self, name: &str) {
        self.names.reserved.insert(name.into());
    }

    /// Answers `spec`. It fails if no site is left, or if every site lacks an argument that it names.
    pub fn resolve(&mut self, target: &Target<'_>, spec: &Spec) -> Result<Probe> {
        let resolver = Resolver::new(target, spec, &self.options)?;
        let (mut probe, mut seen) = (Probe::default(), HashSet::default());
        let candidates = target.candidates(spec, &self.options)?;
        probe.sites.reserve(candidates.len());
        for candidate in candidates {
            let spot = resolver.spot(candidate)?;
            match resolver.place(&spot)? {
                Ok(place) => {
                    let site = resolver.site(spot, place)?;
                    match seen.insert(line_hash(&site.definition)) {
                        true => probe.sites.push(site),
                        false => {
                            probe.skipped.push(Skipped { spot: site.spot, reason: SiteReason::Duplicate })
                        }
                    }
                }
                Err(reason) => probe.skipped.push(Skipped { spot, reason }),
            }
        }
        if probe.sites.is_empty() {
            return Err(no_site_left(spec, probe.skipped));
        }
        if probe.sites.len() > self.options.max_sites {
            return Err(Error::TooManySites { sites: probe.sites.len(), limit: self.options.max_sites });
        }
        resolver.check_arguments(&probe.sites)?;
        if self.options.fill && target.has(Feature::Immediates) {
            events::fill(&mut probe.sites, target.arch().word_size);
        }
        self.names.assign(&mut probe.sites, target.has(Feature::SharedEvents));
        Ok(probe)
    }
}

/// Equal for two lines that the kernel would take for the same probe.
fn line_hash(definition: &Definition) -> u64 {
    use std::hash::{BuildHasher, Hash, Hasher};
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    (&definition.event, &definition.place).hash(&mut hasher);
    definition
        .arguments
        .iter()
        .for_each(|argument| (&argument.name, &argument.fetch, argument.fetch_type).hash(&mut hasher));
    hasher.finish()
}

pub(crate) fn no_site_left(spec: &Spec, skipped: Vec<Skipped>) -> Error {
    let mut counts = BTreeMap::<String, usize>::new();
    let any_matters = skipped.iter().any(|site| site.reason.loses_calls());
    let matter = skipped.iter().filter(|site| site.reason.loses_calls() == any_matters);
    matter.for_each(|site| {
        *counts.entry(format!("{} [{}]", site.reason, site.reason.label())).or_default() += 1
    });
    let is_single = counts.values().sum::<usize>() == 1;
    let reasons = counts
        .into_iter()
        .map(|(reason, count)| if is_single { reason } else { format!("{reason} ({count} of its sites)") });
    let (reasons, probe) =
        (reasons.collect::<Vec<_>>().join("; "), Probe { sites: Vec::new(), skipped }.into());
    Error::NoSiteLeft { place: spec.place_text().into(), reasons, probe }
}

/// Turns the candidates of one spec into sites.
pub(crate) struct Resolver<'a> {
    target: &'a Target<'a>,
    spec: &'a Spec,
    options: &'a Options,
    pub(crate) mode: Mode,
    group: CompactString,
    pub(crate) wants_variables: bool,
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
        let mode = Mode { kind, is_return: spec.place.is_return(), at_boot: options.at_boot };
        Ok(Self {
            target,
            spec,
            options,
            mode,
            group: spec.group.as_ref().map_or(default_group, Into::into),
            wants_variables,
        })
    }

    /// Moves a probe on a function's entry to where it belongs.
    pub(crate) fn spot(&self, mut candidate: Candidate) -> Result<Spot> {
        let mut address = candidate.stand_in.unwrap_or(candidate.point.address);
        let scope = candidate
            .scope
            .as_ref()
            .filter(|_| candidate.is_function_start() && candidate.obstacle.is_none());
        let is_exact = matches!(
            self.spec.place,
            PlaceSpec::Address { .. } | PlaceSpec::Function(_, Position::Offset(_))
        );
        let Some(scope) = scope.filter(|_| !is_exact) else { return Ok(Spot { address, candidate }) };
        let target = self.target;
        // A kernel function starts with its ftrace site, which no loop includes.
        if self.mode.kind == ProbeKind::Uprobe && target.graph(scope.instance.id)?.is_jump_target(address) {
            candidate.obstacle = Some(SiteReason::StartsWithLoop);
            return Ok(Spot { address, candidate });
        }
        if self.mode.is_return {
            address = target.patch_area_before(address)?.unwrap_or(address);
        }
        if target.index.image().arch == Arch::Ppc64le {
            address = address.plus(target.code_at(address)?.map_or(0, |code| code.entry_offset.into()));
        }
        let reads_frame = self.wants_variables && !self.mode.is_return && self.mode.kind != ProbeKind::Fprobe;
        if reads_frame
            && scope.instance.in_fixed_slots().next().is_some()
            && target.codegen(&scope.instance)? == Codegen::Unoptimized
            && let Some(end) = target.prologue_end(&scope.instance)?
            // A function that starts with a loop would fire on every round.
            && !target.graph(scope.instance.id)?.is_jump_target(end)
            && target.refusal_at(end)?.is_none()
        {
            (address, candidate.point) = (end, Point::first(end));
        }
        Ok(Spot { address, candidate })
    }

    /// The place as the definition writes it.
    pub(crate) fn place(&self, spot: &Spot) -> Result<std::result::Result<CompactString, SiteReason>> {
        let (target, candidate, Mode { kind, is_return, .. }) = (self.target, &spot.candidate, self.mode);
        let needs_entry = is_return || kind == ProbeKind::Fprobe;
        let name = candidate.scope.as_ref().map_or("", |scope| &scope.declaration.name);
        let name = candidate.alias.as_deref().unwrap_or(name);
        let obstacle = match candidate.obstacle {
            Some(SiteReason::Continuation) => candidate.obstacle,
            _ if needs_entry && spot.is_inlined() => Some(SiteReason::Inlined),
            None if needs_entry && !candidate.is_function_start() => Some(SiteReason::NotAnEntry),
            // The kernel switches stacks in it.
            None if is_return
                && kind == ProbeKind::Kprobe
                && name == "__switch_to"
                && matches!(target.index.image().arch, Arch::X86_64 | Arch::I386) =>
            {
                Some(SiteReason::NoReturnProbe)
            }
            obstacle => obstacle,
        };
        if let Some(obstacle) = obstacle {
            return Ok(Err(obstacle));
        }
        if kind == ProbeKind::Uprobe {
            let semaphore = candidate
                .marker
                .as_ref()
                .and_then(|marker| marker.semaphore)
                .map(|address| target.file_offset(address));
            return Ok(match (target.file_offset(spot.address), semaphore) {
                (_, Some(_)) if !target.has(Feature::Semaphores) => {
                    Err(SiteReason::Lacks(Feature::Semaphores))
                }
                (None, _) | (_, Some(None)) => Err(SiteReason::Refused(Refusal::NoCode)),
                (Some(offset), semaphore) => Ok(target.program_place(offset, semaphore.flatten())?),
            });
        }
        let anchor = match kind {
            ProbeKind::Fprobe => {
                target.own_anchor(candidate.point.address, name)?.filter(|anchor| anchor.offset == 0)
            }
            _ => {
                // A kernel new enough for fprobes looks the name up in its BTF, and refuses `$retval` if
                // the function returns void. Without DWARF for the function, that cannot be foreseen.
                let may_be_void = is_return
                    && !self.spec.arguments.is_empty()
                    && target.has(Feature::Fprobes)
                    && candidate.scope.as_ref().is_none_or(|scope| scope.instance.body.is_none());
                target.code_anchor(spot.address, name, self.options.clash_proof || may_be_void)?
            }
        };
        Ok(match anchor {
            None => Err(SiteReason::NoAnchor),
            Some(anchor) if is_return && anchor.offset != 0 && !target.has(Feature::ReturnAtOffset) => {
                Err(SiteReason::Lacks(Feature::ReturnAtOffset))
            }
            Some(anchor) => Ok(target.kernel_place(&anchor, kind != ProbeKind::Fprobe)?),
        })
    }

    fn site(&self, spot: Spot, place: CompactString) -> Result<Site> {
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
            group: marker_group.unwrap_or_else(|| self.group.clone()),
            event: self.event_stem(&spot)?,
            place,
            arguments: arguments.list,
        };
        drop(here);
        Ok(Site { spot, definition, omitted: arguments.omitted })
    }

    fn event_stem(&self, spot: &Spot) -> Result<CompactString> {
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

    /// An argument that the spec names has to be somewhere.
    fn check_arguments(&self, sites: &[Site]) -> Result<()> {
        for (position, argument) in self.spec.arguments.iter().enumerate() {
            let lack_of =
                |site: &'_ Site| site.omitted.iter().position(|omission| omission.position == position);
            if matches!(argument.expression, Expression::Parameters | Expression::Variables)
                || !sites.iter().all(|site| lack_of(site).is_some())
            {
                continue;
            }
            // The site that came nearest to having it has the most to say.
            let lacks = sites.iter().filter_map(|site| Some((site, &site.omitted[lack_of(site)?])));
            let rank = |(_, omission): &(&Site, &Omission)| match omission.reason {
                Unavailable::NoDebugInfo | Unavailable::NoSuchVariable { .. } => 2,
                Unavailable::OptimizedOut => 1,
                _ => 0,
            };
            let Some((site, omission)) = lacks.min_by_key(rank) else { continue };
            return Err(Error::Argument {
                expression: argument.text.clone(),
                scope: if rank(&(site, omission)) == 2 { "in this function" } else { "at this address" },
                reason: omission.reason.clone(),
                hint: self.target.availability_hint(&site.spot, &omission.reason)?,
                span: omission.span.clone().unwrap_or(argument.span.clone()),
            });
        }
        Ok(())
    }
}

impl Target<'_> {
    fn holder_name(&self, address: Address) -> Result<CompactString> {
        Ok(self
            .holder(address)?
            .map_or_else(|| format_compact!("abs_{:x}", address.0), |(name, _)| name.into()))
    }

    /// For a variable that is not live at `spot`, `; it is available at …`, and otherwise nothing.
    pub fn availability_hint(&self, spot: &Spot, reason: &Unavailable) -> Result<String> {
        let (Unavailable::NotLiveHere { nearest: Some(nearest) }, Some(scope)) =
            (reason, &spot.candidate.scope)
        else {
            return Ok(String::new());
        };
        let line = self
            .line_in(&scope.instance, *nearest)?
            .map(|(file, line)| Result::Ok(format!(" ({}:{line})", self.file(file)?.path)));
        Ok(format!("; it is available at {}{}", self.label(*nearest)?, line.transpose()?.unwrap_or_default()))
    }
}
