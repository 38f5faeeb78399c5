//! Units: what one run of the compiler gave to an object.

use std::ops::Range;
use std::sync::Arc;

use probedex_schema::{AddressRange, Block, Codegen, Language, PackedLines, Role, UnitId};

use super::{DraftGlobal, DraftInstance, DraftLocations, InstanceDetails, Key};

/// What a source has found in one object.
#[derive(Default)]
pub(crate) struct DraftUnits {
    pub(crate) units: Vec<DraftUnit>,
    /// Every [`UnitNumber`] in the drafts is below this.
    pub(crate) unit_numbers: u32,
}

/// Tells a unit from the others of its object. The source of the drafts chooses the numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct UnitNumber(pub(crate) u32);

impl UnitNumber {
    /// Its id in the index, where its object's units start at `first`.
    pub(crate) fn id_from(self, first: UnitId) -> UnitId {
        UnitId(first.0 + self.0)
    }
}

/// Everything in one unit that is not shared with others.
#[derive(Default)]
pub(crate) struct DraftUnit {
    pub(crate) number: UnitNumber,
    /// The pool whose location ids it uses.
    pub(crate) pool: usize,
    pub(crate) codegen: Option<Codegen>,
    pub(crate) language: Option<Language>,
    /// Whether it describes functions and lines only.
    pub(crate) lacks_variables: bool,
    pub(crate) aliases: Aliases,
    /// In the order of their instances.
    pub(crate) bodies: Vec<DraftBody>,
    pub(crate) codeless: Vec<CodelessFunction>,
    pub(crate) instances: Vec<DraftInstance>,
    /// In the order of their instances.
    pub(crate) details: Vec<InstanceDetails>,
    pub(crate) ranges: Vec<AddressRange>,
    pub(crate) locations: DraftLocations,
    pub(crate) in_fixed_slots: Vec<u32>,
    pub(crate) blocks: Vec<Block>,
    /// Each with the unit that it belongs to in the source.
    pub(crate) globals: Vec<(UnitNumber, Arc<DraftGlobal>)>,
    /// The named structs, unions and enums that it defines.
    pub(crate) definitions: Vec<Key>,
    /// With the key of each block's file.
    pub(crate) lines: Vec<(Key, PackedLines)>,
}

impl DraftUnit {
    /// The body whose own instance is at `place`.
    pub(crate) fn body_at(&self, place: u32) -> Option<&DraftBody> {
        self.bodies
            .binary_search_by_key(&place, |body| body.instances.start)
            .ok()
            .map(|found| &self.bodies[found])
    }

    pub(crate) fn details_of(&self, place: u32) -> Option<&InstanceDetails> {
        self.details
            .binary_search_by_key(&place, |details| details.instance)
            .ok()
            .map(|found| &self.details[found])
    }
}

/// An out-of-line body of a function.
pub(crate) struct DraftBody {
    /// It, then the copies inlined in it, as places in [`DraftUnit::instances`].
    pub(crate) instances: Range<u32>,
    /// Its mangled name, or else its name.
    pub(crate) linked_as: String,
    /// Its symbol, where that is not the function's name.
    pub(crate) symbol: Option<String>,
    pub(crate) is_mangled: bool,
    pub(crate) frame_size: Option<u64>,
}

/// A function that the source defines and the debuginfo gives no code. It was dropped, or folded into another.
pub(crate) struct CodelessFunction {
    /// The key of its mangled name, or else of its name.
    pub(crate) linked_as: Key,
    pub(crate) declaration: Key,
    pub(crate) home: UnitNumber,
    pub(crate) role: Role,
    /// Whether it was compiled, and the linker discarded its code.
    pub(crate) was_discarded: bool,
}

/// What a second name for one of a unit's functions looks like, if its source asks for one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Aliases {
    /// A symbol without debuginfo, as in C.
    #[default]
    SymbolOnly,
    /// A symbol with debuginfo of its own, as in assembly.
    Described,
    /// The language has no way to ask for one, as in Rust.
    Impossible,
}

/// The part of a unit's list that an instance owns.
pub(crate) fn part<'a, T>(list: &'a [T], range: &Range<u32>) -> &'a [T] {
    &list[range.start as usize..range.end as usize]
}
