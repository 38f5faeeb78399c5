//! Arithmetic is checked against Rust's own, and folding against the tree that it started from.

use std::convert::Infallible;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::BinaryOp::*;
use crate::Numeric::{Float, Signed, Unsigned};
use crate::{Address, AddressOwner, Arch, BinaryOp, Expr, Machine, NoValue, Numeric, Register, UnaryOp};

/// Two registers, and memory in which only address 0 faults.
struct Registers([u64; 2]);

impl Machine for Registers {
    fn register(&self, register: Register) -> Result<u64, NoValue> {
        Ok(self.0[usize::from(register.0)])
    }

    fn address(&self, address: Address, _: AddressOwner) -> Result<u64, NoValue> {
        Ok(address.plus(0x7000).0)
    }

    fn load(&self, address: u64, size: u8, _: bool) -> Result<u64, NoValue> {
        if address == 0 {
            Err(NoValue::Fault)
        } else {
            Ok(address.wrapping_mul(0x9e37_79b9) >> (64 - 8 * size))
        }
    }
}

const AX: Expr = Expr::Register(Register(0));
const DX: Expr = Expr::Register(Register(1));

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![any::<u64>(), 0..3u64, 0..70u64, select(&[0xff, 0xffff_ffff, 1 << 31, u64::MAX][..])]
}

fn kind() -> impl Strategy<Value = Numeric> {
    let integer = |(bits, signed)| Numeric::integer(bits, signed);
    prop_oneof![
        4 => (select(&[1, 8, 32, 64, 64, 64, 128][..]), any::<bool>()).prop_map(integer),
        1 => select(&[Float(32), Float(64)][..]),
    ]
}

/// Any tree, not folded.
pub(crate) fn tree() -> impl Strategy<Value = Expr> {
    let leaf = prop_oneof![
        3 => number().prop_map(Expr::Constant),
        2 => select(vec![AX, DX]),
        1 => Just(Expr::Address(Address(0x1000), AddressOwner::Target)),
    ];
    leaf.prop_recursive(4, 24, 2, |inner| {
        let boxed = || inner.clone().prop_map(Box::new);
        prop_oneof![
            1 => (inner.clone(), select(&[1u8, 4, 8][..])).prop_map(|(at, size)| at.load(size, false)),
            1 => (select(UnaryOp::ALL), kind(), boxed()).prop_map(|(op, kind, a)| Expr::Unary(op, kind, a)),
            6 => (select(BinaryOp::ALL), kind(), boxed(), boxed())
                .prop_map(|(op, kind, a, b)| Expr::Binary(op, kind, a, b)),
            3 => (boxed(), kind(), kind()).prop_map(|(value, from, to)| Expr::Convert { value, from, to }),
            1 => (boxed(), boxed(), boxed())
                .prop_map(|(condition, then, otherwise)| Expr::Conditional { condition, then, otherwise }),
            1 => (inner.clone(), inner.clone()).prop_map(|(low, high)| Expr::Pieces(vec![(8, low), (32, high)])),
        ]
    })
}

fn folded(expr: &Expr) -> Result<Expr, Infallible> {
    expr.try_map_operands(folded)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn arithmetic_is_that_of_the_type(a in number(), b in number()) {
        let run = |op, kind| Expr::binary(op, kind, AX, DX).evaluate(&Registers([a, b])).ok();
        let int = |value: i32| u128::from(value as u32);
        let (x, y) = (a as i32, b as i32);
        prop_assert_eq!(run(Subtract, Signed(32)), Some(int(x.wrapping_sub(y))));
        prop_assert_eq!(run(Divide, Signed(32)), (y != 0).then(|| int(x.wrapping_div(y))));
        prop_assert_eq!(run(Remainder, Signed(32)), (y != 0).then(|| int(x.wrapping_rem(y))));
        prop_assert_eq!(run(Divide, Unsigned(64)), a.checked_div(b).map(u128::from));
        prop_assert_eq!(run(ShiftRight, Signed(32)), Some(int(x >> (y as u32).min(31))));
        prop_assert_eq!(run(Less, Signed(32)), Some((x < y).into()));
        prop_assert_eq!(run(Less, Unsigned(32)), Some(((a as u32) < b as u32).into()));
        prop_assert_eq!(run(Multiply, Unsigned(128)), Some(u128::from(a) * u128::from(b)));
        let as_float = |value: Expr| value.convert(Signed(32), Float(32));
        let product = Expr::binary(Multiply, Float(32), as_float(AX), as_float(DX));
        prop_assert_eq!(product.evaluate(&Registers([a, b])), Ok((x as f32 * y as f32).to_bits().into()));
    }

    #[test]
    fn folding_keeps_the_result(expr in tree(), a in number(), b in number()) {
        let Ok(simple) = folded(&expr);
        let result = expr.evaluate(&Registers([a, b]));
        prop_assert_eq!(simple.evaluate(&Registers([a, b])), result);
        prop_assert!(128 - result.unwrap_or(0).leading_zeros() <= simple.width().into());
    }

    #[test]
    fn the_source_of_some_bits_has_them(expr in tree(), a in number(), shift in 0..33u64, bits in 1..33u64) {
        let run = |expr: &Expr, shift| {
            expr.evaluate(&Registers([a, !a])).map(|value| (value >> shift) & ((1u128 << bits) - 1))
        };
        let (source, start) = expr.source_of_bits(shift, bits);
        prop_assert_eq!(run(&source, start), run(&expr, shift));
    }
}

#[test]
fn only_the_operands_that_decide_are_read() {
    let guarded = Expr::binary(LogicalAnd, Numeric::U64, AX, AX.load(8, false));
    assert_eq!(guarded.evaluate(&Registers([0, 0])), Ok(0));
    assert_eq!(AX.load(8, false).evaluate(&Registers([0, 0])), Err(NoValue::Fault));
    assert_eq!(Expr::CurrentTask.evaluate(&Registers([0, 0])), Err(NoValue::Unknown));
}

#[test]
fn trees_read_like_c() {
    let with = |op, kind, left, right| Expr::binary(op, kind, left, Expr::Constant(right));
    let cases = [
        (with(Subtract, Numeric::S64, AX.plus(24), 8).load(4, false), "[%ax+16]:u32"),
        (with(ShiftLeft, Numeric::S64, with(And, Numeric::U64, AX, 255), 3), "(%ax & 255) << 3"),
        (with(ShiftRight, Numeric::S64, DX, 12).plus(-1), "s64(%dx >> 12)-1"),
        (AX.convert(Numeric::S64, Signed(32)).convert(Signed(32), Numeric::S64), "(s64)(s32)%ax"),
        (Expr::conditional(with(Less, Numeric::U64, AX, 5), AX, DX), "(%ax < 5) ? %ax : %dx"),
    ];
    for (expr, text) in cases {
        assert_eq!(expr.text(Arch::X86_64), text);
    }
}
