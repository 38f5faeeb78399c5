//! The instructions that come before a function's own, and change none of its arguments.

use probedex_schema::Arch;

use super::{without_patch_area, x86};

/// How many of the first `bytes` of a function are its landing pad and the room for a tracer's hook.
pub(crate) fn length(arch: Arch, bytes: &[u8]) -> usize {
    let rest = match (arch, without_patch_area(arch, bytes)) {
        // `call __fentry__`.
        (Arch::X86_64, [x86::CALL, _, _, _, _, rest @ ..]) => rest,
        // `brasl %r0, __fentry__`, or the branch that is never taken which stands in its place.
        (Arch::S390x, [0xc0, 0x04 | 0x05, _, _, _, _, rest @ ..]) => rest,
        (_, rest) => rest,
    };
    bytes.len() - rest.len()
}
