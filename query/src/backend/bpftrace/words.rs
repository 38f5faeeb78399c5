//! Reducing an [`Expr`] to operations on unsigned words of 64 bits.
//!
//! bpftrace's versions disagree about narrower and signed integers. 0.17 shifts a signed number without its
//! sign, and no version divides one. They all agree on `uint64`.

use probedex_schema::{BinaryOp, Expr, Numeric, UnaryOp};

use crate::reason::{BpftraceLimit, Unavailable};

/// A signed division repeats its operands, so nested ones grow fast. The verifier would not take this many.
const MOST_NODES: usize = 2000;

/// An expression with the same result as `expr`, whose only operations are `Binary` ones on `Numeric::U64`
/// and `Conditional`.
pub(super) fn on_words(expr: &Expr) -> Result<Expr, Unavailable> {
    let word = match expr {
        Expr::Unary(operation, kind, value) => {
            let (bits, value) = (width(*kind)?, read_as(*kind, value)?);
            match (operation, kind) {
                (UnaryOp::Not, _) => with(BinaryOp::Equal, value, 0),
                (UnaryOp::Complement, _) => with(BinaryOp::Xor, value, mask(bits)),
                (UnaryOp::Negate, _) => negated(value, bits),
                (UnaryOp::Absolute, Numeric::Signed(_)) => magnitude(value, bits),
                (UnaryOp::Absolute, _) => value,
            }
        }
        Expr::Binary(operation, kind, left, right) => {
            let (bits, left, right) = (width(*kind)?, read_as(*kind, left)?, read_as(*kind, right)?);
            if matches!(kind, Numeric::Signed(_)) && operation.depends_on_sign() {
                signed(*operation, bits, left, right)
            } else {
                cut(binary(*operation, left, right), bits)
            }
        }
        Expr::Convert { value, from, to } => {
            let (from_bits, to_bits, value) = (width(*from)?, width(*to)?, read_as(*from, value)?);
            let has_sign = matches!(from, Numeric::Signed(_)) && from_bits < to_bits;
            cut(if has_sign { sign_extended(value, from_bits) } else { value }, to_bits)
        }
        Expr::Pieces(pieces) => {
            let (mut whole, mut start) = (Expr::Constant(0), 0);
            for (bits, piece) in pieces {
                let end = width(Numeric::Unsigned(bits.saturating_add(start)))?;
                let piece = with(BinaryOp::ShiftLeft, cut(on_words(piece)?, *bits), start.into());
                (whole, start) = (binary(BinaryOp::Or, piece, whole), end);
            }
            whole
        }
        Expr::Load { address, size, user } => on_words(address)?.load(*size, *user),
        _ => expr.try_map_operands(on_words)?,
    };
    if word.node_count() > MOST_NODES {
        Err(Unavailable::BeyondBpftrace(BpftraceLimit::Arithmetic))
    } else {
        Ok(word)
    }
}

/// `value`, which has `bits` with a sign, as 64 bits with a sign.
pub(super) fn sign_extended(value: Expr, bits: u8) -> Expr {
    if bits == 64 {
        return value;
    }
    with(BinaryOp::Subtract, with(BinaryOp::Xor, value, sign_bit(bits)), sign_bit(bits))
}

fn signed(operation: BinaryOp, bits: u8, left: Expr, right: Expr) -> Expr {
    // Flipping the sign bit moves the negative numbers below the others.
    let biased = |value| with(BinaryOp::Xor, value, sign_bit(bits));
    match operation {
        BinaryOp::ShiftRight => {
            let bias = binary(operation, Expr::Constant(sign_bit(bits)), right.clone());
            cut(binary(BinaryOp::Subtract, binary(operation, biased(left), right), bias), bits)
        }
        BinaryOp::Divide | BinaryOp::Remainder => {
            let sign = match operation {
                BinaryOp::Divide => binary(BinaryOp::Xor, left.clone(), right.clone()),
                _ => left.clone(),
            };
            let result = binary(operation, magnitude(left, bits), magnitude(right, bits));
            Expr::conditional(is_negative(sign, bits), negated(result.clone(), bits), result)
        }
        _ => binary(operation, biased(left), biased(right)),
    }
}

fn magnitude(value: Expr, bits: u8) -> Expr {
    Expr::conditional(is_negative(value.clone(), bits), negated(value.clone(), bits), value)
}

fn is_negative(value: Expr, bits: u8) -> Expr {
    with(BinaryOp::GreaterOrEqual, value, sign_bit(bits))
}

fn negated(value: Expr, bits: u8) -> Expr {
    cut(with(BinaryOp::Xor, value, u64::MAX).plus(1), bits)
}

fn read_as(kind: Numeric, value: &Expr) -> Result<Expr, Unavailable> {
    let word = on_words(value)?;
    Ok(if value.width() <= kind.bits() { word } else { cut(word, kind.bits()) })
}

fn width(kind: Numeric) -> Result<u8, Unavailable> {
    let is_word = kind.is_integer() && (1..=64).contains(&kind.bits());
    if is_word { Ok(kind.bits()) } else { Err(Unavailable::BeyondBpftrace(BpftraceLimit::Arithmetic)) }
}

fn cut(value: Expr, bits: u8) -> Expr {
    if fits(&value, bits) { value } else { with(BinaryOp::And, value, mask(bits)) }
}

/// Whether `value` is known to have no more than `bits`. That spares the reader a mask on top of a mask.
fn fits(value: &Expr, bits: u8) -> bool {
    match value {
        _ if value.width() <= bits => true,
        Expr::Binary(BinaryOp::And, _, left, right) => fits(right, bits) || fits(left, bits),
        Expr::Binary(BinaryOp::Or | BinaryOp::Xor, _, left, right) => fits(right, bits) && fits(left, bits),
        Expr::Binary(BinaryOp::ShiftRight | BinaryOp::Divide, _, left, _) => fits(left, bits),
        _ => false,
    }
}

fn binary(operation: BinaryOp, left: Expr, right: Expr) -> Expr {
    Expr::binary(operation, Numeric::U64, left, right)
}

fn with(operation: BinaryOp, left: Expr, right: u64) -> Expr {
    binary(operation, left, Expr::Constant(right))
}

fn mask(bits: u8) -> u64 {
    u64::MAX >> (64 - bits)
}

fn sign_bit(bits: u8) -> u64 {
    1 << (bits - 1)
}

#[cfg(test)]
mod tests {
    use probedex_schema::{Machine, NoValue, Register};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    struct Registers([u64; 2]);

    impl Machine for Registers {
        fn register(&self, register: Register) -> Result<u64, NoValue> {
            Ok(self.0[usize::from(register.0)])
        }
    }

    fn number() -> impl Strategy<Value = u64> {
        prop_oneof![any::<u64>(), 0..9u64, select(&[0x80, 0xff, 1 << 31, 1 << 63, u64::MAX][..])]
    }

    fn tree() -> impl Strategy<Value = Expr> {
        let kind = || {
            (select(&[5u8, 8, 32, 64][..]), any::<bool>())
                .prop_map(|(bits, signed)| Numeric::integer(bits, signed))
        };
        let leaf = prop_oneof![
            number().prop_map(Expr::Constant),
            (0..2u16).prop_map(|n| Expr::Register(Register(n)))
        ];
        leaf.prop_recursive(3, 8, 2, move |inner| {
            let operation = |(operation, kind, left, right): (BinaryOp, Numeric, Expr, Expr)| {
                // C does not say what a shift by the whole width gives.
                let is_shift = matches!(operation, BinaryOp::ShiftLeft | BinaryOp::ShiftRight);
                Expr::binary(operation, kind, left, if is_shift { with(BinaryOp::And, right, 3) } else { right })
            };
            prop_oneof![
                4 => (select(BinaryOp::ALL), kind(), inner.clone(), inner.clone()).prop_map(operation),
                1 => (select(UnaryOp::ALL), kind(), inner.clone()).prop_map(|(op, kind, a)| Expr::unary(op, kind, a)),
                2 => (inner.clone(), kind(), kind()).prop_map(|(value, from, to)| value.convert(from, to)),
                1 => (inner.clone(), inner).prop_map(|(low, high)| Expr::Pieces(vec![(8, low), (32, high)])),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, ..ProptestConfig::default() })]

        #[test]
        fn words_give_the_same_result(expr in tree(), a in number(), b in number()) {
            let (word, machine) = (on_words(&expr), Registers([a, b]));
            prop_assume!(word.is_ok());
            let word = word.unwrap();
            prop_assert_eq!(word.evaluate(&machine), expr.evaluate(&machine));
            let is_narrow = |node: &Expr| match node {
                Expr::Binary(_, kind, ..) => *kind != Numeric::U64,
                other => matches!(other, Expr::Unary(..) | Expr::Convert { .. } | Expr::Pieces(_)),
            };
            prop_assert!(!word.any(&is_narrow));
        }
    }
}
