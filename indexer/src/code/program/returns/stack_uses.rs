//! Searching a piece of code for uses of the stack that a return probe would break.

use probedex_schema::{Address, AddressRange, Arch};

use super::call_frames::{is_frameless, row_at};
use super::findings::{Encoded, StackUses};
use super::{Program, arm64, x86};

impl Program<'_> {
    pub(super) fn stack_uses(&self, range: AddressRange, watched: &[Address]) -> StackUses {
        let (arch, rows) = (self.space.arch, self.frames.rows(range));
        let code = Encoded { address: range.start, bytes: self.memory.bytes(range).unwrap_or_default() };
        let uses = match arch {
            Arch::X86_64 | Arch::I386 => x86::stack_uses(arch, code, &rows, watched),
            Arch::Arm64 => arm64::stack_uses(code, &rows, watched),
            _ => StackUses { is_undescribed: true, ..StackUses::default() },
        };
        let first = row_at(&rows, range.start);
        StackUses {
            lacks_caller: rows.iter().any(|row| !row.has_caller),
            starts_like_a_call: first.is_some_and(|row| is_frameless(row, arch)),
            ..uses
        }
    }
}
