//! The symbol table.

use crate::store::table::Column;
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

/// How to find a library's variable whose name the loader can bind to another file's copy or definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preemption {
    /// This slot of the global offset table holds the address of the variable that is in use.
    Slot(Address),
    /// Nothing in the library leads to that variable.
    NoSlot,
}

/// Stored as the slot's address, or as 0, where no slot can be.
impl Column for Preemption {
    const SQL_TYPE: &str = "INT";

    fn store(&self, rows: &mut crate::Rows) {
        match self {
            Self::Slot(slot) => slot.store(rows),
            Self::NoSlot => Address(0).store(rows),
        }
    }

    fn get(value: rusqlite::types::ValueRef<'_>) -> Option<Self> {
        Address::get(value).map(|slot| if slot == Address(0) { Self::NoSlot } else { Self::Slot(slot) })
    }
}

record! {
    /// A symbol. Among those at one address, the name that the kernel reports comes first.
    pub struct Symbol in "_symbols", key 1, indexed [name, address] {
        /// Its row.
        pub id: u32,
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
    }
}
