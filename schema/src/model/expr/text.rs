//! An [`Expr`] as the views show it. `docs/views.md` describes the notation.

use std::fmt::{self, Write};

use super::Expr;
use super::numeric::{BinaryOp, Numeric, UnaryOp};
use crate::{Arch, Register};

impl Expr {
    /// Its text, such as `[%sp+8]:u32`, `(%di & 255) << 3` or `s64(%ax >> 12)`.
    pub fn text(&self, arch: Arch) -> String {
        let mut text = Text { arch, out: String::new() };
        // Writing to a String cannot fail.
        let _ = text.expr(self);
        text.out
    }
}

struct Text {
    arch: Arch,
    out: String,
}

impl Text {
    fn expr(&mut self, expr: &Expr) -> fmt::Result {
        match expr {
            Expr::Constant(value) => write!(self.out, "{}", *value as i64),
            Expr::Address(address, _) => write!(self.out, "{address}"),
            Expr::PerCpuAddress(address, _) => write!(self.out, "per_cpu({address})"),
            Expr::ThisCpu(pointer) => self.enclosed("this_cpu(", pointer, ")"),
            Expr::Register(register) => self.register(*register),
            Expr::EntryRegister(register) => self.enclosed("entry(", &Expr::Register(*register), ")"),
            Expr::AtEntry(value) => self.enclosed("entry(", value, ")"),
            Expr::ReturnRegister(register) => self.enclosed("return(", &Expr::Register(*register), ")"),
            Expr::ReturnValue => self.out.write_str("$retval"),
            Expr::CurrentTask => self.out.write_str("current"),
            Expr::Absent => self.out.write_str("absent"),
            Expr::TaskName => self.out.write_str("$comm"),
            Expr::IsText { address, text, .. } => {
                self.enclosed("is_text(", address, &format!(", \"{}\")", text.escape_ascii()))
            }
            Expr::Recorded(input) => write!(self.out, "input{input}"),
            Expr::Load { address, size, user } => {
                self.enclosed(if *user { "user[" } else { "[" }, address, "]")?;
                if *size != self.arch.facts().word_size {
                    write!(self.out, ":u{}", u32::from(*size) * 8)?;
                }
                Ok(())
            }
            Expr::Unary(operation, kind, value) => self.typed(*kind, |text| {
                text.out.write_str(operation.label())?;
                if *operation == UnaryOp::Absolute {
                    text.enclosed("(", value, ")")
                } else {
                    text.operand(value)
                }
            }),
            Expr::Binary(operation, kind, left, right) => self.typed(*kind, |text| {
                text.operand(left)?;
                if let (BinaryOp::Add, Numeric::U64, Some(amount)) = (*operation, *kind, right.as_constant())
                {
                    return write!(text.out, "{:+}", amount as i64);
                }
                write!(text.out, " {} ", operation.symbol())?;
                text.operand(right)
            }),
            Expr::Convert { value, from, to } => {
                if from != to {
                    write!(self.out, "({to})")?;
                }
                write!(self.out, "({from})")?;
                self.operand(value)
            }
            Expr::Conditional { condition, then, otherwise } => {
                self.operand(condition)?;
                self.out.write_str(" ? ")?;
                self.operand(then)?;
                self.out.write_str(" : ")?;
                self.operand(otherwise)
            }
            Expr::Pieces(pieces) => {
                self.out.write_str("join(")?;
                for (position, (bits, piece)) in pieces.iter().enumerate() {
                    write!(self.out, "{}{bits} bits: ", if position == 0 { "" } else { ", " })?;
                    self.expr(piece)?;
                }
                self.out.write_char(')')
            }
        }
    }

    /// Parentheses stand wherever an operator is inside another, so a reader needs no table of precedence.
    fn operand(&mut self, expr: &Expr) -> fmt::Result {
        match expr {
            Expr::Binary(_, Numeric::U64, ..) | Expr::Conditional { .. } => self.enclosed("(", expr, ")"),
            _ => self.expr(expr),
        }
    }

    fn enclosed(&mut self, before: &str, expr: &Expr, after: &str) -> fmt::Result {
        self.out.write_str(before)?;
        self.expr(expr)?;
        self.out.write_str(after)
    }

    /// An operation is in `u64` unless a type stands around it.
    fn typed(&mut self, kind: Numeric, operation: impl FnOnce(&mut Self) -> fmt::Result) -> fmt::Result {
        if kind == Numeric::U64 {
            return operation(self);
        }
        write!(self.out, "{kind}(")?;
        operation(self)?;
        self.out.write_char(')')
    }

    fn register(&mut self, register: Register) -> fmt::Result {
        match self.arch.facts().fetch(register) {
            Some(name) => self.out.write_str(name),
            None => write!(self.out, "reg{}", register.0),
        }
    }
}
