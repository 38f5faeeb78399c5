//! Answering all the specs of a run, or none, and telling the user what the answers lack.

mod answer;
pub mod omissions;
mod shared_code;

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, bail};
use probedex_live::builds;
use probedex_query::{Clause, Error, KeptSite, Options, Probe, Request, Spec, Target};

pub use self::answer::{Answer, definitions};
use crate::args::{SpecArg, TargetArg};
use crate::errors;
use crate::inputs::Inputs;
use crate::output::{overwrite, terminal};

/// Resolves `specs`, and reports on stderr what they leave out. With `strict`, that fails the run.
pub fn resolve<'a>(
    inputs: &'a Inputs<'_>,
    specs: &'a [SpecArg],
    request: &mut Request,
    strict: bool,
) -> Result<Vec<Answer<'a>>> {
    let mut answers = resolve_each(inputs, specs, |target, spec, is_shown| {
        if !is_shown {
            request.stop_suggesting();
        }
        request.resolve(target, spec)
    })?;
    if !probedex_query::share_max_active(answers.iter_mut().map(|answer| &mut answer.probe)) {
        terminal::warn(
            "to spare the kernel's memory, so many return probes keep its default number of calls to follow at once, and a busy machine can lose returns",
        );
    }
    let has_omissions = omissions::report(&answers)?;
    omissions::report_fillers(&answers);
    omissions::report_conditions(&answers);
    check_strictly(answers, has_omissions, strict)
}

/// Like [`resolve`], for a bpftrace program that runs `action` at each site.
pub fn resolve_for_bpftrace<'a>(
    inputs: &'a Inputs<'_>,
    specs: &'a [SpecArg],
    mut options: Options,
    action: Option<&str>,
    strict: bool,
) -> Result<Vec<Answer<'a, Clause>>> {
    let answers = resolve_each(inputs, specs, |target, spec, is_shown| {
        options.suggestions &= is_shown;
        probedex_query::resolve_for_bpftrace(target, spec, &options, action)
    })?;
    let has_omissions = omissions::report(&answers)?;
    check_strictly(answers, has_omissions, strict)
}

/// Reports the sites whose code other functions share. With `strict`, those and omissions fail the run.
fn check_strictly<S: KeptSite>(
    answers: Vec<Answer<'_, S>>,
    has_omissions: bool,
    strict: bool,
) -> Result<Vec<Answer<'_, S>>> {
    let shares_code = shared_code::report(&answers)?;
    if strict && has_omissions {
        return Err(omissions::refused_by_strict());
    }
    if strict && shares_code {
        bail!("a probe would count the calls of another function, and --strict allows none to");
    }
    Ok(answers)
}

/// A spec that has no site left is only a warning, as long as another spec has one. Any other failure
/// fails the run, once every spec has been tried.
/// The last argument of `resolve` says whether its error would be shown.
fn resolve_each<'a, S: KeptSite>(
    inputs: &'a Inputs<'_>,
    specs: &'a [SpecArg],
    mut resolve: impl FnMut(&Target<'_>, &Spec, bool) -> Result<Probe<S>, Error>,
) -> Result<Vec<Answer<'a, S>>> {
    // The specs of one target share it, since it caches what it has read.
    let mut targets = BTreeMap::<&TargetArg, Rc<Target<'_>>>::new();
    let (mut answers, mut failures, mut without_sites) = (Vec::new(), Vec::new(), Vec::new());
    for SpecArg { text, spec, target: arg } in specs {
        let target = match targets.get(arg) {
            Some(known) => known.clone(),
            None => targets.entry(arg).or_insert(Rc::new(open_target(inputs, arg)?)).clone(),
        };
        match resolve(&target, spec, failures.len() < errors::MAX_ERRORS_SHOWN && !terminal::is_quiet()) {
            Ok(probe) => {
                overwrite::check_searched_sources(&target, spec, probe.sites.iter().map(KeptSite::site))?;
                answers.push(Answer { spec, target, probe });
            }
            Err(error @ Error::Index(_)) => return Err(error.into()),
            Err(error) => {
                if let Error::NoSiteLeft { skipped, .. } = &error {
                    answers.push(Answer { spec, target, probe: Probe::without_sites(skipped.clone()) });
                    without_sites.push(text.point_at(error, spec.place_text()));
                } else {
                    failures.push(text.point_at(error, spec.place_text()));
                }
            }
        }
    }
    errors::all_of(failures)?;
    if without_sites.len() == specs.len() {
        errors::all_of(without_sites)?;
    } else {
        for error in &without_sites {
            terminal::warn(format_args!("left out: {error}"));
        }
    }
    Ok(answers)
}

/// Fails if the target is the index of a program that has been rebuilt since.
fn open_target<'a>(inputs: &'a Inputs<'_>, arg: &TargetArg) -> Result<Target<'a>> {
    let target = inputs.target(arg)?;
    if let Some(path) = inputs.recorded_path(arg, &target) {
        builds::check_not_rebuilt(&target, &path)?;
    }
    Ok(target)
}
