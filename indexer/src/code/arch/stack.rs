//! Which instructions move the stack pointer or the frame pointer.

mod hooks;
mod stores;

use probedex_schema::{Address, AddressRange, Arch, FlowKind};

pub(crate) use self::hooks::hooks_length;
pub(crate) use self::stores::arm64_store;
use super::{arm64, x86};

/// An instruction, as far as the frame is concerned.
pub(crate) struct Step {
    pub(crate) range: AddressRange,
    pub(crate) flow: Option<FlowKind>,
    pub(crate) is_call: bool,
    /// A call does not count, since its return undoes it.
    pub(crate) moves_stack_pointer: bool,
    pub(crate) moves_frame_pointer: bool,
}

/// The instructions of `bytes`, which lie at `address`. There are none where the architecture has no
/// decoder, or where the call-frame information is known to tell the whole story.
pub(crate) fn steps(arch: Arch, bytes: &[u8], address: Address) -> Vec<Step> {
    match arch {
        Arch::X86_64 | Arch::I386 if x86::may_realign_stack(bytes) => x86::steps(arch, bytes, address),
        Arch::Arm64 => arm64::steps(bytes, address),
        _ => Vec::new(),
    }
}
