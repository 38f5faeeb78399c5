//! Keeping only the sites inside some functions, which are called the *hosts* here.

use std::sync::Arc;

use foldhash::HashSet;
use probedex_schema::{AddressRange, DeclarationId, InstanceId};

use super::functions::{names_matching, with_names};
use super::rules::Hosted;
use crate::error::{Error, Result};
use crate::languages::go::names::is_go_program;
use crate::reason::SiteReason;
use crate::site::Site;
use crate::spec::{FunctionSpec, Glob, Spec};
use crate::target::{Cache, Target, copies_in, glob_matches, inline_chain, innermost_at};

/// Reading a body with all that is inlined in it costs about as much as trying this many functions or sites.
const COST_OF_BODY: usize = 8;
/// So many bodies are read in no noticeable time.
const FEW_BODIES: usize = 4;

/// The bodies that have the code of the hosts, unless reading them would cost more than trying `candidates`
/// functions or sites one by one.
fn host_bodies(
    target: &Target<'_>,
    globs: &[Glob],
    candidates: usize,
) -> Result<Option<HashSet<InstanceId>>> {
    let (limit, mut bodies) = (FEW_BODIES.max(candidates / COST_OF_BODY), HashSet::default());
    if is_go_program(target)? {
        return Ok(None);
    }
    for glob in globs {
        let names = names_matching(target, glob, target.object.id)?;
        if names.len() > limit {
            return Ok(None);
        }
        let hosts = with_names(target, glob, names)?;
        for host in &hosts.declarations {
            if bodies.len() + host.bodies as usize + host.inlines as usize > limit {
                return Ok(None);
            }
            let instances = target.index.instances_of(host, true)?;
            bodies.extend(instances.iter().map(|instance| instance.body.unwrap_or(instance.id)));
        }
        for address in hosts.symbols.iter().filter_map(|symbol| symbol.address) {
            bodies.extend(target.functions_entered_at(address)?.iter().map(|function| function.id));
        }
    }
    Ok(Some(bodies))
}

/// All that the bodies of the hosts hold, if it is quicker to start from there than from what `function` matches.
/// `for_lines` adds the functions that are written on the same line as one of those, since they are analysed together.
pub(super) fn hosted(
    target: &Target<'_>,
    globs: &[Glob],
    function: &FunctionSpec,
    for_lines: bool,
) -> Result<Option<Hosted>> {
    let (is_glob, mut matching) = (function.name.as_literal().is_none(), Vec::new());
    if is_glob {
        matching = names_matching(target, &function.name, target.object.id)?;
    }
    let Some(bodies) = host_bodies(target, globs, matching.len())? else { return Ok(None) };
    let (mut hosted, mut names) = (Hosted::default(), HashSet::<String>::default());
    for &id in &bodies {
        let body = target.instance(id)?;
        for range in body.ranges().chain([AddressRange::sized(body.address, 1)]) {
            names.extend(target.index.symbol_names_in(range)?);
        }
        for instance in copies_in(target.index, &body)?.into_iter().map(Arc::new).chain([body]) {
            hosted.instances.entry(instance.declaration).or_default().insert(instance.id, instance);
        }
    }
    for &id in hosted.instances.keys().filter(|_| is_glob) {
        let declaration = target.declaration(id)?;
        names.insert(declaration.qualified_name().into());
        if let Some(file) = declaration.file.filter(|_| for_lines) {
            let in_file = target.file_contents.declarations(file)?;
            let on_line = in_file.iter().filter(|other| other.line == declaration.line);
            names.extend(on_line.map(|other| other.qualified_name().into()));
        }
    }
    matching.retain(|(name, _)| names.contains(name));
    Ok(Some(Hosted { bodies, names: matching, ..hosted }))
}

/// Those of `sites` that are inside a function that one of `globs` matches. Having none is an error.
pub(super) fn keep_inside(
    target: &Target<'_>,
    sites: Vec<Site>,
    spec: &Spec,
    globs: &[Glob],
    hosted: Option<Hosted>,
) -> Result<Vec<Site>> {
    let bodies =
        hosted.map_or_else(|| host_bodies(target, globs, sites.len()), |hosted| Ok(Some(hosted.bodies)))?;
    let (hosts, mut kept) = (Hosts { target, globs, bodies, verdicts: Cache::default() }, Vec::new());
    for site in sites {
        if site.obstacle.is_some_and(SiteReason::is_of_unseen_calls) || hosts.hold(&site)? {
            kept.push(site);
        }
    }
    let is_empty = kept.iter().all(|site| site.obstacle.is_some_and(SiteReason::is_of_unseen_calls));
    if is_empty { Err(Error::NotInside(spec.place_text().into())) } else { Ok(kept) }
}

struct Hosts<'a> {
    target: &'a Target<'a>,
    globs: &'a [Glob],
    bodies: Option<HashSet<InstanceId>>,
    verdicts: Cache<DeclarationId, bool>,
}

impl Hosts<'_> {
    /// An inlined copy or a call is inside its callers. A body is inside no function but itself.
    fn hold(&self, site: &Site) -> Result<bool> {
        let target = self.target;
        let body = match site.call {
            Some(call) => target.code_at(call.address)?.and_then(|code| code.body),
            None => site.scope.as_ref().and_then(|scope| scope.instance.body),
        };
        if body.zip(self.bodies.as_ref()).is_some_and(|(body, bodies)| !bodies.contains(&body)) {
            return Ok(false);
        }
        let innermost = match site.call {
            Some(call) => innermost_at(target, call.address)?,
            None => site.scope.as_ref().map(|scope| scope.instance.clone()),
        };
        let Some(innermost) = innermost else { return Ok(false) };
        let is_own_copy = site.call.is_none() && innermost.is_inlined();
        for caller in inline_chain(target, &innermost)?.iter().skip(is_own_copy.into()) {
            if self.include(caller.declaration)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn include(&self, function: DeclarationId) -> Result<bool> {
        self.verdicts.get(function, || {
            let declaration = self.target.declaration(function)?;
            Result::Ok(self.globs.iter().any(|glob| glob_matches(glob, &declaration.qualified_name())))
        })
    }
}
