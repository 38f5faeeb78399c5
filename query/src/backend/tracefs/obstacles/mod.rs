//! The instructions that take no probe, and the neighbours that can stand in for them.

mod jump_labels;
mod refusals;
mod stand_ins;

use probedex_schema::{Address, ImageKind, Instance, Refusal};

use self::jump_labels::past_jump_label;
use self::refusals::Refusals;
use self::stand_ins::move_to_stand_in;
pub(crate) use self::stand_ins::survives_move;
use crate::error::Result;
use crate::options::Options;
use crate::reason::SiteReason;
use crate::site::Site;
use crate::sites::ProbeRules;
use crate::target::Target;

/// Where the kernel takes a probe, for [`Plan::new`](crate::Plan::new).
pub struct TracefsRules<'a> {
    refusals: Refusals<'a>,
    at_boot: bool,
    fprobes: bool,
}

impl<'a> TracefsRules<'a> {
    /// The rules for probes in `target`.
    pub fn new(target: &'a Target<'a>, options: &Options) -> Self {
        Self { refusals: Refusals::new(target), at_boot: options.at_boot, fprobes: options.fprobes }
    }
}

impl ProbeRules for TracefsRules<'_> {
    fn refusal_at(&self, address: Address) -> Result<Option<Refusal>> {
        self.refusals.at(address)
    }

    fn refusal_at_entry(&self, instance: &Instance) -> Option<Refusal> {
        instance.refusal
    }

    /// Steps past jump labels and harmful instructions, and lets probes that are set at boot into init code.
    fn avoid_obstacles(&self, sites: Vec<Site>) -> Result<Vec<Site>> {
        let is_label = |site: &Site| site.obstacle == Some(SiteReason::Refused(Refusal::JumpLabel));
        // Most labels give two places, and a list of every site in a kernel is slow to grow.
        let labels = sites.iter().filter(|site| is_label(site)).count();
        let mut moved = Vec::with_capacity(sites.len() + 2 * labels);
        for site in sites {
            let stand_ins =
                if is_label(&site) { past_jump_label(&self.refusals, &site)? } else { Vec::new() };
            if stand_ins.is_empty() { moved.push(site) } else { moved.extend(stand_ins) }
        }
        // No module is loaded yet at boot, and a running kernel no longer says which init code takes a probe.
        let target = self.refusals.target;
        let has_init_code =
            self.at_boot && target.kind() == ImageKind::Kernel && !target.object.is_from_running_kernel();
        for site in &mut moved {
            move_to_stand_in(&self.refusals, site)?;
            self.refusals.doubt_if_old(site)?;
            if has_init_code && site.obstacle == Some(SiteReason::Refused(Refusal::InitText)) {
                site.obstacle = None;
            }
        }
        Ok(moved)
    }

    /// A kprobe traps onto the stack of the code that it probes. A uprobe's trap goes to the kernel's stack.
    fn overwrites_below_stack(&self) -> bool {
        self.refusals.target.kind() != ImageKind::Program && !self.fprobes
    }
}
