//! What an attach point of bpftrace or BCC comes to on one kernel.
//!
//! Those tracers know a function only by its symbol. So an attach point fails where the compiler has left no
//! symbol of that name, and misses every call that goes to an inlined copy or to a clone.

use std::collections::BTreeSet;
use std::rc::Rc;

use compact_str::format_compact;
use probedex_schema::{Declaration, NameClues, ObjectId, Refusal, Symbol, SymbolKind};

use super::finding::{Detail, Finding, Places, Status};
use super::objects::Objects;
use super::observation::{Observation, clone_symbol, inlining};
use super::prototypes::Prototype;
use super::script::{AttachKind, AttachPoint, Name, Read};
use super::specs::misses_calls;
use super::syscalls;
use crate::backend::tracefs::{TracefsRules, kernel_return_obstacle};
use crate::error::Result;
use crate::options::Options;
use crate::reason::SiteReason;
use crate::site::{Scope, Site};
use crate::sites::{Finder, ProbeRules, calls_of, entry_of, needs_dwarf, site_at_symbol};
use crate::target::Target;

/// Linux 6.6, and the stable kernels of its time, began to refuse a kprobe on a name that several symbols
/// have. They count those with this callback, which is never inlined, so that kallsyms has it too. Earlier
/// kernels take the first symbol.
const COUNTS_NAMESAKES: &str = "count_symbols";

/// The entry of a body or an inlined copy, in whichever object has it.
type Entry<'a> = (Rc<Target<'a>>, Site);

/// The search for one attach point on one kernel.
struct Search<'s, 'a> {
    objects: &'s Objects<'a>,
    point: &'s AttachPoint,
}

pub(super) fn observe_attach_point(objects: &Objects<'_>, point: &AttachPoint) -> Result<Observation> {
    let search = Search { objects, point };
    for condition in &point.conditions {
        if search.has_symbol(&condition.name)? != condition.exists {
            return Ok(Observation { is_skipped: true, ..Observation::default() });
        }
    }
    let mut seen = search.observe(&point.name)?;
    for fallback in &point.fallbacks {
        if seen.status() == Status::Fails && search.observe(fallback)?.status() != Status::Fails {
            seen.is_skipped = true;
            seen.findings.iter_mut().for_each(|finding| finding.status = Status::Skipped);
        }
    }
    Ok(seen)
}

/// What `point` can attach to, to see the calls of the function `name`.
pub(super) fn places_for(objects: &Objects<'_>, point: &AttachPoint, name: &str) -> Result<Places> {
    Search { objects, point }.places_of(name)
}

impl<'a> Search<'_, 'a> {
    fn is_in_module(&self, object: ObjectId) -> Result<bool> {
        let Some(wanted) = &self.point.module else { return Ok(true) };
        Ok(wanted.matches(self.objects.module_name(object)?.as_deref().unwrap_or("vmlinux")))
    }

    /// The symbols of code that are called `name`, in the first object that has any.
    fn symbols(&self, name: &str) -> Result<Vec<Symbol>> {
        let mut found = Vec::<Symbol>::new();
        for symbol in self.objects.index.symbols_named(name)? {
            if matches!(symbol.kind, SymbolKind::Function | SymbolKind::Label)
                && self.is_in_module(symbol.object)?
            {
                found.push(symbol);
            }
        }
        let first = found.iter().map(|symbol| symbol.object).min();
        found.retain(|symbol| Some(symbol.object) == first);
        Ok(found)
    }

    fn declarations(&self, name: &str) -> Result<Vec<Declaration>> {
        let mut found = Vec::new();
        for declaration in self.objects.index.declarations_named(name)? {
            if self.is_in_module(declaration.object)? {
                found.push(declaration);
            }
        }
        Ok(found)
    }

    /// The names of functions and symbols that `name` stands for. They need not exist.
    fn names(&self, name: &Name) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        match name {
            Name::Symbol(symbol) => drop(names.insert(symbol.clone())),
            Name::Syscall(call) => names.extend(syscalls::symbol_of(self.objects, call)?),
            Name::Glob(..) | Name::Regex(..) => {
                let clues = if let Name::Glob(glob, _) = name { glob.clues() } else { NameClues::default() };
                for object in self.objects.index.objects()? {
                    self.objects.index.each_function_name(object.id, clues, |known, _| {
                        if name.matches(known) {
                            names.insert(known.to_owned());
                        }
                    })?;
                }
            }
        }
        Ok(names)
    }

    fn has_symbol(&self, name: &Name) -> Result<bool> {
        for name in self.names(name)? {
            if !self.symbols(&name)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A pattern attaches to whatever it can, and so fails only if that is nothing.
    fn observe(&self, name: &Name) -> Result<Observation> {
        let mut all = Observation::default();
        for name in self.names(name)? {
            let one = self.observe_name(&name)?;
            if all.sites == 0 {
                all.module = one.module;
            }
            (all.sites, all.has_function) = (all.sites + one.sites, all.has_function || one.has_function);
            all.functions.extend(one.functions);
            all.findings.extend(one.findings);
        }
        if name.is_pattern() {
            // A function and its clone both match, and have the same findings.
            all.findings.dedup_by(|a, b| {
                (a.detail.label(), a.detail.function()) == (b.detail.label(), b.detail.function())
            });
            all.findings.retain(|finding| match &finding.detail {
                Detail::Gone { .. } => false,
                Detail::Refused { reason, .. } => all.sites == 0 || misses_calls(*reason),
                Detail::Clone { symbols, .. } => !symbols.iter().all(|symbol| name.matches(symbol)),
                _ => true,
            });
            if all.sites > 0 {
                all.findings
                    .iter_mut()
                    .for_each(|finding| finding.status = finding.status.min(Status::Misses));
                // What a pattern matches is expected to vary.
                (all.module, all.functions) = Default::default();
            }
        }
        if all.sites == 0 && all.findings.is_empty() {
            return Ok(Observation::failure(self.objects.gone(name.text())));
        }
        Ok(all)
    }

    fn observe_name(&self, name: &str) -> Result<Observation> {
        let symbols = self.symbols(name)?;
        let Some((symbol, address)) = symbols.first().and_then(|first| Some((first, first.address?))) else {
            return self.without_symbol(name);
        };
        let target = self.objects.target_of(symbol.object)?;
        if self.point.offset > 0
            && let Some(error) = needs_dwarf(&target, "places inside a function")
        {
            return Ok(Observation::failure(Detail::Unanswered(error.into())));
        }
        let rules = TracefsRules::new(&target, &Options::default());
        let site = site_at_symbol(Finder::new(&target, &rules), symbol, address, true)?;
        let mut seen = Observation {
            has_function: true,
            module: self.objects.module_name(symbol.object)?,
            ..Observation::default()
        };
        if let Some(reason) = self.obstacle(&target, &rules, &site, name)? {
            let detail = Detail::Refused { function: name.into(), sites: 1, reason };
            let attach_to = if self.point.offset == 0 { self.places_of(name)? } else { Places::default() };
            seen.findings.push(Finding { status: Status::Fails, detail, attach_to });
            return Ok(seen);
        }
        if symbols.len() > 1 {
            let is_refused = self.point.kind.is_kprobe()
                && !self.objects.index.symbols_named(COUNTS_NAMESAKES)?.is_empty();
            let status = if is_refused { Status::Fails } else { Status::Misses };
            seen.findings.push(Finding::new(
                status,
                Detail::Ambiguous { function: name.into(), symbols: symbols.len() },
            ));
            if is_refused {
                return Ok(seen);
            }
        }
        seen.sites = 1;
        seen.functions.insert(name.into(), Default::default());
        // A symbol that is another name for some function, as a system call's can be, stands for itself alone.
        let is_own = |scope: &&Scope| name.split('.').next() == Some(&scope.declaration.name);
        if let Some(Scope { declaration, .. }) = site.scope.as_ref().filter(is_own) {
            // Each module has a declaration of its own for a function from a header.
            let mut same = self.objects.index.declarations_named(&declaration.name)?;
            same.retain(|other| (other.file, other.line) == (declaration.file, declaration.line));
            let mut others = self.entries(&same)?;
            others.retain(|(_, other)| other.is_inlined() || other.point.address != address);
            seen.findings.extend(self.bypasses(&declaration.name, true, others)?);
            self.add_values(&target, declaration, name, &mut seen)?;
        }
        Ok(seen)
    }

    /// The failure of a point that names a module, if its symbol is in another or is built into the kernel.
    fn in_another_module(&self, name: &str) -> Result<Option<Observation>> {
        let (Some(Name::Symbol(wanted)), false) = (&self.point.module, self.point.name.is_pattern()) else {
            return Ok(None);
        };
        let anywhere = AttachPoint { module: None, ..self.point.clone() };
        let symbols = Search { objects: self.objects, point: &anywhere }.symbols(name)?;
        let Some(symbol) = symbols.first() else { return Ok(None) };
        let was = (wanted != "vmlinux").then(|| wanted.clone());
        let now = self.objects.module_name(symbol.object)?;
        let mut moved = Observation::failure(Detail::Moved { was, now });
        moved.findings[0].attach_to.points.push(anywhere.to_string());
        Ok(Some(moved))
    }

    fn without_symbol(&self, name: &str) -> Result<Observation> {
        if let Some(moved) = self.in_another_module(name)? {
            return Ok(moved);
        }
        // A clone's number and kind change from build to build, so this looks at the function itself.
        let function = name.split('.').next().unwrap_or(name);
        let declarations = self.declarations(function)?;
        let entries = self.entries(&declarations)?;
        if entries.is_empty() && !declarations.is_empty() {
            let reason = SiteReason::Refused(Refusal::InitText);
            return Ok(Observation::failure(Detail::Refused { function: name.into(), sites: 1, reason }));
        } else if function != name || entries.is_empty() {
            let mut gone = Observation::failure(self.objects.gone(name));
            gone.findings[0].attach_to = self.places(&entries)?;
            return Ok(gone);
        }
        let module = self.objects.module_name(entries[0].0.object.id)?;
        Ok(Observation {
            findings: self.bypasses(name, false, entries)?,
            has_function: true,
            module,
            ..Observation::default()
        })
    }

    /// Why the kernel refuses to attach at `site`, which is at the symbol `name`.
    fn obstacle(
        &self,
        target: &Target<'_>,
        rules: &TracefsRules<'_>,
        site: &Site,
        name: &str,
    ) -> Result<Option<SiteReason>> {
        let (address, kind) = (site.point.address, self.point.kind);
        let refusal = if self.point.offset > 0 {
            rules.refusal_at(address.plus(self.point.offset))?
        } else if let Some(SiteReason::Refused(refusal)) = site.obstacle {
            Some(refusal)
        } else {
            None
        };
        if !kind.is_kprobe() {
            // fentry takes any function that has an ftrace site, even one that kprobes are kept out of.
            let is_hooked = target.code_at(address)?.and_then(|code| code.has_ftrace_site);
            let refusal = match (refusal, is_hooked) {
                (Some(Refusal::InitText), _) | (_, None) => refusal,
                (_, Some(is_hooked)) => (!is_hooked).then_some(Refusal::Notrace),
            };
            return Ok(refusal.map(SiteReason::Refused));
        }
        match refusal {
            None if kind == AttachKind::Kretprobe => {
                Ok(kernel_return_obstacle(target, site, name)?.filter(|&reason| reason.loses_calls()))
            }
            _ => Ok(refusal.map(SiteReason::Refused)),
        }
    }

    /// Where the calls of the functions start that can come once the kernel has started.
    fn entries(&self, declarations: &[Declaration]) -> Result<Vec<Entry<'a>>> {
        let mut entries = Vec::new();
        for declaration in declarations {
            let target = self.objects.target_of(declaration.object)?;
            let (rules, shared) =
                (TracefsRules::new(&target, &Options::default()), target.declaration(declaration.id)?);
            for instance in target.index.instances_of(declaration, true)? {
                let scope = Scope { declaration: shared.clone(), instance: instance.into() };
                let site = entry_of(Finder::new(&target, &rules), scope);
                if site.obstacle.is_none_or(misses_calls) {
                    entries.push((target.clone(), site));
                }
            }
        }
        Ok(entries)
    }

    /// The findings about `entries`, at which calls of `function` start without passing the attach point.
    fn bypasses(&self, function: &str, is_attached: bool, entries: Vec<Entry<'a>>) -> Result<Vec<Finding>> {
        let status = if is_attached { Status::Misses } else { Status::Fails };
        let (copies, bodies): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(_, site)| site.is_inlined());
        let (has_body, mut findings) = (is_attached || !bodies.is_empty(), Vec::new());
        let (mut clones, mut symbols) = (Vec::new(), Vec::new());
        for (target, site) in bodies {
            // The script may have thought of it.
            let is_covered = |symbol: &String| {
                is_attached && self.point.fallbacks.iter().any(|other| other.matches(symbol))
            };
            if let Some(symbol) = clone_symbol(&target, &site)?.filter(|symbol| !is_covered(symbol)) {
                symbols.push(symbol);
                clones.push((target, site));
            }
        }
        symbols.sort_unstable();
        symbols.dedup();
        if !symbols.is_empty() {
            findings.push(Finding {
                status,
                detail: Detail::Clone { function: function.into(), symbols },
                attach_to: self.places(&clones)?,
            });
        }
        if let Some(detail) =
            inlining(function, has_body, copies.iter().map(|(target, site)| (&**target, site)))?
        {
            findings.push(Finding { status, detail, attach_to: self.places(&copies)? });
        }
        Ok(findings)
    }

    fn places_of(&self, function: &str) -> Result<Places> {
        self.places(&self.entries(&self.declarations(function)?)?)
    }

    /// The attach points that see `entries`. Only a kprobe can go inside a function or on a clone, and an inlined
    /// copy has no return of its own.
    fn places(&self, entries: &[Entry<'a>]) -> Result<Places> {
        let (kind, mut places, mut seen) = (self.point.kind, Places::default(), BTreeSet::new());
        for (target, entry) in entries {
            let rules = TracefsRules::new(target, &Options::default());
            // A body that takes no probe can still be seen from its calls, where the arguments are ready.
            let is_refused_body = entry.obstacle.is_some() && !entry.is_inlined();
            let sites = if is_refused_body && !kind.is_return() && target.index.has_calls()? {
                calls_of(Finder::new(target, &rules), entry)?
            } else {
                vec![entry.clone()]
            };
            for site in rules.avoid_obstacles(sites)? {
                let is_seen = site.obstacle.is_none() && !(kind.is_return() && site.is_inlined());
                let Some((symbol, start)) = target.holder(site.address())?.filter(|_| is_seen) else {
                    places.is_partial |= site.obstacle.is_none_or(misses_calls);
                    continue;
                };
                // A new kernel refuses a name that several functions have, and an old one takes the first of them.
                if self.symbols(&symbol)?.len() > 1 {
                    places.is_partial = true;
                    continue;
                }
                let point = match site.address().offset_from(start) {
                    0 if !symbol.contains('.') && site.is_function_start() => {
                        format!("{}:{symbol}", kind.label())
                    }
                    0 => format!("{}:{symbol}", kind.as_kprobe().label()),
                    offset => format!("kprobe:{symbol}+{offset}"),
                };
                if seen.insert(point.clone()) {
                    places.points.push(point);
                }
            }
        }
        Ok(places)
    }

    /// Adds the types of the values that the script reads. It reads them by position, so nothing but a change
    /// of type shows that it now gets another one.
    fn add_values(
        &self,
        target: &Target<'_>,
        declaration: &Declaration,
        name: &str,
        seen: &mut Observation,
    ) -> Result<()> {
        // A function that is known from its symbol alone has no prototype.
        if self.point.reads.is_empty()
            || declaration.file.is_none() && target.variables(declaration)?.is_empty()
        {
            return Ok(());
        }
        let Prototype { parameters, result } = Prototype::of(target, declaration)?;
        let values = seen.functions.entry(name.into()).or_default();
        for read in &self.point.reads {
            let (expression, found) = match read {
                Read::Position(position) => {
                    (format_compact!("arg{position}"), parameters.get(*position).map(|(_, found)| found))
                }
                Read::Named(wanted) => {
                    let found = parameters.iter().find(|(name, _)| name == wanted).map(|(_, found)| found);
                    (format_compact!("args.{wanted}"), found)
                }
                Read::Result => ("retval".into(), Some(&result)),
            };
            match (found, read) {
                (Some(found), _) => drop(values.insert(expression, found.clone())),
                // bpftrace refuses a script that names a parameter which does not exist.
                (None, Read::Named(_)) => {
                    let (function, expression) = (name.into(), expression.into());
                    let detail =
                        Detail::ArgumentLost { function, expression, sites: 1, of_sites: 1, reason: None };
                    seen.findings.push(Finding::new(Status::Fails, detail));
                }
                (None, _) => {}
            }
        }
        Ok(())
    }
}
