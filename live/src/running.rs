//! What the running kernel says about itself in `/proc` and `/sys`.

use std::path::Path;

use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use probedex_indexer::{LoadedModule, RunningKernel};

pub use crate::kallsyms::{LoadedSymbol, LoadedSymbols};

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
