//! Where a function's parameters are just before the instruction that calls it.
//!
//! They are where its own debuginfo has them at its entry. That holds for a clone and for a struct that is
//! passed by value, of which a calling convention would tell nothing. Only the stack pointer can differ.

use probedex_schema::{Arch, Base, Chain, Expr, Location, Opaque, Register};

use super::context::SiteContext;

/// What `location`, which holds at the entry of the site's function, comes to at the site.
pub(super) fn before_call(context: &SiteContext<'_>, location: Location) -> Location {
    let Some(call) = context.site.call else { return location };
    let (target, arch) = (context.target, context.target.arch());
    // An x86 call pushes the return address. The others put it in a register, and a jump has none.
    let pushes = matches!(target.index.image().arch, Arch::X86_64 | Arch::I386) && !call.is_tail;
    Call {
        stack_pointer: arch.stack_pointer,
        pushed: if pushes { arch.word_size.into() } else { 0 },
        is_to_other_object: !target.extent().contains(context.site.point.address),
    }
    .undo(location)
}

struct Call {
    stack_pointer: Register,
    /// The bytes that it puts on the stack.
    pushed: i64,
    /// The addresses in the callee's locations are then not the target's.
    is_to_other_object: bool,
}

impl Call {
    fn undo(&self, location: Location) -> Location {
        const LOST: Location = Location::Opaque(Opaque::UnknownFrame);
        match location {
            Location::Value(chain) => {
                self.undo_in_chain(chain).map_or_else(Location::Opaque, Location::Value)
            }
            Location::Memory(chain) => {
                self.undo_in_chain(chain).map_or_else(Location::Opaque, Location::Memory)
            }
            Location::Pieces(mut pieces) => {
                for piece in &mut pieces {
                    piece.location = self.undo(std::mem::replace(&mut piece.location, LOST));
                }
                Location::Pieces(pieces)
            }
            Location::ImplicitPointer(mut pointee) => {
                let inner = &mut std::sync::Arc::make_mut(&mut pointee).location;
                *inner = self.undo(std::mem::replace(inner, LOST));
                Location::ImplicitPointer(pointee)
            }
            Location::ComputedValue(expr) | Location::ComputedMemory(expr)
                if expr.any(&|node| self.changes(node)) =>
            {
                LOST
            }
            other => other,
        }
    }

    fn undo_in_chain(&self, chain: Chain) -> Result<Chain, Opaque> {
        match chain.base {
            Base::Image if self.is_to_other_object => Err(Opaque::External),
            Base::Register(register) | Base::EntryRegister(register) if register == self.stack_pointer => {
                let offset = chain.offset.checked_sub(self.pushed).filter(|&offset| offset >= 0);
                Ok(Chain {
                    base: Base::Register(register),
                    offset: offset.ok_or(Opaque::UnknownFrame)?,
                    ..chain
                })
            }
            Base::EntryRegister(register) => Ok(Chain { base: Base::Register(register), ..chain }),
            _ => Ok(chain),
        }
    }

    fn changes(&self, node: &Expr) -> bool {
        match *node {
            Expr::Register(register) | Expr::EntryRegister(register) => {
                register == self.stack_pointer && self.pushed > 0
            }
            Expr::Address(..) | Expr::PerCpuAddress(..) => self.is_to_other_object,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_on_the_stack_moves() {
        let (sp, di) = (Register(7), Register(5));
        let slot = |offset| Location::Memory(Chain::new(Base::Register(sp), offset));
        let value = |base| Location::Value(Chain::new(base, 0));
        let cases = [
            (8, slot(16), slot(8)),
            (0, slot(16), slot(16)),
            (8, slot(0), Location::Opaque(Opaque::UnknownFrame)),
            (8, value(Base::Register(di)), value(Base::Register(di))),
            (8, value(Base::EntryRegister(di)), value(Base::Register(di))),
        ];
        for (pushed, at_entry, expected) in cases {
            assert_eq!(
                Call { stack_pointer: sp, pushed, is_to_other_object: false }.undo(at_entry),
                expected
            );
        }
    }
}
