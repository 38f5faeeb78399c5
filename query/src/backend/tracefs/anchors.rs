//! Spelling an address so that it survives KASLR, load bias and repeated names.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use compact_str::{CompactString, format_compact};
use probedex_schema::{
    Address, AddressRange, Feature, FileOffset, ImageKind, Object, Symbol, SymbolKind, Uniqueness,
};

use crate::error::{Error, Result};
use crate::fetch::{Source, write_offset};
use crate::{Target, Unavailable};

const TEXT_START: &str = "_stext";
/// A longer name would leave too little of an argument's 63 characters for the rest.
const DATA_NAME_LENGTH: usize = 36;

/// A symbol and a distance from it.
pub(crate) struct Anchor {
    pub(crate) symbol: CompactString,
    pub(crate) offset: i64,
}

impl Anchor {
    fn at(symbol: &Symbol, address: Address) -> Option<Self> {
        // The indexer marks such a name as ambiguous, but an index can come from anywhere.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte);
        if symbol.name.is_empty() || !symbol.name.bytes().all(is_plain) {
            return None;
        }
        Some(Self { symbol: symbol.name.as_str().into(), offset: address.offset_from(symbol.address?) })
    }
}

fn segment_of(object: &Object, address: Address) -> Option<&probedex_schema::Segment> {
    object.segments.iter().find(|segment| segment.range.start <= address && address <= segment.range.end)
}

/// Whether the kernel frees `address` once it, or the module, has started.
pub(crate) fn is_init_memory(object: &Object, address: Address) -> bool {
    object.segments.iter().any(|segment| segment.init && segment.range.contains(address))
}

impl Target<'_> {
    /// The symbols at the highest address at or below `address`, the kernel's preferred one first.
    pub(crate) fn holders(&self, address: Address) -> Result<Arc<[Symbol]>> {
        let load = || {
            let mut aliases: Vec<Symbol> = Vec::new();
            self.index.symbols_downward(
                AddressRange { start: self.object.start, end: address.plus(1) },
                |symbol| {
                    let is_alias = aliases.first().is_none_or(|first| first.address == symbol.address);
                    aliases.extend((is_alias && symbol.kind != SymbolKind::Implementation).then_some(symbol));
                    is_alias
                },
            )?;
            aliases.reverse();
            let size = aliases.iter().map(|symbol| symbol.size).max().unwrap_or(0);
            let range =
                aliases.first().and_then(|first| first.address).map(|start| AddressRange::sized(start, size));
            Ok(range.map(|range| (range, Arc::from(aliases))))
        };
        Ok(self.caches.anchors.get(address, load)?.unwrap_or_default())
    }

    /// `address` as a reader would name it: its symbol and offset, unique or not.
    pub fn label(&self, address: Address) -> Result<String> {
        Ok(self
            .holder(address)?
            .map_or(address.to_string(), |(name, start)| format!("{name}+{}", address.offset_from(start))))
    }

    /// The name and the address of the nearest symbol at or below `address`.
    pub fn holder(&self, address: Address) -> Result<Option<(String, Address)>> {
        Ok(self.holders(address)?.first().and_then(|symbol| Some((symbol.name.clone(), symbol.address?))))
    }

    /// The symbol that holds the code at `address`, if the kernel can look it up. `name` is
    /// preferred among aliases.
    fn own_anchor(&self, address: Address, name: &str) -> Result<Option<Anchor>> {
        let is_enough = |symbol: &&Symbol| match symbol.uniqueness {
            Uniqueness::InIndex => true,
            Uniqueness::InObject => self.kind() == ImageKind::Module,
            Uniqueness::Ambiguous => false,
        };
        let holders = self.holders(address)?;
        let mut usable = holders.iter().filter(is_enough);
        Ok(usable
            .clone()
            .find(|symbol| symbol.name == name)
            .or(usable.next())
            .and_then(|symbol| Anchor::at(symbol, address)))
    }

    /// The name for an fprobe on the function at `address`. ftrace knows a function by its first symbol
    /// alone, and hooks all of that name, in every module.
    pub(crate) fn fprobe_place(&self, address: Address) -> Result<Option<CompactString>> {
        let holders = self.holders(address)?;
        let first = holders.first().filter(|symbol| symbol.uniqueness == Uniqueness::InIndex);
        match first.and_then(|symbol| Anchor::at(symbol, address)) {
            Some(Anchor { symbol, offset: 0 }) if self.is_unique_beside_kernel(&symbol)? => Ok(Some(symbol)),
            _ => Ok(None),
        }
    }

    /// The anchor of a kprobe at `address`. With `clash_proof`, it is one that no module can repeat.
    pub(crate) fn code_anchor(
        &self,
        address: Address,
        name: &str,
        clash_proof: bool,
    ) -> Result<Option<Anchor>> {
        if self.kind() == ImageKind::Kernel {
            let own = if clash_proof { None } else { self.own_anchor(address, name)? };
            return Ok(own
                .or_else(|| self.text_anchor(address))
                .filter(|anchor| u32::try_from(anchor.offset).is_ok()));
        }
        let Some(section) = segment_of(&self.object, address) else { return Ok(None) };
        let mut anchor = self
            .own_anchor(address, name)?
            .filter(|anchor| anchor.offset <= address.offset_from(section.range.start));
        if anchor.is_none() {
            self.index.symbols_downward(
                AddressRange { end: address.plus(1), ..section.range },
                |symbol| {
                    anchor =
                        Anchor::at(&symbol, address).filter(|_| symbol.uniqueness != Uniqueness::Ambiguous);
                    anchor.is_none()
                },
            )?;
        }
        Ok(anchor)
    }

    fn text_anchor(&self, address: Address) -> Option<Anchor> {
        Some(Anchor {
            symbol: TEXT_START.into(),
            offset: address.offset_from(self.index.image().text_start?),
        })
    }

    /// `[MODULE:]SYMBOL+OFFSET`.
    pub(crate) fn kernel_place(&self, anchor: &Anchor) -> Result<CompactString> {
        let mut place = CompactString::default();
        if self.kind() == ImageKind::Module {
            let name = &self.object.name;
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                return Err(Error::Unsupported(
                    "the module's name has characters that a definition cannot hold",
                ));
            }
            place.extend([name, ":"]);
        }
        place.push_str(&anchor.symbol);
        // Writing to a string cannot fail.
        let _ = write_offset(&mut place, "", anchor.offset);
        Ok(place)
    }

    /// Where the byte at `address` is in a program's file.
    pub fn file_offset(&self, address: Address) -> Option<FileOffset> {
        self.object.segments.iter().find_map(|segment| segment.file_offset(address))
    }

    /// The address of the byte at `offset` in a program's file.
    pub fn address_at(&self, offset: FileOffset) -> Option<Address> {
        self.object.segments.iter().find_map(|segment| segment.address(offset))
    }

    /// `PATH:OFFSET[(SEMAPHORE)]`.
    pub(crate) fn program_place(
        &self,
        offset: FileOffset,
        semaphore: Option<FileOffset>,
    ) -> Result<CompactString> {
        let path = self.path.clone().unwrap_or_default();
        // The kernel counts the byte 0xa0 as white space.
        let splits_line = path.as_os_str().as_bytes().iter().any(|byte| b" #\xa0".contains(byte));
        let usable = path
            .to_str()
            .filter(|text| !splits_line && text.contains('/') && !text.contains(char::is_control));
        let Some(text) = usable.filter(|text| text.len() < 3000) else {
            return Err(Error::UnusablePath(path));
        };
        let semaphore =
            semaphore.map(|semaphore| format_compact!("({:#x})", semaphore.0)).unwrap_or_default();
        Ok(format_compact!("{text}:{:#x}{semaphore}", offset.0))
    }

    /// The fetch that reads the memory at `address` of `owner`, which is a vmlinux or a module.
    pub(crate) fn data_source(
        &self,
        owner: &Object,
        address: Address,
        at_boot: bool,
    ) -> Result<std::result::Result<Source, Unavailable>> {
        if !at_boot && is_init_memory(owner, address) {
            return Ok(Err(Unavailable::InitData));
        }
        let is_vmlinux = self.index.image().kind == ImageKind::Kernel && owner.id.0 == 0;
        let anchor = match (self.has(Feature::DataSymbols), is_vmlinux, segment_of(owner, address)) {
            (has_data, true, _) => {
                let own = if has_data && self.kind() == ImageKind::Kernel {
                    self.holders(address)?
                } else {
                    Arc::default()
                };
                let holds = |symbol: &&Symbol| {
                    symbol
                        .address
                        .is_some_and(|start| AddressRange::sized(start, symbol.size.max(1)).contains(address))
                };
                let is_usable = |symbol: &&Symbol| {
                    symbol.uniqueness == Uniqueness::InIndex && symbol.name.len() <= DATA_NAME_LENGTH
                };
                own.iter()
                    .filter(holds)
                    .find(is_usable)
                    .and_then(|symbol| Anchor::at(symbol, address))
                    .or_else(|| self.text_anchor(address))
            }
            (true, false, Some(section)) => self.module_data_anchor(section.range, address)?,
            (false, false, _) if self.kernel.unwrap_or(self.index).image().kind == ImageKind::Kernel => {
                return Ok(Err(Unavailable::Lacks(Feature::DataSymbols)));
            }
            _ => None,
        };
        Ok(anchor.map(|anchor| Source::Symbol(anchor.symbol, anchor.offset)).ok_or(Unavailable::NoAnchor))
    }

    /// `@SYMBOL` cannot name a module, so the symbol has to be unique in the whole kernel.
    fn module_data_anchor(&self, section: AddressRange, address: Address) -> Result<Option<Anchor>> {
        let mut candidates = Vec::new();
        self.index.symbols_downward(section, |symbol| {
            let is_usable = symbol.uniqueness == Uniqueness::InIndex && symbol.name.len() <= DATA_NAME_LENGTH;
            candidates.extend(Anchor::at(&symbol, address).filter(|_| is_usable));
            true
        })?;
        candidates.sort_by_key(|anchor| (anchor.offset < 0, anchor.offset.unsigned_abs()));
        for anchor in candidates {
            if self.is_unique_beside_kernel(&anchor.symbol)? {
                return Ok(Some(anchor));
            }
        }
        Ok(None)
    }

    /// An index of one module knows of no other names, and has to ask its kernel's.
    fn is_unique_beside_kernel(&self, name: &str) -> Result<bool> {
        let Some(kernel) = self.kernel else { return Ok(self.index.image().kind == ImageKind::Kernel) };
        for symbol in kernel.symbols_named(name)? {
            if kernel.object(symbol.object)?.name != self.object.name {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
