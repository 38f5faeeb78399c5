//! x86: what an instruction changes of the things that a probe can read.

use iced_x86::{FlowControl, InstructionInfoFactory, OpAccess};
use probedex_schema::{Address, Arch, Changes, Register};

use super::{dwarf_registers, strict_decoder};

/// What the instruction at the start of `bytes` may change. It is `None` unless control simply goes on.
pub(crate) fn changes(arch: Arch, bytes: &[u8]) -> Option<Changes> {
    let decoded = strict_decoder(arch, bytes, Address(0)).decode();
    if decoded.flow_control() != FlowControl::Next || decoded.is_privileged() {
        return None;
    }
    let writes = |access| {
        !matches!(access, OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
    };
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(&decoded);
    let mut changes = Changes::default();
    if info.used_memory().iter().any(|memory| writes(memory.access())) {
        changes = Changes::MEMORY;
    }
    for used in info.used_registers().iter().filter(|used| used.register().is_gpr() && writes(used.access()))
    {
        let register = used.register().full_register();
        let number = dwarf_registers(arch).iter().position(|&known| known == register);
        changes = changes.and(Changes::of(Register(number.unwrap_or(register.number()) as u16)));
    }
    Some(changes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_name_registers_as_fetches_do() {
        let cases = [
            ("mov %rbx,%rdi", "4889df", Some("%di")),
            ("mov $1,%dh", "b601", Some("%dx")),
            ("mov (%rsi),%r9d", "448b0e", Some("%r9")),
            ("lea (%rsi),%rcx", "488d0e", Some("%cx")),
            ("mul %rsi", "48f7e6", Some("%ax %dx")),
            ("push %rbp", "55", Some("%sp memory")),
            ("cmp %rax,(%rdi)", "483907", Some("")),
            ("vpor", "c5f9ebc1", Some("")),
            ("call", "e800000000", None),
            ("hlt", "f4", None),
        ];
        for (name, code, expected) in cases {
            let list = |changes: Changes| {
                let fetches = changes.registers().filter_map(|register| Arch::X86_64.facts().fetch(register));
                fetches.chain(changes.has_memory().then_some("memory")).collect::<Vec<_>>().join(" ")
            };
            assert_eq!(
                changes(Arch::X86_64, &hex::decode(code).unwrap()).map(list).as_deref(),
                expected,
                "{name}"
            );
        }
    }
}
