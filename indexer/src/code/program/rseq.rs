//! A program's restartable sequences, which take no uprobe.
//!
//! The kernel restarts such a sequence if it preempts the thread in it. A probed instruction runs as a
//! copy at another address, where the kernel does not see that, and per-CPU data is then corrupted.

use gimli::Endianity;
use object::Object;
use probedex_schema::{Address, AddressRange, Ban, Refusal};

use crate::error::Result;
use crate::input::elf::Elf;

/// The section in which librseq, tcmalloc and others list their sequences, for debuggers to avoid.
const SECTION: &str = "__rseq_cs";
/// The size of a `struct rseq_cs`, and the offsets of its `start_ip` and `post_commit_offset`.
const ENTRY_SIZE: usize = 32;
const START: usize = 8;
const LENGTH: usize = 16;

/// In address order.
pub(crate) fn bans(elf: &Elf) -> Result<Vec<Ban>> {
    let Some(section) = elf.section(SECTION) else { return Ok(Vec::new()) };
    let range =
        |entry: &[u8; ENTRY_SIZE]| [START, LENGTH].map(|field| elf.endian().read_u64(&entry[field..]));
    let mut sequences: Vec<[u64; 2]> = elf.data(section)?.as_chunks().0.iter().map(range).collect();
    // In a position-independent file, lld leaves each start for the loader to fill in.
    for (address, relocation) in elf.file()?.dynamic_relocations().into_iter().flatten() {
        let offset = address.wrapping_sub(section.address) as usize;
        if offset % ENTRY_SIZE == START
            && let Some([start @ 0, _]) = sequences.get_mut(offset / ENTRY_SIZE)
        {
            *start = relocation.addend() as u64;
        }
    }
    sequences.sort_unstable();
    let ban = |[start, length]: [u64; 2]| Ban {
        range: AddressRange::sized(Address(start), length),
        refusal: Refusal::RestartableSequence,
    };
    Ok(sequences.into_iter().map(ban).collect())
}
