//! A site: one point in the code that a spec means. Every stage passes this one type along.

use std::hash::Hash;
use std::sync::Arc;

use compact_str::CompactString;
use probedex_schema::{Address, Declaration, FileId, Instance, InstanceId, Language, Marker, Point, Refusal};

use crate::reason::SiteReason;

/// A line of a source file.
pub(crate) type SourceLine = (FileId, u32);

/// The function that a point is in: what the source declares, and the body or inlined copy made from it.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub(crate) declaration: Arc<Declaration>,
    pub(crate) instance: Arc<Instance>,
}

/// Where a site's probe goes. A plan leaves it at the site's point, and a back end can move it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    AtPoint,
    /// On an instruction nearby that runs just as often, since the point itself takes no probe.
    Neighbour(Address),
    /// On a return instruction, for `%return`. The point stays the function's entry, so registers and
    /// stack slots are not those of the point.
    ReturnInstruction(Address),
    /// A few instructions after the function's start, where every call passes once with its arguments unchanged:
    /// on POWER's local entry, or after the stack check of a Go function.
    LocalEntry(Address),
}

/// An instruction that calls a function, or that ends its own function by jumping there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CallInstruction {
    pub(crate) address: Address,
    pub(crate) is_tail: bool,
    pub(crate) line: Option<SourceLine>,
}

/// A point in the code that a spec means, whether or not it can be probed.
#[derive(Clone, Debug)]
pub struct Site {
    /// Where its variables are looked up.
    pub(crate) point: Point,
    pub(crate) placement: Placement,
    /// `None` in code that belongs to no known function.
    pub(crate) scope: Option<Scope>,
    /// Whether it stands for the start of a call, so that no statement of the function has run.
    pub(crate) is_entry: bool,
    pub(crate) line: Option<SourceLine>,
    /// The symbol that the spec matched, which need not have the name that the DWARF gives the function.
    pub(crate) alias: Option<CompactString>,
    /// The SDT marker that it is.
    pub(crate) marker: Option<Arc<Marker>>,
    /// For `%call`, the instruction that it stands for. The point and the scope are the callee's entry.
    pub(crate) call: Option<CallInstruction>,
    pub(crate) obstacle: Option<SiteReason>,
    pub(crate) nearest_exact_line: Option<u32>,
    /// In a range of lines, the N for which `FUNC:N` means its line.
    pub(crate) number_in_range: Option<u32>,
    /// The position among its function's variables of the parameter that `$it` names.
    pub(crate) wanted_parameter: Option<u32>,
}

/// Names a site within its target. The same index and spec always give the same keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SiteKey {
    /// The address of the probe.
    pub address: Address,
    /// Tells apart the statements that start at one address.
    pub view: u32,
    /// The body or inlined copy. Several can start at one address.
    pub instance: Option<InstanceId>,
    /// The line in the source.
    pub line: Option<u32>,
}

/// A site that gets no probe.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// Where it is.
    pub site: Site,
    /// Why it is left out.
    pub reason: SiteReason,
}

impl Site {
    pub(crate) fn at(point: Point, scope: Option<Scope>, refusal: Option<Refusal>) -> Self {
        Self {
            point,
            placement: Placement::AtPoint,
            scope,
            is_entry: false,
            line: None,
            alias: None,
            marker: None,
            call: None,
            obstacle: refusal.map(SiteReason::Refused),
            nearest_exact_line: None,
            number_in_range: None,
            wanted_parameter: None,
        }
    }

    /// What tells it from the other sites of its target.
    pub fn key(&self) -> SiteKey {
        SiteKey {
            address: self.address(),
            view: self.point.view,
            instance: self.scope.as_ref().map(|scope| scope.instance.id),
            line: self.line.map(|(_, line)| line),
        }
    }

    /// The address of the probe.
    pub fn address(&self) -> Address {
        match self.placement {
            Placement::AtPoint => self.instruction(),
            Placement::Neighbour(address)
            | Placement::ReturnInstruction(address)
            | Placement::LocalEntry(address) => address,
        }
    }

    /// The instruction that it stands for, wherever its probe has been moved.
    pub(crate) fn instruction(&self) -> Address {
        self.call.map_or(self.point.address, |call| call.address)
    }

    /// The entry of the body or inlined copy that it is in.
    pub fn entry(&self) -> Option<Point> {
        self.scope.as_ref().map(|scope| scope.instance.entry())
    }

    /// Whether it is in an inlined copy.
    pub fn is_inlined(&self) -> bool {
        self.scope.as_ref().is_some_and(|scope| scope.instance.is_inlined())
    }

    /// The name of its function, as the spec matched it.
    pub fn function(&self) -> Option<CompactString> {
        self.alias.clone().or_else(|| Some(self.scope.as_ref()?.declaration.qualified_name().into()))
    }

    /// Why it can get no probe, as far as is known at this stage.
    pub fn obstacle(&self) -> Option<SiteReason> {
        self.obstacle
    }

    /// For a line that no probe can count right, the nearest line of its file that one can.
    pub fn nearest_exact_line(&self) -> Option<u32> {
        self.nearest_exact_line
    }

    /// Whether it is the very first instruction of a function that was really called.
    pub(crate) fn is_function_start(&self) -> bool {
        self.call.is_none() && self.sees_arguments()
    }

    /// Whether the arguments are as the caller has passed them: at the start of a function, or at its call.
    pub(crate) fn sees_arguments(&self) -> bool {
        self.scope.as_ref().is_some_and(|scope| {
            let has_moved = self.is_on_neighbour() && self.call.is_none();
            self.is_entry
                && !scope.instance.is_inlined()
                && !has_moved
                && scope.instance.address == self.point.address
        })
    }

    /// Whether its function is written in Go.
    pub(crate) fn is_in_go(&self) -> bool {
        self.scope.as_ref().is_some_and(|scope| scope.declaration.language == Some(Language::Go))
    }

    pub(crate) fn is_on_neighbour(&self) -> bool {
        matches!(self.placement, Placement::Neighbour(_))
    }

    pub(crate) fn is_on_return_instruction(&self) -> bool {
        matches!(self.placement, Placement::ReturnInstruction(_))
    }
}
