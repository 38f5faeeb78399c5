//! What the search for sites has to ask of a back end.

use probedex_schema::{Address, Declaration, Instance, Refusal};

use crate::error::Result;
use crate::site::Site;
use crate::target::Target;

/// What a back end can attach to. A plan holds no such rule of its own.
///
/// The rules never change what a site means. They choose among instructions that run equally often, they
/// give a site its [obstacle](Site::obstacle), and they decide which other line an error suggests.
pub trait ProbeRules {
    /// Why the instruction at `address` takes no probe.
    fn refusal_at(&self, address: Address) -> Result<Option<Refusal>>;

    /// Why the entry of a body or an inlined copy takes no probe.
    fn refusal_at_entry(&self, instance: &Instance) -> Option<Refusal>;

    /// Moves each refused site to where it can be probed all the same, if there is such a place. One site can
    /// become several.
    fn avoid_obstacles(&self, sites: Vec<Site>) -> Result<Vec<Site>>;

    /// Whether a hit overwrites the memory below the stack pointer before any value is read.
    fn overwrites_below_stack(&self) -> bool;
}

type FunctionTest<'a> = &'a dyn Fn(&Declaration) -> Result<bool>;

/// What every search for sites needs.
#[derive(Clone, Copy)]
pub(crate) struct Finder<'a> {
    pub(crate) target: &'a Target<'a>,
    pub(crate) rules: &'a dyn ProbeRules,
    /// Which of the functions that a name matches to keep. A glob's other functions are then never read.
    pub(crate) keeps: Option<FunctionTest<'a>>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(target: &'a Target<'a>, rules: &'a dyn ProbeRules) -> Self {
        Self { target, rules, keeps: None }
    }
}
