//! The symbol table.

use crate::{Address, ObjectId};

coded_enum! {
    /// What a symbol names.
    pub enum SymbolKind {
        /// A function.
        Function = 0 => "function",
        /// A variable or constant.
        Data = 1 => "data",
        /// An untyped place in code.
        Label = 2 => "label",
        /// A variable of which each CPU has a copy.
        PerCpu = 3 => "per-cpu",
        /// A variable of which each thread has a copy.
        ThreadLocal = 4 => "thread-local",
        /// The resolver of an indirect function (IFUNC).
        Resolver = 5 => "ifunc",
        /// A function that such a resolver can choose, under the indirect function's name.
        Implementation = 6 => "ifunc-target",
    }
}

coded_enum! {
    /// How far a symbol's name identifies it to the kernel.
    pub enum Uniqueness {
        /// Not at all: the name repeats in its object, or the kernel cannot look it up.
        Ambiguous = 0 => "ambiguous",
        /// No other symbol in the index has the name.
        InIndex = 1 => "index",
        /// No other symbol in its object has the name.
        InObject = 2 => "object",
    }
}

/// Where to find a library's exported variable at run time. The dynamic loader can bind its name to a
/// definition or a copy in another file, and the library's own then goes unused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preemption {
    /// This slot of the global offset table holds the address of the variable that is in use.
    Slot(Address),
    /// Nothing in the library leads to that variable.
    NoSlot,
}

/// A symbol. Among those at one address, the name that the kernel reports comes first.
#[derive(Clone, Debug, PartialEq)]
pub struct Symbol {
    /// The object.
    pub object: ObjectId,
    /// Its name, without a version.
    pub name: String,
    /// Its version.
    pub version: Option<String>,
    /// Its address. Per-CPU and thread-local variables have none.
    pub address: Option<Address>,
    /// Its size in bytes, or 0.
    pub size: u64,
    /// What it names.
    pub kind: SymbolKind,
    /// Whether other units can name it.
    pub external: bool,
    /// How far its name identifies it.
    pub uniqueness: Uniqueness,
    /// For a library's variable, how another file can take its place. Since format 2.
    pub preemption: Option<Preemption>,
    /// The bytes before a kernel function that a `__pfx_` or `__cfi_` symbol names. The index leaves those symbols
    /// out, but the sizes that the kernel prints end at them. Since format 2.
    pub prefix_size: Option<u32>,
}

impl Symbol {
    /// Whether some kernels leave it out of kallsyms or change its name there, so that a probe cannot use
    /// the name.
    pub fn may_be_unlisted(&self) -> bool {
        /// The longest name that every kernel's kallsyms keeps.
        const LONGEST_NAME: usize = 127;
        let name = self.name.as_str();
        let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_kallsyms_table = name.starts_with("kallsyms_") && self.kind == SymbolKind::Data;
        let is_bookkeeping =
            starts_with(&["__export_symbol_", "__mod_device_table__", "__UNIQUE_ID_modinfo"])
                || ["_SDA_BASE_", "_SDA2_BASE_", "L0"].contains(&name);
        // Linkers add these for far jumps. Those for an arm64 erratum are called `e843419@…`.
        let is_stub = ["_veneer", "_from_arm", "_from_thumb"].iter().any(|suffix| name.ends_with(suffix))
            || name.starts_with("__") && name.contains("Thunk_")
            || self.version.is_some();
        // Some kernels hide the suffix that LLVM's LTO adds. POWER's linker names its stubs with the others.
        let has_hidden_part = name.contains('.')
            && [".llvm.", ".long_branch.", ".plt_branch."].iter().any(|part| name.contains(part));
        let is_in_hypervisor = name.starts_with("__kvm_nvhe_");
        name.len() > LONGEST_NAME
            || is_kallsyms_table
            || is_bookkeeping
            || is_stub
            || has_hidden_part
            || is_in_hypervisor
    }
}
