//! The types that operations work in, and what each operation does to numbers.

use std::cmp::Ordering;
use std::fmt::{self, Display};

/// How an operation reads some bits. Each variant has the width in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Numeric {
    /// An integer of 1 to 128 bits without a sign.
    Unsigned(u8),
    /// An integer of 1 to 128 bits in two's complement.
    Signed(u8),
    /// An IEEE 754 number of 32 or 64 bits.
    Float(u8),
}

coded_enum! {
    /// An operation on one number.
    pub enum UnaryOp {
        /// The number with the other sign.
        Negate = 0 => "-",
        /// Each bit flipped.
        Complement = 1 => "~",
        /// 1 for zero, and 0 for anything else.
        Not = 2 => "!",
        /// The number without its sign.
        Absolute = 3 => "abs",
    }
}

coded_enum! {
    /// An operation on two numbers. A comparison or a logical operation gives 0 or 1.
    pub enum BinaryOp {
        /// The sum.
        Add = 0 => "+",
        /// The difference.
        Subtract = 1 => "-",
        /// The product.
        Multiply = 2 => "*",
        /// The quotient, rounded towards zero.
        Divide = 3 => "/",
        /// The remainder, which has the sign of the dividend.
        Remainder = 4 => "%",
        /// The bits that both have.
        And = 5 => "&",
        /// The bits that either has.
        Or = 6 => "|",
        /// The bits that only one has.
        Xor = 7 => "^",
        /// A shift to the left. One by the whole width or more gives 0.
        ShiftLeft = 8 => "<<",
        /// A shift to the right, which repeats the sign of a signed type.
        ShiftRight = 9 => ">>",
        /// Whether they are the same.
        Equal = 10 => "==",
        /// Whether they differ.
        NotEqual = 11 => "!=",
        /// Whether the first is the smaller.
        Less = 12 => "<",
        /// Whether the first is the smaller, or they are the same.
        LessOrEqual = 13 => "<=",
        /// Whether the first is the larger.
        Greater = 14 => ">",
        /// Whether the first is the larger, or they are the same.
        GreaterOrEqual = 15 => ">=",
        /// Whether neither is zero. The second is evaluated only if it decides.
        LogicalAnd = 16 => "&&",
        /// Whether either is not zero. The second is evaluated only if it decides.
        LogicalOr = 17 => "||",
    }
}

impl Numeric {
    /// `uint64_t`.
    pub const U64: Self = Self::Unsigned(64);
    /// `int64_t`.
    pub const S64: Self = Self::Signed(64);

    /// An integer type.
    pub fn integer(bits: u8, signed: bool) -> Self {
        if signed { Self::Signed(bits) } else { Self::Unsigned(bits) }
    }

    /// Its width.
    pub fn bits(self) -> u8 {
        let (Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits)) = self;
        bits
    }

    /// Whether it is not a float.
    pub fn is_integer(self) -> bool {
        !matches!(self, Self::Float(_))
    }

    /// Whether arithmetic can be done at its width.
    pub fn is_supported(self) -> bool {
        matches!(self, Self::Unsigned(1..=128) | Self::Signed(1..=128) | Self::Float(32 | 64))
    }

    /// The bits of `value` that fit.
    pub(super) fn wrap(self, value: u128) -> u128 {
        value & u128::MAX.checked_shr(128u32.saturating_sub(self.bits().into())).unwrap_or(0)
    }

    /// The bits of `value` that fit, with the highest as the sign.
    pub(super) fn with_sign(self, value: u128) -> i128 {
        let spare = 128u32.saturating_sub(self.bits().into()).min(127);
        (value << spare) as i128 >> spare
    }

    fn float(self, value: u128) -> f64 {
        if self.bits() == 32 { f32::from_bits(value as u32).into() } else { f64::from_bits(value as u64) }
    }

    /// An `f64` is precise enough that rounding its result gives what `f32` arithmetic would.
    fn float_bits(self, value: f64) -> u128 {
        if self.bits() == 32 { (value as f32).to_bits().into() } else { value.to_bits().into() }
    }

    pub(super) fn is_zero(self, value: u128) -> bool {
        if self.is_integer() { self.wrap(value) == 0 } else { self.float(value) == 0.0 }
    }

    fn compare(self, left: u128, right: u128) -> Option<Ordering> {
        match self {
            Self::Unsigned(_) => Some(self.wrap(left).cmp(&self.wrap(right))),
            Self::Signed(_) => Some(self.with_sign(left).cmp(&self.with_sign(right))),
            Self::Float(_) => self.float(left).partial_cmp(&self.float(right)),
        }
    }

    /// `value`, which has this type, as C would convert it to `to`.
    pub(super) fn convert(self, value: u128, to: Self) -> u128 {
        to.wrap(match (self, to) {
            (Self::Float(_), Self::Float(_)) => to.float_bits(self.float(value)),
            (Self::Float(_), Self::Signed(_)) => self.float(value) as i128 as u128,
            (Self::Float(_), Self::Unsigned(_)) => self.float(value) as u128,
            (Self::Signed(_), Self::Float(32)) => (self.with_sign(value) as f32).to_bits().into(),
            (Self::Unsigned(_), Self::Float(32)) => (self.wrap(value) as f32).to_bits().into(),
            (Self::Signed(_), Self::Float(_)) => to.float_bits(self.with_sign(value) as f64),
            (Self::Unsigned(_), Self::Float(_)) => to.float_bits(self.wrap(value) as f64),
            (Self::Signed(_), _) => self.with_sign(value) as u128,
            (Self::Unsigned(_), _) => self.wrap(value),
        })
    }
}

impl Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(bits) => write!(f, "u{bits}"),
            Self::Signed(bits) => write!(f, "s{bits}"),
            Self::Float(bits) => write!(f, "f{bits}"),
        }
    }
}

impl UnaryOp {
    pub(super) fn apply(self, kind: Numeric, value: u128) -> u128 {
        kind.wrap(match (self, kind) {
            (Self::Not, _) => kind.is_zero(value).into(),
            (Self::Complement, _) => !value,
            (Self::Negate, Numeric::Float(_)) => kind.float_bits(-kind.float(value)),
            (Self::Negate, _) => value.wrapping_neg(),
            (Self::Absolute, Numeric::Float(_)) => kind.float_bits(kind.float(value).abs()),
            (Self::Absolute, Numeric::Signed(_)) => kind.with_sign(value).unsigned_abs(),
            (Self::Absolute, Numeric::Unsigned(_)) => value,
        })
    }
}

impl BinaryOp {
    /// The operator as C writes it.
    pub fn symbol(self) -> &'static str {
        self.label()
    }

    /// Whether it gives 0 or 1.
    pub fn is_test(self) -> bool {
        self >= Self::Equal
    }

    /// Whether a signed type gives other bits than an unsigned one.
    pub fn depends_on_sign(self) -> bool {
        use BinaryOp::*;
        matches!(self, Divide | Remainder | ShiftRight | Less | LessOrEqual | Greater | GreaterOrEqual)
    }

    /// The result, or `None` for an integer that is divided by zero.
    pub(super) fn apply(self, kind: Numeric, left: u128, right: u128) -> Option<u128> {
        let (left, right) = (kind.wrap(left), kind.wrap(right));
        let test = |passes: fn(Ordering) -> bool| kind.compare(left, right).is_some_and(passes);
        let floats = |apply: fn(f64, f64) -> f64| kind.float_bits(apply(kind.float(left), kind.float(right)));
        let signed =
            |apply: fn(i128, i128) -> i128| apply(kind.with_sign(left), kind.with_sign(right)) as u128;
        let distance = u32::try_from(right).unwrap_or(u32::MAX);
        Some(kind.wrap(match (self, kind) {
            (Self::Add, Numeric::Float(_)) => floats(|a, b| a + b),
            (Self::Subtract, Numeric::Float(_)) => floats(|a, b| a - b),
            (Self::Multiply, Numeric::Float(_)) => floats(|a, b| a * b),
            (Self::Divide, Numeric::Float(_)) => floats(|a, b| a / b),
            (Self::Remainder, Numeric::Float(_)) => floats(|a, b| a % b),
            (Self::Add, _) => left.wrapping_add(right),
            (Self::Subtract, _) => left.wrapping_sub(right),
            (Self::Multiply, _) => left.wrapping_mul(right),
            (Self::Divide | Self::Remainder, _) if right == 0 => return None,
            (Self::Divide, Numeric::Signed(_)) => signed(i128::wrapping_div),
            (Self::Divide, _) => left / right,
            (Self::Remainder, Numeric::Signed(_)) => signed(i128::wrapping_rem),
            (Self::Remainder, _) => left % right,
            (Self::And, _) => left & right,
            (Self::Or, _) => left | right,
            (Self::Xor, _) => left ^ right,
            (Self::ShiftLeft, _) => left.checked_shl(distance).unwrap_or(0),
            (Self::ShiftRight, Numeric::Signed(_)) => (kind.with_sign(left) >> distance.min(127)) as u128,
            (Self::ShiftRight, _) => left.checked_shr(distance).unwrap_or(0),
            (Self::Equal, _) => test(Ordering::is_eq).into(),
            (Self::NotEqual, _) => (!test(Ordering::is_eq)).into(),
            (Self::Less, _) => test(Ordering::is_lt).into(),
            (Self::LessOrEqual, _) => test(Ordering::is_le).into(),
            (Self::Greater, _) => test(Ordering::is_gt).into(),
            (Self::GreaterOrEqual, _) => test(Ordering::is_ge).into(),
            (Self::LogicalAnd, _) => (!kind.is_zero(left) && !kind.is_zero(right)).into(),
            (Self::LogicalOr, _) => (!kind.is_zero(left) || !kind.is_zero(right)).into(),
        }))
    }
}
