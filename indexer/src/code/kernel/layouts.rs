//! Where each of the kernel's tables is, and how its entries have been laid out over the years.

use probedex_schema::{Address, Arch};

use super::tables::{Row, TableLayout, TableNames};

pub(crate) const JUMP_LABELS: TableLayout = TableLayout {
    names: TableNames {
        sections: &["__jump_table"],
        bounds: ["__start___jump_table", "__stop___jump_table"],
    },
    entry_type: Some("jump_entry"),
    entry_sizes: |_| &[12, 16, 24],
    last_entry_lacks_padding: false,
};

pub(crate) const STATIC_CALLS: TableLayout = TableLayout {
    names: TableNames {
        sections: &[".static_call_sites"],
        bounds: ["__start_static_call_sites", "__stop_static_call_sites"],
    },
    entry_type: Some("static_call_site"),
    entry_sizes: |_| &[8],
    last_entry_lacks_padding: false,
};

pub(crate) const BUGS: TableLayout = TableLayout {
    names: TableNames { sections: &["__bug_table"], bounds: ["__start___bug_table", "__stop___bug_table"] },
    entry_type: Some("bug_entry"),
    entry_sizes: |_| &[6, 8, 10, 12, 16, 20, 24],
    last_entry_lacks_padding: false,
};

/// The exception table. An entry starts with the instruction that may fault and the place to go on at.
pub(crate) const FIXUPS: TableLayout = TableLayout {
    names: TableNames { sections: &["__ex_table"], bounds: ["__start___ex_table", "__stop___ex_table"] },
    entry_type: Some("exception_table_entry"),
    entry_sizes: |arch| match arch {
        // From 4.6 to 5.15 the third field points to a handler. Every field then points into code,
        // so that 8 would fit as well.
        Arch::X86_64 | Arch::I386 => &[12, 8],
        // Two whole addresses until 5.16, and then two distances, a type and its data.
        Arch::Riscv64 => &[12, 16],
        // Two distances at first. s390 added a 64-bit handler in 5.9. It, in 5.18, and arm64, in
        // 5.16, went on to a type and its data. A table of bare pairs would fit 12 as well.
        Arch::Arm64 | Arch::Arm | Arch::Ppc64le | Arch::S390x => &[8, 12, 16],
    },
    last_entry_lacks_padding: false,
};

pub(crate) const CFI_TRAPS: TableLayout = TableLayout {
    names: TableNames {
        // The compiler uses the first name, and the linker script of a module gives it the second.
        sections: &[".kcfi_traps", "__kcfi_traps"],
        bounds: ["__start___kcfi_traps", "__stop___kcfi_traps"],
    },
    entry_type: None,
    entry_sizes: |_| &[4],
    last_entry_lacks_padding: false,
};

pub(crate) const ALTERNATIVES: TableLayout = TableLayout {
    names: TableNames {
        sections: &[".altinstructions"],
        bounds: ["__alt_instructions", "__alt_instructions_end"],
    },
    entry_type: Some("alt_instr"),
    entry_sizes: |_| &[12, 13, 14],
    last_entry_lacks_padding: false,
};

/// x86, until 6.7.
pub(crate) const PARAVIRT_CALLS: TableLayout = TableLayout {
    names: TableNames {
        sections: &[".parainstructions"],
        bounds: ["__parainstructions", "__parainstructions_end"],
    },
    entry_type: Some("paravirt_patch_site"),
    entry_sizes: |arch| if arch == Arch::I386 { &[8] } else { &[16] },
    // 5.10 aligns before each entry and not after it, so the table ends 4 or 6 bytes early.
    last_entry_lacks_padding: true,
};

pub(crate) const BLACKLIST: TableNames = TableNames {
    sections: &["_kprobe_blacklist"],
    bounds: ["__start_kprobe_blacklist", "__stop_kprobe_blacklist"],
};

pub(crate) const FTRACE_SITES: TableNames = TableNames {
    // An x86 module can have both. The second then lists the padding before functions, and not ftrace's sites.
    sections: &["__mcount_loc", "__patchable_function_entries"],
    bounds: ["__start_mcount_loc", "__stop_mcount_loc"],
};

/// An entry of [`ALTERNATIVES`]: code that the kernel may overwrite at boot, to suit the processor.
pub(crate) struct Alternative {
    pub(crate) place: Address,
    pub(crate) size: u8,
    pub(crate) replacement: Address,
    pub(crate) replacement_size: u8,
    /// The place holds an indirect call, which always becomes a direct one.
    pub(crate) becomes_direct_call: bool,
}

impl Alternative {
    pub(crate) fn of(row: Row<'_>) -> Option<Self> {
        /// `ALT_FLAG_DIRECT_CALL`
        const DIRECT_CALL: u8 = 2;
        // After the two distances comes a 16-bit feature number. x86 added 16 bits of flags in 6.3,
        // and until 5.12 ended with the size of the padding.
        let (flags, size, replacement_size) = match *row.bytes.get(10..)? {
            [flags, _, size, replacement_size] => (flags, size, replacement_size),
            [size, replacement_size] | [size, replacement_size, _] => (0, size, replacement_size),
            _ => return None,
        };
        Some(Self {
            place: row.address(0)?,
            size,
            replacement: row.address(1)?,
            replacement_size,
            becomes_direct_call: flags & DIRECT_CALL != 0,
        })
    }
}

/// An entry of [`PARAVIRT_CALLS`]: an indirect call that the kernel overwrites at boot.
pub(crate) struct ParavirtCall {
    pub(crate) place: Address,
    pub(crate) size: u8,
}

impl ParavirtCall {
    pub(crate) fn of(row: Row<'_>, arch: Arch) -> Option<Self> {
        // The address is followed by the operation's number and then the size, a byte each.
        let size = *row.bytes.get(usize::from(arch.facts().word_size) + 1)?;
        Some(Self { place: row.address(0)?, size })
    }
}
