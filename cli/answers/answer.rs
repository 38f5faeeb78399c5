//! What one spec has come to.

use std::rc::Rc;

use probedex_query::{Definition, Probe, ProbedSite, Spec, Target};

/// `S` is what the back end makes of a site.
pub struct Answer<'a, S = ProbedSite> {
    pub spec: &'a Spec,
    pub target: Rc<Target<'a>>,
    /// It has no sites if the kernel would refuse them all.
    pub probe: Probe<S>,
}

/// Every line that `answers` have for the kernel.
pub fn definitions<'a>(answers: &'a [Answer<'_>]) -> impl Iterator<Item = &'a Definition> {
    answers.iter().flat_map(|answer| &answer.probe.sites).map(|site| &site.definition)
}
