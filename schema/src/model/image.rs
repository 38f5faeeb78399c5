//! What was indexed: the image, its objects, their units and source files.

use crate::{Address, AddressRange, Arch, Features, FileId, FileOffset, ObjectId, UnitId};

coded_enum! {
    /// What kind of file was indexed.
    pub enum ImageKind {
        /// A vmlinux, with or without modules.
        Kernel = 0 => "kernel",
        /// One module, without its kernel.
        Module = 1 => "module",
        /// A program or a library.
        Program = 2 => "program",
    }
}

/// The facts that hold for a whole index.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// What was indexed.
    pub kind: ImageKind,
    /// Its architecture.
    pub arch: Arch,
    /// The kernel release, as `uname -r` prints it.
    pub release: Option<String>,
    /// The probe syntax that the kernel takes.
    pub features: Features,
    /// The address of a kernel's `_stext`.
    pub text_start: Option<Address>,
    /// The path by which uprobes name a program.
    pub path: Option<String>,
    /// Whether the code always runs at its link-time addresses.
    pub fixed_addresses: bool,
    /// For a program without a build ID, a hash of its code in hex, which tells it from other builds.
    pub code_hash: Option<String>,
    /// For a kernel that was read as it ran, its `/proc/version`, which says who built it. Since format 2.
    pub banner: Option<String>,
}

/// A run of addresses that is loaded as one: a program's segment, a module's section, or a
/// kernel's init memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its addresses in memory.
    pub range: AddressRange,
    /// Where its bytes are in the file.
    pub offset: FileOffset,
    /// How many of them the file holds.
    pub file_size: u64,
    /// Whether the kernel frees it after start-up.
    pub init: bool,
}

impl Segment {
    /// The place in the file of the byte at `address`.
    pub fn file_offset(&self, address: Address) -> Option<FileOffset> {
        let delta = address.0.checked_sub(self.range.start.0).filter(|&delta| delta < self.file_size)?;
        self.offset.0.checked_add(delta).map(FileOffset)
    }

    /// The address of the byte at `offset` in the file.
    pub fn address(&self, offset: FileOffset) -> Option<Address> {
        let delta = offset.0.checked_sub(self.offset.0).filter(|&delta| delta < self.file_size)?;
        Some(self.range.start.plus(delta))
    }
}

/// A vmlinux, a module or a program of an index.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Its id.
    pub id: ObjectId,
    /// `vmlinux`, a module's name as loaded, or a program's file name.
    pub name: String,
    /// Its GNU build ID, in hex.
    pub build_id: Option<String>,
    /// Its lowest address.
    pub start: Address,
    /// The address after its highest.
    pub end: Address,
    /// Its units have ids from this one on.
    pub first_unit: UnitId,
    /// How many ids they take.
    pub unit_ids: u32,
    /// Whether it had DWARF, which gives lines, local variables and inlined functions.
    pub has_dwarf: bool,
    /// For a part of a kernel that was read as it ran, whether it had BTF, which gives types and parameters.
    /// An object that was read from a file has `None`. Since format 2.
    pub has_btf: Option<bool>,
    /// Why it could not be read, in which case the index holds nothing else of it.
    pub error: Option<String>,
    /// Its segments.
    pub segments: Vec<Segment>,
}

impl Object {
    /// Whether it was read from a running kernel and not from a file. Then the index knows no instruction but
    /// the first of each function.
    pub fn is_from_running_kernel(&self) -> bool {
        self.has_btf.is_some()
    }

    /// The ids of its units.
    pub fn units(&self) -> std::ops::Range<UnitId> {
        self.first_unit..UnitId(self.first_unit.0.saturating_add(self.unit_ids))
    }
}

coded_enum! {
    /// How a unit was compiled, which decides what its line rows and stack slots mean.
    pub enum Codegen {
        /// Optimised, with a statement row wherever the line changes.
        Optimized = 0 => "optimized",
        /// Optimised by GCC, with a statement row only where a statement begins.
        StatementMarkers = 1 => "statement-markers",
        /// Not optimised: variables live in stack slots, which the prologue fills.
        Unoptimized = 2 => "unoptimized",
    }
}

/// A compile unit. [`Unit`](crate::Unit) is the form that an index gives.
#[derive(Clone, Debug, PartialEq)]
pub struct UnitWith<G> {
    /// Its id.
    pub id: UnitId,
    /// The object that holds it.
    pub object: ObjectId,
    /// How it was compiled.
    pub codegen: Codegen,
    /// The globals and statics that it defines or declares, in order.
    pub globals: G,
    /// `Some(true)` if it describes functions and lines, but no local variables or types. Since format 2.
    pub lacks_variables: Option<bool>,
}

/// A source file.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// Its id.
    pub id: FileId,
    /// Its path, relative to `directory` where it lies in there.
    pub path: String,
    /// The last component of the path.
    pub name: String,
    /// The folder that the compiler ran in, if `path` is relative.
    pub directory: Option<String>,
    /// The MD5 of its text, if the compiler recorded that. Since format 2.
    pub md5: Option<Vec<u8>>,
}

impl File {
    /// The path as it was on the machine that compiled the file.
    pub fn full_path(&self) -> std::path::PathBuf {
        std::path::Path::new(self.directory.as_deref().unwrap_or_default()).join(&self.path)
    }
}
