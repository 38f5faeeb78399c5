//! Finding a member of one struct or union without going through all the others.

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use probedex_schema::Member;

/// The direct members of a struct or a union, with their positions by name.
pub(crate) struct MemberTable {
    members: Arc<[Member]>,
    named: HashMap<CompactString, usize>,
    unnamed: Vec<usize>,
}

impl MemberTable {
    pub(super) fn new(members: Arc<[Member]>) -> Self {
        let (mut named, mut unnamed) = (HashMap::default(), Vec::new());
        for (position, member) in members.iter().enumerate() {
            match &member.name {
                Some(name) => _ = named.entry(name.into()).or_insert(position),
                None => unnamed.push(position),
            }
        }
        Self { members, named, unnamed }
    }

    /// The first member that is called `name`. Go's `_` can occur several times.
    pub(crate) fn named(&self, name: &str) -> Option<&Member> {
        self.named.get(name).map(|&position| &self.members[position])
    }

    /// The base classes and the anonymous structs and unions, in order.
    pub(crate) fn unnamed(&self) -> impl Iterator<Item = &Member> {
        self.unnamed.iter().map(|&position| &self.members[position])
    }
}
