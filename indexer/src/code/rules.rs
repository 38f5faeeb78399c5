//! Which functions of a kernel or a module take no kprobe at all.

use object::ObjectKind;
use probedex_schema::{Address, AddressRange, Arch, Ban, Refusal};

use super::arm64;
use super::facts::KernelFacts;
use super::layouts::{BLACKLIST, FTRACE_SITES};
use super::memory::Memory;
use super::patches::Patches;
use super::tables::Tables;
use crate::error::Result;
use crate::input::elf::Elf;
use crate::input::space::Space;
use crate::input::symbols::{RawSymbol, Symbols};

/// Each banned region of a vmlinux, named as in `__NAME_text_start`, and whether only arm64 bans it.
const REGIONS: &[(&str, Refusal, bool)] = &[
    ("kprobes", Refusal::KprobesText, false),
    ("noinstr", Refusal::Noinstr, false),
    ("entry", Refusal::EntryText, false),
    ("irqentry", Refusal::EntryText, true),
    ("hyp", Refusal::HypervisorText, true),
    ("hyp_idmap", Refusal::HypervisorText, true),
    ("idmap", Refusal::HypervisorText, true),
];

pub(crate) struct Rules<'a> {
    symbols: &'a Symbols,
    text: Vec<AddressRange>,
    init_text: Vec<AddressRange>,
    regions: Vec<Ban>,
    /// Each sorted.
    blacklist: Vec<Address>,
    ftrace_sites: Option<Vec<Address>>,
    pub(super) patches: Patches,
}

impl<'a> Rules<'a> {
    pub(crate) fn read(
        elf: &Elf,
        space: &Space,
        symbols: &'a Symbols,
        memory: &Memory<'_>,
        facts: &KernelFacts,
    ) -> Result<Self> {
        let tables = Tables { elf, space, symbols };
        let (mut text, mut init_text, mut regions) = (Vec::new(), Vec::new(), Vec::new());
        if elf.kind == ObjectKind::Relocatable {
            for section in elf.sections.iter().filter(|section| section.executable) {
                let range = space.range_of(section);
                match section.name.as_str() {
                    ".kprobes.text" => regions.push(Ban { range, refusal: Refusal::KprobesText }),
                    ".noinstr.text" => regions.push(Ban { range, refusal: Refusal::Noinstr }),
                    _ => {}
                }
                if section.name.starts_with(".init") { init_text.push(range) } else { text.push(range) }
            }
        } else {
            let whole_text = || space.code_around(symbols.named("_stext")?.address);
            text.extend(symbols.between("_stext", "_etext").or_else(whole_text));
            init_text.extend(symbols.between("_sinittext", "_einittext"));
            for &(name, refusal, _) in REGIONS.iter().filter(|region| !region.2 || elf.arch == Arch::Arm64) {
                let range = symbols.between(&format!("__{name}_text_start"), &format!("__{name}_text_end"));
                regions.extend(range.map(|range| Ban { range, refusal }));
            }
        }
        let mut blacklist = tables.words(&BLACKLIST)?;
        blacklist.sort_unstable();
        let sites = ftrace_sites(tables, memory)?;
        let mut patches = Patches::read(tables, memory)?;
        if !facts.kprobes_use_ftrace {
            let ban = |&site| Ban { range: AddressRange::sized(site, 1), refusal: Refusal::FtraceSite };
            patches.bans.extend(sites.iter().map(ban));
            patches.bans.sort_by_key(|ban| ban.range.start);
        }
        let ftrace_sites = facts.refuses_notrace.then_some(sites);
        Ok(Self { symbols, text, init_text, regions, blacklist, ftrace_sites, patches })
    }

    /// Why nothing in the extent of `symbol` can be probed.
    pub(super) fn refusal(&self, symbol: &RawSymbol) -> Option<Refusal> {
        let is_in = |ranges: &[AddressRange]| ranges.iter().any(|range| range.contains(symbol.address));
        let is_init = is_in(&self.init_text);
        if !is_init && !is_in(&self.text) {
            return Some(Refusal::OutsideText);
        }
        // The kernel judges `f.cold` or `f.isra.0` by the first symbol called `f`, too.
        let original = symbol.name.split_once('.').and_then(|(name, _)| self.symbols.named(name));
        let is_traced = self.is_traced(symbol) || original.is_some_and(|original| self.is_traced(original));
        self.ban(symbol)
            .or_else(|| self.ban(original?).map(|_| Refusal::Blacklist))
            .or((!is_traced).then_some(Refusal::Notrace))
            .or(is_init.then_some(Refusal::InitText))
    }

    fn ban(&self, symbol: &RawSymbol) -> Option<Refusal> {
        let region = self.regions.iter().find(|region| region.range.contains(symbol.address));
        region
            .map(|region| region.refusal)
            .or(self.has_any(&self.blacklist, symbol).then_some(Refusal::Blacklist))
    }

    fn is_traced(&self, symbol: &RawSymbol) -> bool {
        self.ftrace_sites.as_ref().is_none_or(|sites| self.has_any(sites, symbol))
    }

    fn has_any(&self, sorted: &[Address], symbol: &RawSymbol) -> bool {
        let next = sorted.get(sorted.partition_point(|&address| address < symbol.address));
        next.is_some_and(|&next| self.symbols.extent(symbol.address).contains(next))
    }
}

fn ftrace_sites(tables: Tables<'_>, memory: &Memory<'_>) -> Result<Vec<Address>> {
    let mut sites = tables.words(&FTRACE_SITES)?;
    if tables.elf.arch == Arch::Arm64 {
        // The word names the first of the function's no-ops, and the call is the second. With
        // per-site ftrace_ops, two more come before the function.
        for site in &mut sites {
            let function = site.plus(8);
            if !tables.symbols.at(function).is_empty() && tables.symbols.at(*site).is_empty() {
                let has_landing_pad =
                    memory.from(function).is_some_and(|code| code.starts_with(arm64::BTI_C));
                *site = function.plus(if has_landing_pad { 4 } else { 0 });
            }
            *site = site.plus(4);
        }
    }
    sites.sort_unstable();
    Ok(sites)
}
