//! What a subject comes to on one build, before it is compared with any other.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;

use super::finding::{Detail, Finding, Places, Status};
use super::prototypes::ValueType;
use crate::error::Result;
use crate::site::Site;
use crate::target::Target;

/// How many of the functions that hold inlined copies are named.
const CALLERS: usize = 8;

/// It holds nothing of the index, so it can leave the thread that made it.
#[derive(Default)]
pub(super) struct Observation {
    pub(super) findings: Vec<Finding>,
    pub(super) is_skipped: bool,
    /// Whether the function exists, in any form.
    pub(super) has_function: bool,
    pub(super) sites: usize,
    pub(super) module: Option<String>,
    /// The functions that it probes, each with the types of its values by their expressions.
    pub(super) functions: BTreeMap<CompactString, BTreeMap<CompactString, ValueType>>,
}

impl Observation {
    pub(super) fn failure(detail: Detail) -> Self {
        Self { findings: vec![Finding::new(Status::Fails, detail)], ..Self::default() }
    }

    pub(super) fn status(&self) -> Status {
        let worst = self.findings.iter().map(|finding| finding.status).max();
        if self.is_skipped { Status::Skipped } else { worst.unwrap_or(Status::Ok) }
    }

    /// The one function whose absence fails the subject.
    pub(super) fn gone_function(&self) -> Option<&str> {
        match &self.findings[..] {
            [Finding { status: Status::Fails, detail: Detail::Gone { function, .. }, .. }] => Some(function),
            _ => None,
        }
    }

    /// Completes the finding of [`Self::gone_function`].
    pub(super) fn add_likely_names(&mut self, names: Vec<String>, places: Places) {
        if let Some(Finding { detail: Detail::Gone { likely, .. }, attach_to, .. }) =
            self.findings.first_mut()
        {
            *likely = names;
            if attach_to.points.is_empty() {
                *attach_to = places;
            }
        }
    }
}

/// What `copies`, which are sites in inlined copies of `function`, amount to.
pub(super) fn inlining<'s>(
    function: &str,
    has_body: bool,
    copies: impl Iterator<Item = (&'s Target<'s>, &'s Site)>,
) -> Result<Option<Detail>> {
    let (mut instances, mut callers) = (BTreeSet::new(), Vec::new());
    for (target, site) in copies {
        if instances.insert(site.key().instance)
            && callers.len() < CALLERS
            && let Some((caller, _)) = target.holder(site.address())?
            && !callers.contains(&caller)
        {
            callers.push(caller);
        }
    }
    let (function, copies) = (function.into(), instances.len());
    Ok(match copies {
        0 => None,
        _ if has_body => Some(Detail::PartlyInlined { function, copies, callers }),
        _ => Some(Detail::Inlined { function, copies, callers }),
    })
}

/// The symbol of the body that `site` is in, if that is a clone's, such as `foo.isra.0`.
pub(super) fn clone_symbol(target: &Target<'_>, site: &Site) -> Result<Option<String>> {
    let Some(scope) = site.scope.as_ref().filter(|_| !site.is_inlined()) else { return Ok(None) };
    let symbols = target.holders(scope.instance.address)?;
    // The names of Go have dots of their own.
    let has_suffix =
        |name: &str| name.matches('.').count() > scope.declaration.qualified_name().matches('.').count();
    Ok(symbols
        .first()
        .filter(|_| symbols.iter().all(|symbol| has_suffix(&symbol.name)))
        .map(|symbol| symbol.name.clone()))
}
