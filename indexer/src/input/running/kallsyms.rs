//! `/proc/kallsyms`, with addresses that are the same on every boot.
//!
//! KASLR moves the kernel, and a module goes wherever there is room. An index outlives both, and may be copied
//! to other machines. So each object's symbols are moved to a fixed place, and keep only their distances.

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, Arch, SymbolKind};

use crate::error::Problem;
use crate::input::symbols::{RawSymbol, Symbols, is_hidden, is_padding};
use crate::limits;

/// Where x86-64 kernels are linked, unless they change `CONFIG_PHYSICAL_START`. arm64 has no such constant,
/// so its kernels get a place that no real one has.
const X86_64_TEXT: u64 = 0xffff_ffff_8100_0000;
const ARM64_TEXT: u64 = 0xffff_e000_0000_0000;
const PAGE_SIZE: u64 = 4096;

/// One line, such as `ffffffffc05ae140 t dummy_xmit [dummy]`, without its module.
#[derive(Clone, Copy)]
struct Line<'a> {
    address: u64,
    /// As in `nm`. A capital means that the symbol is external.
    letter: u8,
    name: &'a str,
}

impl Line<'_> {
    fn may_be_code(&self) -> bool {
        b"tTwW".contains(&self.letter)
    }

    fn symbol(&self, address: u64, kind: SymbolKind) -> RawSymbol {
        RawSymbol::listed(self.name, Address(address), kind, self.letter.is_ascii_uppercase())
    }
}

/// The symbols of the kernel or of one module, at their fixed place.
pub(crate) struct Placed {
    pub(crate) symbols: Symbols,
    /// The code that stays loaded.
    pub(crate) text: AddressRange,
    pub(crate) extent: AddressRange,
    /// What was added to the addresses that the code has now.
    pub(crate) shift: u64,
}

pub(crate) struct Kallsyms<'a> {
    kernel: Vec<Line<'a>>,
    modules: HashMap<&'a str, Vec<Line<'a>>>,
    pub(crate) arch: Arch,
}

impl<'a> Kallsyms<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, Problem> {
        let (mut kernel, mut modules) =
            (Vec::with_capacity(text.len() / 40), HashMap::<_, Vec<_>>::default());
        for (number, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim_ascii().is_empty()) {
            match parse_line(text).ok_or(Problem::KallsymsLine(number))? {
                (line, None) => kernel.push(line),
                (line, Some(module)) => modules.entry(module).or_default().push(line),
            }
        }
        if !kernel.is_empty() && kernel.iter().all(|line| line.address == 0) {
            return Err(Problem::HiddenAddresses);
        }
        kernel.sort_by_key(|line| line.address);
        let has = |name| kernel.iter().any(|line| line.name == name);
        if !has("_stext") || !has("_etext") {
            return Err(Problem::KallsymsIncomplete);
        }
        // A copy of these files says nothing else of its architecture.
        let arch = if has("entry_SYSCALL_64") {
            Arch::X86_64
        } else if has("cpu_switch_to") && has("ret_to_user") {
            Arch::Arm64
        } else {
            return Err(Problem::RunningArchitecture);
        };
        Ok(Self { kernel, modules, arch })
    }

    /// The symbols of the kernel itself, which moves as a whole.
    pub(crate) fn kernel(&self) -> Placed {
        let address_of = |name| self.kernel.iter().find(|line| line.name == name).map(|line| line.address);
        let between = |start, end| Some(address_of(start)?..address_of(end)?);
        let text = between("_stext", "_etext").unwrap_or_default();
        let init_text = between("_sinittext", "_einittext").unwrap_or_default();
        let per_cpu = between("__per_cpu_start", "__per_cpu_end").unwrap_or_default();
        let (first, fixed) = match self.arch {
            Arch::X86_64 => (address_of("_text").unwrap_or(text.start), X86_64_TEXT),
            _ => (text.start, ARM64_TEXT),
        };
        let shift = fixed.wrapping_sub(first);
        let (mut list, mut padding) = (Vec::with_capacity(self.kernel.len()), Vec::new());
        // Before Linux 6.15, x86-64 lists per-CPU variables by their offsets, as absolute symbols.
        let (offsets, in_image) =
            self.kernel.split_at(self.kernel.partition_point(|line| (line.address as i64) >= 0));
        let is_per_cpu =
            |line: &&Line<'_>| per_cpu.contains(&line.address) && !is_hidden(line.name.as_bytes());
        list.extend(
            offsets.iter().filter(is_per_cpu).map(|line| line.symbol(line.address, SymbolKind::PerCpu)),
        );
        let kind_of = |line: &Line<'_>| {
            if line.may_be_code() && (text.contains(&line.address) || init_text.contains(&line.address)) {
                if marks_section(line.name) { SymbolKind::Label } else { SymbolKind::Function }
            } else if per_cpu.contains(&line.address) {
                SymbolKind::PerCpu
            } else {
                SymbolKind::Data
            }
        };
        let last = in_image.last().map_or(first, |line| line.address);
        add_in_order(in_image, last, shift, kind_of, &mut list, &mut padding);
        let moved = |address: u64| Address(address.wrapping_add(shift));
        let lowest = in_image.first().map_or(first, |line| line.address);
        Placed {
            symbols: Symbols::of_list(list, padding),
            text: AddressRange { start: moved(text.start), end: moved(text.end) },
            extent: AddressRange { start: moved(lowest), end: moved(last).plus(1) },
            shift,
        }
    }

    /// The symbols of the module `name`, from `start` on.
    ///
    /// Its code is one block. Its data is in several, whose distances differ from one load to the next. A fetch
    /// reaches a variable by its name, so each gets a made-up address after the code.
    pub(crate) fn module(&self, name: &str, start: Address) -> Result<Placed, Problem> {
        let lines = self.modules.get(name).map_or(&[][..], Vec::as_slice);
        let (mut code, mut data): (Vec<Line<'_>>, Vec<Line<'_>>) =
            lines.iter().partition(|line| line.may_be_code());
        code.sort_by_key(|line| line.address);
        data.sort_by_key(|line| (line.name, line.letter));
        let (first, last) =
            code.first().zip(code.last()).map_or((0, 0), |(first, last)| (first.address, last.address));
        let size = (last - first).saturating_add(first % PAGE_SIZE);
        if size.saturating_add(data.len() as u64) >= limits::MODULE_SIZE {
            return Err(Problem::ModuleTooLarge);
        }
        let shift = start.0.wrapping_sub(first - first % PAGE_SIZE);
        // The kernel takes the last function to reach to the end of its page.
        let text = AddressRange::sized(start, (size + 1).next_multiple_of(PAGE_SIZE));
        let (mut list, mut padding) = (Vec::with_capacity(lines.len()), Vec::new());
        add_in_order(
            &code,
            text.end.0.wrapping_sub(shift),
            shift,
            |_| SymbolKind::Function,
            &mut list,
            &mut padding,
        );
        for (address, line) in (text.end.0..).zip(&data).filter(|(_, line)| !is_hidden(line.name.as_bytes()))
        {
            // A per-CPU variable is in no section that is loaded, and so has none of these letters.
            let is_data = b"bdrgsv".contains(&line.letter.to_ascii_lowercase());
            list.push(line.symbol(address, if is_data { SymbolKind::Data } else { SymbolKind::PerCpu }));
        }
        let extent = AddressRange { start, end: text.end.plus(data.len() as u64) };
        Ok(Placed { symbols: Symbols::of_list(list, padding), text, extent, shift })
    }
}

fn parse_line(text: &str) -> Option<(Line<'_>, Option<&str>)> {
    let mut words = text.split_ascii_whitespace();
    let address = u64::from_str_radix(words.next()?, 16).ok()?;
    let &[letter] = words.next()?.as_bytes() else { return None };
    let line = Line { address, letter, name: words.next()? };
    match words.next() {
        Some(module) => Some((line, Some(module.strip_prefix('[')?.strip_suffix(']')?))),
        None => Some((line, None)),
    }
}

/// Whether the linker script defines `name` at an end of some code. kallsyms lists those like functions.
fn marks_section(name: &str) -> bool {
    matches!(name, "_text" | "_stext" | "_sinittext" | "__init_begin")
        || name.starts_with("__") && (name.ends_with("_text_start") || name.ends_with("_text_end"))
}

/// Adds `lines`, which are in address order, to `list` or to `padding`. As for the kernel, a function reaches to
/// the next symbol, and the last one to `end`.
fn add_in_order(
    lines: &[Line<'_>],
    end: u64,
    shift: u64,
    kind_of: impl Fn(&Line<'_>) -> SymbolKind,
    list: &mut Vec<RawSymbol>,
    padding: &mut Vec<Address>,
) {
    let mut groups = lines.chunk_by(|a, b| a.address == b.address).peekable();
    while let Some(aliases) = groups.next() {
        let size = groups.peek().map_or(end, |next| next[0].address).wrapping_sub(aliases[0].address);
        let (address, first) = (aliases[0].address.wrapping_add(shift), list.len());
        for line in aliases.iter().filter(|line| !is_hidden(line.name.as_bytes())) {
            if is_padding(line.name.as_bytes()) {
                padding.push(Address(address));
            } else {
                let mut symbol = line.symbol(address, kind_of(line));
                symbol.size = if symbol.kind == SymbolKind::Function { size } else { 0 };
                list.push(symbol);
            }
        }
        list[first..].sort_by_key(|symbol| symbol.kind == SymbolKind::Label);
    }
}
