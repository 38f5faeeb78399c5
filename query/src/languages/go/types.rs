//! Strings, slices and interfaces, which Go's DWARF describes as structs.

use probedex_schema::{Type, TypeKind};

use crate::error::Result;
use crate::target::Target;

/// A struct that points to some elements and says how many there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sequence {
    String,
    Slice,
}

impl Sequence {
    /// The names of its members: the pointer, then the length, and then a slice's capacity.
    pub(crate) fn members(self) -> &'static [&'static str] {
        match self {
            Self::String => &["str", "len"],
            Self::Slice => &["array", "len", "cap"],
        }
    }
}

/// Whether `found` is a struct of Go's. Only those are spelled without the word `struct`.
fn is_go_struct(found: &Type) -> bool {
    found.kind == TypeKind::Struct && found.name.as_ref() == Some(&found.spelling)
}

/// Whether `found` is an interface. Its first member then points to its type, and is 0 just if it is nil.
pub(crate) fn is_interface(found: &Type) -> bool {
    is_go_struct(found) && matches!(found.spelling.as_str(), "runtime.iface" | "runtime.eface")
}

/// What kind of sequence `found` is. A type of the user's, as in `type Name string`, has the same members.
pub(crate) fn sequence_of(target: &Target<'_>, found: &Type) -> Result<Option<Sequence>> {
    if !is_go_struct(found) {
        return Ok(None);
    }
    let members = target.members(found.id)?;
    let names = || members.iter().map(|member| member.name.as_deref().unwrap_or_default());
    let Some(kind) = [Sequence::String, Sequence::Slice]
        .into_iter()
        .find(|kind| names().eq(kind.members().iter().copied()))
    else {
        return Ok(None);
    };
    // The runtime has structs of its own with these members, whose pointer has no type.
    let pointer = members[0].type_id.map(|id| target.stripped_type(id)).transpose()?.flatten();
    Ok(pointer.and_then(|pointer| pointer.target).map(|_| kind))
}
