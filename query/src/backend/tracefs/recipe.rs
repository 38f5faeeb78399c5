//! How the reader of a trace gets a value from the fields of an event.
//!
//! A kprobe can record registers and memory, but does no arithmetic. For `(%di & 255) + [%sp+8]` it records
//! `%di` and `+8(%sp)`, and a [`Recipe`] does the rest when the event is read.

use compact_str::CompactString;
use probedex_schema::{Address, Expr, Machine, NoValue};
use smallvec::SmallVec;

/// A kernel or a program is moved by whole pages, and no page is smaller.
const PAGE_SIZE: u64 = 4096;

/// One event, as its reader sees it. Fields are numbered as in the `arguments` of the site's definition.
pub trait Hit {
    /// A field that holds a number, extended with zeros.
    fn number(&self, field: usize) -> Option<u64>;
    /// Whether a field that holds a string has the length 0, which the kernel shows as `(fault)`.
    fn is_fault(&self, field: usize) -> bool;
    /// `__probe_ip`, or a return probe's `__probe_func`.
    fn probe_address(&self) -> Option<u64>;
    /// Where the running kernel has a symbol. Only sites in modules ask.
    fn symbol_address(&self, name: &str) -> Option<u64>;
    /// One of the fields that the site's [`EntryProbe`](crate::EntryProbe) kept for the call that now returns.
    fn entry_number(&self, field: usize) -> Option<u64>;
    /// A field that holds an array of numbers. A reader that asks for nothing but numbers needs none.
    fn bytes(&self, _field: usize) -> Option<&[u8]> {
        None
    }
    /// A field that holds a string, or one `element` of an array of them. `None` if reading it faulted.
    fn string(&self, _field: usize, _element: usize) -> Option<&[u8]> {
        None
    }
}

/// A computation on the fields of an event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Recipe {
    /// It reads nothing but [`Expr::Recorded`], which is a position in `inputs`.
    pub expr: Expr,
    /// What it reads.
    pub inputs: SmallVec<[Input; 1]>,
}

/// One number that a [`Recipe`] reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// A field of the event.
    Field {
        /// Which.
        field: usize,
        /// The fields that show whether its reads of memory faulted. If one did, `field` has stale bytes.
        marks: SmallVec<[usize; 2]>,
    },
    /// A field of the event at the function's entry.
    EntryField(usize),
    /// An address in the file that has the probe, which has moved as far as the probe has.
    Image {
        /// The link-time address.
        address: Address,
        /// That of the probe.
        probe: Address,
    },
    /// The address of a symbol of the kernel or a module, plus an offset.
    Symbol(CompactString, i64),
}

impl Recipe {
    /// The recipe that gives `input` as it is.
    pub(crate) fn of(input: Input) -> Self {
        Self { expr: Expr::Recorded(0), inputs: [input].into() }
    }

    /// Its result for `hit`. A read that faulted counts only if the result depends on it.
    pub fn evaluate(&self, hit: &impl Hit) -> Result<u64, NoValue> {
        self.expr.evaluate(&Reader { inputs: &self.inputs, hit }).map(|value| value as u64)
    }
}

impl Input {
    pub(super) fn has_faulted(&self, hit: &impl Hit) -> bool {
        matches!(self, Self::Field { marks, .. } if marks.iter().any(|&mark| hit.is_fault(mark)))
    }

    fn number(&self, hit: &impl Hit) -> Option<u64> {
        match self {
            Self::Field { field, .. } => hit.number(*field),
            Self::EntryField(field) => hit.entry_number(*field),
            Self::Image { address, probe } => Some(address.plus(load_bias(hit.probe_address()?, *probe)).0),
            Self::Symbol(name, offset) => Some(hit.symbol_address(name)?.wrapping_add_signed(*offset)),
        }
    }
}

/// How far a file has moved, if its probe at `linked` is at `live`. The kernel may have put the probe a few
/// bytes further on, past an `endbr64` or at ftrace's call, so this is rounded to whole pages.
pub fn load_bias(live: u64, linked: Address) -> u64 {
    live.wrapping_sub(linked.0).wrapping_add(PAGE_SIZE / 2) & !(PAGE_SIZE - 1)
}

struct Reader<'r, H> {
    inputs: &'r [Input],
    hit: &'r H,
}

impl<H: Hit> Machine for Reader<'_, H> {
    fn recorded(&self, input: usize) -> Result<u64, NoValue> {
        let input = self.inputs.get(input).ok_or(NoValue::Unknown)?;
        if input.has_faulted(self.hit) {
            return Err(NoValue::Fault);
        }
        input.number(self.hit).ok_or(NoValue::Unknown)
    }

    fn is_recorded_text(&self, input: usize, text: &[u8]) -> Result<bool, NoValue> {
        let Some(input @ &Input::Field { field, .. }) = self.inputs.get(input) else {
            return Err(NoValue::Unknown);
        };
        if input.has_faulted(self.hit) || self.hit.is_fault(field) {
            return Err(NoValue::Fault);
        }
        Ok(self.hit.string(field, 0).ok_or(NoValue::Unknown)?.split(|&byte| byte == 0).next() == Some(text))
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::{BinaryOp, Numeric};

    use super::*;

    /// Field 0 is `pointer`. Field 1 is read through it, and field 2 is that read's mark.
    struct Event {
        pointer: u64,
    }

    impl Hit for Event {
        fn number(&self, field: usize) -> Option<u64> {
            [self.pointer, 7].get(field).copied()
        }

        fn is_fault(&self, field: usize) -> bool {
            field == 2 && self.pointer == 0
        }

        /// The kernel has moved by 0x1a00_0000, and has put the probe after an `endbr64`.
        fn probe_address(&self) -> Option<u64> {
            Some(0xffff_ffff_9b00_0ffe + 4)
        }

        fn symbol_address(&self, _: &str) -> Option<u64> {
            None
        }

        fn entry_number(&self, _: usize) -> Option<u64> {
            None
        }
    }

    #[test]
    fn a_read_that_faulted_is_never_a_number() {
        let pointer = Input::Field { field: 0, marks: SmallVec::new() };
        let member = Input::Field { field: 1, marks: [2].into_iter().collect() };
        let run = |operation, pointer_value| {
            let expr = Expr::binary(operation, Numeric::U64, Expr::Recorded(0), Expr::Recorded(1));
            let inputs = [pointer.clone(), member.clone()].into_iter().collect();
            Recipe { expr, inputs }.evaluate(&Event { pointer: pointer_value })
        };
        assert_eq!(run(BinaryOp::Add, 0x100), Ok(0x107));
        assert_eq!(run(BinaryOp::Add, 0), Err(NoValue::Fault));
        assert_eq!(run(BinaryOp::LogicalAnd, 0), Ok(0));
    }

    #[test]
    fn an_address_moves_with_the_probe() {
        let input =
            Input::Image { address: Address(0xffff_ffff_8200_0010), probe: Address(0xffff_ffff_8100_0ffe) };
        assert_eq!(Recipe::of(input).evaluate(&Event { pointer: 0 }), Ok(0xffff_ffff_9c00_0010));
    }
}
