//! The running kernel's lists of the functions that ftrace can hook, and of those that take no kprobe.

use foldhash::HashMap;
use probedex_schema::{Address, SymbolKind};

use super::kallsyms::Placed;
use crate::input::symbols::Symbols;

/// `available_filter_functions`: the names in each object, in the order of their addresses.
pub(crate) struct Traceable<'a> {
    kernel: Vec<&'a str>,
    modules: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Traceable<'a> {
    pub(crate) fn parse(text: &'a str) -> Self {
        let (mut kernel, mut modules) = (Vec::new(), HashMap::<_, Vec<_>>::default());
        for line in text.lines().map(str::trim_ascii) {
            match line.strip_suffix(']').and_then(|line| line.split_once(" [")) {
                Some((name, module)) => modules.entry(module).or_default().push(name),
                None => kernel.push(line),
            }
        }
        Self { kernel, modules }
    }

    /// The addresses of the listed functions of `module`, or of the kernel, in order.
    ///
    /// The list has no addresses. Where several functions have one name, it can only mean those that lie between
    /// the listed functions around it. If it names fewer than there are, none of them is known to be meant.
    pub(crate) fn addresses(&self, module: Option<&str>, symbols: &Symbols) -> Vec<Address> {
        let names = module.map_or(Some(&self.kernel), |name| self.modules.get(name));
        let (mut found, mut repeated, mut last) = (Vec::new(), HashMap::<&str, usize>::default(), Address(0));
        // `None` stands for the end of the list.
        for name in names.into_iter().flatten().map(Some).chain([None]) {
            let next = match name.map(|&name| (name, symbols.unique(name))) {
                Some((_, Some(symbol))) => symbol.address,
                Some((name, None)) => {
                    *repeated.entry(name).or_default() += 1;
                    continue;
                }
                None => Address(u64::MAX),
            };
            if !repeated.is_empty() {
                found.extend(listed_between(symbols, last, next, &std::mem::take(&mut repeated)));
            }
            found.extend(name.map(|_| next));
            last = last.max(next);
        }
        found.sort_unstable();
        found
    }
}

/// The functions from `start` to `end` whose names are listed, as `counts` says, once for each function there.
fn listed_between(
    symbols: &Symbols,
    start: Address,
    end: Address,
    counts: &HashMap<&str, usize>,
) -> Vec<Address> {
    let rest = &symbols.list[symbols.list.partition_point(|symbol| symbol.address <= start)..];
    let mut namesakes = HashMap::<&str, Vec<Address>>::default();
    for symbol in rest.iter().take_while(|symbol| symbol.address < end) {
        if symbol.kind == SymbolKind::Function && counts.contains_key(symbol.name.as_str()) {
            namesakes.entry(&symbol.name).or_default().push(symbol.address);
        }
    }
    namesakes.into_iter().filter(|(name, all)| all.len() <= counts[name]).flat_map(|(_, all)| all).collect()
}

/// The present address of each function in debugfs's `kprobes/blacklist`, whose lines are `0xSTART-0xEND NAME`.
pub(crate) fn parse_blacklist(text: &str) -> Vec<u64> {
    let start =
        |line: &str| u64::from_str_radix(line.trim_ascii().strip_prefix("0x")?.split_once('-')?.0, 16).ok();
    text.lines().filter_map(start).collect()
}

/// The addresses of the functions of `object` that are on the blacklist, in order.
///
/// Many machines do not mount debugfs, and then nothing is `listed`. But `NOKPROBE_SYMBOL(f)` also defines the
/// variable `_kbl_addr_f`, which kallsyms has if it has data at all.
pub(crate) fn blacklisted(listed: Option<&[u64]>, object: &Placed) -> Vec<Address> {
    let mut found: Vec<Address> = match listed {
        Some(listed) => listed.iter().map(|address| Address(address.wrapping_add(object.shift))).collect(),
        None => {
            let all = &object.symbols.list;
            let names: foldhash::HashSet<&str> =
                all.iter().filter_map(|symbol| symbol.name.strip_prefix("_kbl_addr_")).collect();
            all.iter()
                .filter(|symbol| names.contains(symbol.name.as_str()))
                .map(|symbol| symbol.address)
                .collect()
        }
    };
    found.retain(|&address| object.text.contains(address));
    found.sort_unstable();
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::symbols::RawSymbol;

    #[test]
    fn a_repeated_name_means_the_functions_between_its_neighbours() {
        let names = ["show", "a", "show", "b", "show", "show", "c", "show"];
        let list = (1..)
            .zip(names)
            .map(|(at, name)| RawSymbol::listed(name, Address(at), SymbolKind::Function, false));
        let symbols = Symbols::of_list(list.collect(), Vec::new());
        let cases: [(&str, &[u64]); 4] = [
            ("a\nshow\nb\nc\n", &[2, 3, 4, 7]),
            ("show\r\na\r\nb\r\nshow\r\nshow\r\nc\r\nshow\r\n", &[1, 2, 4, 5, 6, 7, 8]),
            ("a\nb\nshow\nc\n", &[2, 4, 7]),
            ("a\n__ftrace_invalid_address___64\nb [veth]\n", &[2]),
        ];
        for (text, expected) in cases {
            let found = Traceable::parse(text).addresses(None, &symbols);
            assert_eq!(found.iter().map(|address| address.0).collect::<Vec<_>>(), expected, "{text:?}");
        }
    }
}
