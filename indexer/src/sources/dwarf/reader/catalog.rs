//! Every unit of an object, and the way from a reference to the unit that it leads to.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use gimli::{AttributeValue, UnitHeader, UnitType};

use super::entry::{Entry, Units};
use super::sections::{DebugFile, in_unit};
use super::split::Skeleton;
use super::unit::{Unit, UnitBuffers};
use crate::draft::UnitNumber;
use crate::error::{self, Fault, Problem};
use crate::sources::dwarf::{Result, Slice};

/// To keep memory low, the walk gives a file's mapped pages back as it goes. The pages that all units share
/// then have to be mapped again, so it does that at most this often, and after at least this many bytes.
const RELEASES: usize = 32;
const RELEASE_STRIDE: usize = 8 << 20;

struct UnitSlot<'a> {
    file: usize,
    header: UnitHeader<Slice<'a>>,
    skeleton: Option<UnitHeader<Slice<'a>>>,
    /// Kept only for a unit that another refers to.
    shared: OnceLock<Result<Box<Unit<'a>>>>,
}

pub(crate) struct Catalog<'a> {
    /// The main file first, then the alternate if there is one, then the split files.
    files: &'a [DebugFile<'a>],
    slots: Vec<UnitSlot<'a>>,
    /// For each file, the slots of its `.debug_info`.
    info_slots: Vec<Range<usize>>,
    /// For each type signature, the slot of its unit and the offset of the type in that.
    signatures: HashMap<u64, (usize, usize)>,
    bytes_walked: AtomicUsize,
    /// The units to walk.
    pub(crate) roots: Vec<UnitNumber>,
}

impl<'a> Catalog<'a> {
    pub(crate) fn new(files: &'a [DebugFile<'a>], skeletons: &[Skeleton<'a>]) -> error::Result<Self> {
        let mut catalog = Self {
            files,
            slots: Vec::new(),
            info_slots: Vec::new(),
            signatures: HashMap::default(),
            bytes_walked: AtomicUsize::new(0),
            roots: Vec::new(),
        };
        for (number, file) in files.iter().enumerate() {
            let first = catalog.slots.len();
            catalog.add_units(number, file.dwarf.units())?;
            catalog.info_slots.push(first..catalog.slots.len());
            catalog.add_units(number, file.dwarf.type_units())?;
        }
        catalog.roots =
            (0..).map(UnitNumber).take(catalog.slots.partition_point(|slot| slot.file == 0)).collect();
        catalog.replace_skeletons(skeletons)?;
        Ok(catalog)
    }

    fn add_units(
        &mut self,
        file: usize,
        headers: impl Iterator<Item = gimli::Result<UnitHeader<Slice<'a>>>>,
    ) -> error::Result<()> {
        let mut offset = 0;
        for header in headers {
            let header = in_unit(&self.files[file], offset, header)?;
            offset += header.length_including_self();
            if let UnitType::Type { type_signature, type_offset }
            | UnitType::SplitType { type_signature, type_offset } = header.type_()
            {
                self.signatures.entry(type_signature.0).or_insert((self.slots.len(), type_offset.0));
            }
            self.slots.push(UnitSlot { file, header, skeleton: None, shared: OnceLock::new() });
        }
        Ok(())
    }

    /// With split DWARF, the main file has only a skeleton of each unit. The walk takes the whole unit instead.
    fn replace_skeletons(&mut self, skeletons: &[Skeleton<'a>]) -> error::Result<()> {
        let mut split_units = HashMap::default();
        for (number, slot) in self.slots.iter().enumerate() {
            let file = &self.files[slot.file];
            let id = match slot.header.type_() {
                UnitType::SplitCompilation(id) => Some(id),
                UnitType::Compilation if file.dwarf.file_type == gimli::DwarfFileType::Dwo => {
                    in_unit(file, slot.header.offset().0, file.dwarf.unit(slot.header))?.dwo_id
                }
                _ => None,
            };
            if let Some(id) = id {
                split_units.insert(id, number);
            }
        }
        for skeleton in skeletons {
            let stale = || {
                let (part, last) = (skeleton.path.clone(), &self.files[self.files.len() - 1].elf);
                match last.section(".debug_cu_index") {
                    Some(_) => Problem::IncompletePackage(part).at(&last.path),
                    None => Problem::MissingPart(part).at(&self.files[0].elf.path),
                }
            };
            let number = *split_units.get(&skeleton.id).ok_or_else(stale)?;
            self.slots[number].skeleton = Some(skeleton.header);
            if let Some(root) = self.slot_holding(0, skeleton.header.offset().0) {
                self.roots[root] = UnitNumber(number as u32);
            }
        }
        Ok(())
    }

    fn slot_holding(&self, file: usize, offset: usize) -> Option<usize> {
        let range = self.info_slots.get(file)?.clone();
        let before = self.slots[range.clone()].partition_point(|slot| slot.header.offset().0 <= offset);
        Some(range.start + before.checked_sub(1)?)
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn size_of(&self, number: UnitNumber) -> usize {
        self.slots[number.0 as usize].header.length_including_self()
    }

    fn load(&self, number: usize, buffers: UnitBuffers) -> Result<Unit<'a>> {
        let slot = &self.slots[number];
        let skeleton = slot.skeleton.map(|header| (&self.files[0], header));
        Unit::load(UnitNumber(number as u32), &self.files[slot.file], slot.header, skeleton, buffers)
    }

    /// Runs `work` on a unit. Every so often the pages that the walk has touched are let go.
    pub(crate) fn with_unit<T>(
        &self,
        number: UnitNumber,
        buffers: &mut UnitBuffers,
        work: impl FnOnce(&Unit<'a>) -> Result<T>,
    ) -> error::Result<T> {
        let slot = &self.slots[number.0 as usize];
        let file = &self.files[slot.file];
        let result = self.load(number.0 as usize, std::mem::take(buffers)).and_then(|unit| {
            let result = work(&unit);
            let before = self.bytes_walked.fetch_add(unit.bytes.len(), Ordering::Relaxed);
            let stride = (file.elf.bytes.len() / RELEASES).max(RELEASE_STRIDE);
            if before % stride + unit.bytes.len() >= stride {
                self.files.iter().for_each(|file| file.elf.bytes.release());
            }
            *buffers = unit.into_buffers();
            result
        });
        in_unit(file, slot.header.offset().0, result)
    }
}

impl Units for Catalog<'_> {
    fn resolve<'u>(&'u self, from: &Unit<'_>, reference: AttributeValue<Slice<'_>>) -> Result<Entry<'u>> {
        let in_file = |file: usize, offset: usize| {
            self.slot_holding(file, offset).map(|slot| (slot, offset - self.slots[slot].header.offset().0))
        };
        let target = match reference {
            AttributeValue::DebugInfoRef(offset) => {
                in_file(self.slots[from.number.0 as usize].file, offset.0)
            }
            AttributeValue::DebugInfoRefSup(offset) => in_file(1, offset.0),
            AttributeValue::DebugTypesRef(signature) => self.signatures.get(&signature.0).copied(),
            _ => None,
        };
        let (slot, offset) = target.ok_or(Fault::Dangling)?;
        let unit =
            self.slots[slot].shared.get_or_init(|| self.load(slot, UnitBuffers::default()).map(Box::new));
        unit.as_deref().map_err(|fault| *fault)?.entry_at(offset)
    }
}
