//! Two tables that only repeat what the instances say, so that the views can find things quickly.

use crate::{Address, DeclarationId, InstanceId, Refusal, Role};

/// What the views need to know of an out-of-line [`Instance`](crate::Instance) that has DWARF.
#[derive(Clone, Debug, PartialEq)]
pub struct Body {
    /// The instance.
    pub id: InstanceId,
    /// The function.
    pub declaration: DeclarationId,
    /// Its entry address.
    pub address: Address,
    /// What its entry means.
    pub role: Role,
    /// Why its entry cannot be probed.
    pub refusal: Option<Refusal>,
    /// Its symbol, where that is not the function's name.
    pub symbol: Option<String>,
    /// Its bytes of code.
    pub size: u64,
    /// The most bytes of stack that it uses itself, if that is known and constant. Since format 2.
    pub frame_size: Option<u64>,
}

table!(Body in "_bodies", key 1, indexed [address, declaration] {
    id, declaration, address, role, refusal, symbol, size, frame_size,
});

/// A run of addresses that holds entries of a body and of the copies inlined in it. `_instances` has no index
/// by body, so the views find a body's copies through these runs and the index by address.
#[derive(Clone, Debug, PartialEq)]
pub struct BodyPart {
    /// The body.
    pub body: InstanceId,
    /// The lowest entry.
    pub first_entry: Address,
    /// The bytes from there to the highest.
    pub span: u64,
    /// The body's function.
    pub declaration: DeclarationId,
}

table!(BodyPart in "_body_parts", key 2 {
    body, first_entry, span, declaration,
});

impl BodyPart {
    /// The most bytes between two entries of a part. Other functions can lie there, as they do between
    /// the hot and the cold code of one.
    const GAP: u64 = 2048;

    /// The parts of `body`, given the addresses at which it and its inlined copies are entered.
    pub fn of<'a>(body: &Body, entries: &'a mut [Address]) -> impl Iterator<Item = Self> + use<'a> {
        let (body, declaration) = (body.id, body.declaration);
        entries.sort_unstable();
        entries.chunk_by(|a, b| b.0 - a.0 <= Self::GAP).map(move |run| Self {
            body,
            first_entry: run[0],
            span: run[run.len() - 1].0 - run[0].0,
            declaration,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_of_more_than_2048_bytes_starts_a_new_part() {
        let body = Body {
            id: InstanceId(1),
            declaration: DeclarationId(2),
            address: Address(100),
            role: Role::Call,
            refusal: None,
            symbol: None,
            size: 0,
            frame_size: None,
        };
        let mut entries = [4197, 100, 2148, 100].map(Address);
        let parts: Vec<_> =
            BodyPart::of(&body, &mut entries).map(|part| (part.first_entry.0, part.span)).collect();
        assert_eq!(parts, [(100, 2048), (4197, 0)]);
    }
}
