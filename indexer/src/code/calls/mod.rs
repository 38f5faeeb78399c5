//! The calls that an object's instructions make, and the functions whose address it takes.
//!
//! | Module | Job |
//! |---|---|
//! | `links` | Says where a call really leads: through a relocation, a stub of the linker's, or a thunk |
//! | `module_links`, `program_links` | Read those links from a module and from a program |
//! | `pointers` | Finds the addresses of functions in data, and the functions that are exported |
//! | `scan` | Picks the calls out of one stretch while it is decoded |
//! | `frames` | Follows a function's stack pointer. That gives the size of its frame, and its indirect tail calls |

pub(crate) mod frames;
pub(crate) mod links;
mod module_links;
mod pointers;
mod program_links;
pub(crate) mod scan;

use probedex_schema::ImageKind;

use self::links::Links;
use crate::error::Result;
use crate::input::dynamic::Slot;
use crate::input::elf::Elf;
use crate::input::memory::Memory;
use crate::input::space::Space;
use crate::input::symbols::Symbols;

/// What the tables of `elf` say of its calls. `code` has its instructions, and `slots` are a program's.
pub(crate) fn read_links(
    kind: ImageKind,
    elf: &Elf,
    space: &Space,
    symbols: &Symbols,
    code: &Memory<'_>,
    slots: &[Slot],
) -> Result<Links> {
    let mut links = Links::with_thunks(symbols);
    match kind {
        ImageKind::Module => module_links::add(&mut links, elf, space)?,
        ImageKind::Program => program_links::add(&mut links, elf, space, symbols, code, slots)?,
        ImageKind::Kernel => {}
    }
    if kind != ImageKind::Module {
        links.taken = pointers::in_data(elf, space, symbols)?;
    }
    links.exported = pointers::exported(elf, space, symbols)?;
    Ok(links)
}
