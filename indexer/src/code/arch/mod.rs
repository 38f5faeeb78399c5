//! Decoding instructions. The functions here and in `effects`, `hooks` and `stack` choose an architecture's decoder.

pub(crate) mod arm64;
pub(crate) mod effects;
pub(crate) mod hooks;
pub(crate) mod instruction;
pub(crate) mod other;
pub(crate) mod stack;
pub(crate) mod x86;

use probedex_schema::{Address, Arch};

use self::instruction::{Instruction, ProbeKind};

pub(crate) fn is_x86(arch: Arch) -> bool {
    matches!(arch, Arch::X86_64 | Arch::I386)
}

/// Decodes `bytes`, which lie at `address`, up to their end or to the first invalid instruction.
#[inline]
pub(crate) fn decode(
    arch: Arch,
    kind: ProbeKind,
    bytes: &[u8],
    address: Address,
    visit: impl FnMut(Instruction),
) {
    match arch {
        Arch::X86_64 | Arch::I386 => x86::decode(arch, kind, bytes, address, visit),
        Arch::Arm64 => arm64::decode(kind, bytes, address, visit),
        _ => other::decode(arch, bytes, address, visit),
    }
}

/// `bytes` without the traps that align the next function, of which an x86 kernel has megabytes.
pub(crate) fn without_alignment(arch: Arch, bytes: &[u8]) -> &[u8] {
    if !is_x86(arch) {
        return bytes;
    }
    let traps = bytes.iter().rev().take_while(|&&byte| byte == x86::INT3).count();
    // The first of them can be the end of the last instruction.
    &bytes[..bytes.len() - traps.saturating_sub(x86::LONGEST_INSTRUCTION)]
}

/// The addresses that the code computes, and those that it loads a pointer from.
pub(crate) fn addresses_used(arch: Arch, bytes: &[u8], address: Address) -> Vec<Address> {
    match arch {
        Arch::X86_64 => x86::addresses_used(bytes, address),
        Arch::Arm64 => arm64::addresses_used(bytes, address),
        _ => Vec::new(),
    }
}

/// `bytes` without the no-ops and landing pads that they start with.
pub(crate) fn without_patch_area(arch: Arch, mut bytes: &[u8]) -> &[u8] {
    let fillers: &[&[u8]] = match arch {
        // The no-ops are those of GCC's and clang's `-fpatchable-function-entry`, and of objtool.
        Arch::X86_64 => &[x86::ENDBR64, &[0x90], &[0x0f, 0x1f, 0x44, 0, 8], &[0x0f, 0x1f, 0x44, 0, 0]],
        Arch::Arm64 => &[arm64::NOP, arm64::BTI_C],
        // `c.nop` and `nop`.
        Arch::Riscv64 => &[&[0x01, 0], &[0x13, 0, 0, 0]],
        _ => &[],
    };
    while let Some(rest) = fillers.iter().find_map(|filler| bytes.strip_prefix(*filler)) {
        bytes = rest;
    }
    bytes
}

/// Whether `bytes` are only no-ops and landing pads.
pub(crate) fn is_patch_area(arch: Arch, bytes: &[u8]) -> bool {
    without_patch_area(arch, bytes).is_empty()
}
