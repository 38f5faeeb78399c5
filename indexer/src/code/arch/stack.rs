//! Which instructions move the stack pointer or the frame pointer.

use probedex_schema::{Address, Arch};

use super::instruction::FrameStep;
use super::{arm64, x86};

/// The instructions of `bytes`, which lie at `address`. There are none where the architecture has no
/// decoder, or where the call-frame information is known to tell the whole story.
pub(crate) fn steps(arch: Arch, bytes: &[u8], address: Address) -> Vec<FrameStep> {
    match arch {
        Arch::X86_64 | Arch::I386 if x86::may_realign_stack(bytes) => x86::steps(arch, bytes, address),
        Arch::Arm64 => arm64::steps(bytes, address),
        _ => Vec::new(),
    }
}
