//! Values as C's arithmetic sees them: the types of literals, promotions, and the usual conversions.

use probedex_schema::{Expr, Numeric, Type, TypeKind, UnaryOp};

use super::setting::{Computed, Setting};
use crate::spec::{self, Scalar};
use crate::values::outcome::{Outcome, mismatch};
use crate::values::type_names::scalar_type;
use crate::values::value::Value;

pub(super) const INT: Numeric = Numeric::Signed(32);

/// An operand of arithmetic.
#[derive(Clone)]
pub(super) struct Number {
    pub(super) computed: Computed,
    pub(super) kind: Numeric,
    /// The local variable that is to blame if there is no computation.
    pub(super) local: Option<u32>,
}

/// How arithmetic reads a value of this type, if it can.
pub(super) fn kind_of(found: &Type) -> Option<Numeric> {
    let bits = found.size.filter(|size| matches!(size, 1 | 2 | 4 | 8))? as u8 * 8;
    match found.kind {
        TypeKind::Integer | TypeKind::Enum => Some(Numeric::integer(bits, found.signed)),
        TypeKind::Pointer => Some(Numeric::Unsigned(bits)),
        TypeKind::Float if bits >= 32 => Some(Numeric::Float(bits)),
        _ => None,
    }
}

impl Number {
    /// `value`, whose bare type is `found`. What is narrower than an `int` becomes one.
    pub(super) fn promoted(setting: Setting<'_>, value: Value, found: &Type) -> Outcome<Self> {
        let Some(declared) = kind_of(found) else {
            return mismatch(format!("{} is not a pointer or a number of up to 64 bits", found.spelling));
        };
        let (stored, promoted) = match value.bit_size.map(|bits| bits.min(64) as u8) {
            Some(bits) => (Numeric::integer(bits, found.signed), if bits < 32 { INT } else { declared }),
            None => (declared, if declared.bits() < 32 { INT } else { declared }),
        };
        let computed =
            value.storage.and_then(|storage| storage.expr(stored.bits().into(), setting.target.arch()));
        Ok(Self { computed, kind: stored, local: value.local }.converted(promoted))
    }

    /// The result of `==`, or of `!=` if not `wants_equal`, given the test for equality.
    pub(super) fn of_equality(is_equal: Computed, wants_equal: bool, local: Option<u32>) -> Self {
        let computed =
            is_equal.map(|test| if wants_equal { test } else { Expr::unary(UnaryOp::Not, INT, test) });
        Self { computed, kind: INT, local }
    }

    pub(super) fn converted(self, kind: Numeric) -> Self {
        Self { computed: self.computed.map(|expr| expr.convert(self.kind, kind)), kind, ..self }
    }

    /// The number with its sign, if it is an integer that is known without running the program.
    pub(super) fn as_constant(&self) -> Option<i128> {
        let wide = Numeric::integer(64, matches!(self.kind, Numeric::Signed(_)));
        let bits = self.computed.clone().ok()?.convert(self.kind, wide).as_constant()?;
        let number = if wide == Numeric::S64 { i128::from(bits as i64) } else { bits.into() };
        self.kind.is_integer().then_some(number)
    }

    /// What `combine` makes of two numbers, as a number of `kind`.
    pub(super) fn combined(
        self,
        other: Self,
        kind: Numeric,
        combine: impl FnOnce(Expr, Expr) -> Expr,
    ) -> Self {
        let local = if self.computed.is_err() { self.local } else { other.local };
        Self { computed: self.computed.and_then(|left| Ok(combine(left, other.computed?))), kind, local }
    }

    /// A value of the type that C names for its kind.
    pub(super) fn into_value(self, setting: Setting<'_>) -> Outcome<Value> {
        let signed = matches!(self.kind, Numeric::Signed(_));
        let scalar = match self.kind {
            Numeric::Float(32) => Scalar::Float,
            Numeric::Float(_) => Scalar::Double,
            kind if kind.bits() == 16 => Scalar::Short(signed),
            kind if kind.bits() == 32 => Scalar::Int(signed),
            kind if kind.bits() == setting.word_bits() => Scalar::Long(signed),
            _ => Scalar::LongLong(signed),
        };
        Ok(Value { local: self.local, ..setting.value(self.computed, scalar_type(setting.target, scalar)?) })
    }
}

/// The type to which C converts both operands, after their promotion.
pub(super) fn common_kind(left: Numeric, right: Numeric) -> Numeric {
    let rank = |kind: &Numeric| (!kind.is_integer(), kind.bits(), matches!(kind, Numeric::Unsigned(_)));
    std::cmp::max_by_key(left, right, rank)
}

/// The type of an integer literal: the first that holds it, of those that its suffix and its base allow.
pub(super) fn literal_type(literal: spec::Number, word_bits: u8) -> Scalar {
    let ranks = [Scalar::Int, Scalar::Long, Scalar::LongLong].into_iter().zip([32, word_bits, 64]);
    let needed = (u64::BITS - literal.value.leading_zeros()) as u8;
    for (scalar, bits) in ranks.skip(literal.longs.into()) {
        if !literal.is_unsigned && needed < bits {
            return scalar(true);
        } else if (literal.is_unsigned || !literal.is_decimal) && needed <= bits {
            return scalar(false);
        }
    }
    Scalar::LongLong(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The table in 6.4.4.1 of the C standard.
    #[test]
    fn a_literal_has_the_first_type_that_holds_it() {
        let literal =
            |value, is_decimal, is_unsigned, longs| spec::Number { value, is_decimal, is_unsigned, longs };
        for (literal, on_64_bits, on_32_bits) in [
            (literal(0x7fff_ffff, false, false, 0), Scalar::Int(true), Scalar::Int(true)),
            (literal(0x8000_0000, false, false, 0), Scalar::Int(false), Scalar::Int(false)),
            (literal(0x8000_0000, true, false, 0), Scalar::Long(true), Scalar::LongLong(true)),
            (literal(1, true, true, 1), Scalar::Long(false), Scalar::Long(false)),
            (literal(u64::MAX, false, false, 0), Scalar::Long(false), Scalar::LongLong(false)),
        ] {
            assert_eq!(
                [64, 32].map(|bits| literal_type(literal, bits)),
                [on_64_bits, on_32_bits],
                "{literal:?}"
            );
        }
    }
}
