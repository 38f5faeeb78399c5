//! How many calls a kernel return probe can follow at once.
//!
//! The kernel sets aside one record for each, and misses the return of any call that finds none free. Its
//! default is 10, or two for each processor, which a few tasks that sleep in the function use up.

use super::definition::{Definition, ProbeKind};
use super::probe::Probe;
use crate::error::Result;
use crate::target::Target;

/// The most that the kernel takes.
const MOST: u32 = 4096;
/// Fewer would be less than the kernel's default on a machine with 128 processors.
const FEWEST: u32 = 256;
/// For all the probes of a request. A record takes 64 bytes or so, and since Linux 6.7 another 8 on each
/// processor, so this is about 32 MiB and 4 MiB for each processor.
const BUDGET: u32 = 1 << 19;
/// With more probes than this, even `FEWEST` would take more than twice the budget.
const MOST_PROBES: usize = (2 * BUDGET / FEWEST) as usize;

/// What one return probe of `kind` asks for, if the kernel lets it ask.
pub(super) fn initial_max_active(target: &Target<'_>, kind: ProbeKind) -> Result<Option<u32>> {
    let can_ask = match kind {
        ProbeKind::Kprobe => true,
        ProbeKind::Uprobe => false,
        // Since Linux 6.14 fprobes keep return addresses on the graph tracer's stack of each task, and
        // refuse a number. This function is the handler of the earlier kind.
        ProbeKind::Fprobe => !target.kernel_index().symbols_named("fprobe_exit_handler")?.is_empty(),
    };
    Ok(can_ask.then_some(MOST))
}

fn share(probes: usize) -> Option<u32> {
    (probes <= MOST_PROBES).then(|| (BUDGET / (probes as u32).next_power_of_two()).clamp(FEWEST, MOST))
}

/// Lowers [`Definition::max_active`] in all of `probes`, so that together they take a bounded amount of the
/// kernel's memory. [`Request::resolve`](crate::Request::resolve) does that for each spec alone.
///
/// Returns false if they are so many that each is left with the kernel's default.
pub fn share_max_active<'p>(probes: impl IntoIterator<Item = &'p mut Probe>) -> bool {
    let definitions = probes.into_iter().flat_map(|probe| &mut probe.sites).map(|site| &mut site.definition);
    let returns: Vec<&mut Definition> = definitions
        .filter(|definition| definition.is_return && definition.kind != ProbeKind::Uprobe)
        .collect();
    let share = share(returns.len());
    for definition in returns {
        definition.max_active = definition.max_active.and(share);
    }
    share.is_some()
}

#[cfg(test)]
mod tests {
    use super::share;

    #[test]
    fn the_share_shrinks_as_the_probes_grow_in_number() {
        let shares = [1, 128, 129, 1024, 2048, 4096, 4097].map(share);
        assert_eq!(shares, [Some(4096), Some(4096), Some(2048), Some(512), Some(256), Some(256), None]);
    }
}
