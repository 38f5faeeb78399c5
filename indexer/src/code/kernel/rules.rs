//! Which functions of a kernel or a module take no kprobe at all.

use object::ObjectKind;
use probedex_schema::{Address, AddressRange, Arch, Ban, Refusal, SymbolKind};

use super::facts::{self, KernelFacts};
use super::layouts::{BLACKLIST, FTRACE_SITES};
use super::module_tail;
use super::patches::Patches;
use super::tables::KernelTables;
use crate::code::arch::{self, arm64};
use crate::error::Result;
use crate::input::memory::Memory;
use crate::input::symbols::{RawSymbol, Symbols};
use crate::sorted::within;

/// `call __fentry__`, or the no-op in its place.
const X86_FTRACE_SITE_SIZE: u64 = 5;

/// The regions of a vmlinux that take no kprobe, each with the symbols at its ends. They come from each
/// architecture's `arch_populate_kprobe_blacklist` or `arch_within_kprobe_blacklist`.
fn banned_regions(arch: Arch) -> Vec<([&'static str; 2], Refusal)> {
    let mut regions = vec![
        (["__kprobes_text_start", "__kprobes_text_end"], Refusal::KprobesText),
        (["__noinstr_text_start", "__noinstr_text_end"], Refusal::Noinstr),
        (["__entry_text_start", "__entry_text_end"], Refusal::EntryText),
    ];
    if arch == Arch::Ppc64le {
        regions.push((["_stext", "__head_end"], Refusal::EntryText));
    } else {
        // x86 stopped listing it in 5.8, when it became a part of the entry text.
        regions.push((["__irqentry_text_start", "__irqentry_text_end"], Refusal::EntryText));
    }
    if matches!(arch, Arch::Arm64 | Arch::Arm) {
        regions.extend([
            // Until 5.4.
            (["__exception_text_start", "__exception_text_end"], Refusal::EntryText),
            (["__hyp_text_start", "__hyp_text_end"], Refusal::HypervisorText),
            (["__hyp_idmap_text_start", "__hyp_idmap_text_end"], Refusal::HypervisorText),
            (["__idmap_text_start", "__idmap_text_end"], Refusal::HypervisorText),
        ]);
    }
    regions
}

fn bans_of_regions(arch: Arch, symbols: &Symbols) -> Vec<Ban> {
    let ban = |([start, end], refusal): ([&str; 2], _)| {
        symbols.between(start, end).map(|range| Ban { range, refusal })
    };
    banned_regions(arch).into_iter().filter_map(ban).collect()
}

pub(crate) struct Rules<'a> {
    symbols: &'a Symbols,
    text: Vec<AddressRange>,
    init_text: Vec<AddressRange>,
    regions: Vec<Ban>,
    /// Each sorted.
    blacklist: Vec<Address>,
    ftrace_sites: Vec<Address>,
    refuses_notrace: bool,
    pub(crate) patches: Patches,
}

impl<'a> Rules<'a> {
    pub(crate) fn read(tables: KernelTables<'a>, memory: &Memory<'_>, facts: &KernelFacts) -> Result<Self> {
        let KernelTables { elf, space, symbols, .. } = tables;
        let (mut text, mut init_text, mut regions) = (Vec::new(), Vec::new(), Vec::new());
        if elf.kind == ObjectKind::Relocatable {
            for section in elf.sections.iter().filter(|section| section.executable) {
                let range = space.range_of(section);
                match section.name.as_str() {
                    ".kprobes.text" => regions.push(Ban { range, refusal: Refusal::KprobesText }),
                    ".noinstr.text" => regions.push(Ban { range, refusal: Refusal::Noinstr }),
                    _ => {}
                }
                if facts::is_freed_after_loading(elf, section)? {
                    init_text.push(range)
                } else {
                    text.push(range)
                }
            }
        } else {
            let whole_text = || space.code_around(symbols.named("_stext")?.address);
            text.extend(symbols.between("_stext", "_etext").or_else(whole_text));
            init_text.extend(symbols.between("_sinittext", "_einittext"));
            regions = bans_of_regions(elf.arch, symbols);
        }
        let mut blacklist = tables.words(&BLACKLIST)?;
        blacklist.sort_unstable();
        let sites = ftrace_sites(tables, memory)?;
        let mut patches = Patches::read(tables, memory)?;
        if !facts.kprobes_use_ftrace {
            let ban = |&site| Ban { range: AddressRange::sized(site, 1), refusal: Refusal::FtraceSite };
            patches.bans.extend(sites.iter().map(ban));
        }
        if elf.kind == ObjectKind::Relocatable
            && arch::is_x86(elf.arch)
            && let Some(mut range) = module_tail::overrunning_code(tables, &text, memory)?
        {
            // A probe on the function's entry goes through ftrace, and so never becomes a jump.
            if let Some(site) = sites.iter().find(|&&site| range.contains(site)) {
                range.start = site.plus(X86_FTRACE_SITE_SIZE);
            }
            patches.bans.push(Ban { range, refusal: Refusal::EndOfModule });
        }
        patches.bans.sort_by_key(|ban| ban.range.start);
        let refuses_notrace = facts.refuses_notrace;
        Ok(Self {
            symbols,
            text,
            init_text,
            regions,
            blacklist,
            ftrace_sites: sites,
            refuses_notrace,
            patches,
        })
    }

    /// The rules that a running kernel lists for itself or for a module. It has forgotten the ftrace sites of its
    /// init code, so these rules call nothing notrace, and leave that to the caller.
    pub(crate) fn listed(
        arch: Arch,
        symbols: &'a Symbols,
        text: AddressRange,
        blacklist: Vec<Address>,
        ftrace_sites: Vec<Address>,
    ) -> Self {
        Self {
            symbols,
            text: vec![text],
            init_text: symbols.between("_sinittext", "_einittext").into_iter().collect(),
            regions: bans_of_regions(arch, symbols),
            blacklist,
            ftrace_sites,
            refuses_notrace: false,
            patches: Patches::default(),
        }
    }

    /// Why nothing in the extent of `symbol` can be probed.
    pub(crate) fn refusal(&self, symbol: &RawSymbol) -> Option<Refusal> {
        let is_in = |ranges: &[AddressRange]| ranges.iter().any(|range| range.contains(symbol.address));
        let is_init = is_in(&self.init_text);
        if !is_init && !is_in(&self.text) {
            return Some(Refusal::OutsideText);
        }
        // The kernel judges `f.cold` or `f.isra.0` by the first symbol called `f`, too.
        let original = symbol.name.split_once('.').and_then(|(name, _)| self.symbols.named(name));
        // ftrace forgets the sites of init code as it is freed, so those vouch only for other init code.
        let lasts = |original: &&RawSymbol| {
            is_init || !self.init_text.iter().any(|range| range.contains(original.address))
        };
        let is_traced =
            self.is_traced(symbol) || original.filter(lasts).is_some_and(|original| self.is_traced(original));
        self.ban(symbol)
            .or_else(|| self.ban(original?).map(|_| Refusal::Blacklist))
            .or((!is_traced).then_some(Refusal::Notrace))
            .or(is_init.then_some(Refusal::InitText))
    }

    /// Whether ftrace can hook the function whose own code is `range`.
    pub(crate) fn has_ftrace_site(&self, range: AddressRange) -> bool {
        has_one_in(&self.ftrace_sites, range)
    }

    /// The instructions in `range` that the kernel may replace with others.
    pub(crate) fn patched_in(&self, range: AddressRange) -> impl Iterator<Item = AddressRange> {
        let is_patched = |ban: &&Ban| matches!(ban.refusal, Refusal::JumpLabel | Refusal::StaticCall);
        let listed = within(&self.patches.bans, range, |ban| ban.range.start).iter().filter(is_patched);
        let sites = within(&self.ftrace_sites, range, |&site| site).iter();
        let alternatives = within(&self.patches.replaceable, range, |range| range.start).iter().copied();
        alternatives.chain(listed.map(|ban| ban.range)).chain(sites.map(|&site| AddressRange::sized(site, 1)))
    }

    fn ban(&self, symbol: &RawSymbol) -> Option<Refusal> {
        let region = self.regions.iter().find(|region| region.range.contains(symbol.address));
        region
            .map(|region| region.refusal)
            .or(self.has_any(&self.blacklist, symbol).then_some(Refusal::Blacklist))
    }

    fn is_traced(&self, symbol: &RawSymbol) -> bool {
        !self.refuses_notrace || self.has_any(&self.ftrace_sites, symbol)
    }

    fn has_any(&self, sorted: &[Address], symbol: &RawSymbol) -> bool {
        has_one_in(sorted, self.symbols.extent(symbol.address))
    }
}

fn has_one_in(sorted: &[Address], range: AddressRange) -> bool {
    let next = sorted.get(sorted.partition_point(|&address| address < range.start));
    next.is_some_and(|&next| range.contains(next))
}

fn ftrace_sites(tables: KernelTables<'_>, memory: &Memory<'_>) -> Result<Vec<Address>> {
    let mut sites = tables.words(&FTRACE_SITES)?;
    if tables.elf.arch == Arch::Arm64 {
        for site in &mut sites {
            *site = arm64_ftrace_site(*site, tables.symbols, memory);
        }
    }
    sites.sort_unstable();
    Ok(sites)
}

/// The instruction that ftrace turns into a call, given the address in arm64's table. The kernel
/// does the same in `ftrace_call_adjust`.
fn arm64_ftrace_site(listed: Address, symbols: &Symbols, memory: &Memory<'_>) -> Address {
    let starts_with =
        |address, instruction| memory.starting_at(address).is_some_and(|code| code.starts_with(instruction));
    // With `-pg`, which all kernels before 5.5 use, the table has the `bl _mcount` itself.
    if !starts_with(listed, arm64::NOP) {
        return listed;
    }
    // With `-fpatchable-function-entry` the call is the second of two no-ops. The table has the first,
    // or, where each site has its own `ftrace_ops`, the first of two more before the function.
    let function = listed.plus(8);
    let starts_function =
        |address| symbols.at(address).iter().any(|symbol| symbol.kind == SymbolKind::Function);
    if starts_function(listed) || !starts_function(function) {
        listed.plus(4)
    } else if starts_with(function, arm64::BTI_C) {
        function.plus(8)
    } else {
        function.plus(4)
    }
}
