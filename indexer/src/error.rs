//! What can go wrong while indexing.

use std::path::{Path, PathBuf};

use crate::limits;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A failure to index.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error("{}: {problem}", path.display())]
    Input { path: PathBuf, problem: Problem },
    #[error("cannot write {}: {cause}", path.display())]
    Output { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("{} exists and is not an index, so it stays; name another output or remove it", path.display())]
    WouldReplace { path: PathBuf },
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

/// What is wrong with an input file.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Problem {
    #[error("cannot read it: {0}")]
    Io(#[from] std::io::Error),
    #[error("it is not a regular file; name an ELF file")]
    NotAFile,
    #[error("the file is empty; name an ELF file")]
    Empty,
    #[error("it is not an ELF file; name a vmlinux, a module or a program")]
    NotElf,
    #[error("it is already an index; query it with `probedex probe`")]
    AlreadyAnIndex,
    #[error("it is a compressed index; unpack it first, with `{unpack_command}`")]
    CompressedIndex { unpack_command: &'static str },
    #[error("it changed while it was being indexed; run this again once whatever writes it has finished")]
    Changed,
    #[error(
        "it is a compressed boot image, which has no debuginfo; use the vmlinux from the kernel's build \
         or its debug package (on Debian, linux-image-*-dbg puts it in /usr/lib/debug/boot)"
    )]
    BootImage,
    #[error("the ELF file is cut short or damaged ({0}); copy or build it again")]
    Elf(#[from] object::Error),
    #[error(
        "the ELF file is cut short: its section {0} ends past the end of the file; copy or build it again"
    )]
    CutShort(String),
    #[error(
        "its architecture, {0}, is not supported (x86-64, arm64, i386, arm, riscv64, ppc64le and s390x are)"
    )]
    Architecture(String),
    #[error("it is an object file or a core dump; name a linked program, a vmlinux or a .ko")]
    NotLinked,
    #[error("it has neither DWARF nor function symbols; build it with -g, or install its debug package")]
    Stripped,
    #[error("cannot decompress {what}: {cause}")]
    Decompress { what: String, cause: std::io::Error },
    #[error("{what} expands past the limit of {limit} bytes")]
    Expands { what: String, limit: u64 },
    #[error("its debug file {} is from another build: it has {found}, and the binary has {expected}", debug.display())]
    OtherBuild { debug: PathBuf, found: String, expected: String },
    #[error("part of its DWARF is in {}, which is missing; put that file back or install its debug package", .0.display())]
    MissingPart(PathBuf),
    #[error("this package lacks the unit of {}; make it again, or remove it so that the .dwo files are read", .0.display())]
    IncompletePackage(PathBuf),
    #[error("its section {section} has a relocation that probedex cannot apply ({what})")]
    Relocation { section: String, what: String },
    #[error("its DWARF cannot be read, in the unit at offset {offset:#x}: {fault}")]
    Dwarf { offset: usize, fault: Fault },
    #[error("its call-frame information cannot be read: {0}")]
    Frames(gimli::Error),
    #[error(
        "its table {0} has a layout that probedex does not know, so it cannot tell which places are safe"
    )]
    KernelTable(&'static str),
    #[error("a module's sections may take at most {} bytes", limits::MODULE_SIZE)]
    ModuleTooLarge,
    #[error("it holds {0} modules; an index takes from 1 to {limit}", limit = limits::MODULES)]
    ModuleCount(usize),
    #[error("it is not a vmlinux, so it can have no modules")]
    ModulesWithoutKernel,
    #[error("it is not a module for this kernel: {0}")]
    ForeignModule(String),
    #[error("the function at {0} is too large: {1}")]
    TooWide(probedex_schema::Address, probedex_schema::TooWide),
    #[error("only root may read it; run this as root")]
    NeedsRoot,
    #[error("it is missing, and a running kernel cannot be indexed without it")]
    NoKernelFile,
    #[error("it is larger than the limit of {} bytes", limits::KERNEL_FILE)]
    KernelFileTooLarge,
    #[error(
        "the kernel hides the addresses in it; run this as root, and if `sysctl kernel.kptr_restrict` is 2, set it to 1"
    )]
    HiddenAddresses,
    #[error("its line {0} is not an address, a letter and a name")]
    KallsymsLine(usize),
    #[error("it lacks _stext or _etext, so it is empty or cut short; a container may hide it")]
    KallsymsIncomplete,
    #[error(
        "it is not that of an x86-64 or arm64 kernel, and any other can be indexed only from its vmlinux"
    )]
    RunningArchitecture,
    #[error(transparent)]
    Btf(#[from] BtfFault),
}

impl Problem {
    pub(crate) fn at(self, path: &Path) -> Error {
        Error::Input { path: path.into(), problem: self }
    }
}

/// Names the file in which a failure arose.
pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Problem>> InFile<T> for std::result::Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| error.into().at(path))
    }
}

/// What is wrong with the BTF of a kernel or a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum BtfFault {
    #[error("it is not little-endian BTF of version 1")]
    NotBtf,
    #[error("the BTF is cut short")]
    CutShort,
    #[error("type {id} of the BTF is of the unknown kind {kind}; a later probedex may read it")]
    UnknownKind { id: u32, kind: u8 },
    #[error("type {0} of the BTF refers to a type or a name that does not exist")]
    Dangling(u32),
    #[error("type {0} of the BTF leads to a cycle, or to a chain longer than the limit of {limit}", limit = limits::REFERENCE_CHAIN)]
    Cycle(u32),
    #[error("a name in the BTF is not text, or is longer than the limit of {} bytes", limits::BTF_NAME)]
    Strings,
}

/// What is wrong inside a DWARF unit.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Fault {
    #[error("{0}")]
    Gimli(#[from] gimli::Error),
    #[error("a reference leads to no entry")]
    Dangling,
    #[error("references form a cycle, or a chain longer than the limit of {}", limits::REFERENCE_CHAIN)]
    Cycle,
    #[error("entries nest deeper than the limit of {}", limits::NESTING)]
    TooDeep,
    #[error("the unit, an abbreviation code or the number of its ranges is past the limit")]
    TooLarge,
    #[error("{0}")]
    TooWide(#[from] probedex_schema::TooWide),
}
