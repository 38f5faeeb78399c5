//! Finding a member of one struct or union without going through all the others.

use compact_str::CompactString;
use foldhash::HashMap;
use probedex_schema::Member;

/// The direct members of a struct or a union.
#[derive(Default)]
pub(crate) struct MemberTable {
    named: HashMap<CompactString, Member>,
    unnamed: Vec<Member>,
}

impl MemberTable {
    pub(super) fn new(members: &[Member]) -> Self {
        let mut table = Self::default();
        for member in members {
            match &member.name {
                Some(name) => _ = table.named.entry(name.into()).or_insert_with(|| member.clone()),
                None => table.unnamed.push(member.clone()),
            }
        }
        table
    }

    /// The first member that is called `name`. Go's `_` can occur several times.
    pub(crate) fn named(&self, name: &str) -> Option<&Member> {
        self.named.get(name)
    }

    /// The base classes and the anonymous structs and unions, in order.
    pub(crate) fn unnamed(&self) -> &[Member] {
        &self.unnamed
    }
}
