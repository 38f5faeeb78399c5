//! Where a call really leads, when its instruction alone does not say.

use foldhash::HashMap;
use probedex_schema::{Address, SymbolKind};

use crate::draft::Callee;
use crate::input::symbols::Symbols;

/// Where control goes once it has left a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Destination {
    Function(Callee),
    /// Back to the caller, through a thunk that stands for a return instruction.
    Return,
}

#[derive(Default)]
pub(crate) struct Links {
    /// The symbols of other files that the object names.
    pub(crate) imports: Vec<String>,
    import_numbers: HashMap<String, u32>,
    /// What a call to each thunk or stub comes to, and a call through each slot of the global offset table.
    pub(super) redirections: HashMap<Address, Destination>,
    /// The places in a module's code that the loader fills in, in order.
    pub(super) relocations: Vec<(Address, Destination)>,
    /// The functions that the object's data points to.
    pub(crate) taken: Vec<Callee>,
    pub(crate) exported: Vec<Address>,
}

/// Against Spectre, compilers replace an indirect call or a return with a direct call or jump to a *thunk*.
/// This gives what the thunk called `name` stands for.
fn thunk(name: &str) -> Option<Destination> {
    const INDIRECT: &[&str] = &[
        "__x86_indirect_",
        "__x86_retpoline_",
        "__llvm_retpoline_",
        "__llvm_external_retpoline_",
        "__llvm_lvi_thunk_",
        "__llvm_slsblr_thunk_",
        "__s390_indirect_jump_",
    ];
    if name.starts_with("__x86_return_thunk") || name.starts_with("__s390_indirect_jump_r14") {
        Some(Destination::Return)
    } else {
        let is_indirect = INDIRECT.iter().any(|prefix| name.starts_with(prefix));
        is_indirect.then_some(Destination::Function(Callee::Computed))
    }
}

impl Links {
    /// Knows only the thunks among `symbols`.
    pub(super) fn with_thunks(symbols: &Symbols) -> Self {
        let code = symbols.list.iter().filter(|symbol| symbol.kind != SymbolKind::Data);
        let redirections = code.filter_map(|symbol| Some((symbol.address, thunk(&symbol.name)?))).collect();
        Self { redirections, ..Self::default() }
    }

    /// What a call of another file's `symbol` comes to.
    pub(super) fn import(&mut self, symbol: &str) -> Destination {
        if let Some(thunk) = thunk(symbol) {
            return thunk;
        }
        let number = self.import_numbers.get(symbol).copied().unwrap_or_else(|| {
            let number = self.imports.len() as u32;
            self.imports.push(symbol.into());
            self.import_numbers.insert(symbol.into(), number);
            number
        });
        Destination::Function(Callee::Imported(number))
    }

    /// What a call of the code at `address` comes to.
    #[inline]
    pub(super) fn follow(&self, address: Address) -> Destination {
        self.redirections.get(&address).copied().unwrap_or(Destination::Function(Callee::At(address)))
    }
}
