//! Answering all the specs of a run, or none.

use std::rc::Rc;

use anyhow::{Result, bail};
use probedex_query::{Error, Probe, Request, Target};

use super::orders::Order;
use super::{omissions, shared_code};
use crate::inputs::{Choice, Inputs};
use crate::{failure, overwrite, rebuilt};

pub struct Answer<'a> {
    pub order: &'a Order,
    pub target: Rc<Target<'a>>,
    /// It has no sites if the kernel would refuse them all.
    pub probe: Probe,
}

/// Resolves `orders` and reports what they leave out. A spec whose every site the kernel would refuse
/// is an omission, as long as another spec has one. Any other failure fails the run.
pub fn resolve<'a>(
    inputs: &'a Inputs<'_>,
    orders: &'a [Order],
    request: &mut Request,
    strict: bool,
) -> Result<Vec<Answer<'a>>> {
    let mut targets: Vec<(&Choice, Rc<Target<'_>>)> = Vec::new();
    let (mut answers, mut errors, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
    for order in orders {
        let target = match targets.iter().find(|(choice, _)| **choice == order.choice) {
            Some((_, known)) => known.clone(),
            None => {
                let target = inputs.target(&order.choice)?;
                if let Some(path) = inputs.recorded_path(&order.choice, &target) {
                    rebuilt::check(&target, &path)?;
                }
                targets.push((&order.choice, Rc::new(target)));
                targets[targets.len() - 1].1.clone()
            }
        };
        match request.resolve(&target, &order.spec) {
            Ok(probe) => {
                let spots = probe.sites.iter().map(|site| &site.spot);
                overwrite::check_searched_sources(&target, &order.spec, spots)?;
                answers.push(Answer { order, target, probe });
            }
            Err(error @ Error::Index(_)) => return Err(error.into()),
            Err(error) => {
                let list = match &error {
                    Error::NoSiteLeft { probe, .. } => {
                        answers.push(Answer { order, target, probe: Probe::clone(probe) });
                        &mut refusals
                    }
                    _ => &mut errors,
                };
                list.push(order.typed.blame(error, order.spec.place_text()));
            }
        }
    }
    failure::all_of(errors)?;
    if refusals.len() == orders.len() {
        failure::all_of(refusals)?;
    } else {
        refusals.iter().for_each(|refusal| crate::terminal::warn(format_args!("left out: {refusal}")));
    }
    if !probedex_query::share_max_active(answers.iter_mut().map(|answer| &mut answer.probe)) {
        crate::terminal::warn(
            "to spare the kernel's memory, so many return probes keep its default number of calls to follow at once, and a busy machine can lose returns",
        );
    }
    let (has_omissions, shares_code) = (omissions::report(&answers)?, shared_code::report(&answers)?);
    if strict && has_omissions {
        bail!("something is left out, and --strict allows nothing to be");
    }
    if strict && shares_code {
        bail!("a probe would count the calls of another function, and --strict allows none to");
    }
    Ok(answers)
}
