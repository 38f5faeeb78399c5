//! The calls and the stack frames that GNU objdump shows, to hold an index against.

#![allow(dead_code, reason = "each test target uses its own part")]

use std::collections::{BTreeMap, HashMap};

use probedex_query::Index;

use crate::support::{Run, Scratch};

/// What a call leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Callee {
    At(u64),
    /// A function of another file.
    Named(String),
    Indirect,
}

struct Instruction {
    /// As the index has it.
    address: u64,
    mnemonic: String,
    operands: String,
    /// The symbol and the addend of its relocation.
    relocation: Option<(String, i64)>,
}

/// The code from one symbol to the next.
struct Function {
    name: String,
    /// Added to objdump's addresses. A module's sections each start at 0 there.
    bias: u64,
    instructions: Vec<Instruction>,
}

#[derive(Clone, Copy)]
struct Symbol {
    address: u64,
    size: u64,
    is_function: bool,
}

pub struct Disassembly<'a> {
    index: &'a Index,
    module: &'a str,
    functions: Vec<Function>,
    symbols: HashMap<String, Vec<Symbol>>,
    section_biases: HashMap<String, u64>,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}

fn rows<T>(index: &Index, query: &str, read: impl Fn(&rusqlite::Row<'_>) -> rusqlite::Result<T>) -> Vec<T> {
    let mut statement = index.connection().expect("the index is whole").prepare(query).expect(query);
    statement.query_map([], read).and_then(Iterator::collect).expect(query)
}

fn is_call(mnemonic: &str) -> bool {
    ["call", "bl", "blr", "blx", "jal", "jalr", "brasl", "basr", "bctrl"].contains(&mnemonic)
}

fn is_jump(mnemonic: &str) -> bool {
    mnemonic.starts_with('j')
        || mnemonic.starts_with("b.")
        || ["b", "cbz", "cbnz", "tbz", "tbnz", "beq", "bne", "beqz", "bnez"].contains(&mnemonic)
}

impl<'a> Disassembly<'a> {
    /// Runs `objdump` with `arguments`, which name the file that is `module` in `index`.
    pub fn new(
        scratch: &Scratch,
        objdump: &str,
        arguments: &[&str],
        index: &'a Index,
        module: &'a str,
    ) -> Self {
        let text = Run::of(scratch.command(objdump).args(["-d", "--no-show-raw-insn"]).args(arguments)).ok();
        let query = format!(
            "SELECT name, address, size, kind = 'function' FROM symbols WHERE module = '{module}' AND address NOT NULL"
        );
        let mut symbols = HashMap::<String, Vec<Symbol>>::new();
        for (name, address, size, is_function) in
            rows(index, &query, |row| <(String, i64, i64, bool)>::try_from(row))
        {
            symbols.entry(name).or_default().push(Symbol {
                address: address as u64,
                size: size as u64,
                is_function,
            });
        }
        let mut found =
            Self { index, module, functions: Vec::new(), symbols, section_biases: HashMap::new() };
        for section in text.split("Disassembly of section ").skip(1) {
            found.add_section(section);
        }
        found
    }

    /// Keeps what lies inside symbols. The rest is padding, stubs, or dead code that the linker has left behind.
    fn add_section(&mut self, text: &str) {
        let header = |block: &str| {
            let (address, name) = block.trim_start().lines().next()?.strip_suffix(">:")?.split_once(" <")?;
            Some((hex(address)?, name.to_owned()))
        };
        let bias_of = |(address, name): (u64, String)| match self.symbols.get(&name)?[..] {
            [symbol] => Some(symbol.address.wrapping_sub(address)),
            _ => None,
        };
        let Some(bias) = text.split("\n\n").filter_map(header).find_map(bias_of) else { return };
        self.section_biases.insert(text.split(':').next().expect("it has a name").into(), bias);
        for block in text.split("\n\n") {
            let Some((start, name)) = header(block) else { continue };
            let mut namesakes = self.symbols.get(&name).into_iter().flatten();
            let Some(symbol) = namesakes.find(|symbol| symbol.address == start.wrapping_add(bias)) else {
                continue;
            };
            let mut instructions = Vec::<Instruction>::new();
            for (address, rest) in block.lines().filter_map(|line| line.split_once(':')) {
                let Some(address) = hex(address) else { continue };
                if symbol.size > 0 && address - start >= symbol.size {
                    break;
                }
                let is_prefix =
                    |word: &&str| ["cs", "addr32", "notrack", "bnd", "data16", "rex.W"].contains(word);
                let mut words = rest.split_whitespace().skip_while(is_prefix);
                let (mnemonic, operands) =
                    (words.next().unwrap_or_default(), words.collect::<Vec<_>>().join(" "));
                if mnemonic.starts_with("R_") {
                    let (symbol, addend) =
                        operands.split_at(operands.find(['+', '-']).unwrap_or(operands.len()));
                    let amount = addend.get(1..).and_then(hex).unwrap_or(0) as i64;
                    // x86 counts from the end of the four-byte field.
                    let addend = if addend.starts_with('-') { -amount } else { amount }
                        + 4 * i64::from(mnemonic.contains("X86"));
                    instructions.last_mut().expect("it follows its instruction").relocation =
                        Some((symbol.into(), addend));
                } else {
                    let address = address.wrapping_add(bias);
                    instructions.push(Instruction {
                        address,
                        mnemonic: mnemonic.into(),
                        operands,
                        relocation: None,
                    });
                }
            }
            self.functions.push(Function { name, bias, instructions });
        }
    }

    /// Where `instruction` leads, with objdump's name for that place.
    fn callee(&self, function: &Function, instruction: &Instruction) -> (Callee, String) {
        let by_name = |name: &str| match self.symbols.get(name) {
            Some(symbols) => Callee::At(symbols[0].address),
            None => Callee::Named(name.into()),
        };
        let label = instruction.operands.split_once(" <").filter(|_| !instruction.operands.starts_with('*'));
        let (callee, name) = match (&instruction.relocation, label) {
            (_, None) => return (Callee::Indirect, String::new()),
            (Some((name, addend)), _) => match self.section_biases.get(name) {
                Some(bias) => (Callee::At(bias.wrapping_add_signed(*addend)), name.as_str()),
                None => (by_name(name), name.as_str()),
            },
            (None, Some((before, label))) => {
                let label = label.split('>').next().unwrap_or_default();
                let stub = label
                    .strip_suffix("@plt")
                    .or_else(|| label.split_once(".plt_call.")?.1.split('@').next());
                let address =
                    before.rsplit([' ', ',']).next().and_then(hex).expect("an address comes before a label");
                // A call on POWER can skip the two instructions that set up the TOC pointer.
                let skipped =
                    if instruction.mnemonic.starts_with('b') && label.ends_with("+0x8") && self.is_power() {
                        8
                    } else {
                        0
                    };
                (stub.map_or(Callee::At(address.wrapping_add(function.bias) - skipped), by_name), label)
            }
        };
        // The newest kernels give each thunk a second name for their start-up code.
        let name = name.trim_start_matches("__pi_");
        let is_thunk = name.starts_with("__x86_indirect_") || name.starts_with("__x86_retpoline_");
        // A thunk also calls into its own middle.
        let is_thunk = is_thunk && !name.contains('+');
        (if is_thunk { Callee::Indirect } else { callee }, name.into())
    }

    fn is_power(&self) -> bool {
        self.index.image().arch.label() == "ppc64le"
    }

    /// Checks that the index has every call and every direct tail call, each with its callee, and no others.
    /// Returns how many are direct.
    pub fn check_calls(&self) -> usize {
        let mut starts = HashMap::new();
        for (name, symbols) in self.symbols.iter().filter(|(name, _)| !name.contains(".cold")) {
            let is_return = name.ends_with("__x86_return_thunk");
            starts.extend(
                symbols
                    .iter()
                    .filter(|symbol| symbol.is_function && !is_return)
                    .map(|symbol| (symbol.address, name)),
            );
        }
        let is_tail_call = |callee: &Callee| match callee {
            Callee::At(address) => starts.contains_key(address),
            Callee::Named(name) => name != "__x86_return_thunk",
            Callee::Indirect => false,
        };
        let query = format!(
            "SELECT c.address, tail, callee, callee_address,
               callee_address BETWEEN m.address AND m.address + m.size
             FROM calls c, (SELECT address, size FROM modules WHERE name = '{0}') m WHERE module = '{0}'",
            self.module
        );
        let call = |row: &rusqlite::Row<'_>| {
            let (address, tail, name, target, is_own): (
                i64,
                bool,
                Option<String>,
                Option<i64>,
                Option<bool>,
            ) = row.try_into()?;
            let callee = match (target.filter(|_| is_own == Some(true)), name) {
                (Some(target), _) => Callee::At(target as u64),
                (None, name) => name.map_or(Callee::Indirect, Callee::Named),
            };
            Ok((address as u64, (tail, callee)))
        };
        let indexed: BTreeMap<u64, (bool, Callee)> = rows(self.index, &query, call).into_iter().collect();
        let (mut direct, mut faults) = (0, Vec::new());
        for function in &self.functions {
            for instruction in &function.instructions {
                let found =
                    indexed.get(&instruction.address).filter(|(tail, callee)| !tail || is_tail_call(callee));
                // POWER's `blr` is its return.
                let expected = if is_call(&instruction.mnemonic)
                    && !(self.is_power() && instruction.mnemonic == "blr")
                {
                    Some((false, self.callee(function, instruction).0))
                } else if is_jump(&instruction.mnemonic) {
                    let (callee, name) = self.callee(function, instruction);
                    // A jump to the function's own start can be a loop or a call.
                    if callee == Callee::At(function.instructions[0].address) {
                        continue;
                    }
                    (is_tail_call(&callee) && name != "__x86_return_thunk").then_some((true, callee))
                } else {
                    None
                };
                direct += usize::from(expected.as_ref().is_some_and(|call| call.1 != Callee::Indirect));
                if found != expected.as_ref() {
                    let Instruction { address, mnemonic, operands, relocation } = instruction;
                    faults.push(format!(
                        "{} {address:x}: {mnemonic} {operands} {relocation:?}: {found:x?}",
                        function.name
                    ));
                }
            }
        }
        assert!(
            faults.is_empty(),
            "{} of {direct} differ:\n{}",
            faults.len(),
            faults[..faults.len().min(40)].join("\n")
        );
        direct
    }

    /// Checks each frame's size against the instructions that make room on the stack. That gives the very size
    /// where these come in one straight run, and otherwise two bounds. Returns how many are of the first kind.
    pub fn check_frame_sizes(&self) -> usize {
        let query =
            format!("SELECT address, size, frame_size FROM functions WHERE module = '{}'", self.module);
        let body = |row: &rusqlite::Row<'_>| Ok((row.get::<_, i64>(0)? as u64, (row.get(1)?, row.get(2)?)));
        let bodies: HashMap<u64, (i64, Option<i64>)> = rows(self.index, &query, body).into_iter().collect();
        let return_address = if self.index.image().arch.label() == "x86-64" { 8 } else { 0 };
        let (mut exact, mut faults) = (0, Vec::new());
        for Function { name, instructions, .. } in
            self.functions.iter().filter(|function| !function.instructions.is_empty())
        {
            let start = instructions[0].address;
            let Some(&(size, found)) = bodies.get(&start) else { continue };
            // A function can have a `.cold` part, or a label that starts another block here.
            let symbol =
                self.symbols[name].iter().find(|symbol| symbol.address == start).expect("it was looked up");
            let last = instructions[instructions.len() - 1].address;
            if symbol.size != size as u64 || last + 16 < start + symbol.size {
                continue;
            }
            // objdump 2.40 does not know `lkgs`, and loses its place after it. Some assembly overlaps instructions.
            let is_undecoded = |step: &Instruction| {
                ["(bad)", ".byte"].contains(&&*step.mnemonic) || step.operands == "(bad)"
            };
            if instructions.iter().any(is_undecoded) {
                continue;
            }
            let growth: Vec<i64> = instructions.iter().map(bytes_reserved).collect();
            let total = return_address + growth.iter().sum::<i64>();
            let prologue = &instructions[..growth.iter().rposition(|&bytes| bytes > 0).unwrap_or(0)];
            let bends = |step: &Instruction| {
                is_jump(&step.mnemonic)
                    || ["ret", "pop", "popf", "ldp"].contains(&&*step.mnemonic)
                    || step.mnemonic == "add"
                        && (step.operands.ends_with("%rsp") || step.operands.starts_with("sp,"))
            };
            let is_straight = !prologue.iter().any(bends);
            let is_right = match found {
                _ if instructions.iter().any(moves_stack_by_unknown_amount) => found.is_none(),
                Some(found) if is_straight => found == total,
                Some(found) => (return_address + growth.iter().max().unwrap_or(&0)..=total).contains(&found),
                None => false,
            };
            exact += usize::from(is_straight && found.is_some());
            if !is_right {
                faults.push(format!("{name}: {found:?}, and its instructions add up to {total}"));
            }
        }
        assert!(faults.is_empty(), "{} differ:\n{}", faults.len(), faults[..faults.len().min(40)].join("\n"));
        exact
    }
}

fn bytes_reserved(Instruction { mnemonic, operands, .. }: &Instruction) -> i64 {
    let number = |text: &str| {
        if text.starts_with("0x") { hex(text).map(|value| value as i64) } else { text.parse().ok() }
    };
    let x86_amount = || number(operands.strip_prefix('$')?.strip_suffix(",%rsp")?);
    let arm64_amount = || {
        let amount = operands.strip_prefix("sp, sp, #")?;
        amount.strip_suffix(", lsl #12").map_or_else(|| number(amount), |pages| Some(number(pages)? << 12))
    };
    let bytes = match mnemonic.as_str() {
        "push" | "pushf" => Some(8),
        "sub" => x86_amount().or_else(arm64_amount),
        "and" => x86_amount().map(|mask| -mask - 8),
        "add" => x86_amount().map(|amount| -amount),
        _ => operands.strip_suffix("]!").and_then(|rest| number(rest.split_once("[sp, #-")?.1)),
    };
    bytes.unwrap_or(0).max(0)
}

fn moves_stack_by_unknown_amount(Instruction { mnemonic, operands, .. }: &Instruction) -> bool {
    let operands = operands.split(" #").next().filter(|_| operands.contains('%')).unwrap_or(operands);
    let is_known = if let Some(source) = operands.strip_suffix(",%rsp") {
        source.starts_with('$') && ["add", "sub", "and"].contains(&mnemonic.as_str())
            || source == "%rbp"
            || mnemonic == "lea" && (source.ends_with("(%rbp)") || source.ends_with("(%rsp)"))
    } else if let Some(source) = operands.strip_prefix("sp, ") {
        source == "x29" || source.starts_with("sp, #") || source.starts_with("x29, #")
    } else {
        !operands.ends_with(",%esp")
    };
    !is_known && mnemonic != "cmp" && mnemonic != "test"
}
