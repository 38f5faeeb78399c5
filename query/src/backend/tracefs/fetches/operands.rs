//! From a location, or some bits of one, to the kernel's fetch.

use probedex_schema::{Address, Base, Chain, Feature, Location, ObjectId, Opaque, Register};

use super::{Here, Outcome};
use crate::fetch::{Element, Fetch, Format, Read, Source};
use crate::{ProbeKind, Target, Unavailable};

/// Stands for `$retval` in a chain. No architecture has a register of this number.
pub(super) const RETURN_VALUE: Base = Base::Register(Register(u16::MAX));

/// Whose addresses a location holds, where they are not the target's.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Object(ObjectId),
    /// The kernel that a lone module runs on.
    Kernel,
    /// A program's, at the very address that its code uses, which no other file can take over.
    Bound,
}

/// A position in a located value.
#[derive(Clone)]
pub(crate) struct Place {
    pub(super) location: Location,
    /// From the start of the value, in memory order.
    pub(super) bit_offset: u64,
    /// The width of the whole value, once the place is a part of it.
    pub(super) whole_bits: Option<u64>,
    pub(super) origin: Option<Origin>,
    /// The first of the chain's loads that reads user memory.
    pub(super) user_from: Option<usize>,
}

/// A run of bits, as the hardware holds it.
pub(super) enum Operand {
    /// At an address, this many bits on.
    Memory(Chain, u64),
    /// The low bytes of the run are at an address, and the rest is zero.
    Narrow(Chain, u8),
    /// In a register, this many bits up.
    Register(Base, u64),
    Constant(u64),
    /// The result of a chain that ends in an addition.
    Sum(Chain),
}

fn low_bits(value: u64, bits: u64) -> u64 {
    value & u64::MAX.checked_shr(64u32.saturating_sub(bits.min(64) as u32)).unwrap_or(0)
}

fn opaque_reason(opaque: Opaque) -> Unavailable {
    match opaque {
        Opaque::OptimizedOut => Unavailable::OptimizedOut,
        Opaque::Computed => Unavailable::Computed,
        Opaque::ImplicitPointer => Unavailable::ImplicitPointer,
        Opaque::ThreadLocal => Unavailable::ThreadLocal,
        Opaque::PerCpu => Unavailable::PerCpu,
        Opaque::UnknownFrame => Unavailable::UnknownFrame,
        Opaque::External => Unavailable::External,
        Opaque::Undecoded => Unavailable::Undecoded,
        Opaque::Misplaced => Unavailable::Misplaced,
    }
}

fn operand(
    location: &Location,
    offset: u64,
    bits: u64,
    whole: u64,
    big_endian: bool,
) -> Result<Operand, Unavailable> {
    let end = offset.saturating_add(bits);
    match location {
        Location::Opaque(opaque) => Err(opaque_reason(*opaque)),
        Location::Memory(chain) => Ok(Operand::Memory(chain.clone(), offset)),
        Location::Pieces(pieces) => {
            let mut start = 0u64;
            for piece in pieces {
                let piece_end = start.saturating_add(piece.bits);
                if offset < piece_end {
                    let is_inside = end <= piece_end;
                    return if is_inside {
                        operand(&piece.location, offset - start, bits, piece.bits, big_endian)
                    } else {
                        Err(Unavailable::Split)
                    };
                }
                start = piece_end;
            }
            Err(Unavailable::OptimizedOut)
        }
        Location::Value(_) if end > whole.min(64) => Err(Unavailable::Split),
        Location::Value(chain) => {
            let shift = if big_endian { whole - end } else { offset };
            let mut address = chain.clone();
            match (chain.as_constant(), address.loads.pop()) {
                (Some(constant), _) => Ok(Operand::Constant(low_bits(
                    (constant as u64).checked_shr(shift as u32).unwrap_or(0),
                    bits,
                ))),
                (_, Some(load)) if load.offset == 0 => match u64::from(load.size) * 8 {
                    loaded if shift + bits <= loaded => {
                        Ok(Operand::Memory(address, if big_endian { loaded - shift - bits } else { shift }))
                    }
                    _ if shift == 0 && load.size.is_power_of_two() => Ok(Operand::Narrow(address, load.size)),
                    _ => Err(Unavailable::Computed),
                },
                (_, None) if chain.offset == 0 && chain.base != Base::Image => {
                    Ok(Operand::Register(chain.base, shift))
                }
                _ if shift == 0 => Ok(Operand::Sum(chain.clone())),
                _ => Err(Unavailable::Computed),
            }
        }
    }
}

impl Place {
    /// The place that this one, a pointer, points to.
    pub(super) fn through(&self, address: Chain, user: bool) -> Self {
        let user_from = self.user_from.or(user.then_some(address.loads.len()));
        Self {
            location: Location::Memory(address),
            bit_offset: 0,
            whole_bits: None,
            origin: self.origin,
            user_from,
        }
    }
}

impl Here<'_> {
    pub(super) fn place_of(&self, location: Location, origin: Option<Origin>) -> Place {
        Place { location, bit_offset: 0, whole_bits: None, origin, user_from: None }
    }

    pub(super) fn operand(&self, place: &Place, bits: u64) -> Result<Operand, Unavailable> {
        operand(
            &place.location,
            place.bit_offset,
            bits,
            place.whole_bits.unwrap_or(bits),
            self.target.arch().big_endian,
        )
    }

    fn word_bits(&self) -> u64 {
        u64::from(self.target.arch().word_size) * 8
    }

    /// The chain whose result is the pointer at `place`.
    pub(super) fn pointer_at(&self, place: &Place) -> Result<Chain, Unavailable> {
        match self.operand(place, self.word_bits())? {
            Operand::Memory(chain, bit) if bit % 8 == 0 => {
                Ok(chain.plus((bit / 8) as i64).load(self.target.arch().word_size))
            }
            Operand::Register(base, 0) => Ok(Chain::new(base, 0)),
            Operand::Constant(value) => Ok(Chain::new(Base::Zero, value as i64)),
            Operand::Sum(chain) => Ok(chain),
            _ => Err(Unavailable::Computed),
        }
    }

    /// The fetch that reads the memory at `place`.
    pub(super) fn fetch_memory(&self, place: &Place) -> Outcome<Fetch> {
        match self.operand(place, 8)? {
            Operand::Memory(chain, bit) if bit % 8 == 0 => self.read(chain.plus((bit / 8) as i64), place),
            _ => Err(Unavailable::Refused(
                "a string or an array has to be in memory, and this one is not".into(),
            )
            .into()),
        }
    }

    /// The fetch of the `bits` at `place`, as an integer of that width or as a bitfield.
    pub(super) fn fetch_integer(
        &self,
        place: &Place,
        bits: u64,
        format: Format,
    ) -> Outcome<(Fetch, Element)> {
        self.fetch_bits(place, bits, bits, format, false)
    }

    /// `container` is the width of the type that a bitfield is declared with. With `raw`, a signed
    /// one may lose its sign.
    pub(super) fn fetch_bits(
        &self,
        place: &Place,
        bits: u64,
        container: u64,
        format: Format,
        raw: bool,
    ) -> Outcome<(Fetch, Element)> {
        let is_whole = |bits: u64| matches!(bits, 8 | 16 | 32 | 64);
        let bitfield = |from_low_bit: u64, container: u64| match format == Format::Signed && !raw {
            true => Err(Unavailable::SignedBitfield),
            false => Ok(Element::Bitfield {
                width: bits as u8,
                offset: from_low_bit as u8,
                container: container as u8,
            }),
        };
        if bits == 0 || bits > 64 {
            return Err(Unavailable::Aggregate.into());
        }
        let size = |bits: u64| bits.next_power_of_two().clamp(8, 64);
        let whole = Element::Integer(format, size(bits) as u8);
        match self.operand(place, bits)? {
            Operand::Memory(chain, bit) if bit % 8 == 0 && is_whole(bits) => {
                Ok((self.read(chain.plus((bit / 8) as i64), place)?, whole))
            }
            Operand::Memory(chain, bit) => {
                // In a packed struct a field can straddle the units of its type.
                let is_aligned = is_whole(container) && bit % container + bits <= container;
                let (within, container) =
                    if is_aligned { (bit % container, container) } else { (bit % 8, size(bit % 8 + bits)) };
                let room = container.checked_sub(within + bits).ok_or(Unavailable::Split)?;
                let element = bitfield(if self.target.arch().big_endian { room } else { within }, container)?;
                Ok((self.read(chain.plus(((bit - within) / 8) as i64), place)?, element))
            }
            Operand::Narrow(chain, bytes) => {
                let format = if format == Format::Signed { Format::Unsigned } else { format };
                Ok((self.read(chain, place)?, Element::Integer(format, bytes * 8)))
            }
            Operand::Register(_, shift) if shift + bits > self.word_bits() => Err(Unavailable::Split.into()),
            Operand::Register(base, 0) if is_whole(bits) => Ok((Fetch::of(self.register(base)?), whole)),
            Operand::Register(base, shift) => {
                Ok((Fetch::of(self.register(base)?), bitfield(shift, size(shift + bits))?))
            }
            Operand::Constant(_) if bits > self.word_bits() => Err(Unavailable::Split.into()),
            Operand::Constant(value) => {
                let is_negative = format == Format::Signed && value >> (bits - 1) != 0;
                let value = i128::from(value) - if is_negative { 1 << bits } else { 0 };
                Ok((Fetch::of(Source::Immediate(value)), whole))
            }
            Operand::Sum(chain) => match chain.as_address() {
                Some(address) if self.target.index.image().fixed_addresses => {
                    Ok((Fetch::of(Source::Immediate(address.0.into())), whole))
                }
                Some(_) => Err(Unavailable::SymbolAddress.into()),
                None if matches!(chain.base, Base::EntryRegister(_)) => {
                    self.register(chain.base).and(Err(Unavailable::Sum.into()))
                }
                None => Err(Unavailable::Sum.into()),
            },
        }
    }

    /// The fetch that reads memory at the result of `address`.
    fn read(&self, address: Chain, place: &Place) -> Outcome<Fetch> {
        if address.loads.iter().any(|load| load.size != self.target.arch().word_size) {
            return Err(Unavailable::Computed.into());
        }
        let (mut fetch, first) = match address.base {
            Base::Image => (self.data(Address(address.offset as u64), place.origin)?, None),
            Base::Zero => (
                Fetch::of(Source::Immediate(low_bits(address.offset as u64, self.word_bits()).into())),
                Some(0),
            ),
            register => (Fetch::of(self.register(register)?), Some(address.offset)),
        };
        let offsets = std::iter::once(first).chain(address.loads.iter().map(|load| Some(load.offset)));
        let is_user = |number: usize| place.user_from.is_some_and(|from| number >= from);
        let reads = offsets
            .enumerate()
            .filter_map(|(number, offset)| Some(Read { offset: offset?, user: is_user(number) }));
        fetch.reads.extend(reads);
        Ok(fetch)
    }

    fn data(&self, address: Address, origin: Option<Origin>) -> Outcome<Fetch> {
        let (target, at_boot) = (self.target, self.mode.at_boot);
        let source = match (origin, target.kernel) {
            (Some(Origin::Bound), _) => return self.program_memory(address),
            _ if self.mode.kind == ProbeKind::Uprobe => return self.program_variable(address),
            (Some(Origin::Kernel), Some(kernel)) => {
                Target::new(kernel).and_then(|k| k.data_source(&k.object, address, at_boot))
            }
            (Some(Origin::Object(id)), _) => target.data_source(&*target.other_object(id)?, address, at_boot),
            _ => target.data_source(&target.object, address, at_boot),
        };
        Ok(Fetch::of(source??))
    }

    fn register(&self, base: Base) -> Outcome<Source> {
        let register = match base {
            RETURN_VALUE => return Ok(Source::ReturnValue),
            Base::Register(register) => register,
            Base::EntryRegister(register) if self.is_at_body_entry()? => register,
            _ => return Err(Unavailable::NotLiveHere { nearest: None }.into()),
        };
        let arch = self.target.arch();
        if self.sees_registers() {
            return Ok(Source::Register(arch.fetch(register).ok_or(Unavailable::Register)?.into()));
        }
        // These probes have no registers of the entry, but the kernel can keep its arguments for them.
        let number = arch.argument_registers.iter().position(|&other| other == register.0);
        let is_kept = self.mode.kind != ProbeKind::Uprobe
            && (!self.mode.is_return || self.target.has(Feature::ArgumentsAtReturn));
        let reason = if self.mode.is_return { Unavailable::AtReturn } else { Unavailable::InFprobe };
        Ok(number.filter(|_| is_kept).map(|number| Source::Argument(number as u32 + 1)).ok_or(reason)?)
    }

    /// Whether no instruction of the function has run. A loop can lead back to a function's first one.
    fn is_at_body_entry(&self) -> Outcome<bool> {
        let Some(scope) = &self.site.scope else { return Ok(false) };
        let Some(body) = scope.instance.body else { return Ok(false) };
        let address = self.site.point.address;
        let is_first = self.target.code_at(address)?.is_some_and(|code| code.address == address)
            && self.target.instance(body)?.address == address;
        Ok(is_first && !self.target.graph(body)?.is_jump_target(address))
    }
}
