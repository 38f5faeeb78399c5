//! The stored form of an [`Expr`]: each node's kind, then its own numbers, then its operands.

use super::packed::{Numbers, Packer};
use crate::{Address, AddressOwner, BinaryOp, Expr, Numeric, Register, UnaryOp};

const CONSTANT: u64 = 0;
const REGISTER: u64 = 1;
const BINARY: u64 = 2;
const LOAD: u64 = 3;
const CONVERT: u64 = 4;
const ENTRY_REGISTER: u64 = 5;
const ADDRESS: u64 = 6;
const UNARY: u64 = 7;
const CONDITIONAL: u64 = 8;
const PER_CPU_ADDRESS: u64 = 9;
const THIS_CPU: u64 = 10;
const AT_ENTRY: u64 = 11;
const PIECES: u64 = 12;
/// A node that only a question can have. It does not unpack.
const NOT_STORED: u64 = 13;

/// No tree that is stored is deeper. A damaged one could otherwise overflow the stack.
const DEPTH: usize = Expr::MOST_STORED_NODES;

impl Expr {
    /// The most nodes that an expression in an index has.
    pub const MOST_STORED_NODES: usize = 256;
}

pub(super) fn pack_expr(expr: &Expr, packer: &mut Packer) {
    let mut push = |numbers: &[u64]| numbers.iter().for_each(|&number| packer.push(number));
    match *expr {
        Expr::Constant(value) => pack_number(CONSTANT, value, packer),
        Expr::Address(address, _) => pack_number(ADDRESS, address.0, packer),
        Expr::PerCpuAddress(address, _) => pack_number(PER_CPU_ADDRESS, address.0, packer),
        Expr::Register(register) => push(&[REGISTER, register.0.into()]),
        Expr::EntryRegister(register) => push(&[ENTRY_REGISTER, register.0.into()]),
        Expr::ThisCpu(_) => push(&[THIS_CPU]),
        Expr::AtEntry(_) => push(&[AT_ENTRY]),
        Expr::Load { size, .. } => push(&[LOAD, size.into()]),
        Expr::Unary(operation, kind, _) => push(&[UNARY, operation as u64, numeric_code(kind)]),
        Expr::Binary(operation, kind, ..) => push(&[BINARY, operation as u64, numeric_code(kind)]),
        Expr::Convert { from, to, .. } => push(&[CONVERT, numeric_code(from), numeric_code(to)]),
        Expr::Conditional { .. } => push(&[CONDITIONAL]),
        Expr::Pieces(ref pieces) => {
            push(&[PIECES, pieces.len() as u64]);
            pieces.iter().for_each(|&(bits, _)| push(&[bits.into()]));
        }
        Expr::ReturnValue
        | Expr::ReturnRegister(_)
        | Expr::CurrentTask
        | Expr::TaskName
        | Expr::Absent
        | Expr::IsText { .. }
        | Expr::Recorded(_) => push(&[NOT_STORED]),
    }
    expr.operands().for_each(|operand| pack_expr(operand, packer));
}

/// With a sign, since small negative constants and a kernel's addresses then take few digits.
fn pack_number(kind: u64, number: u64, packer: &mut Packer) {
    packer.push(kind);
    packer.push_signed(number as i64);
}

pub(super) fn unpack_expr(numbers: &mut Numbers<'_>) -> Option<Expr> {
    unpack_within(numbers, DEPTH)
}

fn unpack_within(numbers: &mut Numbers<'_>, depth: usize) -> Option<Expr> {
    let depth = depth.checked_sub(1)?;
    let operand = |numbers: &mut Numbers<'_>| unpack_within(numbers, depth).map(Box::new);
    let address = |numbers: &mut Numbers<'_>| Some(Address(numbers.next_signed()? as u64));
    Some(match numbers.next()? {
        CONSTANT => Expr::Constant(numbers.next_signed()? as u64),
        ADDRESS => Expr::Address(address(numbers)?, AddressOwner::Target),
        PER_CPU_ADDRESS => Expr::PerCpuAddress(address(numbers)?, AddressOwner::Target),
        REGISTER => Expr::Register(Register(numbers.next()? as u16)),
        ENTRY_REGISTER => Expr::EntryRegister(Register(numbers.next()? as u16)),
        THIS_CPU => Expr::ThisCpu(operand(numbers)?),
        AT_ENTRY => Expr::AtEntry(operand(numbers)?),
        LOAD => {
            let size = numbers.next().filter(|size| (1..=8).contains(size))? as u8;
            Expr::Load { size, user: false, address: operand(numbers)? }
        }
        UNARY => Expr::Unary(UnaryOp::from_code(numbers.next()?)?, numeric(numbers)?, operand(numbers)?),
        BINARY => {
            let (operation, kind) = (BinaryOp::from_code(numbers.next()?)?, numeric(numbers)?);
            Expr::Binary(operation, kind, operand(numbers)?, operand(numbers)?)
        }
        CONVERT => Expr::Convert { from: numeric(numbers)?, to: numeric(numbers)?, value: operand(numbers)? },
        CONDITIONAL => Expr::Conditional {
            condition: operand(numbers)?,
            then: operand(numbers)?,
            otherwise: operand(numbers)?,
        },
        PIECES => {
            let count = numbers.next_count()?;
            let widths: Vec<u64> = numbers.by_ref().take(count).collect();
            let piece = |bits| Some((bits as u8, *operand(numbers)?));
            Expr::Pieces(widths.into_iter().map(piece).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// The two low bits tell the kind. The width is counted down from 64, so the usual types take one digit.
fn numeric_code(kind: Numeric) -> u64 {
    let class = match kind {
        Numeric::Unsigned(_) => 0,
        Numeric::Signed(_) => 1,
        Numeric::Float(_) => 2,
    };
    u64::from(64u8.wrapping_sub(kind.bits())) << 2 | class
}

fn numeric(numbers: &mut Numbers<'_>) -> Option<Numeric> {
    let code = numbers.next()?;
    let class = [Numeric::Unsigned, Numeric::Signed, Numeric::Float].get(code as usize & 3).copied()?;
    Some(class(64u8.wrapping_sub((code >> 2) as u8))).filter(|kind| kind.is_supported())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::format::packed::Packed;
    use crate::model::expr::tests::tree;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn trees_come_back(expr in tree()) {
            let mut packer = Packer::default();
            pack_expr(&expr, &mut packer);
            prop_assert_eq!(unpack_expr(&mut packer.finish().numbers()), Some(expr));
        }
    }

    #[test]
    fn a_damaged_tree_of_any_depth_is_refused() {
        let endless = Packed::from_numbers(std::iter::repeat_n(THIS_CPU, 1_000_000));
        assert_eq!(unpack_expr(&mut endless.numbers()), None);
    }
}
