//! Decoding instructions. The functions here and in `effects`, `hooks`, `offsets`, `speculation` and `stack`
//! choose an architecture's decoder.

pub(crate) mod arm64;
pub(crate) mod effects;
pub(crate) mod hooks;
pub(crate) mod instruction;
pub(crate) mod offsets;
pub(crate) mod other;
pub(crate) mod speculation;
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

#[cfg(test)]
mod tests {
    use probedex_schema::FlowKind::{self, Indirect, Leave};

    use super::*;
    use crate::input::handmade::bytes;

    const HERE: Address = Address(0x1_0000);

    fn jump(distance: i64) -> Option<FlowKind> {
        Some(FlowKind::Jump(HERE.plus(distance as u64)))
    }

    fn branch(distance: i64) -> Option<FlowKind> {
        Some(FlowKind::Branch(HERE.plus(distance as u64)))
    }

    /// Each case is one whole instruction. Distances count from its start.
    #[track_caller]
    fn check(arch: Arch, cases: &[(&str, &str, Option<FlowKind>)]) {
        for &(text, hex, flow) in cases {
            let (code, mut found) = (bytes(hex), Vec::new());
            decode(arch, ProbeKind::Kprobe, &code, HERE, |decoded| {
                found.push((decoded.length, decoded.flow))
            });
            assert_eq!(found, [(code.len(), flow)], "{text}");
        }
    }

    #[test]
    fn x86_flows() {
        check(
            Arch::X86_64,
            &[
                ("jmp .+16", "eb 0e", jump(16)),
                ("jmp .-11", "e9 f0ffffff", jump(-11)),
                ("jne .-2", "75 fc", branch(-2)),
                ("jmp *%rax", "ff e0", Some(Indirect)),
                ("ret", "c3", Some(Leave)),
                ("call", "e8 00000000", None),
            ],
        );
        check(Arch::I386, &[("jmp .-11", "e9 f0ffffff", jump(-11)), ("inc %eax", "40", None)]);
    }

    #[test]
    fn arm64_flows() {
        check(
            Arch::Arm64,
            &[
                ("b .+16", "04000014", jump(16)),
                ("b .-8", "feffff17", jump(-8)),
                ("b .", "00000014", Some(Leave)),
                ("b.ne .+8", "41000054", branch(8)),
                ("cbz x0, .-4", "e0ffffb4", branch(-4)),
                ("tbnz w1, #3, .+12", "61001837", branch(12)),
                ("br x3", "60001fd6", Some(Indirect)),
                ("ret", "c0035fd6", Some(Leave)),
                ("bl .+16", "04000094", None),
            ],
        );
    }

    #[test]
    fn flows_of_the_other_architectures() {
        let conditional_return = Some(FlowKind::Branch(other::conditional_return(HERE)));
        check(
            Arch::Riscv64,
            &[
                ("c.j .+16", "01a8", jump(16)),
                ("c.beqz a0, .-4", "75dd", branch(-4)),
                ("c.jr ra", "8280", Some(Leave)),
                ("c.jr a5", "8287", Some(Indirect)),
                ("beq a0, a1, .-16", "e308b5fe", branch(-16)),
                ("j .+4096", "6f100000", jump(4096)),
                ("jal .+4096", "ef100000", None),
            ],
        );
        check(
            Arch::Ppc64le,
            &[
                ("b .+16", "10000048", jump(16)),
                ("beq .-8", "f8ff8241", branch(-8)),
                ("blr", "2000804e", Some(Leave)),
                ("beqlr", "2000824d", conditional_return),
                ("bctr", "2004804e", Some(Indirect)),
                ("bctrl", "2104804e", None),
            ],
        );
        check(
            Arch::S390x,
            &[
                ("j .+16", "a7f40008", jump(16)),
                ("jge .-4", "c084fffffffe", branch(-4)),
                ("br %r14", "07fe", Some(Leave)),
                ("ber %r14", "078e", conditional_return),
                ("br %r1", "07f1", Some(Indirect)),
                ("lgr %r1, %r2", "b9040012", None),
            ],
        );
        check(
            Arch::Arm,
            &[
                ("b .+16", "020000ea", jump(16)),
                ("bne .-8", "fcffff1a", branch(-8)),
                ("bx lr", "1eff2fe1", Some(Leave)),
                ("pop {r4, pc}", "1080bde8", Some(Leave)),
                ("bx r3", "13ff2fe1", Some(Indirect)),
                ("bl .+16", "020000eb", None),
            ],
        );
    }

    #[test]
    fn addresses_are_put_together_from_their_parts() {
        let adrp_add_ldr = bytes("010000d0 20600091 220840f9"); // adrp x1, .+8192; add x0, x1, #24; ldr x2, [x1, #16]
        assert_eq!(
            addresses_used(Arch::Arm64, &adrp_add_ldr, HERE.plus(8)),
            [Address(0x1_2018), Address(0x1_2010)]
        );
        let lea = bytes("488d05 09000000"); // lea 9(%rip), %rax
        assert_eq!(addresses_used(Arch::X86_64, &lea, HERE), [HERE.plus(16)]);
    }
}
