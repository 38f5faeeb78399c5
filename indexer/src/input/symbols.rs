//! The symbols of an object, from whichever tables it has.

use foldhash::{HashMap, HashSet};
use object::elf::{STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT, STT_TLS};
use object::read::elf::{ElfFile, FileHeader};
use object::{Object, ObjectKind, ObjectSymbol, SymbolFlags};
use probedex_schema::{Address, AddressRange, Arch, SymbolKind};

use super::bytes::{Bytes, Compression};
use super::elf::Elf;
use super::space::{Space, is_per_cpu};
use super::text;
use crate::error::{InFile, Result};
use crate::sorted::last_starting_by;

/// Names that tools make for their own use. The kernel drops them from kallsyms too.
const HIDDEN_PREFIXES: &[&str] = &[
    "$",
    ".L",
    "__crc_",
    "__kstrtab",
    "__ksymtab_",
    "__kcfi_typeid_",
    "__efistub_",
    "__kvm_nvhe_$",
    "__kvm_nvhe_.L",
    "__pi_$",
    "__pi_.L",
];

#[inline]
pub(crate) fn is_hidden(name: &[u8]) -> bool {
    HIDDEN_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// Whether it names the bytes that a kernel keeps free before a function.
#[inline]
pub(crate) fn is_padding(name: &[u8]) -> bool {
    name.starts_with(b"__pfx_") || name.starts_with(b"__cfi_")
}

#[derive(Clone)]
pub(crate) struct RawSymbol {
    pub(crate) name: String,
    pub(crate) version: Option<String>,
    pub(crate) address: Address,
    pub(crate) size: u64,
    pub(crate) kind: SymbolKind,
    pub(crate) external: bool,
    weak: bool,
    /// Whether its type says that it is data, even if it lies among code.
    pub(crate) is_object: bool,
    /// Bytes to POWER's local entry point.
    pub(crate) entry_offset: u8,
    /// Whether an Arm function is in the Thumb instruction set.
    pub(crate) thumb: bool,
    /// Whether it is a Go function's, in whose name a dot starts no suffix of a compiler.
    pub(crate) is_go: bool,
}

impl RawSymbol {
    /// The symbol that a Go function had before its program was stripped.
    pub(crate) fn of_go_function(name: String, code: AddressRange) -> Self {
        Self {
            name,
            version: None,
            address: code.start,
            size: code.size(),
            kind: SymbolKind::Function,
            external: true,
            weak: false,
            is_object: false,
            entry_offset: 0,
            thumb: false,
            is_go: true,
        }
    }

    /// A symbol of which kallsyms says this much.
    pub(crate) fn listed(name: &str, address: Address, kind: SymbolKind, external: bool) -> Self {
        let (version, size, weak, is_object, entry_offset, thumb) = Default::default();
        Self {
            name: name.into(),
            version,
            address,
            size,
            kind,
            external,
            weak,
            is_object,
            entry_offset,
            thumb,
            is_go: false,
        }
    }

    pub(crate) fn is_code(&self) -> bool {
        matches!(self.kind, SymbolKind::Function | SymbolKind::Label | SymbolKind::Resolver)
    }

    /// Of several symbols at one address, kallsyms reports the one with the lowest rank.
    fn rank(&self) -> impl Ord {
        let underscores = self.name.bytes().take_while(|&byte| byte == b'_').count();
        (self.kind == SymbolKind::Label, self.weak, underscores, &self.name)
    }

    pub(crate) fn has_address(&self) -> bool {
        !matches!(self.kind, SymbolKind::PerCpu | SymbolKind::ThreadLocal)
    }
}

#[derive(Default)]
pub(crate) struct Symbols {
    /// In address order. Among aliases, the one that the kernel would report comes first.
    pub(crate) list: Vec<RawSymbol>,
    /// Where the `__pfx_` and `__cfi_` padding before kernel functions starts, in order.
    pub(crate) padding: Vec<Address>,
    /// The first symbol of each name, by the name's hash.
    by_name: HashMap<u64, u32>,
    repeated: HashSet<u64>,
}

/// LLVM's link-time optimisation renames a static `f` to `f.llvm.123`. Some kernels drop that suffix when
/// they look a name up, so `f.llvm.123` and `f.llvm.456` have one hash and count as a repeated name.
pub(crate) fn name_hash(name: &str) -> u64 {
    let stem =
        name.split_once('.').filter(|(_, rest)| rest.starts_with("llvm.")).map_or(name, |(stem, _)| stem);
    xxhash_rust::xxh3::xxh3_64(stem.as_bytes())
}

impl Symbols {
    /// `amend` can add the symbols that a language keeps in a table of its own.
    pub(crate) fn read(
        binary: &Elf,
        debug: Option<&Elf>,
        space: &Space,
        amend: impl FnOnce(&mut Vec<RawSymbol>),
    ) -> Result<Self> {
        let mut symbols = Self::default();
        let full = debug.filter(|debug| debug.section(".symtab").is_some()).unwrap_or(binary);
        symbols.add_table(full, space, false)?;
        if symbols.list.is_empty() && binary.section(".gnu_debugdata").is_some() {
            // MiniDebugInfo: a compressed ELF file with the symbols that `.dynsym` lacks.
            let inner = Compression::Xz.expand(&binary.data_of(".gnu_debugdata")?, None, ".gnu_debugdata");
            let inner = inner.and_then(|bytes| Elf::parse(&binary.path, Bytes::Owned(bytes)));
            symbols.add_table(&inner.in_file(&binary.path)?, space, false)?;
        }
        let from_full_table = symbols.list.len();
        symbols.add_table(binary, space, true)?;
        if symbols.list.len() > from_full_table {
            // Most dynamic symbols are in the full table too. Keep the copy that has the version.
            let list = &mut symbols.list;
            list.sort_by(|a, b| (a.address, &a.name, &b.version).cmp(&(b.address, &b.name, &a.version)));
            list.dedup_by(|b, a| {
                (a.address, &a.name) == (b.address, &b.name)
                    && (b.version.is_none() || a.version == b.version)
            });
        }
        amend(&mut symbols.list);
        symbols.list.sort_by_cached_key(|symbol| (symbol.address, symbol.kind == SymbolKind::Label));
        // A module's aliases keep the order of its table.
        if binary.kind != ObjectKind::Relocatable {
            for aliases in symbols.list.chunk_by_mut(|a, b| a.address == b.address) {
                aliases.sort_by(|a, b| a.rank().cmp(&b.rank()));
            }
        }
        symbols.padding.sort_unstable();
        symbols.list.shrink_to_fit();
        Ok(Self::of_list(symbols.list, symbols.padding))
    }

    /// Both lists are in the order that their fields say.
    pub(crate) fn of_list(list: Vec<RawSymbol>, padding: Vec<Address>) -> Self {
        let mut symbols = Self { list, padding, ..Self::default() };
        symbols.by_name.reserve(symbols.list.len());
        for (position, symbol) in symbols.list.iter().enumerate() {
            let hash = name_hash(&symbol.name);
            if *symbols.by_name.entry(hash).or_insert(position as u32) != position as u32 {
                symbols.repeated.insert(hash);
            }
        }
        symbols
    }

    fn add_table(&mut self, elf: &Elf, space: &Space, dynamic: bool) -> Result<()> {
        let file = elf.file()?;
        let versions = if dynamic { versions(&file).in_file(&elf.path)? } else { Vec::new() };
        for symbol in if dynamic { file.dynamic_symbols() } else { file.symbols() } {
            let section = symbol.section_index().and_then(|index| elf.section_at(index));
            let (Some(section), SymbolFlags::Elf { st_info, st_other }) = (section, symbol.flags()) else {
                continue;
            };
            let name = symbol.name_bytes().in_file(&elf.path)?;
            if !section.allocated || name.is_empty() || is_hidden(name) {
                continue;
            }
            let is_among_code =
                section.embedded_code.as_ref().is_some_and(|code| code.contains(&symbol.address()));
            let kind = match st_info.st_type() {
                STT_TLS => SymbolKind::ThreadLocal,
                STT_OBJECT | STT_NOTYPE if is_per_cpu(section) => SymbolKind::PerCpu,
                STT_FUNC if section.executable => SymbolKind::Function,
                STT_GNU_IFUNC if section.executable => SymbolKind::Resolver,
                STT_OBJECT | STT_NOTYPE if section.executable => SymbolKind::Label,
                STT_NOTYPE | STT_FUNC if is_among_code => SymbolKind::Label,
                STT_OBJECT | STT_NOTYPE | STT_FUNC => SymbolKind::Data,
                _ => continue,
            };
            let base = if elf.kind == ObjectKind::Relocatable { section.address } else { 0 };
            // The lowest bit of an Arm function's address selects Thumb, and is no part of the address.
            let thumb = elf.arch == Arch::Arm && kind == SymbolKind::Function && symbol.address() & 1 != 0;
            let address = space.address(base.wrapping_add(symbol.address() - u64::from(thumb)));
            if is_padding(name) {
                self.padding.push(address);
                continue;
            }
            let (name, version) = match memchr::memchr(b'@', name) {
                Some(at) => (&name[..at], Some(text(&name[at..]).trim_start_matches('@').to_owned())),
                None => (name, versions.get(symbol.index().0).cloned().flatten()),
            };
            self.list.push(RawSymbol {
                name: text(name),
                version,
                address,
                size: symbol.size(),
                kind,
                external: symbol.is_global(),
                weak: symbol.is_weak(),
                is_object: st_info.st_type() == STT_OBJECT,
                entry_offset: if elf.arch == Arch::Ppc64le { local_entry_offset(st_other.0) } else { 0 },
                thumb,
                is_go: false,
            });
        }
        Ok(())
    }

    /// The symbol called `name` that has the lowest address.
    pub(crate) fn named(&self, name: &str) -> Option<&RawSymbol> {
        self.by_name
            .get(&name_hash(name))
            .map(|&position| &self.list[position as usize])
            .filter(|s| s.name == name)
    }

    /// The symbol called `name`, if no other is.
    pub(crate) fn unique(&self, name: &str) -> Option<&RawSymbol> {
        self.named(name).filter(|_| !self.is_repeated(name))
    }

    pub(crate) fn is_repeated(&self, name: &str) -> bool {
        self.repeated.contains(&name_hash(name))
    }

    /// The external symbol called `name`.
    pub(crate) fn external(&self, name: &str) -> Option<&RawSymbol> {
        let first = self.named(name)?;
        let any = || self.list.iter().find(|symbol| symbol.external && symbol.name == name);
        if first.external { Some(first) } else { self.unique(name).is_none().then(any)? }
    }

    /// The addresses from one marker symbol to another.
    pub(crate) fn between(&self, start: &str, end: &str) -> Option<AddressRange> {
        Some(AddressRange { start: self.named(start)?.address, end: self.named(end)?.address })
    }

    /// The symbols at `address`.
    pub(crate) fn at(&self, address: Address) -> &[RawSymbol] {
        let rest = &self.list[self.list.partition_point(|symbol| symbol.address < address)..];
        &rest[..rest.iter().take_while(|symbol| symbol.address == address).count()]
    }

    /// The function whose bytes hold `address`, if no other symbol lies between the two.
    pub(crate) fn function_around(&self, address: Address) -> Option<&RawSymbol> {
        let nearest = last_starting_by(&self.list, address, |symbol| symbol.address)?;
        let holds = |symbol: &&RawSymbol| AddressRange::sized(symbol.address, symbol.size).contains(address);
        self.at(nearest.address).iter().filter(holds).find(|symbol| symbol.kind == SymbolKind::Function)
    }

    /// The range that the kernel gives the symbol at `address`: up to the next, whatever its size.
    pub(crate) fn extent(&self, address: Address) -> AddressRange {
        let symbol = self.list.get(self.list.partition_point(|symbol| symbol.address <= address));
        let padding = self.padding.get(self.padding.partition_point(|&start| start <= address));
        let end = symbol.map(|symbol| symbol.address).into_iter().chain(padding.copied()).min();
        AddressRange { start: address, end: end.unwrap_or(Address(u64::MAX)) }
    }
}

/// A function of POWER's ELFv2 ABI has a second entry, for callers that have the TOC pointer set up. The top
/// three bits of `st_other` give the bytes to it as a power of two. 0 and 1 mean none, and 7 is reserved.
fn local_entry_offset(st_other: u8) -> u8 {
    match st_other >> 5 {
        exponent @ 2..=6 => 1 << exponent,
        _ => 0,
    }
}

/// The version of each dynamic symbol.
fn versions(file: &object::File<'_>) -> object::Result<Vec<Option<String>>> {
    fn read<Header: FileHeader>(file: &ElfFile<'_, Header>) -> object::Result<Vec<Option<String>>> {
        let Some(table) = file.elf_section_table().versions(file.endian(), file.data())? else {
            return Ok(Vec::new());
        };
        let version = |index| {
            let version =
                table.version(table.version_index(file.endian(), object::SymbolIndex(index)).index());
            version.ok().flatten().map(|version| text(version.name()))
        };
        Ok((0..file.elf_dynamic_symbol_table().len()).map(version).collect())
    }
    match file {
        object::File::Elf32(file) => read(file),
        object::File::Elf64(file) => read(file),
        _ => Ok(Vec::new()),
    }
}
