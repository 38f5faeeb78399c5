//! Where a closure's captured variables are as it is entered.
//!
//! The caller passes the closure in a register. Since Go 1.23 the DWARF gives each capture's offset in it, but a
//! location only once the function has loaded the capture.

use probedex_schema::{Address, Arch, Base, Chain, Location, Register};

use crate::code::arch::offsets;

/// A captured variable, as the DWARF has it.
pub(crate) struct Capture {
    pub(crate) offset: i64,
    /// Whether it is called `&x`, and is a pointer to the variable `x`.
    pub(crate) is_pointer: bool,
    /// Where its first location starts, unless it has one stack slot throughout.
    pub(crate) first_located: Option<Address>,
}

/// `%rdx` or `x26`.
fn closure_register(arch: Arch) -> Option<Register> {
    match arch {
        Arch::X86_64 => Some(Register(1)),
        Arch::Arm64 => Some(Register(26)),
        _ => None,
    }
}

/// The location of `capture` at the entry of its function, whose `code` lies at `entry`.
///
/// `&x` stands for two things. The closure has the address of a variable that is assigned to, but the very value
/// of a struct or an array that is not, if that is at most 128 bytes. Only the instruction that sets `&x` tells:
///
/// ```text
/// mov 0x8(%rdx),%rcx     &count, at offset 8
/// lea 0x10(%rdx),%rax    &table, at offset 16
/// ```
pub(crate) fn location_at_entry(
    arch: Arch,
    capture: &Capture,
    code: &[u8],
    entry: Address,
) -> Option<Location> {
    let closure = closure_register(arch)?;
    let place = Chain::new(Base::Register(closure), capture.offset);
    if !capture.is_pointer {
        return Some(Location::Memory(place));
    }
    let mut uses =
        offsets::uses(arch, code, entry).into_iter().filter(|found| found.offset == capture.offset);
    let setter = match capture.first_located {
        // The location can start late, as it does after the second half of arm64's `ldp`.
        Some(at) => {
            uses.rfind(|found| found.end <= at).filter(|found| found.end == at || found.base == closure)
        }
        None => uses.find(|found| found.base == closure),
    }?;
    Some(if setter.is_load { Location::Memory(place) } else { Location::Value(place) })
}
