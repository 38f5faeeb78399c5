//! Where the running kernel and its modules have their symbols now, from `/proc/kallsyms`.

/// One line, such as `ffffffffc05ae140 t dummy_xmit [dummy]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadedSymbol {
    /// Where it is in memory.
    pub address: u64,
    /// Its name.
    pub name: String,
    /// Its module, or what else the kernel gives in brackets, such as `bpf`.
    pub module: Option<String>,
    is_code: bool,
}

/// All the symbols, in address order.
pub struct LoadedSymbols {
    symbols: Vec<LoadedSymbol>,
    text_start: Option<u64>,
}

impl LoadedSymbols {
    /// There are none for a user from whom the kernel hides its addresses.
    pub fn read() -> Self {
        Self::parse(&std::fs::read_to_string("/proc/kallsyms").unwrap_or_default())
    }

    fn parse(text: &str) -> Self {
        let symbol = |line: &str| {
            let mut words = line.split_ascii_whitespace();
            // A hidden address reads as 0.
            let address = u64::from_str_radix(words.next()?, 16).ok().filter(|&address| address != 0)?;
            let (is_code, name) = (["t", "T", "w", "W"].contains(&words.next()?), words.next()?.into());
            let module = words.next().map(|word| word.trim_matches(['[', ']']).into());
            Some(LoadedSymbol { address, name, module, is_code })
        };
        let mut symbols: Vec<_> = text.lines().filter_map(symbol).collect();
        symbols.sort_by_key(|symbol| symbol.address);
        let text_start = symbols.iter().find(|symbol| symbol.name == "_stext").map(|symbol| symbol.address);
        Self { symbols, text_start }
    }

    /// The address of `_stext`.
    pub fn text_start(&self) -> Option<u64> {
        self.text_start
    }

    /// The first symbol of that name in a module, or in the kernel itself.
    pub fn named(&self, module: Option<&str>, name: &str) -> Option<&LoadedSymbol> {
        self.symbols.iter().find(|symbol| symbol.name == name && symbol.module.as_deref() == module)
    }

    /// The last symbol of code at or before `address`. The list has no sizes, so it may end before that.
    pub fn code_at(&self, address: u64) -> Option<&LoadedSymbol> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)];
        let mut code = before.iter().rev().filter(|symbol| symbol.is_code).peekable();
        let start = code.peek()?.address;
        // Of the names for one address, the kernel lists the best first.
        code.take_while(|symbol| symbol.address == start).last()
    }

    /// The symbol of the kernel itself that holds `_stext+offset`, and the offset in it.
    pub fn symbol_at(&self, offset: u64) -> Option<(&str, u64)> {
        let address = self.text_start?.checked_add(offset)?;
        let symbol = self.code_at(address).filter(|symbol| symbol.module.is_none())?;
        Some((&symbol.name, address - symbol.address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_in_the_last_symbol_of_code_before_it() {
        let symbols = LoadedSymbols::parse(
            "1000 T startup\n1000 T _stext\n1040 t helper\n1060 d data\n1080 t in_module\t[veth]\n",
        );
        for (offset, expected) in [(0, ("startup", 0)), (0x3f, ("startup", 0x3f)), (0x70, ("helper", 0x30))] {
            assert_eq!(symbols.symbol_at(offset), Some(expected));
        }
        assert_eq!(symbols.symbol_at(0x90), None);
        assert_eq!(symbols.code_at(0x1090), symbols.named(Some("veth"), "in_module"));
        assert_eq!(symbols.named(None, "data").map(|symbol| symbol.address), Some(0x1060));
        assert_eq!(LoadedSymbols::parse("0000 T _stext\n").symbol_at(0), None);
    }
}
