//! From some bits of a value's storage to the fetch that reads them.

use probedex_schema::{Address, Base, Chain};

use super::per_cpu::from_this_cpu;
use super::sources::Sources;
use crate::reason::{KernelRule, Unavailable};
use crate::spec::{Element, Fetch, Format, Read, Source};
use crate::values::{Operand, Outcome, Storage, low_bits};

/// The fetch that reads the memory at `storage`.
pub(super) fn fetch_memory(sources: &dyn Sources, storage: &Storage) -> Outcome<Fetch> {
    if let Some((sources, storage)) = from_this_cpu(sources, storage, |pointer| fetch_word(sources, pointer))?
    {
        return fetch_memory(&sources, &storage);
    }
    match storage.operand(8, sources.arch())? {
        Operand::Memory(chain, bit) if bit % 8 == 0 => {
            read_at(sources, chain.plus((bit / 8) as i64), storage)
        }
        _ => Err(Unavailable::Refused(KernelRule::SequenceNotInMemory).into()),
    }
}

fn fetch_word(sources: &dyn Sources, storage: &Storage) -> Outcome<Fetch> {
    match fetch_integer(sources, storage, word_bits(sources), Format::Hex)? {
        (fetch, Element::Integer(_, bits)) if u64::from(bits) == word_bits(sources) => Ok(fetch),
        _ => Err(Unavailable::Computed.into()),
    }
}

/// The fetch of the `bits` at `storage`, as an integer of that width or as a bitfield.
pub(super) fn fetch_integer(
    sources: &dyn Sources,
    storage: &Storage,
    bits: u64,
    format: Format,
) -> Outcome<(Fetch, Element)> {
    fetch_bits(sources, storage, bits, bits, format, false)
}

/// `container` is the width of the type that a bitfield is declared with. With `raw`, a signed
/// one may lose its sign.
pub(super) fn fetch_bits(
    sources: &dyn Sources,
    storage: &Storage,
    bits: u64,
    container: u64,
    format: Format,
    raw: bool,
) -> Outcome<(Fetch, Element)> {
    if let Some((sources, storage)) = from_this_cpu(sources, storage, |pointer| fetch_word(sources, pointer))?
    {
        return fetch_bits(&sources, &storage, bits, container, format, raw);
    }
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
        Operand::Memory(chain, bit) if bit % 8 == 0 && is_whole(bits) => {
            Ok((read_at(sources, chain.plus((bit / 8) as i64), storage)?, whole))
        }
        Operand::Memory(chain, bit) => {
            // In a packed struct a field can straddle the units of its type.
            let is_aligned = is_whole(container) && bit % container + bits <= container;
            let (within, container) =
                if is_aligned { (bit % container, container) } else { (bit % 8, size(bit % 8 + bits)) };
            let room = container.checked_sub(within + bits).ok_or(Unavailable::Split)?;
            let element = bitfield(if sources.arch().big_endian { room } else { within }, container)?;
            Ok((read_at(sources, chain.plus(((bit - within) / 8) as i64), storage)?, element))
        }
        Operand::Narrow(chain, bytes) => {
            let format = if format == Format::Signed { Format::Unsigned } else { format };
            Ok((read_at(sources, chain, storage)?, Element::Integer(format, bytes * 8)))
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
        Operand::Sum(chain) => match chain.as_address() {
            Some(address) if sources.has_fixed_addresses() => {
                Ok((Fetch::of(Source::Immediate(address.0.into())), whole))
            }
            Some(_) => Err(Unavailable::SymbolAddress.into()),
            None if matches!(chain.base, Base::EntryRegister(_)) => {
                sources.register(chain.base).and(Err(Unavailable::Sum.into()))
            }
            None => Err(Unavailable::Sum.into()),
        },
    }
}

/// The fetch that reads memory at the result of `address`.
fn read_at(sources: &dyn Sources, address: Chain, storage: &Storage) -> Outcome<Fetch> {
    if address.loads.iter().any(|load| load.size != sources.arch().word_size) {
        return Err(Unavailable::Computed.into());
    }
    let (mut fetch, first) = match address.base {
        Base::Image => (sources.data(Address(address.offset as u64), storage.owner)?, None),
        Base::Zero => (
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

fn word_bits(sources: &dyn Sources) -> u64 {
    u64::from(sources.arch().word_size) * 8
}

#[cfg(test)]
mod tests {
    use probedex_schema::{Arch, ArchFacts, Location, Register};

    use super::*;
    use crate::spec::FetchType;
    use crate::values::{AddressOwner, answer};

    /// A kprobe in an x86-64 kernel, whose data is all in one symbol at address 0.
    struct Kprobe;

    impl Sources for Kprobe {
        fn arch(&self) -> &'static ArchFacts {
            Arch::X86_64.facts()
        }

        fn has_fixed_addresses(&self) -> bool {
            false
        }

        fn register(&self, _: Base) -> Outcome<Source> {
            Ok(Source::Register("%di".into()))
        }

        fn data(&self, address: Address, _: AddressOwner) -> Outcome<Fetch> {
            Ok(Fetch::of(Source::Symbol("data".into(), address.0 as i64)))
        }
    }

    /// The expected text follows the grammar in the kernel's `Documentation/trace/kprobetrace.rst`.
    #[test]
    fn bits_are_lowered_to_the_kernels_syntax() {
        use Format::{Hex, Signed, Unsigned};
        let di = |offset| Chain::new(Base::Register(Register(5)), offset);
        // The holder, the first bit, the width and the format. A bitfield is declared as an `int`.
        let cases = [
            (Location::Value(di(0)), 0, 32, Signed, Ok("%di:s32")),
            (Location::Value(di(0)), 32, 32, Hex, Ok("%di:b32@32/64")),
            (Location::Value(di(0)), 32, 32, Signed, Err(Unavailable::SignedBitfield)),
            (Location::Value(di(8)), 0, 64, Hex, Err(Unavailable::Sum)),
            (Location::Memory(di(8).load(8).plus(-16)), 16, 16, Hex, Ok("-14(+8(%di)):x16")),
            (Location::Memory(di(8).load(4)), 0, 64, Hex, Err(Unavailable::Computed)),
            (Location::Memory(di(0)), 37, 3, Unsigned, Ok("+4(%di):b3@5/32")),
            (Location::Memory(di(0)), 30, 4, Unsigned, Ok("+3(%di):b4@6/16")),
            (Location::Value(Chain::new(Base::Zero, -2)), 0, 16, Signed, Ok("\\-2:s16")),
            (Location::Value(Chain::new(Base::Zero, -2)), 0, 16, Hex, Ok("\\65534:x16")),
            (Location::Memory(Chain::new(Base::Image, 64).load(8)), 0, 8, Hex, Ok("+0(@data+64):x8")),
            (Location::Value(Chain::new(Base::Image, 64)), 0, 64, Hex, Err(Unavailable::SymbolAddress)),
        ];
        for (holder, first, bits, format, expected) in cases {
            let storage = Storage::new(holder, AddressOwner::Target).part(first, Some(64));
            let lowered = answer(fetch_bits(&Kprobe, &storage, bits, 32, format, false)).unwrap();
            let text = lowered.map(|(fetch, element)| format!("{fetch}:{}", FetchType::from(element)));
            assert_eq!(text, expected.map(String::from), "{bits} bits of {storage:?}");
        }
    }
}
