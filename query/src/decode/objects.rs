//! The kernel, modules and programs that a log's frames are in.

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, FileOffset, ImageKind};
use smallvec::{SmallVec, smallvec};

use super::log::Boot;
use super::mentions::{Mention, Place, Role};
use super::symbols::functions_named;
use super::undecoded::Undecoded;
use crate::error::Result;
use crate::symbolize::Symbolizer;
use crate::target::Target;

/// Where a [`Decoder`](crate::Decoder) gets its indexes.
pub trait Objects<'a> {
    /// What the log is said to be of, the kernel first. A frame that names no module is looked for in each.
    fn named(&self) -> Vec<Target<'a>>;

    /// Any other module, the first time that the log names it.
    fn module(&self, name: &str) -> Option<Target<'a>>;
}

/// The addresses that a frame can mean. There are several only if functions share their name and size.
pub(super) type Spot = SmallVec<[Address; 1]>;

type Found<T> = std::result::Result<T, Undecoded>;
/// What has been found for each size that one name has come with.
type BySize = SmallVec<[(Option<u64>, Found<Vec<AddressRange>>); 1]>;

/// An endless log must not fill the memory with the names that it has had.
const MOST_NAMES: usize = 1 << 18;
const MOST_SIZES: usize = 64;

pub(super) struct LoggedObject<'a> {
    pub(super) target: Target<'a>,
    pub(super) symbolizer: Symbolizer<'a>,
    functions: HashMap<String, BySize>,
}

impl<'a> LoggedObject<'a> {
    pub(super) fn new(target: Target<'a>) -> Self {
        Self { symbolizer: Symbolizer::new(target.index), target, functions: HashMap::default() }
    }

    /// The addresses in this object that `mention` can mean.
    pub(super) fn locate(&mut self, mention: &Mention<'_>, boot: &Boot) -> Result<Found<Spot>> {
        let kind = self.target.kind();
        let of_kernel = boot.build_id.as_deref().filter(|_| kind == ImageKind::Kernel);
        if let (Some(given), Some(own)) = (mention.build_id.or(of_kernel), &self.target.object.build_id)
            && !is_same_build(given, own)
        {
            return Ok(Err(Undecoded::BuildIdMismatch(own.clone())));
        }
        let slide = boot.slide.filter(|_| kind == ImageKind::Kernel);
        let address = match mention.place {
            Place::Symbol { name, offset, size, address } => {
                let linked = address.zip(slide).map(|(running, slide)| Address(running).minus(slide));
                return self.locate_symbol(name, offset, size, linked);
            }
            Place::NameOnly => return Ok(Err(Undecoded::NoOffset)),
            // The index makes up a module's addresses, so no other tool's number means the same place.
            Place::Address(_) if kind == ImageKind::Module => None,
            Place::Address(running) => Some(Address(running).minus(slide.unwrap_or(0))),
            Place::InProgram(linked) => Some(Address(linked)),
            Place::InFile(offset) => self.target.address_at(FileOffset(offset)),
        };
        let address = address.filter(|&address| self.target.extent().contains(address));
        // A kernel's own output has run-time addresses, which KASLR may have moved into another function.
        if kind == ImageKind::Kernel && slide.is_none() && mention.role != Role::Alone {
            return Ok(match address {
                Some(address) if self.is_boundary(address)? => Ok(smallvec![address]),
                _ => Err(Undecoded::UnknownOffset),
            });
        }
        Ok(address.map(|address| smallvec![address]).ok_or(Undecoded::NotCode))
    }

    /// `linked` is the frame's link-time address, if the log gives enough to work that out.
    fn locate_symbol(
        &mut self,
        name: &str,
        offset: u64,
        size: Option<u64>,
        linked: Option<Address>,
    ) -> Result<Found<Spot>> {
        let functions = match self.functions(name, size)? {
            Ok(functions) => functions,
            Err(reason) => return Ok(Err(reason.clone())),
        };
        // A call that never returns can be a function's last instruction, so the offset can equal the size.
        let long_enough = functions.iter().filter(|function| offset <= function.size());
        let mut spot: Spot = long_enough.map(|function| function.start.plus(offset)).collect();
        if let Some(linked) = linked.filter(|linked| spot.contains(linked)) {
            spot = smallvec![linked];
        } else if spot.len() > 1 {
            let mut on_boundary = Spot::new();
            for &address in &spot {
                if self.is_boundary(address)? {
                    on_boundary.push(address);
                }
            }
            if !on_boundary.is_empty() {
                spot = on_boundary;
            }
        }
        Ok(if spot.is_empty() { Err(Undecoded::PastTheEnd) } else { Ok(spot) })
    }

    fn functions(&mut self, name: &str, size: Option<u64>) -> Result<&Found<Vec<AddressRange>>> {
        if self.functions.len() >= MOST_NAMES {
            self.functions.clear();
        }
        let by_size = self.functions.entry(name.into()).or_default();
        let position = match by_size.iter().position(|(known, _)| *known == size) {
            Some(position) => position,
            None => {
                by_size.truncate(MOST_SIZES);
                by_size.push((size, functions_named(&self.target, name, size)?));
                by_size.len() - 1
            }
        };
        Ok(&by_size[position].1)
    }

    /// Whether only padding comes just before `address`, so that no call can return there.
    pub(super) fn follows_padding(&self, address: Address) -> Result<bool> {
        let before = self.target.code_at(address.minus(1))?;
        Ok(before.is_some_and(|code| code.padding > 0 && code.range().end == address))
    }

    /// Whether an instruction starts at `address`, or the last one of a function ends there.
    fn is_boundary(&self, address: Address) -> Result<bool> {
        Ok(self
            .target
            .code_at(address)?
            .is_some_and(|code| code.starts_instruction(address) || code.unpadded().end == address))
    }
}

/// The kernel prints 20 bytes, with zeros after a shorter ID. A module that has no ID gets only zeros.
fn is_same_build(given: &str, own: &str) -> bool {
    let given = given.trim_end_matches('0');
    given.is_empty() || given.eq_ignore_ascii_case(own.trim_end_matches('0'))
}
