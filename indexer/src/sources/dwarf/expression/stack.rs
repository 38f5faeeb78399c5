//! The stack of a DWARF expression, with an [`Expr`] in place of each number, and the arithmetic on it.

use gimli::Operation;
use probedex_schema::{BinaryOp, Expr, Numeric, Opaque, UnaryOp};
use smallvec::SmallVec;

use crate::sources::dwarf::Slice;

/// One item of the stack.
#[derive(Clone)]
pub(super) struct Number {
    pub(super) expr: Expr,
    /// `None` for what DWARF calls the generic type: an integer as wide as an address.
    pub(super) kind: Option<Numeric>,
}

/// A number, or why it is not known. That matters only if the result depends on it.
pub(super) type Item = Result<Number, Opaque>;

pub(super) fn generic(expr: Expr) -> Number {
    Number { expr, kind: None }
}

#[derive(Clone)]
pub(super) struct Stack {
    items: SmallVec<[Item; 4]>,
    word_bits: u8,
}

impl Stack {
    pub(super) fn new(word_size: u8) -> Self {
        Self { items: SmallVec::new(), word_bits: word_size * 8 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// `DW_OP_dup` and an addition double the size of a tree, so it needs a limit.
    pub(super) fn push(&mut self, item: Item) {
        self.items.push(item.and_then(within_limit));
    }

    pub(super) fn pop(&mut self) -> Item {
        self.items.pop().unwrap_or(Err(Opaque::Undecoded))
    }

    /// The copy of the item that is `depth` below the top.
    pub(super) fn pick(&self, depth: u8) -> Item {
        self.items.iter().rev().nth(depth.into()).cloned().unwrap_or(Err(Opaque::Undecoded))
    }

    /// Moves the top item to the lowest of the top `count` places. Fails if there are too few.
    pub(super) fn rotate(&mut self, count: usize) -> Option<()> {
        let lowest = self.items.len().checked_sub(count)?;
        self.items[lowest..].rotate_right(1);
        Some(())
    }

    /// Pops the number that `DW_OP_bra` tests.
    pub(super) fn pop_condition(&mut self) -> Result<Expr, Opaque> {
        let Number { expr, kind } = self.pop()?;
        Ok(expr.low_bits(kind.map_or(self.word_bits, Numeric::bits)))
    }

    /// Pops a number and converts it to `kind`, which is `None` for the generic type.
    pub(super) fn convert(&mut self, kind: Option<Numeric>) -> Item {
        let (number, word) = (self.pop()?, Numeric::Signed(self.word_bits));
        Ok(Number { expr: number.expr.convert(number.kind.unwrap_or(word), kind.unwrap_or(word)), kind })
    }

    /// Pops the operands of `operation` and gives its result, if it is arithmetic or a comparison.
    pub(super) fn calculate(&mut self, operation: &Operation<Slice<'_>>) -> Option<Item> {
        use BinaryOp::*;
        let signed = Numeric::Signed(self.word_bits);
        let unsigned = Numeric::Unsigned(self.word_bits);
        // Where the low bits of a result depend on no higher ones, 64 bits serve every architecture. The sums on
        // a 32-bit machine then fold into chains too.
        let any = Numeric::U64;
        Some(match *operation {
            Operation::Neg => self.unary(UnaryOp::Negate, any),
            Operation::Not => self.unary(UnaryOp::Complement, any),
            Operation::Abs => self.unary(UnaryOp::Absolute, signed),
            Operation::PlusConstant { value } => {
                self.push(Ok(generic(Expr::Constant(value))));
                self.binary(Add, any)
            }
            Operation::Plus => self.binary(Add, any),
            Operation::Minus => self.binary(Subtract, any),
            Operation::Mul => self.binary(Multiply, any),
            Operation::And => self.binary(And, any),
            Operation::Or => self.binary(Or, any),
            Operation::Xor => self.binary(Xor, any),
            Operation::Shl => self.binary(ShiftLeft, any),
            // DWARF 5, 2.5.1.4, makes the division signed. GCC and gdb take the remainder to be unsigned.
            Operation::Div => self.binary(Divide, signed),
            Operation::Mod => self.binary(Remainder, unsigned),
            Operation::Shr => self.shift_right(false),
            Operation::Shra => self.shift_right(true),
            Operation::Eq => self.binary(Equal, unsigned),
            Operation::Ne => self.binary(NotEqual, unsigned),
            Operation::Lt => self.binary(Less, signed),
            Operation::Le => self.binary(LessOrEqual, signed),
            Operation::Gt => self.binary(Greater, signed),
            Operation::Ge => self.binary(GreaterOrEqual, signed),
            _ => return None,
        })
    }

    /// The operation works in its operand's type, or in `generic` if that has none.
    fn unary(&mut self, operation: UnaryOp, generic: Numeric) -> Item {
        let Number { expr, kind } = self.pop()?;
        Ok(Number { expr: Expr::unary(operation, kind.unwrap_or(generic), expr), kind })
    }

    fn binary(&mut self, operation: BinaryOp, generic: Numeric) -> Item {
        self.binary_in(operation, |kind| kind.unwrap_or(generic))
    }

    /// The operation says whether the sign is repeated, whatever the operand's type.
    fn shift_right(&mut self, is_signed: bool) -> Item {
        let word_bits = self.word_bits;
        self.binary_in(BinaryOp::ShiftRight, |kind| {
            Numeric::integer(kind.map_or(word_bits, Numeric::bits), is_signed)
        })
    }

    fn binary_in(&mut self, operation: BinaryOp, working_type: impl Fn(Option<Numeric>) -> Numeric) -> Item {
        let (right, left) = (self.pop(), self.pop());
        let (left, right) = (left?, right?);
        let expr = Expr::binary(operation, working_type(left.kind), left.expr, right.expr);
        Ok(Number { expr, kind: left.kind.filter(|_| !operation.is_test()) })
    }
}

pub(super) fn within_limit(number: Number) -> Item {
    if number.expr.node_count() < Expr::MOST_STORED_NODES { Ok(number) } else { Err(Opaque::Computed) }
}
