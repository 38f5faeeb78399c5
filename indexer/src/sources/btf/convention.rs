//! Where the calling convention puts each parameter of a prototype.
//!
//! The rules are those of the System V ABI for x86-64 and of AAPCS64 for arm64, as far as a kernel uses them.
//! A parameter that they are not sure of gets no place, and nor does any after it that it could displace.

use probedex_schema::{Arch, Base, Chain, Location, Piece, Register};

use super::reader::{Btf, Entry, Id, Kind};
use super::shapes::{self, WORD};

/// The largest struct that goes in registers.
const TWO_WORDS: u64 = 2 * WORD;
/// The most members and elements to look at in such a struct. Unions can hold any number.
const PARTS: u32 = 256;

/// How a value of some type is passed.
#[derive(Clone, Copy)]
enum Passing {
    /// In as many general registers as these bytes need, if they are free. An empty struct needs none.
    Registers(u64),
    /// A larger struct, of these bytes.
    Memory(u64),
}

/// `None` for a float, an `__int128`, and a struct that holds one or is packed or over-aligned.
fn passing(btf: &Btf<'_>, id: Id) -> Option<Passing> {
    let size = shapes::size(btf, id)?;
    if size > TWO_WORDS {
        return shapes::bare(btf, id)?.is_record().then_some(Passing::Memory(size));
    }
    // x86-64 gives no register to a word that is all padding.
    let words_with_integers = words_with_integers(btf, id, 0, &mut { PARTS })?;
    (u64::from(words_with_integers.count_ones()) == size.div_ceil(WORD)).then_some(Passing::Registers(size))
}

/// A bit for each word in which the type, at `offset`, has an integer or a pointer. `None` if it has anything
/// else, or one of them is not aligned.
fn words_with_integers(btf: &Btf<'_>, id: Id, offset: u64, parts_left: &mut u32) -> Option<u8> {
    *parts_left = parts_left.checked_sub(1)?;
    let word_at = |offset: u64| (offset < TWO_WORDS).then(|| 1 << (offset / WORD));
    let (entry, size) = (shapes::bare(btf, id)?, shapes::size(btf, id)?);
    match entry.kind {
        Kind::Integer | Kind::Pointer | Kind::Enum | Kind::Enum64
            if size <= WORD && offset.is_multiple_of(size) =>
        {
            word_at(offset)
        }
        Kind::Array if size <= TWO_WORDS => (0..entry.array_length()).try_fold(0, |words, index| {
            let start = offset + index * (size / entry.array_length());
            Some(words | words_with_integers(btf, entry.target(), start, parts_left)?)
        }),
        Kind::Struct | Kind::Union => entry.members().try_fold(0, |words, member| {
            let start = offset + u64::from(member.bit_offset / 8);
            let own = if member.bit_size > 0 {
                *parts_left = parts_left.checked_sub(1)?;
                word_at(start)
            } else {
                words_with_integers(btf, member.type_id, start, parts_left)
            };
            Some(words | own?)
        }),
        _ => None,
    }
}

/// Gives out the places of one function's parameters, in order.
pub(super) struct Places<'a> {
    btf: &'a Btf<'a>,
    arch: Arch,
    /// The argument registers that are free. `None` once that is in doubt.
    registers: Option<&'static [u16]>,
    /// The next free offset from the stack pointer, likewise.
    stack: Option<u64>,
}

impl<'a> Places<'a> {
    pub(super) fn new(btf: &'a Btf<'a>, arch: Arch, prototype: Entry<'_>) -> Self {
        let (all, result) = (arch.facts().argument_registers, prototype.target());
        // On x86-64, the first register has the address for a result that is returned in memory.
        let registers = if arch == Arch::X86_64 && shapes::bare(btf, result).is_some_and(Entry::is_record) {
            passing(btf, result).map(|passing| if let Passing::Memory(_) = passing { &all[1..] } else { all })
        } else {
            Some(all)
        };
        Self { btf, arch, registers, stack: Some(arch.facts().first_stack_argument as u64) }
    }

    /// The place of the next parameter, which has the type `id`, at the function's entry.
    pub(super) fn next(&mut self, id: Id) -> Option<Location> {
        let Some(passing) = passing(self.btf, id) else {
            self.registers = None;
            return None;
        };
        match passing {
            Passing::Registers(size) => self.in_registers(size),
            // arm64 passes the address of a copy.
            Passing::Memory(_) if self.arch == Arch::Arm64 => match self.in_registers(WORD)? {
                Location::Value(address) => Some(Location::Memory(address)),
                Location::Memory(slot) => Some(Location::Memory(slot.load(WORD as u8))),
                _ => None,
            },
            Passing::Memory(size) => {
                // BTF does not say whether a struct is aligned to 16 bytes or more, which the first slot is.
                let is_first = self.stack == Some(self.arch.facts().first_stack_argument as u64);
                self.stack.take_if(|_| size.is_multiple_of(TWO_WORDS) && !is_first);
                self.on_stack(size)
            }
        }
    }

    fn in_registers(&mut self, size: u64) -> Option<Location> {
        let Some((taken, rest)) = self.registers?.split_at_checked(size.div_ceil(WORD) as usize) else {
            // On x86-64, a later parameter can still take the last register.
            if self.arch == Arch::Arm64 {
                self.registers = Some(&[]);
            }
            return self.on_stack(size);
        };
        self.registers = Some(rest);
        let register = |number| Location::Value(Chain::new(Base::Register(Register(number)), 0));
        match *taken {
            [only] => Some(register(only)),
            [low, high] => Some(Location::Pieces(vec![
                Piece { bits: WORD * 8, location: register(low) },
                Piece { bits: (size - WORD) * 8, location: register(high) },
            ])),
            _ => None,
        }
    }

    fn on_stack(&mut self, size: u64) -> Option<Location> {
        let offset = self.registers.and(self.stack)?;
        self.stack = offset.checked_add(size.next_multiple_of(WORD));
        Some(Location::Memory(Chain::new(Base::Register(self.arch.facts().stack_pointer), offset as i64)))
    }
}
