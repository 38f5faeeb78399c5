//! A constructor or destructor that has another of its variants inlined in it.

use probedex_schema::{Address, Role};

use super::Walk;
use crate::input::{mangling, text};
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::Entry;

/// GCC names every inlined copy like this variant, whichever it really is.
const UNIFIED: u8 = 4;

impl<'u> Walk<'u> {
    /// Gives the instance at `caller` its role, if `copy`, which starts at `start`, shows it to be a wrapper.
    pub(super) fn mark_if_wrapper(&mut self, caller: u32, copy: Entry<'u>, start: Address) -> Result<()> {
        let mut enclosing = std::iter::successors(copy.parent(), |entry| entry.parent());
        let Some(outer) = enclosing.find(|entry| entry.tag() != gimli::DW_TAG_lexical_block) else {
            return Ok(());
        };
        let instance = &self.draft.instances[caller as usize];
        if instance.role != Role::Continuation && self.wraps(outer, copy, instance.address == start)? {
            self.draft.instances[caller as usize].role = Role::Wrapper;
        }
        Ok(())
    }

    /// Whether `outer` leaves its function's statements to `inner`, which is inlined in it and declared
    /// on the same line. The other way for that to happen is recursion, as in `~Node() { delete next; }`.
    ///
    /// Where the names do not tell, `start_together` does: a recursive call comes after some test.
    fn wraps(&self, outer: Entry<'u>, inner: Entry<'u>, start_together: bool) -> Result<bool> {
        let symbol = |entry| Result::Ok(self.inherited_string(entry, At::LinkageName)?.map(text));
        let is_destructor =
            self.inherited_string(inner, At::Name)?.is_some_and(|name| name.starts_with(b"~"));
        Ok(match (symbol(outer)?, symbol(inner)?) {
            (Some(outer), Some(inner)) if outer != inner => match mangling::variants(&outer, &inner) {
                Some((_, UNIFIED)) => start_together,
                Some((outer, inner)) => outer < inner,
                None => false,
            },
            // GCC gives the methods of a class in an anonymous namespace no linkage names at all.
            _ => {
                is_destructor
                    && start_together
                    && outer.origin(self.units)?.id() == inner.origin(self.units)?.id()
            }
        })
    }
}
