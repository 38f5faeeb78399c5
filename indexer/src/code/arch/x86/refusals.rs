//! x86: the instructions that take no probe.
//!
//! A probe replaces an instruction with a trap, so the kernel has to emulate that instruction or run a
//! copy of it. It refuses some instructions. It takes others and then gets them wrong, which is worse.
//! Distributions backport fixes, so a version number shows little: what any kernel since 5.10 gets
//! wrong is refused on all of them.

use iced_x86::{Code, CpuidFeature, EncodingKind, FlowControl, Instruction, Mnemonic, OpKind, Register};
use probedex_schema::{Arch, Refusal};

use super::CALL;
use crate::code::arch::instruction::ProbeKind;

const HLT: u8 = 0xf4;
const NOP: u8 = 0x90;
const LOCK: u8 = 0xf0;
const OPERAND_SIZE_PREFIX: u8 = 0x66;
const ADDRESS_SIZE_PREFIX: u8 = 0x67;

/// An instruction with its surroundings.
struct InstructionInCode<'a> {
    arch: Arch,
    decoded: &'a Instruction,
    control: FlowControl,
    /// Where it is in `code`.
    offset: usize,
    code: &'a [u8],
}

/// Why `decoded`, which starts `offset` bytes into a function's `code`, takes no probe.
#[inline]
pub(crate) fn refusal(
    arch: Arch,
    kind: ProbeKind,
    decoded: &Instruction,
    code: &[u8],
    offset: usize,
) -> Option<Refusal> {
    let instruction = InstructionInCode { arch, decoded, control: decoded.flow_control(), offset, code };
    let (is_refused, is_misrun) = match kind {
        ProbeKind::Kprobe => (instruction.kprobes_refuse(), instruction.kprobes_misrun()),
        ProbeKind::Uprobe => (instruction.uprobes_refuse(), instruction.uprobes_misrun()),
    };
    if is_refused || instruction.loads_stack_segment() || instruction.is_unknown_to_old_kernels() {
        Some(Refusal::Instruction)
    } else if is_misrun {
        Some(Refusal::Misrun)
    } else {
        None
    }
}

impl InstructionInCode<'_> {
    fn bytes(&self) -> &[u8] {
        &self.code[self.offset..self.offset + self.decoded.len()]
    }

    /// Its legacy prefixes: segment overrides, sizes, `lock` and `rep`.
    fn prefixes(&self) -> &[u8] {
        let is_prefix =
            |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
        &self.bytes()[..self.bytes().iter().take_while(is_prefix).count()]
    }

    /// Whether it has a VEX prefix, or one of the like.
    fn is_vex(&self) -> bool {
        self.decoded.encoding() != EncodingKind::Legacy
    }

    /// The first byte after all prefixes. The kernel tells instructions apart by this byte alone, even
    /// where a VEX prefix gives it another meaning.
    fn opcode(&self) -> Option<u8> {
        match self.bytes()[self.prefixes().len()..] {
            [0xc5, _, opcode, ..] | [0xc4, _, _, opcode, ..] | [0x62, _, _, _, opcode, ..]
                if self.is_vex() =>
            {
                Some(opcode)
            }
            // A REX prefix.
            [0x40..=0x4f, opcode, ..] if self.arch == Arch::X86_64 => Some(opcode),
            ref rest => rest.first().copied(),
        }
    }

    /// Such a load holds back the trap that would end the single step.
    fn loads_stack_segment(&self) -> bool {
        self.decoded.op0_register() == Register::SS
            && matches!(self.decoded.mnemonic(), Mnemonic::Mov | Mnemonic::Pop)
    }

    /// Whether the opcode map of 5.10 lacks it, as it does XOP and AVX512-FP16. The kernel then refuses it,
    /// or misses that it has a memory operand to adjust.
    fn is_unknown_to_old_kernels(&self) -> bool {
        use CpuidFeature::*;
        const KNOWN: &[CpuidFeature] = &[
            AVX,
            AVX2,
            FMA,
            F16C,
            BMI1,
            BMI2,
            AES,
            VAES,
            PCLMULQDQ,
            VPCLMULQDQ,
            GFNI,
            AVX512F,
            AVX512VL,
            AVX512BW,
            AVX512DQ,
            AVX512CD,
            AVX512_VBMI,
            AVX512_VBMI2,
            AVX512_IFMA,
            AVX512_VNNI,
            AVX512_BITALG,
            AVX512_VPOPCNTDQ,
        ];
        let features = self.decoded.cpuid_features();
        if !self.is_vex() {
            return matches!(features, [SSE4A | KL | AESKLE | RAO_INT, ..]);
        }
        let is_gap = matches!(
            self.decoded.mnemonic(),
            Mnemonic::Vldmxcsr
                | Mnemonic::Vstmxcsr
                | Mnemonic::Vdbpsadbw
                | Mnemonic::Vpshldw
                | Mnemonic::Vpshrdw
                | Mnemonic::Vrsqrt14pd
                | Mnemonic::Vrsqrt14ps
        );
        is_gap || !features.iter().all(|feature| KNOWN.contains(feature))
    }

    /// A single step runs one round of a `rep`, and then meets the probe again: a hit for each byte.
    fn repeats(&self) -> bool {
        (self.decoded.has_rep_prefix() || self.decoded.has_repne_prefix())
            && self.decoded.is_string_instruction()
    }

    #[inline]
    fn kprobes_refuse(&self) -> bool {
        let decoded = self.decoded;
        match self.control {
            FlowControl::Exception | FlowControl::Interrupt => true,
            FlowControl::IndirectBranch | FlowControl::IndirectCall => {
                decoded.op0_kind() != OpKind::Register || self.prefixes().contains(&ADDRESS_SIZE_PREFIX)
            }
            _ if matches!(decoded.op0_kind(), OpKind::FarBranch16 | OpKind::FarBranch32) => true,
            FlowControl::Return => {
                matches!(decoded.mnemonic(), Mnemonic::Iret | Mnemonic::Iretd | Mnemonic::Iretq)
            }
            // `vmcall` and its neighbours.
            _ => decoded.op_count() == 0 && matches!(self.bytes(), [.., 0x0f, 0x01, 0xc0..=0xc7]),
        }
    }

    /// See `prepare_emulation` and `setup_singlestep` in the kernel's `kprobes/core.c`.
    #[inline]
    fn kprobes_misrun(&self) -> bool {
        match self.decoded.mnemonic() {
            // The copy and the trap after it share 15 bytes, and a trap in the last of them is not
            // recognised as the kernel's own. LLVM aligns loops with no-ops that long.
            _ if self.decoded.len() >= 14 => true,
            // An emulated `call` returns to its own address plus 5, which is inside a `cs call`. In
            // kernels before 6.7, so does a call through a register, which is shorter.
            Mnemonic::Call => self.bytes()[0] != CALL,
            // Every return is emulated as a plain `ret`.
            Mnemonic::Ret => !matches!(self.decoded.code(), Code::Retnq | Code::Retnd),
            Mnemonic::Retf => true,
            // From 5.13 until 6.0, the emulation of this condition has "and" for "or".
            Mnemonic::Jle | Mnemonic::Jg => true,
            // The emulation tests the counter before it counts down, and so goes round once too often.
            Mnemonic::Loop | Mnemonic::Loope | Mnemonic::Loopne => true,
            // The 16-bit forms are emulated with a whole word.
            Mnemonic::Pushf | Mnemonic::Popf => true,
            // The copy's abort address is not adjusted.
            Mnemonic::Xbegin => true,
            // The copy runs with interrupts off, so nothing would wake the CPU.
            Mnemonic::Hlt | Mnemonic::Mwait | Mnemonic::Mwaitx => true,
            // An interrupt could come between the two, and the CPU would sleep through its work.
            Mnemonic::Sti => matches!(self.code[self.offset + 1..], [HLT, ..] | [0x0f, 0x01, 0xc9, ..]),
            // The trap after the copy would find no per-CPU data, or would never come.
            Mnemonic::Swapgs
            | Mnemonic::Wrgsbase
            | Mnemonic::Sysret
            | Mnemonic::Sysretq
            | Mnemonic::Sysexit
            | Mnemonic::Sysexitq => true,
            // `vpor` is emulated as a `jmp`, `vpsubd` as a `cli`, `vcmpps` as a `ret`, and so on.
            _ if self.is_vex() => matches!(
                self.opcode(),
                Some(
                    0x70..=0x7f
                    | 0x9a
                    | 0x9c
                    | 0x9d
                    | 0xc2
                    | 0xca..=0xcf
                    | 0xe0..=0xe3
                    | 0xe8..=0xeb
                    | 0xf1
                    | 0xfa
                    | 0xfb,
                )
            ),
            // Kernels before 5.13 use a single step.
            _ => self.repeats(),
        }
    }

    fn uprobes_refuse(&self) -> bool {
        let Some(opcode) = self.opcode() else { return true };
        let prefixes = self.prefixes();
        let is_relative = matches!(
            self.control,
            FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch | FlowControl::Call
        );
        // Pops of segment registers, port I/O, traps, `iret`, `hlt`, `cli` and `sti`.
        let everywhere = matches!(
            opcode,
            0x07 | 0x17 | 0x1f | 0x6c..=0x6f | 0xcc..=0xcf | 0xe4..=0xe7 | 0xec..=0xef | 0xf1 | HLT | 0xfa | 0xfb
        );
        // The opcodes that 64-bit mode has dropped.
        let in_64_bit = matches!(
            opcode,
            0x06 | 0x0e | 0x16 | 0x1e | 0x27 | 0x2f | 0x37 | 0x3f | 0x60..=0x62 | 0x82 | 0x9a | 0xd4..=0xd6 | 0xea
        );
        everywhere
            || (in_64_bit && self.arch == Arch::X86_64)
            || prefixes.iter().any(|&prefix| matches!(prefix, 0x26 | 0x2e | 0x36 | 0x3e | LOCK))
            || (is_relative && prefixes.contains(&OPERAND_SIZE_PREFIX))
    }

    /// See `arch_uprobe_analyze_insn` in the kernel's `uprobes.c`.
    fn uprobes_misrun(&self) -> bool {
        match self.decoded.mnemonic() {
            // The pushed flags have the single step's trap flag, and a stepped `popf` raises SIGTRAP.
            Mnemonic::Pushf
            | Mnemonic::Pushfd
            | Mnemonic::Pushfq
            | Mnemonic::Popf
            | Mnemonic::Popfd
            | Mnemonic::Popfq => true,
            // The step's trap comes an instruction late, so the next one runs in the copy too, unadjusted.
            Mnemonic::Syscall | Mnemonic::Sysenter => true,
            // A step aborts the transaction, and the copy's abort address is not adjusted.
            Mnemonic::Xbegin => true,
            // Only the return address of a near call is put right.
            Mnemonic::Call => self.decoded.is_call_far() || self.decoded.is_call_far_indirect(),
            // `xchg %rax,%r8` has the opcode of `nop`, and is skipped as one.
            Mnemonic::Xchg => self.opcode() == Some(NOP),
            // 6.18 turns a five-byte `nop` into a call, whose pushes overwrite a leaf function's variables
            // below the stack pointer. There are none yet at the function's start.
            Mnemonic::Nop => self.decoded.len() == 5 && self.offset > 0,
            // `vpcmpeqb` is emulated as a `je`, `vpor` as a `jmp` and `kmov` as a `nop`, so they never run.
            // `vcmpps` is stepped as a `ret`, and `vfnmadd132sd` as a `popf`.
            _ if self.is_vex() => matches!(
                self.opcode(),
                Some(0x70..=0x7f | 0x90 | 0x9a | 0x9d | 0xc2 | 0xca | 0xcb | 0xe8..=0xeb)
            ),
            _ => self.repeats(),
        }
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::*;

    const TAKEN: Option<Refusal> = None;
    const REFUSED: Option<Refusal> = Some(Refusal::Instruction);
    const MISRUN: Option<Refusal> = Some(Refusal::Misrun);

    /// The verdict on the instruction that starts `offset` bytes into `code`.
    fn verdict(kind: ProbeKind, code: &str, offset: usize) -> Option<Refusal> {
        let code = hex::decode(code.replace(' ', "")).unwrap();
        let decoded = Decoder::new(64, &code[offset..], DecoderOptions::NONE).decode();
        assert!(!decoded.is_invalid(), "{code:x?}");
        refusal(Arch::X86_64, kind, &decoded, &code, offset)
    }

    #[test]
    fn each_form_has_its_verdict_for_kprobes_and_uprobes() {
        let cases = [
            ("mov %rdi,%rax", "48 89 f8", TAKEN, TAKEN),
            ("mov 0(%rip),%eax", "8b 05 00000000", TAKEN, TAKEN),
            ("push %r15", "41 57", TAKEN, TAKEN),
            ("call", "e8 00000000", TAKEN, TAKEN),
            ("cs call", "2e e8 00000000", MISRUN, REFUSED),
            ("addr32 call", "67 e8 00000000", MISRUN, TAKEN),
            ("call *%rax", "ff d0", MISRUN, TAKEN),
            ("call *(%rax)", "ff 10", REFUSED, TAKEN),
            ("lcall *(%rax)", "ff 18", REFUSED, MISRUN),
            ("cs jmp", "2e e9 00000000", TAKEN, REFUSED),
            ("jmp *%rax", "ff e0", TAKEN, TAKEN),
            ("jl", "7c 00", TAKEN, TAKEN),
            ("jle", "7e 00", MISRUN, TAKEN),
            ("jg", "0f 8f 00000000", MISRUN, TAKEN),
            ("jrcxz", "e3 00", TAKEN, TAKEN),
            ("loop", "e2 00", MISRUN, TAKEN),
            ("ret", "c3", TAKEN, TAKEN),
            ("rep ret", "f3 c3", TAKEN, TAKEN),
            ("ret $8", "c2 0800", MISRUN, TAKEN),
            ("lretq", "48 cb", MISRUN, TAKEN),
            ("pushfq", "9c", TAKEN, MISRUN),
            ("popfq", "9d", TAKEN, MISRUN),
            ("pushfw", "66 9c", MISRUN, MISRUN),
            ("sti; nop", "fb 90", TAKEN, REFUSED),
            ("sti; hlt", "fb f4", MISRUN, REFUSED),
            ("sti; mwait", "fb 0f01c9", MISRUN, REFUSED),
            ("hlt", "f4", MISRUN, REFUSED),
            ("mwait", "0f 01 c9", MISRUN, TAKEN),
            ("swapgs", "0f 01 f8", MISRUN, TAKEN),
            ("syscall", "0f 05", TAKEN, MISRUN),
            ("xbegin", "c7 f8 00000000", MISRUN, MISRUN),
            ("movsb", "a4", TAKEN, TAKEN),
            ("rep movsb", "f3 a4", MISRUN, MISRUN),
            ("repne scasb", "f2 ae", MISRUN, MISRUN),
            ("movq $0,%gs:0", "65 48 c7 04 25 00000000 00000000", TAKEN, TAKEN),
            ("a 14-byte nop", "6666666666 2e 0f1f8400 00000000", MISRUN, REFUSED),
            ("pause", "f3 90", TAKEN, TAKEN),
            ("xchg %rax,%r8", "49 90", TAKEN, MISRUN),
            ("xchg %rax,%r9", "49 91", TAKEN, TAKEN),
            ("lock incl (%rdi)", "f0 ff 07", TAKEN, REFUSED),
            ("ud2", "0f 0b", REFUSED, TAKEN),
            ("mov %eax,%ss", "8e d0", REFUSED, REFUSED),
            ("por", "66 0f eb c1", TAKEN, TAKEN),
            ("vpor", "c5 f9 eb c1", MISRUN, MISRUN),
            ("vpord", "62 f1 7d 48 eb c1", MISRUN, MISRUN),
            ("vzeroupper", "c5 f8 77", MISRUN, MISRUN),
            ("vmovdqu %ymm0,(%rdi)", "c5 fe 7f 07", MISRUN, MISRUN),
            ("vcmpltps", "c5 f8 c2 c1 01", MISRUN, MISRUN),
            ("vfnmadd132sd", "c4 e2 f1 9d c2", MISRUN, MISRUN),
            ("kmovw (%rdi),%k1", "c5 f8 90 0f", TAKEN, MISRUN),
            ("vpavgb", "c5 f9 e0 c1", MISRUN, TAKEN),
            ("vpsubd", "c5 f9 fa c1", MISRUN, REFUSED),
            ("vpaddd 0(%rip)", "c5 f9 fe 05 00000000", TAKEN, TAKEN),
            ("andn 0(%rip),%esi,%edi", "c4 e2 48 f2 3d 00000000", TAKEN, TAKEN),
            ("vaddph", "62 f5 7c 48 58 c1", REFUSED, REFUSED),
            ("vstmxcsr (%rdi)", "c5 f8 ae 1f", REFUSED, REFUSED),
            ("extrq", "66 0f 79 c1", REFUSED, REFUSED),
            ("vprotd", "8f e8 78 c2 c1 01", REFUSED, REFUSED),
        ];
        for (name, code, kprobe, uprobe) in cases {
            assert_eq!(verdict(ProbeKind::Kprobe, code, 0), kprobe, "a kprobe on {name}");
            assert_eq!(verdict(ProbeKind::Uprobe, code, 0), uprobe, "a uprobe on {name}");
        }
    }

    #[test]
    fn a_five_byte_nop_takes_a_uprobe_only_at_the_start_of_a_function() {
        assert_eq!(verdict(ProbeKind::Uprobe, "0f1f440000", 0), TAKEN);
        assert_eq!(verdict(ProbeKind::Uprobe, "53 0f1f440000", 1), MISRUN);
        assert_eq!(verdict(ProbeKind::Uprobe, "53 0f1f4000", 1), TAKEN);
        assert_eq!(verdict(ProbeKind::Uprobe, "53 662e0f1f840000000000", 1), REFUSED);
    }
}
