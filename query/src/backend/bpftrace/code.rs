//! Writing an [`Expr`] in bpftrace's language, for one probe.

use std::cell::RefCell;
use std::collections::BTreeSet;

use probedex_schema::{Address, AddressOwner, Arch, BinaryOp, Chain, ChainMemory, Expr, ImageKind, Register};

use super::words::{on_words, sign_extended};
use crate::backend::tracefs::{
    is_fixed_per_cpu, is_in_vmlinux, kernel_data_source, per_cpu_source, survives_move,
};
use crate::reason::{BpftraceLimit, Unavailable};
use crate::spec::{Fetch, Source};
use crate::values::{Outcome, SiteContext, live_address};

/// The kernel's table of each CPU's distance from a per-CPU pointer to its own copy.
const PER_CPU_OFFSETS: &str = "__per_cpu_offset";
/// The bytes of a task's name, with its NUL.
const TASK_NAME_SIZE: usize = 16;

/// Some code, with what is needed to make it part of more. Newer versions warn of a cast that changes nothing,
/// and of operands whose signs differ.
enum Code {
    /// A `uint64` that needs no parentheses.
    Word(String),
    /// A `uint64` with an operator outside any parentheses.
    Operation(String),
    /// A truth value or a narrow integer, with such an operator.
    Narrow(String),
    Literal(u64),
}

impl Code {
    /// As a `uint64` that stands alone, or is an argument.
    fn alone(self) -> String {
        match self {
            Self::Word(text) | Self::Operation(text) => text,
            Self::Narrow(text) => format!("(uint64)({text})"),
            // 0.17 has signed literals only.
            Self::Literal(0x8000_0000_0000_0000) => "((uint64)1 << 63)".into(),
            Self::Literal(number) if (number as i64) < 0 => format!("(uint64)({})", number as i64),
            Self::Literal(number) => format!("(uint64){}", literal(number)),
        }
    }

    fn left_operand(self) -> String {
        if let Self::Operation(text) = self { format!("({text})") } else { self.alone() }
    }

    /// A literal takes on the type of the left operand.
    fn right_operand(self) -> String {
        match self {
            Self::Literal(number) if (number as i64) >= 0 => literal(number),
            other => other.left_operand(),
        }
    }

    fn condition(self) -> String {
        match self {
            Self::Narrow(text) => format!("({text})"),
            other => format!("({} != 0)", other.left_operand()),
        }
    }
}

/// Masks and addresses read better in hex.
fn literal(number: u64) -> String {
    let is_mask = number >= 0xff && (number + 1).is_power_of_two();
    if is_mask || number > 0xffff { format!("{number:#x}") } else { number.to_string() }
}

/// Writes the code of one probe.
#[derive(Clone, Copy)]
pub(super) struct Coder<'a> {
    pub(super) context: &'a SiteContext<'a>,
    /// Whether the probe fires as the function returns, as a return probe or on a return instruction.
    pub(super) is_return: bool,
    /// The registers that the code so far takes from variables, which its clause has to set first.
    saved: &'a RefCell<BTreeSet<String>>,
    is_in_branches: bool,
}

/// The variable that holds the register `name`.
pub(super) fn saved_register(name: &str) -> String {
    format!("$__{name}")
}

impl<'a> Coder<'a> {
    pub(super) fn new(
        context: &'a SiteContext<'a>,
        is_return: bool,
        saved: &'a RefCell<BTreeSet<String>>,
    ) -> Self {
        Self { context, is_return, saved, is_in_branches: false }
    }

    /// The code for all of a value. If that branches, it reads no register itself: LLVM would turn
    /// `c ? reg("di") : reg("si")` into one load from a chosen address, and the kernel refuses that as a
    /// "dereference of modified ctx ptr". bpftrace 0.17 does not prevent it.
    fn whole(self, word: &Expr) -> Outcome<Code> {
        let is_branch = |node: &Expr| {
            matches!(
                node,
                Expr::Conditional { .. } | Expr::Binary(BinaryOp::LogicalAnd | BinaryOp::LogicalOr, ..)
            )
        };
        Self { is_in_branches: word.any(&is_branch), ..self }.code(word)
    }

    /// `expr` as a `uint64`.
    pub(super) fn unsigned(self, expr: &Expr) -> Outcome<String> {
        Ok(self.whole(&on_words(expr)?)?.alone())
    }

    /// The lowest `bits` of `expr`, as an `int64`.
    pub(super) fn signed(self, expr: &Expr, bits: u8) -> Outcome<String> {
        let (whole, cast) = match (expr.source_of_bits(0, bits.into()), bits) {
            ((source, 0), 8 | 16 | 32) => (on_words(&source)?, format!("(int{bits})")),
            _ => (sign_extended(on_words(expr)?, bits), String::new()),
        };
        Ok(format!("(int64){cast}{}", self.whole(&whole)?.left_operand()))
    }

    /// The string at `address`.
    pub(super) fn string(self, address: &Expr, user: bool) -> Outcome<String> {
        if *address == Expr::TaskName {
            return Ok("comm".into());
        }
        Ok(format!("str({}({}))", self.address_space(user)?, self.unsigned(address)?))
    }

    pub(super) fn is_in_program(self) -> bool {
        self.context.target.kind() == ImageKind::Program
    }

    /// `expr` has only the operations that [`on_words`] leaves.
    fn code(self, expr: &Expr) -> Outcome<Code> {
        let arch = self.context.target.arch();
        Ok(match *expr {
            Expr::Constant(number) => Code::Literal(number),
            Expr::Register(register) => self.register(register)?,
            Expr::EntryRegister(register) if self.context.is_at_body_entry()? => self.register(register)?,
            Expr::EntryRegister(_) | Expr::AtEntry(_) => {
                return Err(Unavailable::NotLiveHere { nearest: None }.into());
            }
            Expr::ReturnValue => self.named_register(arch.result_register),
            Expr::ReturnRegister(register) => {
                self.named_register(arch.fetch(register).ok_or(Unavailable::Register)?)
            }
            Expr::CurrentTask => Code::Word("(uint64)curtask".into()),
            Expr::Address(address, owner) if self.is_in_program() => self.program_address(address, owner)?,
            Expr::Address(address, owner) => {
                self.symbol(kernel_data_source(self.context.target, address, owner, false)??, owner)?
            }
            Expr::PerCpuAddress(address, owner) => self.per_cpu_address(address, owner)?,
            Expr::ThisCpu(ref pointer) => {
                let (pointer, table) =
                    (self.code(pointer)?.left_operand(), self.per_cpu_offsets()?.left_operand());
                Code::Operation(format!("{pointer} + *kptr((uint64 *)({table} + cpu * 8))"))
            }
            Expr::Load { ref address, size: size @ (1 | 2 | 4 | 8), user } => {
                let (space, address) = (self.address_space(user)?, self.code(address)?.left_operand());
                let read = format!("*{space}((uint{} *){address})", size * 8);
                let word = if size == 8 { format!("({read})") } else { format!("(uint64)({read})") };
                // bpftrace takes what it reads for another address of that kind, and warns when kinds meet.
                Code::Word(if user && !self.is_in_program() { format!("kptr({word})") } else { word })
            }
            Expr::IsText { ref address, user, ref text } => self.is_text(address, user, text)?,
            Expr::Binary(operation, _, ref left, ref right) => {
                binary(operation, self.code(left)?, self.code(right)?)
            }
            Expr::Conditional { ref condition, ref then, ref otherwise } => {
                let (then, otherwise) =
                    (self.code(then)?.left_operand(), self.code(otherwise)?.left_operand());
                Code::Operation(format!("{} ? {then} : {otherwise}", self.code(condition)?.condition()))
            }
            _ => return Err(Unavailable::BeyondBpftrace(BpftraceLimit::Arithmetic).into()),
        })
    }

    /// A probe that had to move to a neighbouring instruction may see other values there.
    fn check_unchanged(self, source: Source) -> Outcome<()> {
        let is_same = survives_move(self.context.target, self.context.site, &Fetch::of(source))?;
        if is_same { Ok(()) } else { Err(Unavailable::Moved.into()) }
    }

    /// The function that says which kind of memory a read is of.
    fn address_space(self, user: bool) -> Outcome<&'static str> {
        self.check_unchanged(Source::Address(0))?;
        Ok(if user || self.is_in_program() { "uptr" } else { "kptr" })
    }

    fn register(self, register: Register) -> Outcome<Code> {
        // The registers of a return's site are those of the function's entry.
        if self.is_return {
            return Err(Unavailable::AtReturn.into());
        }
        let name = self.context.target.arch().fetch(register).ok_or(Unavailable::Register)?;
        self.check_unchanged(Source::Register(name.into()))?;
        Ok(self.named_register(name))
    }

    /// The register that tracefs calls `fetch`. For arm64's `%x0`, bpftrace has `r0`.
    fn named_register(self, fetch: &str) -> Code {
        let name = fetch.trim_start_matches('%');
        let number = name.strip_prefix('x').filter(|_| self.context.target.index.image().arch == Arch::Arm64);
        let name = number.map_or(name.into(), |number| format!("r{number}"));
        if !self.is_in_branches {
            return Code::Word(format!("reg(\"{name}\")"));
        }
        let variable = saved_register(&name);
        self.saved.borrow_mut().insert(name);
        Code::Word(variable)
    }

    /// A uprobe's program counter is its own address, and so shows where the file is loaded.
    fn program_address(self, address: Address, owner: AddressOwner) -> Outcome<Code> {
        let (target, site) = (self.context.target, self.context.site);
        let live = if owner == AddressOwner::Bound {
            Chain::address(address)
        } else {
            live_address(target, address, None)?
        };
        if live.as_address().is_none() {
            return self.code(&live.to_expr(ChainMemory { owner: AddressOwner::Bound, user_from: None }));
        }
        if target.index.image().fixed_addresses {
            return Ok(Code::Literal(address.0));
        }
        let is_at_own_address = !self.is_return || site.is_on_return_instruction();
        let counter =
            target.arch().program_counter.filter(|_| is_at_own_address).ok_or(Unavailable::NoLoadAddress(
                "the file is loaded at an address that varies, and a uretprobe has no register that shows it",
            ))?;
        Ok(plus(self.named_register(counter), address.offset_from(site.address())))
    }

    /// The address that the kernel's `@SYMBOL+OFFSET` reads at. `kaddr` splits a line of `/proc/kallsyms` only at
    /// its spaces, so for it the name of a module's symbol ends in the tab and the `[MODULE]` that follow.
    fn symbol(self, source: Source, owner: AddressOwner) -> Outcome<Code> {
        let Source::Symbol(name, offset) = source else { return Err(Unavailable::NoAnchor.into()) };
        let target = self.context.target;
        let module = match owner {
            _ if owner == AddressOwner::Kernel || is_in_vmlinux(target, owner) => String::new(),
            AddressOwner::Object(id) => target.other_object(id)?.name.clone(),
            _ => target.object.name.clone(),
        };
        let suffix = match module.as_str() {
            "" => String::new(),
            module if module.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => {
                format!("\\t[{module}]")
            }
            _ => return Err(Unavailable::NoAnchor.into()),
        };
        Ok(plus(Code::Word(format!("kaddr(\"{name}{suffix}\")")), offset))
    }

    fn per_cpu_address(self, address: Address, owner: AddressOwner) -> Outcome<Code> {
        let target = self.context.target;
        if is_fixed_per_cpu(target, address, owner) {
            return Ok(Code::Literal(address.0));
        }
        self.symbol(per_cpu_source(target, address, owner)??, owner)
    }

    fn per_cpu_offsets(self) -> Outcome<Code> {
        let target = self.context.target;
        if target.kernel_index().image().kind != ImageKind::Kernel {
            return self.symbol(Source::Symbol(PER_CPU_OFFSETS.into(), 0), AddressOwner::Kernel);
        }
        // A kernel for one processor has no such table.
        let symbols = target.kernel_index().symbols_named(PER_CPU_OFFSETS)?;
        let table = symbols.first().and_then(|symbol| symbol.address).ok_or(Unavailable::PerCpu)?;
        let owner = if target.kernel.is_some() {
            AddressOwner::Kernel
        } else {
            AddressOwner::Object(symbols[0].object)
        };
        self.code(&Expr::Address(table, owner))
    }

    /// Compares byte by byte, which takes no room on the stack and has no limit on the length.
    fn is_text(self, address: &Expr, user: bool, text: &[u8]) -> Outcome<Code> {
        if *address == Expr::TaskName {
            let escaped = |&byte: &u8| match byte {
                b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
                _ => format!("\\{byte:03o}"),
            };
            let test = format!("comm == \"{}\"", text.iter().map(escaped).collect::<String>());
            return Ok(if text.len() < TASK_NAME_SIZE { Code::Narrow(test) } else { Code::Literal(0) });
        }
        let test = |(position, &byte): (i64, &u8)| {
            let own = self.code(&address.clone().plus(position).load(1, user))?;
            Ok(format!("{} == {byte}", own.left_operand()))
        };
        let tests: Vec<String> = (0..).zip(text.iter().chain(&[0])).map(test).collect::<Outcome<_>>()?;
        Ok(Code::Narrow(tests.join(" && ")))
    }
}

fn binary(operation: BinaryOp, left: Code, right: Code) -> Code {
    let sign = operation.symbol();
    match (operation, right) {
        (BinaryOp::LogicalAnd | BinaryOp::LogicalOr, right) => {
            Code::Narrow(format!("{} {sign} {}", left.condition(), right.condition()))
        }
        // Newer versions give a difference a sign, which would change the comparisons that it is part of.
        (BinaryOp::Subtract, right) => {
            let ones = Code::Literal(u64::MAX).alone();
            Code::Operation(format!("{} + ({} ^ {ones}) + 1", left.left_operand(), right.left_operand()))
        }
        (_, right) => {
            let text = format!("{} {sign} {}", left.left_operand(), right.right_operand());
            if operation.is_test() { Code::Narrow(text) } else { Code::Operation(text) }
        }
    }
}

fn plus(start: Code, offset: i64) -> Code {
    if offset == 0 { start } else { binary(BinaryOp::Add, start, Code::Literal(offset as u64)) }
}
