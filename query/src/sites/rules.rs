//! What the search for sites has to ask of a back end.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use probedex_schema::{Address, Declaration, DeclarationId, Instance, InstanceId, NameUses, Refusal};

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

/// All that some bodies hold.
#[derive(Default)]
pub(crate) struct Hosted {
    pub(super) bodies: HashSet<InstanceId>,
    /// Those of their functions' and symbols' names that the spec's glob matches.
    pub(super) names: Vec<(String, NameUses)>,
    pub(super) instances: HashMap<DeclarationId, BTreeMap<InstanceId, Arc<Instance>>>,
}

/// What every search for sites needs.
#[derive(Clone, Copy)]
pub(crate) struct Finder<'a> {
    pub(crate) target: &'a Target<'a>,
    pub(crate) rules: &'a dyn ProbeRules,
    /// Which of the functions that a name matches to keep. A glob's other functions are then never read.
    pub(crate) keeps: Option<FunctionTest<'a>>,
    /// If only the sites in some bodies will be kept, what those hold. The search may leave out any other.
    pub(crate) hosted: Option<&'a Hosted>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(target: &'a Target<'a>, rules: &'a dyn ProbeRules) -> Self {
        Self { target, rules, keeps: None, hosted: None }
    }

    /// The bodies of `function` and, with `inlines`, its inlined copies.
    pub(super) fn instances_of(&self, function: &Declaration, inlines: bool) -> Result<Vec<Arc<Instance>>> {
        let Some(hosted) = self.hosted else {
            return Ok(self
                .target
                .index
                .instances_of(function, inlines)?
                .into_iter()
                .map(Arc::new)
                .collect());
        };
        let instances = hosted.instances.get(&function.id).into_iter().flat_map(BTreeMap::values);
        Ok(instances.filter(|instance| inlines || !instance.is_inlined()).cloned().collect())
    }
}
