//! The arithmetic that compilers describe wrongly.
//!
//! An instruction has a width, and a DWARF operation works on whole words. GCC and LLVM both write the operation
//! of the same name, and mostly leave out the extension that it would need. For `n >> 7`, with `n` in `%esi`:
//!
//! ```text
//! GCC 12, unsigned n    DW_OP_breg4 0; DW_OP_lit7; DW_OP_shr      shifts in whatever is above %esi
//! clang 19, int n       DW_OP_breg4 0; DW_OP_constu 0xffffffff; DW_OP_and; DW_OP_lit7; DW_OP_shra    is never negative
//! ```
//!
//! That does no harm where the low bits of a result depend on no higher ones, as in a sum. For any other
//! operation, the DWARF is the same as for a true one on 64 bits, so it is trusted only if the width is certain or
//! makes no difference. `tests/toolchains/computed.rs` checks this on random expressions.

use probedex_schema::{BinaryOp, Expr, Numeric, UnaryOp};

/// Who wrote an expression, and for which machine.
#[derive(Clone, Copy)]
pub(super) struct Producer {
    pub(super) is_gcc: bool,
    pub(super) word_bits: u64,
}

/// What is known of how the program used a node's result.
#[derive(Clone, Copy)]
struct Use {
    /// The operation had at least this many bits.
    least_width: u64,
    /// Only this many low bits of its result matter.
    needed: u64,
}

impl Use {
    fn all_of(bits: u64) -> Self {
        Self { least_width: bits, needed: bits }
    }
}

impl Producer {
    /// Whether `expr` gives the true value of a variable of `bits`.
    pub(super) fn describes_truly(self, expr: &Expr, bits: u64) -> bool {
        // Only GCC gives operations types. Without those, a result is one word.
        (self.is_gcc || bits <= self.word_bits) && self.is_true(expr, Use::all_of(bits))
    }

    fn is_true(self, expr: &Expr, used: Use) -> bool {
        let operands = |used| expr.operands().all(|operand| self.is_true(operand, used));
        let whole = Use { needed: self.word_bits, ..used };
        let is_word = used.least_width >= self.word_bits;
        match *expr {
            Expr::Binary(operation, kind, ref left, ref right) => {
                let is_typed = !kind.is_integer() || u64::from(kind.bits()) != self.word_bits;
                match (operation, right.as_constant()) {
                    // GCC extends what it compares. LLVM does not, and compares all numbers as signed ones.
                    _ if operation.is_test() => self.is_gcc && operands(Use::all_of(kind.bits().into())),
                    // LLVM gives a signed remainder the unsigned `DW_OP_mod`.
                    (BinaryOp::Remainder, _) if !self.is_gcc => false,
                    _ if operation.depends_on_sign() && is_typed => operands(Use::all_of(kind.bits().into())),
                    (BinaryOp::ShiftRight, Some(distance)) => self.is_true_shift(kind, left, distance, used),
                    _ if operation.depends_on_sign() => {
                        let is_extended = |operand| self.is_extended(operand, kind);
                        (is_word || is_extended(left) && is_extended(right)) && operands(whole)
                    }
                    (BinaryOp::ShiftLeft, Some(distance)) => {
                        self.is_true(left, self.before_shift_left(distance, used))
                    }
                    (BinaryOp::ShiftLeft, None) => {
                        (is_word || self.is_extended(right, Numeric::U64))
                            && self.is_true(left, used)
                            && self.is_true(right, whole)
                    }
                    (BinaryOp::And, Some(mask)) => self.is_true(left, before_mask(mask, used)),
                    _ => operands(used),
                }
            }
            Expr::Unary(UnaryOp::Absolute, kind @ Numeric::Signed(_), ref value) => {
                (is_word || self.is_extended(value, kind)) && operands(whole)
            }
            Expr::Convert { from, .. } => operands(Use::all_of(from.bits().into())),
            Expr::Load { .. } => operands(Use::all_of(self.word_bits)),
            _ => operands(used),
        }
    }

    /// Whether `value`, shifted to the right by `distance`, has the bits that are `used`.
    fn is_true_shift(self, kind: Numeric, value: &Expr, distance: u64, used: Use) -> bool {
        // No instruction shifts by its whole width.
        let least_width = used.least_width.max((distance.min(self.word_bits) + 1).next_power_of_two()).max(8);
        let needed = used.needed.saturating_add(distance).min(self.word_bits);
        (needed <= least_width || self.is_extended(value, kind))
            && self.is_true(value, Use { least_width, needed })
    }

    /// GCC extends the sign of a narrow number, and compares two, by moving them to the top of a word.
    fn before_shift_left(self, distance: u64, used: Use) -> Use {
        let needed = used.needed.saturating_sub(distance);
        let is_extension = distance >= self.word_bits / 2;
        Use {
            least_width: if is_extension {
                self.word_bits.saturating_sub(distance)
            } else {
                used.least_width
            },
            needed,
        }
    }

    /// Whether the bits above the width that `value` had in the program are zeros or, for a signed `kind`, its sign.
    fn is_extended(self, value: &Expr, kind: Numeric) -> bool {
        let is_signed = matches!(kind, Numeric::Signed(_));
        match value {
            // A constant has its sign extended, so one that is not negative lies within that width.
            Expr::Constant(number) => is_signed || *number as i64 >= 0,
            Expr::Binary(BinaryOp::And, _, _, mask) => {
                !is_signed && mask.as_constant().is_some_and(|mask| mask < 1 << 32)
            }
            Expr::Binary(BinaryOp::ShiftRight, own, shifted, distance) if *own == kind => {
                distance.as_constant().is_some_and(|distance| distance >= self.word_bits / 2 && self.is_gcc)
                    || self.is_extended(shifted, kind)
            }
            Expr::Load { size, .. } => !is_signed && u64::from(*size) * 8 < self.word_bits,
            Expr::Convert { from: Numeric::Unsigned(bits), .. } => {
                !is_signed && u64::from(*bits) < self.word_bits
            }
            _ => false,
        }
    }
}

/// A mask of whole bytes may extend a narrower number with zeros.
fn before_mask(mask: u64, used: Use) -> Use {
    let bits = u64::from(u64::BITS - mask.leading_zeros());
    let is_extension = matches!(mask, 0xff | 0xffff | 0xffff_ffff);
    Use {
        least_width: if is_extension { bits.min(used.least_width) } else { used.least_width },
        needed: used.needed.min(bits),
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::{Arch, Register};

    use super::*;

    #[test]
    fn only_what_may_depend_on_bits_above_the_width_is_doubted() {
        use BinaryOp::*;
        let unsigned =
            |operation, left, right| Expr::binary(operation, Numeric::U64, left, Expr::Constant(right));
        let signed =
            |operation, left, right| Expr::binary(operation, Numeric::S64, left, Expr::Constant(right));
        let di = || Expr::Register(Register(5));
        let zero_extended = |value| unsigned(And, value, 0xffff_ffff);
        let sign_extended = |value| signed(ShiftRight, unsigned(ShiftLeft, value, 32), 32);
        // Each has the width of its variable, and is true from GCC and from LLVM, or not.
        let cases = [
            (unsigned(Multiply, di().plus(1), 3), 32, true, true),
            (unsigned(ShiftRight, di(), 7), 64, true, true),
            (unsigned(ShiftRight, di(), 7), 32, false, false),
            (unsigned(ShiftRight, di(), 32), 32, true, true),
            (unsigned(And, unsigned(ShiftRight, di(), 7), 15), 32, true, true),
            (unsigned(ShiftRight, zero_extended(di()), 7), 32, true, true),
            (signed(ShiftRight, zero_extended(di()), 7), 32, false, false),
            (zero_extended(unsigned(ShiftRight, di(), 7)), 64, false, false),
            (signed(Divide, sign_extended(di()), 5), 32, true, false),
            (sign_extended(signed(Divide, di(), 5)), 64, false, false),
            (unsigned(Remainder, di(), 7), 64, true, false),
            (signed(Less, di(), 7), 8, true, false),
        ];
        for (expr, bits, from_gcc, from_llvm) in cases {
            let found =
                [true, false].map(|is_gcc| Producer { is_gcc, word_bits: 64 }.describes_truly(&expr, bits));
            assert_eq!(found, [from_gcc, from_llvm], "{} in {bits} bits", expr.text(Arch::X86_64));
        }
    }
}
