//! What the running kernel says of itself.

use std::path::Path;

const NT_GNU_BUILD_ID: u32 = 3;

/// The code symbols of the kernel, without its modules, in address order.
pub struct TextSymbols {
    symbols: Vec<(u64, String)>,
    text_start: Option<u64>,
}

impl TextSymbols {
    /// There are none for a user from whom the kernel hides its addresses.
    pub fn read() -> Self {
        let text = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
        let symbol = |line: &str| {
            let (address, name) = line.split_once(" t ").or_else(|| line.split_once(" T "))?;
            let address = u64::from_str_radix(address, 16).ok()?;
            (address != 0 && !name.contains('[')).then(|| (address, name.to_owned()))
        };
        let mut symbols: Vec<_> = text.lines().filter_map(symbol).collect();
        symbols.sort_by_key(|symbol| symbol.0);
        let text_start = symbols.iter().find(|symbol| symbol.1 == "_stext").map(|symbol| symbol.0);
        // Of the names for one address, the kernel lists the best first.
        symbols.dedup_by_key(|symbol| symbol.0);
        Self { symbols, text_start }
    }

    /// The symbol that holds `_stext+offset`, and the offset in it.
    pub fn holder(&self, offset: u64) -> Option<(&str, u64)> {
        let address = self.text_start?.checked_add(offset)?;
        let (start, name) =
            self.symbols[..self.symbols.partition_point(|symbol| symbol.0 <= address)].last()?;
        Some((name, address - start))
    }
}

/// As `uname -r` prints it.
pub fn release() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?.trim().into())
}

pub fn build_id() -> Option<String> {
    build_id_in_notes(Path::new("/sys/kernel/notes"))
}

/// Built-in modules can have a folder too, but none with a state.
pub fn has_module(name: &str) -> bool {
    Path::new("/sys/module").join(name).join("initstate").exists()
}

pub fn module_build_id(name: &str) -> Option<String> {
    build_id_in_notes(&Path::new("/sys/module").join(name).join("notes/.note.gnu.build-id"))
}

/// The GNU build ID in a file of ELF notes, as sysfs has for the kernel and for each module.
fn build_id_in_notes(path: &Path) -> Option<String> {
    let notes = std::fs::read(path).ok()?;
    let mut rest = &notes[..];
    loop {
        let word = |number: usize| Some(u32::from_ne_bytes(*rest.get(number * 4..)?.first_chunk()?));
        let (name_size, size, kind) = (word(0)? as usize, word(1)? as usize, word(2)?);
        let (name, after_name) = rest.get(12..)?.split_at_checked(name_size.next_multiple_of(4))?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return after_name.get(..size).map(hex::encode);
        }
        rest = after_name.get(size.next_multiple_of(4)..)?;
    }
}
