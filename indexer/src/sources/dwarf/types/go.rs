//! The types of Go that lead back to themselves through no struct, which C's cannot.
//!
//! A key is made from the keys of a type's parts, and only a struct is keyed by its name. So these need other ends:
//!
//! ```text
//! type stateFn func(*lexer) stateFn      in text/template/parse
//! type Tree [2]*Tree
//! ```

use probedex_schema::TypeKind;

use super::Types;
use crate::limits;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::entry::Entry;
use crate::sources::dwarf::reader::type_entries::kind_of;

impl<'u> Types<'u> {
    #[inline]
    pub(super) fn is_go(&self) -> bool {
        self.unit.language == Some(gimli::DW_LANG_Go)
    }

    /// Whether `entry` is a pointer of Go's that typedefs, arrays and other pointers lead back to. It gets no target.
    pub(super) fn points_to_itself(&self, entry: Entry<'u>) -> Result<bool> {
        if !self.is_go() || kind_of(entry) != TypeKind::Pointer {
            return Ok(false);
        }
        let mut next = entry;
        for _ in 0..limits::REFERENCE_CHAIN {
            let Some(target) = next.type_(self.units)? else { break };
            if target.id() == entry.id() {
                return Ok(true);
            }
            next = target;
        }
        Ok(false)
    }
}
