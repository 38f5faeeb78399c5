//! What a fetch starts from: a register, an argument that the kernel kept, or the address of a variable.

use probedex_schema::{Address, ArchFacts, Base, Feature};

use super::probe_context::ProbeContext;
use super::program_data::{program_memory, program_variable};
use crate::backend::tracefs::anchors::{kernel_data_source, per_cpu_source};
use crate::backend::tracefs::definition::ProbeKind;
use crate::reason::Unavailable;
use crate::spec::{Fetch, Source};
use crate::values::{AddressOwner, Outcome};

/// The starts of fetches that one probe has.
pub(super) trait Sources {
    fn arch(&self) -> &'static ArchFacts;
    /// Whether the code is always loaded at its link-time addresses.
    fn has_fixed_addresses(&self) -> bool;
    fn register(&self, start: Base) -> Outcome<Source>;
    /// The fetch that reads the memory at the link-time `address`.
    fn data(&self, address: Address, owner: AddressOwner) -> Outcome<Fetch>;

    /// Whether the kernel has `this_cpu_ptr()`.
    fn has_per_cpu(&self) -> bool {
        false
    }

    /// The `@SYMBOL` that `this_cpu_ptr()` takes for the per-CPU variable at the link-time `address`.
    fn per_cpu_variable(&self, _address: Address, _owner: AddressOwner) -> Outcome<Source> {
        Err(Unavailable::PerCpu.into())
    }
}

impl Sources for ProbeContext<'_> {
    fn arch(&self) -> &'static ArchFacts {
        self.target.arch()
    }

    fn has_fixed_addresses(&self) -> bool {
        self.target.index.image().fixed_addresses
    }

    fn register(&self, start: Base) -> Outcome<Source> {
        let register = match start {
            Base::ReturnValue => return Ok(Source::ReturnValue),
            Base::CurrentTask => return Ok(Source::CurrentTask),
            Base::ReturnRegister(register) => {
                return Ok(Source::Register(
                    self.arch().fetch(register).ok_or(Unavailable::Register)?.into(),
                ));
            }
            Base::Register(register) => register,
            Base::EntryRegister(register) if self.context.is_at_body_entry()? => register,
            _ => return Err(Unavailable::NotLiveHere { nearest: None }.into()),
        };
        let arch = self.target.arch();
        if self.sees_registers() {
            return Ok(Source::Register(arch.fetch(register).ok_or(Unavailable::Register)?.into()));
        }
        // These probes have no registers of the entry, but the kernel can keep its arguments for them.
        let number = arch.argument_registers.iter().position(|&other| other == register.0);
        let is_kept = self.mode.kind != ProbeKind::Uprobe
            && (!self.mode.is_return || self.target.has(Feature::ArgumentsAtReturn));
        let reason = if self.mode.is_return { Unavailable::AtReturn } else { Unavailable::InFprobe };
        Ok(number.filter(|_| is_kept).map(|number| Source::Argument(number as u32 + 1)).ok_or(reason)?)
    }

    fn data(&self, address: Address, owner: AddressOwner) -> Outcome<Fetch> {
        match owner {
            AddressOwner::Bound => program_memory(self, address),
            _ if self.mode.kind == ProbeKind::Uprobe => program_variable(self, address),
            _ => Ok(Fetch::of(kernel_data_source(self.target, address, owner, self.mode.at_boot)??)),
        }
    }

    fn has_per_cpu(&self) -> bool {
        self.target.has(Feature::PerCpu)
    }

    fn per_cpu_variable(&self, address: Address, owner: AddressOwner) -> Outcome<Source> {
        Ok(per_cpu_source(self.target, address, owner)??)
    }
}
