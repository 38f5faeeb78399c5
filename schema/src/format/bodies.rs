//! A table that only repeats what the instances say, so that the views can find things quickly.

use crate::{Address, DeclarationId, InstanceId, Refusal, Role};

/// What the views need to know of an out-of-line [`Instance`](crate::Instance) that has DWARF.
#[derive(Clone, Debug, PartialEq)]
pub struct Body {
    /// The instance.
    pub id: InstanceId,
    /// The function.
    pub declaration: DeclarationId,
    /// What its entry means.
    pub role: Role,
    /// Why its entry cannot be probed.
    pub refusal: Option<Refusal>,
    /// Its symbol, where that is not the function's name.
    pub symbol: Option<String>,
    /// Its bytes of code.
    pub size: u64,
    /// The most bytes of stack that it uses itself, if that is known and constant.
    pub frame_size: Option<u64>,
    /// The function's name, if any copy is inlined in it. That spares `inline_instances` a join for each of its rows.
    pub host_name: Option<String>,
}

/// A run of addresses that holds entries of a body and of the copies inlined in it. `_instances` has no index
/// by body, so the views find a body's copies through these runs and the index by address.
///
/// Most bodies have one run, so each row also says all that is known of its body.
#[derive(Clone, Debug, PartialEq)]
pub struct BodyPart {
    body: Body,
    /// Part 0 is the one in which the body itself is entered.
    part: u32,
    /// The lowest entry.
    first_entry: Address,
    /// The bytes from there to the highest.
    span: u64,
    /// The body's entry. Only part 0 has it, so that the index by address has each body once.
    address: Option<Address>,
}

// Format 1 has other columns here, and its runs in `_body_parts`. Only its own views read them.
table!(BodyPart in "_bodies", key 2, indexed [address, host_name] {
    id = body.id,
    part,
    declaration = body.declaration,
    first_entry,
    span,
    address,
    role = body.role,
    refusal = body.refusal,
    symbol = body.symbol,
    size = body.size,
    frame_size = body.frame_size,
    host_name = body.host_name,
} => Self {
    body: Body { id, declaration, role, refusal, symbol, size, frame_size, host_name },
    part, first_entry, span, address,
});

impl BodyPart {
    /// The most bytes between two entries of a part. Other functions can lie there, as they do between
    /// the hot and the cold code of one.
    const GAP: u64 = 2048;

    /// The parts of `body`. It is entered at the first of `entries`, and its inlined copies at the others.
    pub fn of(body: Body, entries: &mut [Address]) -> impl Iterator<Item = Self> {
        let own_entry = entries.first().copied();
        entries.sort_unstable();
        let mut other_parts = 0;
        entries.chunk_by(|a, b| b.0 - a.0 <= Self::GAP).map(move |run| {
            let (first_entry, last_entry) = (run[0], run[run.len() - 1]);
            let address = own_entry.filter(|entry| (first_entry..=last_entry).contains(entry));
            other_parts += u32::from(address.is_none());
            let part = if address.is_some() { 0 } else { other_parts };
            Self { body: body.clone(), part, first_entry, span: last_entry.0 - first_entry.0, address }
        })
    }

    /// The rows are written in the order of this key.
    pub fn key(&self) -> (InstanceId, u32) {
        (self.body.id, self.part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::table::round_trip;

    /// The number, the first entry, the span and the address of each part.
    fn parts(entries: &[u64]) -> Vec<(u32, u64, u64, Option<u64>)> {
        let body = Body {
            id: InstanceId(1),
            declaration: DeclarationId(2),
            role: Role::Call,
            refusal: None,
            symbol: Some("f.isra.0".into()),
            size: 3,
            frame_size: Some(4),
            host_name: Some("f".into()),
        };
        let mut entries: Vec<_> = entries.iter().copied().map(Address).collect();
        BodyPart::of(body, &mut entries)
            .inspect(|part| assert_eq!(round_trip(part).as_ref(), Some(part)))
            .map(|part| (part.part, part.first_entry.0, part.span, part.address.map(|address| address.0)))
            .collect()
    }

    #[test]
    fn a_gap_of_more_than_2048_bytes_starts_a_new_part() {
        assert_eq!(parts(&[100, 4197, 2148, 100]), [(0, 100, 2048, Some(100)), (1, 4197, 0, None)]);
    }

    #[test]
    fn part_0_has_the_entry_even_if_cold_code_lies_below() {
        assert_eq!(
            parts(&[9000, 50_000, 8990, 10]),
            [(1, 10, 0, None), (0, 8990, 10, Some(9000)), (2, 50_000, 0, None)]
        );
    }
}
