//! An open ELF file and its sections.

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::elf::{SHF_ALLOC, SHF_EXECINSTR, SHF_TLS, SHT_NOBITS};
use object::{
    Architecture, CompressionFormat, Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol,
    SectionFlags,
};
use probedex_schema::{Address, AddressRange, Arch, FileOffset, Segment};

use super::bytes::{Bytes, Compression};
use super::{relocate, text};
use crate::error::{InFile, Problem, Result};
use crate::limits;

/// Where a relocatable file's first section goes. Discarded code is left at address 0.
const FIRST_SECTION: u64 = 0x10000;
/// Each later section starts at a multiple of this.
const SECTION_ALIGNMENT: u64 = 64;

pub(crate) struct Elf {
    pub(crate) path: PathBuf,
    pub(crate) bytes: Bytes,
    pub(crate) arch: Arch,
    pub(crate) kind: ObjectKind,
    pub(crate) build_id: Option<String>,
    /// In the order of the file, after the null section.
    pub(crate) sections: Vec<Section>,
}

pub(crate) struct Section {
    pub(crate) index: object::SectionIndex,
    pub(crate) name: String,
    /// Its link-time address, or in a relocatable file the one that it is given here.
    pub(crate) address: u64,
    pub(crate) size: u64,
    pub(crate) allocated: bool,
    pub(crate) executable: bool,
    /// The link-time addresses of some code that lies among its data.
    pub(crate) embedded_code: Option<Range<u64>>,
    pub(crate) thread_local: bool,
    pub(crate) has_bytes: bool,
}

impl Section {
    pub(crate) fn has_code(&self) -> bool {
        self.executable || self.embedded_code.is_some()
    }

    /// Whether it has the stubs that lead to other files, or to the implementations of indirect functions.
    pub(crate) fn has_stubs(&self) -> bool {
        self.name.starts_with(".plt") || self.name == ".iplt"
    }
}

/// Where an x86 kernel has the code with which kexec starts the next kernel. It runs only from a copy, and
/// writes to variables beside it, so Linux 7.3 links it into `.data`.
fn kexec_code(file: &object::File<'_>) -> Option<Range<u64>> {
    let address = |name| Some(file.symbol_by_name(name)?.address());
    Some(address("__relocate_kernel_start")?..address("__relocate_kernel_end")?)
}

impl Elf {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Bytes::open_elf(path).and_then(|bytes| Self::parse(path, bytes)).in_file(path)
    }

    pub(crate) fn parse(path: &Path, bytes: Bytes) -> std::result::Result<Self, Problem> {
        let file = object::File::parse(&bytes[..])?;
        let (arch, kind) = (architecture(&file)?, file.kind());
        let mut sections = Vec::new();
        let mut next_address = FIRST_SECTION;
        for section in file.sections() {
            let SectionFlags::Elf { sh_type, sh_flags } = section.flags() else { continue };
            let (name, size) = (text(section.name_bytes()?), section.size());
            let (allocated, has_bytes) = (sh_flags.contains(SHF_ALLOC), sh_type != SHT_NOBITS);
            if has_bytes && section.data().is_err() {
                return Err(Problem::CutShort(name));
            }
            let mut address = if kind == ObjectKind::Relocatable { 0 } else { section.address() };
            if kind == ObjectKind::Relocatable && allocated {
                // The gap keeps the end of one section from being the start of the next.
                address = next_address;
                let end = address.checked_add(size).filter(|&end| end < limits::MODULE_SIZE);
                next_address = (end.ok_or(Problem::ModuleTooLarge)? + 1).next_multiple_of(SECTION_ALIGNMENT);
            }
            // A section is executable if any of its inputs is, and so is all of `.data` in Linux 7.3 on x86.
            let is_mixed = sh_flags.contains(SHF_EXECINSTR) && name == ".data";
            let executable = sh_flags.contains(SHF_EXECINSTR) && !is_mixed;
            let is_inside = |code: &Range<u64>| {
                address <= code.start && code.start < code.end && code.end - address <= size
            };
            let embedded_code = is_mixed.then(|| kexec_code(&file)).flatten().filter(is_inside);
            let thread_local = sh_flags.contains(SHF_TLS);
            let index = section.index();
            sections.push(Section {
                index,
                name,
                address,
                size,
                allocated,
                executable,
                embedded_code,
                thread_local,
                has_bytes,
            });
        }
        let build_id = file.build_id()?.map(hex::encode);
        Ok(Self { path: path.into(), arch, kind, build_id, sections, bytes })
    }

    pub(crate) fn file(&self) -> Result<object::File<'_>> {
        object::File::parse(&self.bytes[..]).in_file(&self.path)
    }

    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name && section.has_bytes)
    }

    pub(crate) fn section_at(&self, index: object::SectionIndex) -> Option<&Section> {
        self.sections.get(index.0.checked_sub(1)?)
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        [".debug_info", ".zdebug_info"]
            .iter()
            .any(|name| self.section(name).is_some_and(|section| section.size > 0))
    }

    /// Whether this is a separate debug file, whose code sections are left empty.
    pub(crate) fn lacks_code(&self) -> bool {
        self.sections.iter().any(|section| section.executable && section.size > 0 && !section.has_bytes)
    }

    pub(crate) fn endian(&self) -> gimli::RunTimeEndian {
        if self.arch.facts().big_endian { gimli::RunTimeEndian::Big } else { gimli::RunTimeEndian::Little }
    }

    /// A section's bytes: decompressed and, in a relocatable file only, relocated. A vmlinux can
    /// keep relocation sections that are already applied.
    pub(crate) fn data(&self, section: &Section) -> Result<Cow<'_, [u8]>> {
        let file = self.file()?;
        let read = || {
            let raw = file.section_by_index(section.index)?;
            let stored = raw.compressed_data()?;
            let expand = |format: Compression| {
                format.expand(stored.data, Some(stored.uncompressed_size), &section.name)
            };
            let mut data = match stored.format {
                CompressionFormat::None => Cow::Borrowed(stored.data),
                CompressionFormat::Zstandard => Cow::Owned(expand(Compression::Zstd)?),
                _ => Cow::Owned(expand(Compression::Zlib)?),
            };
            if self.kind == ObjectKind::Relocatable {
                relocate::apply(self, &file, section, &raw, &mut data)?;
            }
            Ok::<_, Problem>(data)
        };
        read().in_file(&self.path)
    }

    /// The bytes of the section called `name`, or none.
    pub(crate) fn data_of(&self, name: &str) -> Result<Cow<'_, [u8]>> {
        self.section(name).map_or(Ok(Cow::Borrowed(&[])), |section| self.data(section))
    }

    /// The `PT_LOAD` segments.
    pub(crate) fn segments(&self) -> Result<Vec<Segment>> {
        let file = self.file()?;
        let segments = file.segments().map(|segment| {
            let (offset, file_size) = segment.file_range();
            let range = AddressRange::sized(Address(segment.address()), segment.size());
            Segment { range, offset: FileOffset(offset), file_size, init: false }
        });
        Ok(segments.collect())
    }
}

fn architecture(file: &object::File<'_>) -> std::result::Result<Arch, Problem> {
    Ok(match (file.architecture(), file.is_little_endian()) {
        (Architecture::X86_64, true) => Arch::X86_64,
        (Architecture::Aarch64, true) => Arch::Arm64,
        (Architecture::I386, true) => Arch::I386,
        (Architecture::Arm, true) => Arch::Arm,
        (Architecture::Riscv64, true) => Arch::Riscv64,
        (Architecture::PowerPc64, true) => Arch::Ppc64le,
        (Architecture::S390x, false) => Arch::S390x,
        (other, little) => {
            let order = if little { "little" } else { "big" };
            return Err(Problem::Architecture(format!("{order}-endian {other:?}")));
        }
    })
}
