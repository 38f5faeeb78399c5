//! The addresses of one object, and what lies where.

use probedex_schema::{Address, AddressRange, Arch, Opaque};

use super::elf::{Elf, Section};
use crate::sorted::{covering, last_starting_by};

/// An object's address space: which ranges are code, which are loaded, and which are per-CPU data.
pub(crate) struct Space {
    pub(crate) arch: Arch,
    /// Added to the file's addresses. It keeps the modules of one index apart.
    bias: u64,
    /// Each sorted.
    code: Vec<AddressRange>,
    loaded: Vec<AddressRange>,
    per_cpu: Vec<AddressRange>,
    relocatable: bool,
}

pub(crate) fn is_per_cpu(section: &Section) -> bool {
    section.name.ends_with(".data..percpu")
}

impl Space {
    pub(crate) fn new(elf: &Elf, bias: u64) -> Self {
        let ranges = |wanted: fn(&Section) -> bool| {
            let sections = elf.sections.iter().filter(|section| section.allocated && wanted(section));
            let mut ranges: Vec<_> = sections.map(|section| section_range(section, bias)).collect();
            ranges.retain(|range| range.size() > 0);
            ranges.sort_unstable();
            ranges
        };
        let mut code = ranges(|section| section.executable);
        for embedded in elf.sections.iter().filter_map(|section| section.embedded_code.as_ref()) {
            let start = Address(embedded.start.wrapping_add(bias));
            code.push(AddressRange::sized(start, embedded.end - embedded.start));
        }
        code.sort_unstable();
        Self {
            arch: elf.arch,
            bias,
            code,
            loaded: ranges(|section| !is_per_cpu(section) && !section.thread_local),
            per_cpu: ranges(is_per_cpu),
            relocatable: elf.kind == object::ObjectKind::Relocatable,
        }
    }

    /// The index's address for one that the file gives.
    #[inline]
    pub(crate) fn address(&self, raw: u64) -> Address {
        Address(raw.wrapping_add(self.bias))
    }

    pub(crate) fn range_of(&self, section: &Section) -> AddressRange {
        section_range(section, self.bias)
    }

    /// The code section that holds `address`. The linker leaves the DWARF of discarded code behind,
    /// at addresses that none does.
    pub(crate) fn code_around(&self, address: Address) -> Option<AddressRange> {
        covering(&self.code, address, |&range| range).copied()
    }

    /// From the lowest address in code to the highest.
    pub(crate) fn code_extent(&self) -> AddressRange {
        let ends = self.code.first().zip(self.code.last());
        ends.map(|(first, last)| AddressRange { start: first.start, end: last.end }).unwrap_or_default()
    }

    /// Why a variable at `address` is not simply memory there.
    pub(crate) fn data_obstacle(&self, address: Address) -> Option<Opaque> {
        // The end counts too, since an empty variable or a marker such as `_end` can lie there.
        let is_loaded = || {
            last_starting_by(&self.loaded, address, |range| range.start)
                .is_some_and(|range| address <= range.end)
        };
        if self.per_cpu.iter().any(|range| range.contains(address)) {
            Some(Opaque::PerCpu)
        } else if is_loaded() {
            None
        } else {
            Some(if self.relocatable { Opaque::External } else { Opaque::OptimizedOut })
        }
    }

    /// From the lowest address that is loaded to the highest.
    pub(crate) fn extent(&self) -> AddressRange {
        let start = self.loaded.first().map_or(Address(self.bias), |range| range.start);
        AddressRange { start, end: self.loaded.iter().map(|range| range.end).max().unwrap_or(start) }
    }
}

fn section_range(section: &Section, bias: u64) -> AddressRange {
    AddressRange::sized(Address(section.address.wrapping_add(bias)), section.size)
}
