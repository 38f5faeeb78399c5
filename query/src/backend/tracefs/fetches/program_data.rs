//! Reading a program's own memory, wherever the loader has put the program.

use probedex_schema::{Address, Chain, Preemption, Symbol, SymbolKind};

use super::{Here, Outcome};
use crate::error::Result;
use crate::fetch::{Fetch, Read, Source};
use crate::{Target, Unavailable};

impl Here<'_> {
    /// The fetch that reads the memory at the link-time `address` of the probed file.
    ///
    /// The kernel's own form for this, `@+OFFSET`, is never used. Until a fix of July 2026 (in 6.12.97),
    /// the kernel's parser also kept the offset for the read that follows, and so added it twice.
    /// Nothing in a kernel shows whether it has the fix.
    pub(super) fn program_memory(&self, address: Address) -> Outcome<Fetch> {
        if self.target.index.image().fixed_addresses {
            return Ok(Fetch::of(Source::Address(address.0)));
        }
        // Before it runs a uprobe's handlers, the kernel sets the program counter to the probed
        // instruction. For a return probe it sets it to the caller, which can be anywhere.
        if self.is_return_probe() {
            return Err(Unavailable::NoLoadAddress(
                "the file is loaded at an address that varies, and an r: probe has no register that shows it",
            )
            .into());
        }
        let counter = self.target.arch().program_counter.ok_or(Unavailable::NoLoadAddress(
            "the file is loaded at an address that varies, and on this architecture no fetch reads the program counter",
        ))?;
        let distance = Read { offset: address.offset_from(self.address), user: false };
        Ok(Fetch { source: Source::Register(counter.into()), reads: [distance].into() })
    }

    /// The fetch that reads the variable that the DWARF places at `address`, wherever it is in use.
    pub(super) fn program_variable(&self, address: Address) -> Outcome<Fetch> {
        let live = self.live_address(address, None)?;
        let mut fetch = self.program_memory(Address(live.offset as u64))?;
        fetch.reads.extend(live.loads.iter().map(|load| Read { offset: load.offset, user: false }));
        Ok(fetch)
    }

    /// Where a library's variable really is. The loader can bind its name to a copy or a definition in
    /// another file, and the library's own storage at `address` is then never used.
    ///
    /// The loader binds each alias on its own, so the symbol called `name` decides if there is one.
    pub(super) fn live_address(&self, address: Address, name: Option<&str>) -> Outcome<Chain> {
        let holders = self.target.holders(address)?;
        let offset_in = |symbol: &Symbol| symbol.address.map_or(0, |start| address.offset_from(start));
        let mut aliases = holders
            .iter()
            .filter(|symbol| symbol.kind == SymbolKind::Data && (offset_in(symbol) as u64) < symbol.size);
        let named = aliases.clone().find(|symbol| Some(symbol.name.as_str()) == name);
        let Some(symbol) = named.or_else(|| aliases.find(|symbol| symbol.external)) else {
            return Ok(Chain::address(address));
        };
        match symbol.preemption {
            Some(Preemption::Slot(slot)) => {
                Ok(Chain::address(slot).load(self.target.arch().word_size).plus(offset_in(symbol)))
            }
            Some(Preemption::NoSlot) => Err(Unavailable::Preemptible.into()),
            None if symbol.external && self.target.is_library_in_old_index()? => {
                Err(Unavailable::OldIndex.into())
            }
            None => Ok(Chain::address(address)),
        }
    }

    /// A fetch that the user wrote with `@+OFFSET`, in a form that reads what that is documented to read:
    /// the offset counts from where the file would start if all of it were mapped like the probed code.
    pub(super) fn without_file_offset(&self, fetch: &Fetch) -> Outcome<Fetch> {
        let Source::FileOffset(offset) = fetch.source else { return Ok(fetch.clone()) };
        let probe = self.target.file_offset(self.address).ok_or(Unavailable::NoAnchor)?;
        let mut rewritten = self.program_memory(self.address.plus((offset as u64).wrapping_sub(probe.0)))?;
        rewritten.reads.extend_from_slice(&fetch.reads);
        Ok(rewritten)
    }
}

impl Target<'_> {
    /// Format 1 does not say which variables the loader can bind elsewhere. It can bind none of an
    /// executable's, and only an executable has a global `_start`.
    fn is_library_in_old_index(&self) -> Result<bool> {
        if self.index.format_version() >= 2 || self.index.image().fixed_addresses {
            return Ok(false);
        }
        Ok(!self.index.symbols_named("_start")?.iter().any(|symbol| symbol.external))
    }
}
