//! The instructions that come before a function's own, and change none of its arguments.

use probedex_schema::Arch;

use crate::code::{arm64, x86};

/// `call __fentry__`, and the no-op that `-fpatchable-function-entry=5` writes in its place.
const X86_CALL: u8 = 0xe8;
const X86_NOP5: &[u8] = &[0x0f, 0x1f, 0x44, 0x00, 0x08];

/// How many of the first `bytes` of a function are its landing pad and the room for a tracer's hook.
pub(crate) fn hooks_length(arch: Arch, bytes: &[u8]) -> usize {
    let mut rest = bytes;
    match arch {
        Arch::X86_64 => {
            rest = rest.strip_prefix(x86::ENDBR64).unwrap_or(rest);
            if rest.first() == Some(&X86_CALL) || rest.starts_with(X86_NOP5) {
                rest = rest.get(X86_NOP5.len()..).unwrap_or(rest);
            }
        }
        Arch::Arm64 => {
            rest = rest.strip_prefix(arm64::BTI_C).unwrap_or(rest);
            while let Some(after) = rest.strip_prefix(arm64::NOP) {
                rest = after;
            }
        }
        _ => {}
    }
    bytes.len() - rest.len()
}
