//! The kernel functions that take no return probe, though the kernel would accept most of them.

use probedex_schema::{Arch, Code, FlowKind};

use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::Site;
use crate::target::Target;

/// These power the processor down, and it wakes up in one of their callers. A task's return probes form a
/// stack, so the one that is left behind would send the next probed return to the wrong address. For the
/// same reason the kernel pauses its graph tracer around them, in `x86_acpi_suspend_lowlevel` and `cpu_suspend`.
const ABANDONED_ON_RESUME: &[&str] = &[
    "x86_acpi_enter_sleep_state",
    "acpi_enter_sleep_state",
    "acpi_hw_legacy_sleep",
    "acpi_hw_extended_sleep",
    "psci_suspend_finisher",
    "psci_system_suspend",
    "psci_0_1_cpu_suspend",
    "psci_0_2_cpu_suspend",
    "psci_cpu_suspend",
    "sbi_suspend_finisher",
    "sbi_system_suspend",
];

/// Whether any instruction in `code` can leave it. Parts such as `.cold` count as outside.
fn has_way_out(code: &Code) -> bool {
    code.flows().any(|flow| match flow.kind {
        FlowKind::Branch(target) | FlowKind::Jump(target) => !code.range().contains(target),
        FlowKind::Leave | FlowKind::Indirect => true,
    })
}

/// Why the function that starts at `entry`, and is called `name`, gets no return probe.
pub(crate) fn kernel_return_obstacle(
    target: &Target<'_>,
    entry: &Site,
    name: &str,
) -> Result<Option<SiteReason>> {
    let (address, arch) = (entry.point.address, target.index.image().arch);
    let is_x86 = matches!(arch, Arch::X86_64 | Arch::I386);
    let stem = name.split('.').next().unwrap_or(name);
    // The kernel refuses the first itself, since it switches tasks in it.
    if is_x86 && stem == "__switch_to" || ABANDONED_ON_RESUME.contains(&stem) {
        return Ok(Some(SiteReason::NoReturnProbe));
    }
    let Some(code) = target.code_at(address)? else { return Ok(None) };
    let is_compiled = entry.scope.as_ref().is_some_and(|scope| scope.declaration.file.is_some());
    if !is_compiled {
        // The kernel takes any symbol for a function, but a jump leads to a `.cold` part, with locals on
        // top of the stack.
        if target.holder(address)?.is_some_and(|(symbol, _)| symbol.contains(".cold")) {
            return Ok(Some(SiteReason::NotAnEntry));
        }
        // Only a kernel that probes notrace code gets this far with thunks, trampolines and the assembly
        // that switches stacks. An ftrace site shows that a function is called in the usual way.
        let is_assembly = target.object.has_dwarf && code.has_ftrace_site == Some(false);
        return Ok(is_assembly.then_some(SiteReason::NoReturnProbe));
    }
    // Only these decoders know every way out.
    let never_returns = (is_x86 || arch == Arch::Arm64) && !has_way_out(&code);
    Ok(never_returns.then_some(SiteReason::NeverReturns))
}
