//! What a piece of code does with the stack, beyond what any function does.

use probedex_schema::{Address, AddressRange, Arch};

use super::exits::Encoded;
use super::{Program, arm64, x86};

#[derive(Clone, Copy, Default)]
pub(super) struct StackUses {
    /// Its call-frame information says that it has no caller, somewhere.
    pub(super) lacks_caller: bool,
    /// Its first instruction runs on the stack as a call leaves it.
    pub(super) starts_like_a_call: bool,
    /// Nothing says where its return address is at some instruction, so a use of it could be missed.
    pub(super) is_undescribed: bool,
    pub(super) reads_return_address: bool,
    /// It follows frame pointers, which lead to the return addresses of its callers.
    pub(super) walks_frames: bool,
    pub(super) switches_stacks: bool,
    /// It calls one of the functions that were asked about.
    pub(super) calls_watched: bool,
}

impl Program<'_> {
    pub(super) fn stack_uses(&self, range: AddressRange, watched: &[Address]) -> StackUses {
        let (arch, rows) = (self.space.arch, self.frames.rows(range));
        let code = Encoded { address: range.start, bytes: self.memory.bytes(range).unwrap_or_default() };
        let uses = match arch {
            Arch::X86_64 | Arch::I386 => x86::stack_uses(arch, code, &rows, watched),
            Arch::Arm64 => arm64::stack_uses(code, &rows, watched),
            _ => StackUses { is_undescribed: true, ..StackUses::default() },
        };
        let first = super::call_frames::row_at(&rows, range.start);
        StackUses {
            lacks_caller: rows.iter().any(|row| !row.has_caller),
            starts_like_a_call: first.is_some_and(|row| row.is_frameless(arch)),
            ..uses
        }
    }
}
