//! The bounds on input. Each is far above what real binaries need.

/// How deep DIEs may nest.
pub const NESTING: usize = 4096;
/// How many steps a type may take to describe, or a DIE to reach its origin.
pub const REFERENCE_CHAIN: usize = 512;
/// The largest abbreviation code.
pub const ABBREVIATION_CODE: u64 = 1 << 20;
/// The bytes of one DWARF unit.
pub const UNIT_SIZE: usize = u32::MAX as usize;
/// The bytes that a module's sections take in memory.
pub const MODULE_SIZE: u64 = 1 << 29;
/// The modules in one index.
pub const MODULES: usize = 16_000;
/// The bytes of one of the files in which a running kernel describes itself.
pub const KERNEL_FILE: u64 = 1 << 28;
/// The bytes of a name in BTF. The kernel itself takes 512.
pub const BTF_NAME: usize = 1024;
/// The address ranges and locations that a unit may unfold to, for each byte of the DWARF.
pub const RANGES_PER_BYTE: usize = 4;

/// The most that `compressed` bytes may expand to: 64 MiB, or 256 times their size up to 16 GiB.
pub fn decompressed_size(compressed: usize) -> u64 {
    (compressed as u64).saturating_mul(256).clamp(64 << 20, 16 << 30)
}
