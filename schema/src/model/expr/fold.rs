//! Building an [`Expr`] in its simplest form, so that whatever can be a chain of loads and additions is one.

use super::Expr;
use super::numeric::{BinaryOp, Numeric, UnaryOp};

/// A constant of up to 128 bits.
fn wide_constant(value: u128) -> Expr {
    let halves = || [value, value >> 64].map(|half| (64, Expr::Constant(half as u64))).into();
    u64::try_from(value).map_or_else(|_| Expr::Pieces(halves()), Expr::Constant)
}

/// Where the sign makes no difference, one spelling serves for both.
fn without_sign(kind: Numeric) -> Numeric {
    if kind.is_integer() { Numeric::Unsigned(kind.bits()) } else { kind }
}

impl Expr {
    /// The sum with a constant, in 64 bits.
    pub fn plus(self, amount: i64) -> Self {
        match self {
            Self::Constant(value) => Self::Constant(value.wrapping_add_signed(amount)),
            Self::Address(address, owner) => Self::Address(address.plus(amount as u64), owner),
            Self::PerCpuAddress(address, owner) => Self::PerCpuAddress(address.plus(amount as u64), owner),
            Self::Binary(BinaryOp::Add, Numeric::U64, left, right) if right.as_constant().is_some() => {
                left.plus(amount.wrapping_add_unsigned(right.as_constant().unwrap_or(0)))
            }
            _ if amount == 0 => self.low_bits(64),
            _ => Self::Binary(BinaryOp::Add, Numeric::U64, self.into(), Self::Constant(amount as u64).into()),
        }
    }

    /// The `size` bytes at this address. With `user`, they are in the memory of the current process.
    pub fn load(self, size: u8, user: bool) -> Self {
        Self::Load { address: self.into(), size, user }
    }

    /// The address of this CPU's copy of what this per-CPU pointer points to.
    pub fn this_cpu(self) -> Self {
        Self::ThisCpu(self.into())
    }

    /// An operation on one number.
    pub fn unary(operation: UnaryOp, kind: Numeric, value: Self) -> Self {
        let kind = if operation == UnaryOp::Absolute { kind } else { without_sign(kind) };
        match value {
            Self::Constant(value) => wide_constant(operation.apply(kind, value.into())),
            _ => Self::Unary(operation, kind, value.into()),
        }
    }

    /// An operation on two numbers.
    pub fn binary(operation: BinaryOp, kind: Numeric, left: Self, right: Self) -> Self {
        use BinaryOp::*;
        let kind = if operation.depends_on_sign() { kind } else { without_sign(kind) };
        let (first, second) = (left.as_constant(), right.as_constant());
        if let Some(result) = first.zip(second).and_then(|(a, b)| operation.apply(kind, a.into(), b.into())) {
            return wide_constant(result);
        }
        match (operation, kind, first, second) {
            (Add, Numeric::U64, _, Some(amount)) => left.plus(amount as i64),
            (Add, Numeric::U64, Some(amount), _) => right.plus(amount as i64),
            (Subtract, Numeric::U64, _, Some(amount)) => left.plus((amount as i64).wrapping_neg()),
            (Add | Subtract | Or | Xor | ShiftLeft | ShiftRight, _, _, Some(0))
            | (Multiply, _, _, Some(1))
                if kind.is_integer() =>
            {
                left.low_bits(kind.bits())
            }
            _ => Self::Binary(operation, kind, left.into(), right.into()),
        }
    }

    /// This number, read as `from` and converted to `to`.
    pub fn convert(self, from: Numeric, to: Numeric) -> Self {
        if let Self::Constant(value) = self {
            return wide_constant(from.convert(value.into(), to));
        }
        let is_cut_or_filled_with_zeros = match from {
            Numeric::Unsigned(_) => to.is_integer(),
            Numeric::Signed(bits) => to.is_integer() && (to.bits() <= bits || self.width() < bits),
            Numeric::Float(_) => from == to,
        };
        if is_cut_or_filled_with_zeros {
            return self.low_bits(from.bits().min(to.bits()));
        }
        Self::Convert { value: self.without_cut_above(from.bits()).into(), from, to }
    }

    /// `then` if any bit of `condition` is set, or else `otherwise`.
    pub fn conditional(condition: Self, then: Self, otherwise: Self) -> Self {
        match condition {
            Self::Constant(0) => otherwise,
            Self::Constant(_) => then,
            _ => Self::Conditional {
                condition: condition.into(),
                then: then.into(),
                otherwise: otherwise.into(),
            },
        }
    }

    /// Its lowest `bits`.
    pub fn low_bits(self, bits: u8) -> Self {
        let kind = Numeric::Unsigned(bits);
        match self {
            _ if self.width() <= bits => self,
            Self::Constant(value) => wide_constant(kind.wrap(value.into())),
            _ => Self::Convert { value: self.without_cut_above(bits).into(), from: kind, to: kind },
        }
    }

    /// Drops the conversions that leave the lowest `bits` as they are.
    fn without_cut_above(self, bits: u8) -> Self {
        match self {
            Self::Convert { value, from, to } if keeps_low_bits(from, to, bits.into()) => {
                value.without_cut_above(bits)
            }
            other => other,
        }
    }

    /// The simplest computation that has the same `bits` as this one has from bit `shift` up, and the bit at
    /// which they start there. The low byte of `(%di >> 8) & 255` is in `%di` from bit 8 up.
    pub fn source_of_bits(&self, shift: u64, bits: u64) -> (Self, u64) {
        let end = shift.saturating_add(bits);
        match self {
            Self::Convert { value, from, to } if keeps_low_bits(*from, *to, end) => {
                value.source_of_bits(shift, bits)
            }
            Self::Binary(operation, kind, left, right) if kind.is_integer() && end <= kind.bits().into() => {
                let Some(constant) = right.as_constant().map(|value| kind.wrap(value.into()) as u64) else {
                    return (self.clone(), shift);
                };
                let ones_from_shift = constant.checked_shr(shift as u32).unwrap_or(0).trailing_ones();
                match operation {
                    BinaryOp::And if u64::from(ones_from_shift) >= bits => left.source_of_bits(shift, bits),
                    BinaryOp::ShiftLeft if constant <= shift => left.source_of_bits(shift - constant, bits),
                    BinaryOp::ShiftRight if constant <= u64::from(kind.bits()) - end => {
                        left.source_of_bits(shift + constant, bits)
                    }
                    _ => (self.clone(), shift),
                }
            }
            _ => (self.clone(), shift),
        }
    }

    /// The same operation on what `map` makes of each operand, folded anew.
    pub fn try_map_operands<E>(&self, mut map: impl FnMut(&Self) -> Result<Self, E>) -> Result<Self, E> {
        Ok(match self {
            Self::ThisCpu(pointer) => map(pointer)?.this_cpu(),
            Self::AtEntry(value) => Self::AtEntry(map(value)?.into()),
            Self::Load { address, size, user } => map(address)?.load(*size, *user),
            Self::IsText { address, user, text } => {
                Self::IsText { address: map(address)?.into(), user: *user, text: text.clone() }
            }
            Self::Unary(operation, kind, value) => Self::unary(*operation, *kind, map(value)?),
            Self::Binary(operation, kind, left, right) => {
                Self::binary(*operation, *kind, map(left)?, map(right)?)
            }
            Self::Convert { value, from, to } => map(value)?.convert(*from, *to),
            Self::Conditional { condition, then, otherwise } => {
                Self::conditional(map(condition)?, map(then)?, map(otherwise)?)
            }
            Self::Pieces(pieces) => Self::Pieces(
                pieces.iter().map(|(bits, piece)| Ok((*bits, map(piece)?))).collect::<Result<_, E>>()?,
            ),
            leaf => leaf.clone(),
        })
    }
}

fn keeps_low_bits(from: Numeric, to: Numeric, bits: u64) -> bool {
    from.is_integer() && to.is_integer() && bits <= from.bits().min(to.bits()).into()
}
