//! Finding and opening ELF files, or those of a running kernel, and reading what every source of drafts needs of them.

pub(crate) mod bytes;
pub(crate) mod call_frames;
pub(crate) mod dynamic;
pub(crate) mod elf;
pub(crate) mod frame_links;
#[cfg(test)]
pub(crate) mod handmade;
pub(crate) mod layout;
pub(crate) mod locate;
pub(crate) mod mangling;
pub(crate) mod markers;
pub(crate) mod memory;
mod relocate;
pub(crate) mod running;
pub(crate) mod space;
pub(crate) mod symbols;
pub(crate) mod watch;

/// Text from a binary.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
