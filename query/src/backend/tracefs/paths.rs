//! The probes that show the path of each call of a function: some for each segment, and those of its returns.

use std::collections::BTreeSet;

use probedex_schema::{Address, AddressRange, ImageKind, Point};

use super::definition::Argument;
use super::failures::{check_arguments, no_site_left};
use super::max_active::share_max_active;
use super::probe::{Probe, ProbedSite};
use super::request::lower;
use super::setup::Setup;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::paths::{
    Followed, FunctionMap, LineList, PathLine, Survey, UnreadSource, functions_to_follow, survey,
};
use crate::plan::Plan;
use crate::reason::SiteReason;
use crate::site::{Scope, Site, Skipped};
use crate::sites::{Finder, ProbeRules, entry_of, find_sites};
use crate::spec::{Pairing, PlaceSpec, Position, Spec, SyntaxError};
use crate::target::Target;

/// The bytes of x86's `endbr64`. The kernel moves a probe on one to the instruction after it.
const LANDING_PAD: u64 = 4;

/// The function whose calls to follow, and what else to record of each.
#[derive(Clone, Debug)]
pub struct PathQuestion {
    /// A spec of the returns, whose only argument is the condition.
    returns: Spec,
    /// How many levels of callees to follow.
    pub depth: u32,
}

impl PathQuestion {
    /// `spec` has to name a function and nothing else.
    pub fn new(spec: &Spec) -> std::result::Result<Self, SyntaxError> {
        if let Some(span) = spec.first_argument() {
            return Err(SyntaxError::new(span, "a path shows all the variables; name only the function"));
        } else if !matches!(spec.place, PlaceSpec::Function(_, Position::Entry)) {
            return Err(SyntaxError::new(
                spec.place_span.clone(),
                "a path is that of a whole call; name a function",
            ));
        }
        let mut returns = spec.clone();
        returns.time_calls()?;
        returns.pairing = Pairing::AsNeeded;
        Ok(Self { returns, depth: 0 })
    }

    /// Adds a C condition. One that has `$retval` is read as the call returns, and any other as it begins.
    pub fn set_condition(&mut self, text: &str) -> std::result::Result<(), SyntaxError> {
        self.returns.add_argument(text)?;
        if !self.returns.reads_return_value() {
            self.returns.pairing = Pairing::ValuesAtEntry;
        }
        Ok(())
    }

    /// The function and the condition, in which the spans of errors lie.
    pub fn text(&self) -> &str {
        self.returns.text()
    }

    /// Whether it has a condition.
    pub fn has_condition(&self) -> bool {
        !self.returns.arguments.is_empty()
    }
}

/// What a hit of one of a path's probes shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checkpoint {
    /// This segment of the function runs. The probe's values are variables.
    Segment(usize),
    /// The function returns. The probe's value, if it has one, is the result.
    Return,
}

/// One probe of a path.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PathProbe {
    /// The position of its function's map.
    pub function: usize,
    /// What a hit shows.
    pub checkpoint: Checkpoint,
    /// The position among its spec's arguments of the stack pointer.
    pub stack_pointer: usize,
    /// That of the condition.
    pub condition: Option<usize>,
}

/// The answer to a [`PathQuestion`].
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct PathProbes {
    /// The definitions. Its `skipped` are the copies of the function whose calls are not followed.
    pub probe: Probe,
    /// One for each of those sites.
    pub roles: Vec<PathProbe>,
    /// The functions that are followed.
    pub maps: Vec<FunctionMap>,
    /// All the lines that the maps name.
    pub lines: Vec<PathLine>,
    /// The positions of those that can run without a sign of it.
    pub inexact_lines: BTreeSet<usize>,
    /// The files whose lines have no text.
    pub unread_sources: Vec<UnreadSource>,
}

/// Finds the probes for `question`. `options` have to be for a reader that [computes](Options::computes).
pub fn resolve_path(target: &Target<'_>, question: &PathQuestion, options: &Options) -> Result<PathProbes> {
    if options.fprobes {
        return Err(Error::Unsupported("a path needs probes inside the function, which fprobes cannot be"));
    }
    let specs = Specs::new(question).map_err(|_| Error::Unsupported("the condition is too long"))?;
    let setup = Setup::new(target, &specs.bare, options)?;
    let (finder, mut found) = (Finder::new(target, &setup.rules), PathProbes::default());
    let roots = roots(finder, &question.returns, options, &mut found.probe.skipped)?;
    if !target.index.has_calls()? {
        return Err(Error::NoCallGraph { is_old: target.has_old_index() });
    }
    let functions = functions_to_follow(finder, roots, question.depth, options.max_sites)?;
    let mut lines = LineList::default();
    for (function, survey) in functions.iter().zip(survey(finder, &functions, &mut lines)?) {
        Placer { finder, options, specs: &specs, function, found: &mut found }.place(survey)?;
    }
    let (sites, limit) = (found.probe.sites.len(), options.max_sites);
    if sites > limit {
        return Err(Error::TooManySites { sites, limit });
    }
    share_max_active([&mut found.probe]);
    (found.lines, found.unread_sources) = lines.read(target)?;
    Ok(found)
}

/// The bodies that `spec` names, and whose calls can be followed.
fn roots(
    finder: Finder<'_>,
    spec: &Spec,
    options: &Options,
    skipped: &mut Vec<Skipped>,
) -> Result<Vec<Scope>> {
    let mut roots = Vec::new();
    for site in find_sites(finder, spec, options)? {
        if site.is_in_go() {
            return Err(Error::Unsupported("a path cannot follow Go's calls, which move between threads"));
        }
        let has_lines = |scope: &Scope| scope.instance.body.is_some() && scope.declaration.file.is_some();
        match (site.obstacle, site.scope.clone().filter(has_lines)) {
            _ if site.is_inlined() => skipped.push(Skipped { site, reason: SiteReason::Inlined }),
            (Some(reason), _) => skipped.push(Skipped { site, reason }),
            (None, Some(scope)) => roots.push(scope),
            (None, None) if roots.is_empty() => return Err(Error::NoLines(spec.place_text().into())),
            (None, None) => {}
        }
    }
    // Functions that a linker has folded together have one path.
    roots.sort_by_key(|scope| scope.instance.address);
    roots.dedup_by_key(|scope| scope.instance.address);
    if roots.is_empty() { Err(no_site_left(spec, std::mem::take(skipped))) } else { Ok(roots) }
}

/// What the probes record. Their sites are given, so the places in these specs only say what kind they are.
struct Specs<'q> {
    question: &'q PathQuestion,
    bare: Spec,
    variables: Spec,
    root_returns: Spec,
    callee_returns: Spec,
}

impl<'q> Specs<'q> {
    fn new(question: &'q PathQuestion) -> std::result::Result<Self, SyntaxError> {
        let with_result = |mut spec: Spec| {
            spec.add_argument("$retval")?;
            spec.add_argument("__sp=$stack").map(|_| spec)
        };
        Ok(Self {
            question,
            bare: Spec::parse("path+0 __sp=$stack")?,
            variables: Spec::parse("path+0 __sp=$stack $vars")?,
            root_returns: with_result(question.returns.clone())?,
            callee_returns: with_result(Spec::parse("path%return")?)?,
        })
    }
}

/// Adds the probes of one function.
struct Placer<'p> {
    finder: Finder<'p>,
    options: &'p Options,
    specs: &'p Specs<'p>,
    function: &'p Followed,
    found: &'p mut PathProbes,
}

impl Placer<'_> {
    fn place(mut self, Survey { mut map, code, inexact_lines }: Survey) -> Result<()> {
        let (specs, scope) = (self.specs, &self.function.scope);
        let entry = Site { obstacle: None, ..entry_of(self.finder, scope.clone()) };
        let taken = self.add_returns(entry.clone(), map.is_root)?;
        for (number, (segment, code)) in map.segments.iter_mut().zip(code).enumerate() {
            let is_entry = number == map.entry;
            let address =
                if is_entry { Some(code.range.start) } else { self.free_instruction(code.range, &taken)? };
            let Some(address) = address else { continue };
            let first = self.found.probe.sites.len();
            if is_entry && address == entry.point.address {
                map.opening.reading = self.add(&specs.variables, entry.clone(), number, first)?;
            }
            for (start, site) in segment.starts.iter_mut().zip(code.sites) {
                if address == code.range.start {
                    start.reading =
                        self.add(&specs.variables, Site { obstacle: None, ..site }, number, first)?;
                }
            }
            // Before Linux 6.8, the kernel silently drops a record whose strings are too long. Anywhere but in
            // a loop, the next hit would show that one is missing.
            let may_be_dropped = |probed: &ProbedSite| {
                code.may_repeat && probed.definition.arguments.iter().any(Argument::may_be_long)
            };
            if self.found.probe.sites[first..].iter().all(may_be_dropped) {
                self.add(
                    &specs.bare,
                    Site::at(Point::first(address), Some(scope.clone()), None),
                    number,
                    first,
                )?;
            }
            segment.is_watched = self.found.probe.sites.len() > first;
        }
        self.found.inexact_lines.extend(inexact_lines);
        self.found.maps.push(map);
        Ok(())
    }

    fn lower(&self, spec: &Spec, site: Site) -> Result<Probe> {
        let setup = Setup::new(self.finder.target, spec, self.options)?;
        lower(&setup, Plan::of_sites(self.finder.target, spec, vec![site], &setup.rules))
    }

    fn push(
        &mut self,
        mut probed: ProbedSite,
        checkpoint: Checkpoint,
        stack_pointer: usize,
        condition: Option<usize>,
    ) {
        probed.definition.event = self.function.scope.declaration.name.as_str().into();
        self.found.probe.sites.push(probed);
        self.found.roles.push(PathProbe {
            function: self.found.maps.len(),
            checkpoint,
            stack_pointer,
            condition,
        });
    }

    /// Returns the instructions that now have a probe. They get no other, since the kernel runs the probes of one
    /// address in no fixed order.
    fn add_returns(&mut self, entry: Site, is_root: bool) -> Result<Vec<Address>> {
        let spec = if is_root { &self.specs.root_returns } else { &self.specs.callee_returns };
        let (returns, asked) = (self.lower(spec, entry)?, &self.specs.question.returns);
        let condition = (is_root && self.specs.question.has_condition()).then_some(0);
        if condition.is_some() {
            if returns.sites.is_empty() {
                return Err(no_site_left(asked, returns.skipped));
            }
            check_arguments(self.finder.target, asked, &returns.sites, self.options.suggestions)?;
        }
        let on_instructions = returns.sites.iter().filter(|probed| probed.site.is_on_return_instruction());
        let taken = on_instructions.map(|probed| probed.site.address()).collect();
        for probed in returns.sites {
            self.push(probed, Checkpoint::Return, spec.arguments.len() - 1, condition);
        }
        Ok(taken)
    }

    /// The first instruction in `range` that takes a probe.
    fn free_instruction(&self, range: AddressRange, taken: &[Address]) -> Result<Option<Address>> {
        let target = self.finder.target;
        let Some(code) = target.code_at(range.start)? else { return Ok(None) };
        let is_x86_kernel = target.kind() != ImageKind::Program && target.arch().instruction_alignment == 1;
        let after_pad = is_x86_kernel.then_some(self.function.scope.instance.address.plus(LANDING_PAD));
        for address in (range.start.0..range.end.0).map(Address) {
            if code.starts_instruction(address)
                && !taken.contains(&address)
                && Some(address) != after_pad
                && ProbeRules::refusal_at(self.finder.rules, address)?.is_none()
            {
                return Ok(Some(address));
            }
        }
        Ok(None)
    }

    /// The position of the probe for `site`. Lines at one address share one if they record the same, and the
    /// probes of that address start at `first`.
    fn add(&mut self, spec: &Spec, site: Site, segment: usize, first: usize) -> Result<Option<usize>> {
        let Some(probed) = self.lower(spec, site)?.sites.pop() else { return Ok(None) };
        let is_same = |other: &ProbedSite| {
            other.definition.arguments == probed.definition.arguments && other.values == probed.values
        };
        let count = self.found.probe.sites.len();
        let same = self.found.probe.sites[first..].iter().position(is_same);
        if same.is_none() {
            self.push(probed, Checkpoint::Segment(segment), 0, None);
        }
        Ok(Some(same.map_or(count, |same| first + same)))
    }
}
