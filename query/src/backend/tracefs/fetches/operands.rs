//! From some bits of a value's storage to the fetch that reads them.

use probedex_schema::Address;

use super::sources::Sources;
use crate::reason::{KernelRule, Unavailable};
use crate::spec::{Element, Fetch, Format, Read, Source};
use crate::values::{Access, Operand, Outcome, Start, Storage, low_bits};

/// The fetch that reads the memory at `storage`.
pub(super) fn fetch_memory(sources: &impl Sources, storage: &Storage) -> Outcome<Fetch> {
    match storage.operand(8, sources.arch())? {
        Operand::Memory(access, bit) if bit % 8 == 0 => {
            read_at(sources, access.plus((bit / 8) as i64), storage)
        }
        _ => Err(Unavailable::Refused(KernelRule::SequenceNotInMemory).into()),
    }
}

/// The fetch of the `bits` at `storage`, as an integer of that width or as a bitfield.
pub(super) fn fetch_integer(
    sources: &impl Sources,
    storage: &Storage,
    bits: u64,
    format: Format,
) -> Outcome<(Fetch, Element)> {
    fetch_bits(sources, storage, bits, bits, format, false)
}

/// `container` is the width of the type that a bitfield is declared with. With `raw`, a signed
/// one may lose its sign.
pub(super) fn fetch_bits(
    sources: &impl Sources,
    storage: &Storage,
    bits: u64,
    container: u64,
    format: Format,
    raw: bool,
) -> Outcome<(Fetch, Element)> {
    let is_whole = |bits: u64| matches!(bits, 8 | 16 | 32 | 64);
    let bitfield = |from_low_bit: u64, container: u64| {
        if format == Format::Signed && !raw {
            Err(Unavailable::SignedBitfield)
        } else {
            Ok(Element::Bitfield {
                width: bits as u8,
                offset: from_low_bit as u8,
                container: container as u8,
            })
        }
    };
    if bits == 0 || bits > 64 {
        return Err(Unavailable::Aggregate.into());
    }
    let size = |bits: u64| bits.next_power_of_two().clamp(8, 64);
    let whole = Element::Integer(format, size(bits) as u8);
    match storage.operand(bits, sources.arch())? {
        Operand::Memory(access, bit) if bit % 8 == 0 && is_whole(bits) => {
            Ok((read_at(sources, access.plus((bit / 8) as i64), storage)?, whole))
        }
        Operand::Memory(access, bit) => {
            // In a packed struct a field can straddle the units of its type.
            let is_aligned = is_whole(container) && bit % container + bits <= container;
            let (within, container) =
                if is_aligned { (bit % container, container) } else { (bit % 8, size(bit % 8 + bits)) };
            let room = container.checked_sub(within + bits).ok_or(Unavailable::Split)?;
            let element = bitfield(if sources.arch().big_endian { room } else { within }, container)?;
            Ok((read_at(sources, access.plus(((bit - within) / 8) as i64), storage)?, element))
        }
        Operand::Narrow(access, bytes) => {
            let format = if format == Format::Signed { Format::Unsigned } else { format };
            Ok((read_at(sources, access, storage)?, Element::Integer(format, bytes * 8)))
        }
        Operand::Register(_, shift) if shift + bits > word_bits(sources) => Err(Unavailable::Split.into()),
        Operand::Register(start, 0) if is_whole(bits) => Ok((Fetch::of(sources.register(start)?), whole)),
        Operand::Register(start, shift) => {
            Ok((Fetch::of(sources.register(start)?), bitfield(shift, size(shift + bits))?))
        }
        Operand::Constant(_) if bits > word_bits(sources) => Err(Unavailable::Split.into()),
        Operand::Constant(value) => {
            let is_negative = format == Format::Signed && value >> (bits - 1) != 0;
            let value = i128::from(value) - if is_negative { 1 << bits } else { 0 };
            Ok((Fetch::of(Source::Immediate(value)), whole))
        }
        Operand::Sum(access) => match access.as_address() {
            Some(address) if sources.has_fixed_addresses() => {
                Ok((Fetch::of(Source::Immediate(address.0.into())), whole))
            }
            Some(_) => Err(Unavailable::SymbolAddress.into()),
            None if matches!(access.start, Start::EntryRegister(_)) => {
                sources.register(access.start).and(Err(Unavailable::Sum.into()))
            }
            None => Err(Unavailable::Sum.into()),
        },
    }
}

/// The fetch that reads memory at the result of `address`.
fn read_at(sources: &impl Sources, address: Access, storage: &Storage) -> Outcome<Fetch> {
    if address.loads.iter().any(|load| load.size != sources.arch().word_size) {
        return Err(Unavailable::Computed.into());
    }
    let (mut fetch, first) = match address.start {
        Start::Image => (sources.data(Address(address.offset as u64), storage.owner)?, None),
        Start::Zero => (
            Fetch::of(Source::Immediate(low_bits(address.offset as u64, word_bits(sources)).into())),
            Some(0),
        ),
        register => (Fetch::of(sources.register(register)?), Some(address.offset)),
    };
    let offsets = std::iter::once(first).chain(address.loads.iter().map(|load| Some(load.offset)));
    let is_user = |number: usize| storage.user_from.is_some_and(|from| number >= from);
    let reads = offsets
        .enumerate()
        .filter_map(|(number, offset)| Some(Read { offset: offset?, user: is_user(number) }));
    fetch.reads.extend(reads);
    Ok(fetch)
}

fn word_bits(sources: &impl Sources) -> u64 {
    u64::from(sources.arch().word_size) * 8
}
