//! The form of each instruction, by llvm-objdump, which shares no code with probedex's decoder.

use std::collections::HashMap;

use crate::support::{Run, Scratch};

pub struct Instruction {
    pub function: String,
    pub offset: u64,
    /// Its prefixes, its mnemonic and the kinds of its operands, such as `cs callq thunk`.
    pub form: String,
}

impl Instruction {
    /// As a spec or a kprobe's definition writes it.
    pub fn place(&self) -> String {
        format!("{}+{}", self.function, self.offset)
    }
}

/// The size of each symbol of `file` that has no namesake and no clone, so that a spec means it alone.
pub fn sizes(file: &str) -> HashMap<String, u64> {
    let listing = Run::of(Scratch::new().command("llvm-nm-19").args(["-P", "--defined-only", file])).ok();
    let mut by_stem = HashMap::<&str, Vec<(String, u64)>>::new();
    for line in listing.lines() {
        let [name, _, _, size] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        if !name.contains(".cold") {
            let symbol = (name.into(), u64::from_str_radix(size, 16).expect(line));
            by_stem.entry(name.split('.').next().unwrap_or(name)).or_default().push(symbol);
        }
    }
    by_stem.into_values().filter(|symbols| symbols.len() == 1).flatten().collect()
}

/// The instructions of those of `functions` that have one of the [`sizes`], without the padding after them.
pub fn disassemble(file: &str, functions: &[&str]) -> Vec<Instruction> {
    let scratch = Scratch::new();
    scratch.write("options", format!("--disassemble-symbols={}", functions.join(",")));
    let listing = Run::of(scratch.command("llvm-objdump-19").args(["@options", file])).ok();
    let is_x86 = listing.contains("elf64-x86-64");
    let mut instructions = Vec::new();
    let (mut function, mut start, mut is_locked) = ("", 0, false);
    for line in listing.lines() {
        let number = |text: &str| u64::from_str_radix(text.trim(), 16).ok();
        if let Some((address, name)) = line.strip_suffix(">:").and_then(|line| line.split_once(" <")) {
            (function, start) = (name, number(address).expect(line));
        } else if let Some((address, rest)) = line.split_once(": ")
            && let Some((address, (bytes, text))) = number(address).zip(rest.split_once('\t'))
        {
            let form = if is_x86 { x86_form(bytes, text) } else { arm64_form(text) };
            // It lists `lock` as an instruction of its own.
            if std::mem::replace(&mut is_locked, form == "lock") {
                let last: &mut Instruction = instructions.last_mut().expect("the prefix came first");
                last.form = format!("lock {form}");
            } else {
                instructions.push(Instruction { function: function.into(), offset: address - start, form });
            }
        }
    }
    let sizes = sizes(file);
    instructions.retain(|at| sizes.get(&at.function).is_some_and(|&size| at.offset < size));
    instructions
}

fn x86_form(bytes: &str, text: &str) -> String {
    let text = text.split('#').next().unwrap_or_default().trim();
    let (mnemonic, operands) = text.rsplit_once('\t').unwrap_or((text, ""));
    // It does not show a segment prefix that has no effect.
    let prefix = if bytes.starts_with("2e ") { "cs " } else { "" };
    let kinds = [
        ("<__x86_indirect_thunk", " thunk"),
        ("<__x86_return_thunk", " return-thunk"),
        ("<__fentry__", " fentry"),
        ("*", " indirect"),
        ("%gs:", " per-cpu"),
        ("(%rip)", " rip-relative"),
        ("%cr", " control-register"),
        ("(", " memory"),
    ];
    let kind = kinds.iter().find(|(sign, _)| operands.contains(sign)).map_or("", |(_, kind)| kind);
    let size = match bytes.split_whitespace().count() {
        2 if mnemonic.starts_with('j') => " short".into(),
        // These leave the kernel no room for a jump after its copy.
        long @ 11.. => format!(" of {long} bytes"),
        _ => String::new(),
    };
    format!("{prefix}{}{kind}{size}", mnemonic.replace('\t', " ").trim())
}

fn arm64_form(text: &str) -> String {
    let (mnemonic, operands) = text.split_once('\t').unwrap_or((text, ""));
    let kinds = [("]!", " pre-index"), ("], ", " post-index"), ("[", " memory")];
    let kind = kinds.iter().find(|(sign, _)| operands.contains(sign)).map_or("", |(_, kind)| kind);
    format!("{}{kind}", mnemonic.trim())
}
