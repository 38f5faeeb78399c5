//! What the running kernel says about itself in `/proc` and `/sys`.

use std::path::Path;

use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use probedex_indexer::{LoadedModule, RunningKernel};

/// The code symbols of the kernel, without its modules, in address order.
pub struct TextSymbols {
    symbols: Vec<(u64, String)>,
    text_start: Option<u64>,
}

impl TextSymbols {
    /// Reads `/proc/kallsyms`. There are no symbols for a user from whom the kernel hides its addresses.
    pub fn read() -> Self {
        Self::parse(&std::fs::read_to_string("/proc/kallsyms").unwrap_or_default())
    }

    fn parse(text: &str) -> Self {
        let symbol = |line: &str| {
            let (address, name) = line.split_once(" t ").or_else(|| line.split_once(" T "))?;
            let address = u64::from_str_radix(address, 16).ok()?;
            // A hidden address reads as 0, and a module's symbol ends in `[MODULE]`.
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
    pub fn symbol_at(&self, offset: u64) -> Option<(&str, u64)> {
        let address = self.text_start?.checked_add(offset)?;
        let (start, name) =
            self.symbols[..self.symbols.partition_point(|symbol| symbol.0 <= address)].last()?;
        Some((name, address - start))
    }
}

/// The kernel's release, as `uname -r` prints it.
pub fn release() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?.trim().into())
}

/// The kernel's build ID, in hex.
pub fn build_id() -> Option<String> {
    build_id_under(Path::new("/"))
}

fn build_id_under(root: &Path) -> Option<String> {
    build_id_in_notes(&std::fs::read(root.join("sys/kernel/notes")).ok()?)
}

/// The kernel whose `proc` and `sys` are in `root`, with the modules that have finished loading.
pub fn kernel_in(root: &Path) -> RunningKernel {
    let module = |line: &str| match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [name, _size, _references, _users, "Live", ..] if !name.contains('/') => {
            Some(LoadedModule { name: name.into(), build_id: module_build_id_under(root, name) })
        }
        _ => None,
    };
    let listed = std::fs::read_to_string(root.join("proc/modules")).unwrap_or_default();
    let mut modules: Vec<LoadedModule> = listed.lines().filter_map(module).collect();
    modules.sort_unstable();
    RunningKernel { root: root.into(), build_id: build_id_under(root), modules }
}

/// Whether the module is loaded.
pub fn has_module(name: &str) -> bool {
    // A module that is built into the kernel can have a folder too, but it has no `initstate`.
    Path::new("/sys/module").join(name).join("initstate").exists()
}

/// The build ID of a loaded module, in hex.
pub fn module_build_id(name: &str) -> Option<String> {
    module_build_id_under(Path::new("/"), name)
}

fn module_build_id_under(root: &Path, name: &str) -> Option<String> {
    let path = root.join("sys/module").join(name).join("notes/.note.gnu.build-id");
    build_id_in_notes(&std::fs::read(path).ok()?)
}

/// The GNU build ID among ELF notes, which sysfs has for the kernel and for each module.
fn build_id_in_notes(notes: &[u8]) -> Option<String> {
    // A note has the same layout in 32-bit and 64-bit files, and the kernel aligns its notes to 4 bytes.
    let notes = NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, 4, notes).ok()?;
    notes
        .map_while(Result::ok)
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(NativeEndian) == NT_GNU_BUILD_ID)
        .map(|note| hex::encode(note.desc()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_from_stext_is_in_the_last_symbol_before_it() {
        let symbols = TextSymbols::parse(
            "1000 T startup\n1000 T _stext\n1040 t helper\n1060 d data\n1080 t in_module\t[veth]\n",
        );
        for (offset, expected) in [(0, ("startup", 0)), (0x3f, ("startup", 0x3f)), (0x90, ("helper", 0x50))] {
            assert_eq!(symbols.symbol_at(offset), Some(expected));
        }
        assert_eq!(TextSymbols::parse("0000 T _stext\n").symbol_at(0), None);
    }

    #[test]
    fn the_build_id_is_the_gnu_note_of_type_3() {
        let note = |name: &[u8; 4], kind: u32, value: [u8; 4]| {
            [4u32.to_ne_bytes(), 4u32.to_ne_bytes(), kind.to_ne_bytes(), *name, value].concat()
        };
        let others = [note(b"Xen\0", 3, [1; 4]), note(b"GNU\0", 5, [2; 4])].concat();
        assert_eq!(build_id_in_notes(&others), None);
        let notes = [others, note(b"GNU\0", 3, [0xab, 0xcd, 0, 1])].concat();
        assert_eq!(build_id_in_notes(&notes).as_deref(), Some("abcd0001"));
    }
}
