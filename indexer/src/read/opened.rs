//! An object's files, and what their headers and symbols say of it.

use std::path::Path;

use object::elf::{Sym32, Sym64};
use object::{Endianness, Object as _, ObjectKind, ObjectSymbol};
use probedex_schema::{
    AddressRange, Features, FileOffset, Image, ImageKind, Object, ObjectId, Segment, SymbolKind,
};

use crate::code::kernel::facts::{self, KernelFacts};
use crate::draft::empty_record;
use crate::error::{InFile, Problem, Result};
use crate::input::elf::Elf;
use crate::input::layout;
use crate::input::locate::{Locator, module_name_of_path};
use crate::input::space::Space;
use crate::input::symbols::Symbols;
use crate::languages::go::table::FunctionTable;

/// An object whose files are open.
pub(crate) struct Opened {
    pub(super) id: ObjectId,
    pub(crate) kind: ImageKind,
    pub(crate) binary: Elf,
    pub(super) debug: Option<Elf>,
    pub(super) space: Space,
}

fn kind_of(elf: &Elf) -> Result<ImageKind> {
    let is_module = || {
        elf.sections.iter().any(|section| section.name == ".modinfo")
            || elf.path.file_name().is_some_and(|name| name.to_string_lossy().contains(".ko"))
    };
    match elf.kind {
        ObjectKind::Relocatable if is_module() => Ok(ImageKind::Module),
        ObjectKind::Executable | ObjectKind::Dynamic => {
            Ok(if is_kernel(elf)? { ImageKind::Kernel } else { ImageKind::Program })
        }
        _ => Err(Problem::NotLinked.at(&elf.path)),
    }
}

/// A vmlinux has `_stext` and needs no libraries. `.interp` is no sign of a program: a relocatable vmlinux
/// for POWER can have one.
fn is_kernel(elf: &Elf) -> Result<bool> {
    let file = elf.file()?;
    let needs_libraries = file.import_libraries().is_ok_and(|mut needed| needed.next().is_some());
    let symbol_size =
        if file.is_64() { size_of::<Sym64<Endianness>>() } else { size_of::<Sym32<Endianness>>() };
    let count = elf.section(".symtab").map_or(0, |table| table.size) as usize / symbol_size;
    let is_text_start = |index| {
        file.symbol_by_index(object::SymbolIndex(index))
            .is_ok_and(|symbol| symbol.name_bytes() == Ok(b"_stext"))
    };
    // Global symbols come last, and a kernel has hundreds of thousands before them.
    Ok(!needs_libraries && (0..count).rev().any(is_text_start))
}

/// A segment of a kernel or a module, which no probe names by its place in a file.
pub(super) fn segment_in_memory(range: AddressRange, init: bool) -> Segment {
    Segment { range, offset: FileOffset(0), file_size: 0, init }
}

/// All that matters of a kernel's layout is the memory that it frees after booting.
pub(super) fn kernel_segments(symbols: &Symbols) -> Vec<Segment> {
    symbols
        .between("__init_begin", "__init_end")
        .map(|range| segment_in_memory(range, true))
        .into_iter()
        .collect()
}

impl Opened {
    /// `bias` is added to all its addresses.
    pub(crate) fn new(
        id: ObjectId,
        path: &Path,
        debug_file: Option<&Path>,
        bias: u64,
        locator: Locator<'_>,
    ) -> Result<Self> {
        let mut binary = locator.open(path)?;
        let mut debug = locator.debug_file(&binary, debug_file)?;
        let kind =
            kind_of(debug.as_ref().filter(|_| binary.kind != ObjectKind::Relocatable).unwrap_or(&binary))?;
        // Distributions ship whole, unstripped modules as debug files.
        if let Some(whole) = debug.take_if(|debug| kind == ImageKind::Module && !debug.lacks_code()) {
            binary = whole;
        }
        Ok(Self { id, kind, space: Space::new(&binary, bias), binary, debug })
    }

    /// The file that has its DWARF, if any does.
    pub(super) fn debug_or_binary(&self) -> &Elf {
        self.debug.as_ref().unwrap_or(&self.binary)
    }

    pub(crate) fn symbols(&self) -> Result<Symbols> {
        Symbols::read(&self.binary, self.debug.as_ref(), &self.space, |symbols| {
            if let Some(table) = FunctionTable::find(&self.binary, &self.space) {
                table.add_symbols(symbols);
            }
        })
    }

    /// The facts of the kernel that this object is, or is a module of.
    pub(crate) fn kernel_facts(&self, symbols: &Symbols) -> Result<Option<KernelFacts>> {
        match self.kind {
            ImageKind::Kernel => KernelFacts::of_kernel(&self.binary, &self.space, symbols).map(Some),
            ImageKind::Module => KernelFacts::of_module(&self.binary).map(Some),
            ImageKind::Program => Ok(None),
        }
    }

    /// The record of an index whose first object this is.
    pub(crate) fn image(
        &self,
        symbols: &Symbols,
        facts: Option<&KernelFacts>,
        installed_as: Option<&Path>,
    ) -> Result<Image> {
        let is_program = self.kind == ImageKind::Program;
        let path = installed_as
            .map_or_else(|| self.binary.path.canonicalize(), std::path::absolute)
            .in_file(&self.binary.path)?;
        let needs_hash = is_program && self.binary.build_id.is_none();
        Ok(Image {
            kind: self.kind,
            arch: self.binary.arch,
            release: facts.and_then(|facts| facts.release.clone()),
            features: facts.map_or(Features::all(), |facts| facts.features),
            text_start: symbols
                .named("_stext")
                .map(|symbol| symbol.address)
                .filter(|_| self.kind == ImageKind::Kernel),
            path: path.to_str().filter(|_| is_program).map(Into::into),
            fixed_addresses: is_program && self.binary.kind == ObjectKind::Executable,
            code_hash: needs_hash.then(|| layout::hash_code(&self.binary)).transpose()?,
            banner: None,
        })
    }

    /// A module's sections. The kernel places each on its own.
    fn module_segments(&self) -> Result<Vec<Segment>> {
        let segment = |section| {
            let init = facts::is_freed_after_loading(&self.binary, section)?;
            Ok(segment_in_memory(self.space.range_of(section), init))
        };
        self.binary
            .sections
            .iter()
            .filter(|section| section.allocated && section.size > 0)
            .map(segment)
            .collect()
    }

    pub(super) fn record(&self, symbols: &Symbols) -> Result<Object> {
        let (elf, extent) = (&self.binary, self.space.extent());
        let (name, segments) = match self.kind {
            ImageKind::Kernel => ("vmlinux".into(), kernel_segments(symbols)),
            ImageKind::Module => {
                let name = facts::module_info(elf, "name")?.unwrap_or_else(|| module_name_of_path(&elf.path));
                (name, self.module_segments()?)
            }
            ImageKind::Program => {
                (elf.path.file_name().unwrap_or_default().to_string_lossy().into(), elf.segments()?)
            }
        };
        let has_dwarf = self.debug_or_binary().has_dwarf();
        if !has_dwarf
            && self.id == ObjectId(0)
            && !symbols.list.iter().any(|symbol| symbol.kind == SymbolKind::Function)
        {
            return Err(Problem::Stripped.at(&elf.path));
        }
        let build_id = elf.build_id.clone();
        Ok(Object {
            build_id,
            end: extent.end,
            has_dwarf,
            segments,
            ..empty_record(self.id, name, extent.start)
        })
    }
}
