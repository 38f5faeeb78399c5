//! Where a call puts the parameters and the results of a Go function, by the rules in Go's `abi-internal.md`.
//!
//! The DWARF gives no place for a result at a return. At the entry it lacks some parameters' places, and
//! gives others the slot that they are stored in later.

use probedex_schema::{
    Arch, Base, Chain, GoConvention, Location, Opaque, Piece, Register, SignatureItem, Variable,
};

use super::calls::call_around;
use super::names::is_shaped;
use super::parts::{Parts, Scalar, WORD, parts_of};
use crate::error::Result;
use crate::site::Scope;
use crate::target::Target;

/// The registers of a convention, by their DWARF numbers.
#[derive(Clone, Copy)]
struct Registers {
    integers: &'static [u16],
    first_float: u16,
    floats: usize,
    stack_pointer: Register,
}

/// At the entry and at a return, the stack arguments start this far above the stack pointer. The word below
/// them has the return address on x86-64, and is kept for the caller's on arm64.
const FIRST_STACK_ARGUMENT: u64 = 8;

impl Registers {
    fn of(arch: Arch, convention: GoConvention) -> Option<Self> {
        let (integers, first_float, floats): (&[u16], _, _) = match (convention, arch) {
            (GoConvention::Registers, Arch::X86_64) => (&[0, 3, 2, 5, 4, 8, 9, 10, 11], 17, 15),
            (GoConvention::Registers, Arch::Arm64) => {
                (&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15], 64, 16)
            }
            (GoConvention::Stack, _) => (&[], 0, 0),
            _ => return None,
        };
        Some(Self { integers, first_float, floats, stack_pointer: arch.facts().stack_pointer })
    }
}

/// Where one parameter or result is.
#[derive(Clone, Debug)]
enum Home {
    Registers(Vec<(Scalar, Register)>),
    /// This far into the stack arguments.
    Stack(u64),
}

/// Where all of them are.
struct Layout {
    parameters: Vec<Home>,
    results: Vec<Home>,
    /// What the caller sets aside: the stack parameters, the stack results, and room to spill the registers.
    argument_bytes: u64,
    /// Whether some of that is padding, which could hold a small parameter that the DWARF leaves out.
    has_padding: bool,
}

/// Takes room for a value from the stack arguments, which end at `end` so far.
fn push(end: &mut u64, parts: &Parts) -> u64 {
    let start = aligned(*end, parts.alignment);
    *end = start.saturating_add(parts.size);
    start
}

fn aligned(offset: u64, alignment: u64) -> u64 {
    offset.checked_next_multiple_of(alignment).unwrap_or(u64::MAX)
}

/// Gives each of `values` the next free registers, or a place on the stack if it does not fit in them whole.
fn assign(values: &[Parts], registers: Registers, stack: &mut u64) -> Vec<Home> {
    let (mut integers, mut floats) =
        (registers.integers.iter().copied(), (registers.first_float..).take(registers.floats));
    let mut homes = Vec::with_capacity(values.len());
    for parts in values {
        let before = (integers.clone(), floats.clone());
        let next = |&scalar: &Scalar| {
            Some((scalar, Register(if scalar.is_float { floats.next() } else { integers.next() }?)))
        };
        let scalars = parts.scalars.as_ref().filter(|_| parts.size > 0);
        homes.push(match scalars.and_then(|scalars| scalars.iter().map(next).collect()) {
            Some(taken) => Home::Registers(taken),
            None => {
                (integers, floats) = before;
                Home::Stack(push(stack, parts))
            }
        });
    }
    *stack = aligned(*stack, WORD);
    homes
}

impl Layout {
    fn new(parameters: &[Parts], results: &[Parts], registers: Registers) -> Self {
        let mut end = 0;
        let homes = (assign(parameters, registers, &mut end), assign(results, registers, &mut end));
        let mut used = 0u64;
        for (parts, home) in parameters.iter().zip(&homes.0) {
            if matches!(home, Home::Registers(_)) {
                push(&mut end, parts);
            }
            used = used.saturating_add(parts.size);
        }
        let on_stack = results.iter().zip(&homes.1).filter(|(_, home)| matches!(home, Home::Stack(_)));
        let used = on_stack.fold(used, |used, (parts, _)| used.saturating_add(parts.size));
        let argument_bytes = aligned(end, WORD);
        Self { parameters: homes.0, results: homes.1, argument_bytes, has_padding: used != argument_bytes }
    }
}

impl Home {
    /// `base` says when the registers are read.
    fn location(&self, registers: Registers, base: fn(Register) -> Base) -> Location {
        let taken = match self {
            Self::Registers(taken) => taken,
            Self::Stack(offset) => {
                let offset = FIRST_STACK_ARGUMENT.wrapping_add(*offset) as i64;
                return Location::Memory(Chain::new(base(registers.stack_pointer), offset));
            }
        };
        let in_register = |register| Location::Value(Chain::new(base(register), 0));
        if let [(Scalar { offset: 0, .. }, only)] = taken[..] {
            return in_register(only);
        }
        let (mut pieces, mut end) = (Vec::new(), 0);
        for &(Scalar { offset, size, .. }, register) in taken {
            if offset > end {
                pieces.push(Piece {
                    bits: (offset - end).saturating_mul(8),
                    location: Location::Opaque(Opaque::OptimizedOut),
                });
            }
            pieces.push(Piece { bits: size * 8, location: in_register(register) });
            end = offset.saturating_add(size);
        }
        Location::Pieces(pieces)
    }

    /// Whether `stated`, from the DWARF, names no register that is not this value's.
    fn agrees_with(&self, stated: &Location) -> bool {
        match (stated, self) {
            (Location::Pieces(pieces), _) => pieces.iter().all(|piece| self.agrees_with(&piece.location)),
            (Location::Value(Chain { base: Base::Register(named), .. }), Self::Registers(taken)) => {
                taken.iter().any(|(_, register)| register == named)
            }
            (Location::Value(Chain { base: Base::Register(_), .. }), Self::Stack(_)) => false,
            _ => true,
        }
    }
}

/// The parameters and the results of one body, as the DWARF lists them.
pub(crate) struct Signature {
    registers: Registers,
    /// The positions of the parameters' variables.
    parameters: Vec<u32>,
    /// The layout of those alone.
    listed: Layout,
    /// The true layout, if it can be told. Go 1.19 does not list blank parameters, which take registers too.
    whole: Option<Layout>,
    /// The parameters that never go in registers.
    always_on_stack: Vec<u32>,
}

impl Signature {
    /// `None` unless `scope` is the body of a Go function whose convention and types are known.
    pub(crate) fn of(target: &Target<'_>, scope: &Scope) -> Result<Option<Self>> {
        let Some(call) =
            call_around(target, scope.instance.address)?.filter(|_| !scope.instance.is_inlined())
        else {
            return Ok(None);
        };
        let Some(registers) = Registers::of(target.index.image().arch, call.convention) else {
            return Ok(None);
        };
        let variables = target.variables(&scope.declaration)?;
        let (mut parameters, mut results) = ((Vec::new(), Vec::new()), (Vec::new(), Vec::new()));
        for SignatureItem { position, is_result } in scope.declaration.signature() {
            let type_id = variables.get(position as usize).and_then(|variable| variable.type_id);
            let Some(parts) = parts_of(target, type_id)? else { return Ok(None) };
            (if is_result { &mut results } else { &mut parameters }).extend([(position, parts)]);
        }

        let mut stated = Vec::new();
        for range in scope.instance.locations().filter(|range| range.covers(scope.instance.entry())) {
            if let Some(place) = parameters.0.iter().position(|&position| position == range.variable) {
                stated.push((place, target.location(range.location)?));
            }
        }
        let agrees = |layout: &Layout| {
            stated.iter().all(|(place, location)| layout.parameters[*place].agrees_with(location))
        };
        let has_right_size = |layout: &Layout| layout.argument_bytes == u64::from(call.argument_bytes);
        let listed = || Layout::new(&parameters.1, &results.1, registers);
        let mut whole =
            Some(listed()).filter(|layout| has_right_size(layout) && (!layout.has_padding || agrees(layout)));
        if whole.is_none() && is_shaped(&scope.declaration.name) {
            // A generic function takes a dictionary of its types first. Since Go 1.20, a receiver comes before it.
            let mut fitting = (0..=parameters.1.len().min(1))
                .map(|place| {
                    let mut all = parameters.1.clone();
                    all.insert(place, Parts::word());
                    let mut layout = Layout::new(&all, &results.1, registers);
                    layout.parameters.remove(place);
                    layout
                })
                .filter(|layout| has_right_size(layout) && agrees(layout));
            whole = fitting.next().filter(|_| fitting.next().is_none());
        }
        let is_array = |(_, parts): &(&u32, &Parts)| parts.scalars.is_none();
        let always_on_stack =
            parameters.0.iter().zip(&parameters.1).filter(is_array).map(|(&position, _)| position).collect();
        Ok(Some(Self { registers, listed: listed(), whole, always_on_stack, parameters: parameters.0 }))
    }

    /// Where `parameter` is at the function's entry, if that can be told.
    pub(crate) fn parameter(&self, parameter: &Variable) -> Option<Location> {
        let place = self.parameters.iter().position(|&position| position == parameter.position)?;
        Some(self.whole.as_ref()?.parameters[place].location(self.registers, Base::Register))
    }

    /// Whether the caller can have put `parameter` in registers.
    pub(crate) fn may_be_in_registers(&self, parameter: &Variable) -> bool {
        !self.registers.integers.is_empty() && !self.always_on_stack.contains(&parameter.position)
    }

    /// Where the result with this `number` is at a return instruction. Only a place on the stack depends on
    /// the parameters.
    pub(crate) fn result(&self, number: usize) -> Option<Location> {
        let home = self.whole.as_ref().unwrap_or(&self.listed).results.get(number)?;
        (self.whole.is_some() || matches!(home, Home::Registers(_)))
            .then(|| home.location(self.registers, Base::ReturnRegister))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A struct of integers that have these sizes.
    fn integers(sizes: &[u64]) -> Parts {
        let (mut end, mut scalars) = (0, Vec::new());
        for &size in sizes {
            scalars.push(Scalar { offset: aligned(end, size), size, is_float: false });
            end = aligned(end, size) + size;
        }
        let alignment = sizes.iter().copied().max().unwrap_or(1);
        Parts { size: aligned(end, alignment), alignment, scalars: Some(scalars) }
    }

    fn array(words: u64) -> Parts {
        Parts { size: words * WORD, alignment: WORD, scalars: None }
    }

    fn layout(parameters: &[Parts], results: &[Parts]) -> (Vec<String>, u64) {
        let registers = Registers::of(Arch::X86_64, GoConvention::Registers).unwrap();
        let layout = Layout::new(parameters, results, registers);
        let homes = layout.parameters.iter().chain(&layout.results);
        (
            homes.map(|home| home.location(registers, Base::Register).text(Arch::X86_64)).collect(),
            layout.argument_bytes,
        )
    }

    /// The example in Go's specification:
    /// `func f(a1 uint8, a2 [2]uintptr, a3 uint8) (r1 struct { x uintptr; y [2]uintptr }, r2 string)`.
    #[test]
    fn arrays_go_on_the_stack_and_the_rest_in_registers() {
        let (homes, bytes) =
            layout(&[integers(&[1]), array(2), integers(&[1])], &[array(3), integers(&[8, 8])]);
        assert_eq!(homes, ["%ax", "[%sp+8]", "%bx", "[%sp+24]", "{64 bits: %ax, 64 bits: %bx}"]);
        assert_eq!(bytes, 48);
    }

    #[test]
    fn a_value_that_does_not_fit_leaves_its_registers_to_the_next() {
        let (homes, bytes) = layout(&[integers(&[8; 7]), integers(&[8; 3]), integers(&[4, 8])], &[]);
        assert_eq!(homes[1..], ["[%sp+8]", "{32 bits: %r10, 32 bits: optimized out, 64 bits: %r11}"]);
        assert_eq!(bytes, 24 + 56 + 16);
    }
}
