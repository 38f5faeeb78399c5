//! The bytes of an input file: mapped, or decompressed into memory.

use std::io::Read;
use std::ops::Deref;
use std::path::Path;

use memmap2::{Mmap, UncheckedAdvice};

use crate::error::Problem;
use crate::limits;

const ELF_MAGIC: &[u8] = b"\x7fELF";
/// The marks of a kernel's boot image, each with its offset.
const BOOT_IMAGE_MAGICS: [(usize, &[u8]); 4] = [
    (0x202, b"HdrS"),   // x86's bzImage
    (0x38, b"ARM\x64"), // arm64's Image
    (0x38, b"RSC\x05"), // RISC-V's Image
    (4, b"zimg"),       // EFI zboot
];
/// Enough of a file's start to hold any of these marks.
const START_SIZE: u64 = 1024;

pub(crate) enum Bytes {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

#[derive(Clone, Copy)]
pub(crate) enum Compression {
    Gzip,
    Xz,
    Zlib,
    Zstd,
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Owned(bytes) => bytes,
        }
    }
}

impl Bytes {
    /// Opens an ELF file, which may be compressed as a whole, as modules are.
    pub(crate) fn open_elf(path: &Path) -> Result<Self, Problem> {
        let metadata = std::fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(Problem::NotAFile);
        } else if metadata.len() == 0 {
            return Err(Problem::Empty);
        }
        let file = std::fs::File::open(path)?;
        // SAFETY: the map is only read. Another process can still change the file beneath us, which
        // `InputWatch` notices before any index appears, or truncate it, which raises SIGBUS.
        #[allow(unsafe_code)]
        let map = unsafe { Mmap::map(&file)? };
        let Some((compression, unpack_command)) = Compression::of_file(&map) else {
            return expect_elf(&map).map(|()| Self::Mapped(map));
        };
        let mut start = Vec::new();
        compression.read(&map, START_SIZE, &mut start, "it")?;
        if probedex_schema::starts_index(&start) {
            return Err(Problem::CompressedIndex { unpack_command });
        }
        expect_elf(&start)?;
        compression.expand(&map, None, "it").map(Self::Owned)
    }

    /// Lets the mapped pages go. They are read again if they are touched again.
    pub(crate) fn release(&self) {
        let Self::Mapped(map) = self else { return };
        // SAFETY: the map is read-only and backed by the file, so dropping pages changes no byte.
        // A failure only leaves them resident.
        #[allow(unsafe_code)]
        let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
    }
}

fn expect_elf(start: &[u8]) -> Result<(), Problem> {
    let has = |offset: usize, magic: &[u8]| start.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    if has(0, ELF_MAGIC) {
        Ok(())
    } else if BOOT_IMAGE_MAGICS.iter().any(|&(offset, magic)| has(offset, magic)) {
        Err(Problem::BootImage)
    } else if probedex_schema::starts_index(start) {
        Err(Problem::AlreadyAnIndex)
    } else {
        Err(Problem::NotElf)
    }
}

impl Compression {
    /// How a file that begins with `start` is compressed, and the command that unpacks it.
    fn of_file(start: &[u8]) -> Option<(Self, &'static str)> {
        match start {
            [0x1f, 0x8b, ..] => Some((Self::Gzip, "gzip -dk")),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some((Self::Xz, "xz -dk")),
            // pzstd begins with a frame that decoders skip.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Some((Self::Zstd, "zstd -d"))
            }
            _ => None,
        }
    }

    /// Decompresses `input`, which says that it holds `size` bytes if it says so at all.
    pub(crate) fn expand(self, input: &[u8], size: Option<u64>, what: &str) -> Result<Vec<u8>, Problem> {
        let limit = limits::decompressed_size(input.len());
        let too_large = || Problem::Expands { what: what.into(), limit };
        let mut output = Vec::new();
        if let Some(size) = size {
            let fits = size <= limit && output.try_reserve_exact(size as usize).is_ok();
            if !fits {
                return Err(too_large());
            }
        }
        self.read(input, size.unwrap_or(limit + 1), &mut output, what)?;
        if size.is_some_and(|size| size != output.len() as u64) {
            return Err(Problem::Decompress {
                what: what.into(),
                cause: std::io::ErrorKind::UnexpectedEof.into(),
            });
        }
        if output.len() as u64 > limit { Err(too_large()) } else { Ok(output) }
    }

    fn read(self, input: &[u8], most: u64, output: &mut Vec<u8>, what: &str) -> Result<(), Problem> {
        let mut read = || {
            let decoder: Box<dyn Read> = match self {
                Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
                Self::Xz => Box::new(lzma_rust2::XzReader::new(input, true)),
                Self::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(input)),
                Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            };
            decoder.take(most).read_to_end(output)
        };
        read().map(drop).map_err(|cause| Problem::Decompress { what: what.into(), cause })
    }
}
