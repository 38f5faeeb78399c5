//! One site, with its variables read.

use std::path::Path;
use std::sync::Arc;

use probedex_schema::{LocationRange, Variable};

use super::captures::{Captures, with_captures};
use super::folded::locations_from_twin;
use super::outcome::Outcome;
use crate::error::Result;
use crate::languages::go::heap;
use crate::reason::{DebugPackage, Gap, NeedsDwarf, Unavailable};
use crate::site::{Scope, Site};
use crate::sites::{Description, description_of};
use crate::target::{Target, Visibility, Whereabouts};

/// One site, ready for questions about its variables.
pub struct SiteContext<'a> {
    pub(crate) target: &'a Target<'a>,
    pub(crate) site: &'a Site,
    description: Description,
    /// See [`ProbeRules::overwrites_below_stack`](crate::ProbeRules::overwrites_below_stack).
    pub(super) overwrites_below_stack: bool,
    /// The parameters and locals of the site's function. A variable's `position` is its place in this list.
    pub(super) variables: Arc<[Variable]>,
    /// The positions of those that are pointers to the variable of their name, which Go has moved to the heap.
    pub(super) on_heap: Vec<u32>,
    /// What the function has captured, if it is a closure. Those variables come last in the list.
    pub(super) captures: Option<Captures>,
    /// Whether the debuginfo of the site's unit has functions and lines only.
    lacks_variables: bool,
    /// Where each of them is, anywhere in the site's body or inlined copy.
    pub(super) whereabouts: Arc<Whereabouts>,
}

/// Whether other sites are likely to be in the same body or inlined copy, so that what is worked out of its
/// variables is worth keeping. A glob can have the entries of all that a kernel holds.
fn has_neighbours(site: &Site) -> bool {
    !site.is_entry || site.call.is_some() || site.is_on_return_instruction()
}

impl<'a> SiteContext<'a> {
    /// `reads_variables` can be false for a spec that names none, to spare reading them.
    pub(crate) fn new(
        target: &'a Target<'a>,
        site: &'a Site,
        reads_variables: bool,
        overwrites_below_stack: bool,
    ) -> Result<Self> {
        let description = description_of(target, site)?;
        let scope = site.scope.as_ref().filter(|_| reads_variables && description != Description::Doubtful);
        let variables =
            scope.map(|scope| target.variables(&scope.declaration)).transpose()?.unwrap_or_default();
        let described = site.scope.as_ref().filter(|scope| scope.instance.body.is_some());
        // A unit that gives a function or a variable a type is not thin, which spares most questions a read of the unit.
        let has_type = variables.iter().any(|variable| variable.type_id.is_some());
        let lacks_variables = match described.filter(|scope| scope.declaration.returns.is_none() && !has_type)
        {
            Some(scope) => target.unit(scope.instance.unit())?.lacks_variables == Some(true),
            None => false,
        };
        let (variables, on_heap) =
            if site.is_in_go() { heap::without_marks(variables) } else { (variables, Vec::new()) };
        let whereabouts = match scope {
            Some(scope) if description == Description::Folded => {
                let ranges = locations_from_twin(target, site, scope, &variables)?;
                Arc::new(Whereabouts::new(ranges, scope.instance.in_fixed_slots()))
            }
            Some(Scope { instance, .. }) => {
                let make = || Arc::new(Whereabouts::new(instance.locations(), instance.in_fixed_slots()));
                if has_neighbours(site) { target.whereabouts(instance.id, make) } else { make() }
            }
            None => Arc::default(),
        };
        let (variables, captures) = match scope {
            Some(scope) => with_captures(target, scope, variables)?,
            None => (variables, None),
        };
        Ok(Self {
            captures,
            target,
            site,
            description,
            overwrites_below_stack,
            variables,
            on_heap,
            lacks_variables,
            whereabouts,
        })
    }

    /// The ranges in which the variable at `position` has a location, anywhere in the site's body or inlined copy.
    pub(crate) fn ranges_of(&self, position: u32) -> &[LocationRange] {
        self.whereabouts.ranges_of(position)
    }

    /// Whether the site's function has a variable called `name`, in any block.
    pub(crate) fn declares(&self, name: &str) -> bool {
        self.variables.iter().any(|variable| variable.name == name)
    }

    /// Where the variables that have `name`, or else all of them, are in scope.
    pub(super) fn visibility(&self, name: Option<&str>) -> Arc<Visibility> {
        let Some(Scope { instance, .. }) = self.site.scope.as_ref().filter(|_| !self.variables.is_empty())
        else {
            return Arc::default();
        };
        let make = || Visibility::new(instance, &self.variables, name);
        if has_neighbours(self.site) { self.target.visibility(instance.id, name, make) } else { make() }
    }

    /// The position of the variable whose locations are those of `variable`: its own, or that of the closure
    /// that has captured it.
    pub(crate) fn located_by(&self, variable: &Variable) -> u32 {
        let captures = self.captures.as_ref().filter(|captures| captures.member_for(variable).is_some());
        captures.map_or(variable.position, |captures| captures.holder)
    }

    /// Whether there is DWARF, or BTF, that describes the variables of the site.
    pub(crate) fn has_dwarf(&self) -> bool {
        !self.lacks_variables
            && self.description != Description::Doubtful
            && self.site.scope.as_ref().is_some_and(|scope| scope.instance.body.is_some())
    }

    /// Why a site that nothing describes has no variables.
    pub(crate) fn no_debug_info(&self) -> Unavailable {
        if self.site.is_in_go() {
            return Unavailable::ThinDebugInfo(
                "this Go program has no DWARF, which would describe its variables; build it without -ldflags=-w or -s, and do not strip it",
            );
        }
        if self.lacks_variables {
            return Unavailable::ThinDebugInfo(
                "the DWARF for this place has only functions and lines, as with -g1 or -gline-tables-only; build with -g",
            );
        }
        let gap = if self.target.object.has_btf == Some(true) { Gap::Prototype } else { Gap::Btf };
        self.needs_dwarf(gap).unwrap_or(Unavailable::NoDebugInfo)
    }

    /// The reason for a value that is in `gap`, if the site is in a kernel that was read as it ran.
    pub(super) fn needs_dwarf(&self, gap: Gap) -> Option<Unavailable> {
        let why = || NeedsDwarf { gap, package: DebugPackage::of(self.target.index.image()) };
        self.target.object.is_from_running_kernel().then(|| Unavailable::NeedsDwarf(why().into()))
    }

    /// `reason`, unless the real one is that the site's DWARF belongs to another function.
    pub(crate) fn reason_at_shared_code(&self, reason: Unavailable) -> Unavailable {
        match (self.description, reason) {
            (Description::Doubtful, Unavailable::NoDebugInfo) if self.target.has_old_index() => {
                Unavailable::OldIndex
            }
            (
                Description::Doubtful | Description::Folded,
                Unavailable::NoDebugInfo | Unavailable::OptimizedOut,
            ) => Unavailable::Folded,
            (_, reason) => reason,
        }
    }

    /// Whether the file of the site's function has one of these `extensions`.
    pub(super) fn is_written_in(&self, extensions: &[&str]) -> Result<bool> {
        let file = self.site.scope.as_ref().and_then(|scope| scope.declaration.file);
        let file = file.map(|id| self.target.file(id)).transpose()?;
        let own = file.as_ref().and_then(|file| Path::new(&file.name).extension());
        Ok(own.is_some_and(|own| extensions.iter().any(|other| own.eq_ignore_ascii_case(other))))
    }

    /// Whether no instruction of the function has run. A loop can lead back to a function's first one.
    pub(crate) fn is_at_body_entry(&self) -> Outcome<bool> {
        let Some(scope) = &self.site.scope else { return Ok(false) };
        let Some(body) = scope.instance.body else { return Ok(false) };
        let address = self.site.point.address;
        let is_first = self.target.code_at(address)?.is_some_and(|code| code.address == address)
            && self.target.instance(body)?.address == address;
        Ok(is_first && !self.target.graph(body)?.is_jump_target(address))
    }
}
