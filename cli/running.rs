//! What the running kernel says of itself.

use std::path::Path;

const NT_GNU_BUILD_ID: u32 = 3;

/// As `uname -r` prints it.
pub fn release() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?.trim().into())
}

pub fn build_id() -> Option<String> {
    build_id_in_notes(Path::new("/sys/kernel/notes"))
}

/// The GNU build ID in a file of ELF notes, as sysfs has for the kernel and for each module.
pub fn build_id_in_notes(path: &Path) -> Option<String> {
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
