//! The registers that an oops prints.

use probedex_schema::{Arch, Register};

use super::words::{hex, is_quoting, trailing};

/// x86-64's registers as the kernel spells them, in the order of their DWARF numbers.
const X86_64: [&str; 16] = [
    "RAX", "RDX", "RCX", "RBX", "RSI", "RDI", "RBP", "RSP", "R08", "R09", "R10", "R11", "R12", "R13", "R14",
    "R15",
];

/// The general registers of one dump, by DWARF number. A pasted dump may lack some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Registers([Option<u64>; 32]);

impl Registers {
    pub(super) fn get(&self, register: Register) -> Option<u64> {
        self.0.get(usize::from(register.0)).copied().flatten()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    /// Takes the registers of a line such as `RAX: 0000000000000001 RBX: …` or `x2 : 0000000000000001 x1 : …`, and
    /// returns whether it had any. A second value for a register belongs to a later dump, and is passed over.
    pub(super) fn read_line(&mut self, line: &str, arch: Arch) -> bool {
        let mut has_any = false;
        for (colon, _) in line.match_indices(": ") {
            let (_, name) = trailing(line[..colon].trim_end(), is_in_name);
            if let Some(number) = number_of(name, arch)
                && let Some(value) = value_of(line[colon + 1..].trim_start())
                && self.0[number].is_none()
            {
                (self.0[number], has_any) = (Some(value), true);
            }
        }
        has_any
    }
}

/// The register that `line` ends with, if a mail has wrapped its value onto the next line.
pub(super) fn wrapped_name(line: &str) -> Option<&str> {
    let (_, name) = trailing(line.trim_end().strip_suffix(':')?.trim_end(), is_in_name);
    (2..=3).contains(&name.len()).then_some(name)
}

/// `line` with the register `name` before it, if it starts with a value.
pub(super) fn unwrapped(name: &str, line: &str) -> Option<String> {
    let (before, rest) = line.split_at(line.find(|first: char| first.is_ascii_hexdigit())?);
    (is_quoting(before) && value_of(rest).is_some()).then(|| format!("{name}: {rest}"))
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn number_of(name: &str, arch: Arch) -> Option<usize> {
    match arch {
        Arch::X86_64 => X86_64.iter().position(|known| *known == name),
        Arch::Arm64 if name == "sp" => Some(31),
        Arch::Arm64 => name.strip_prefix('x')?.parse().ok().filter(|&number| number < 31),
        _ => None,
    }
}

/// A value has all of its 16 digits, unless the line was cut short. x86's stack pointer follows its segment.
fn value_of(text: &str) -> Option<u64> {
    let text = if text.as_bytes().get(4) == Some(&b':') { &text[5..] } else { text };
    hex(text).filter(|(_, rest)| text.len() - rest.len() == 16).map(|(value, _)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_values_of_known_registers_are_taken() {
        let read = |line, arch| {
            let mut registers = Registers::default();
            registers.read_line(line, arch);
            (0..32).filter_map(|number| Some((number, registers.get(Register(number))?))).collect::<Vec<_>>()
        };
        let x86 =
            "kernel: RSP: 0018:0000000000000007 ORIG_RAX: ffffffffffffffff R08: 0000000000000008 RDI: ffff88";
        assert_eq!(read(x86, Arch::X86_64), [(7, 7), (8, 8)]);
        let arm64 = "x10: 000000000000000a x9 : 0000000000000009 x31: 0000000000000001 sp : 000000000000001f";
        assert_eq!(read(arm64, Arch::Arm64), [(9, 9), (10, 10), (31, 31)]);
    }
}
