//! The members that a user may have meant by one that a struct lacks.

use probedex_schema::{TypeId, TypeKind, UnitId};

use super::{Here, answer};
use crate::error::Result;
use crate::reason::{closest, distance};

/// The most structs that are searched. `task_struct` holds about a hundred.
const RECORDS: usize = 256;

impl Here<'_> {
    /// The paths from `record` to the members whose names are closest to `wanted`. The structs inside it
    /// are searched too, since macros hide them: the kernel's `sk_state` is `__sk_common.skc_state`.
    pub(crate) fn members_near(&self, record: TypeId, unit: UnitId, wanted: &str) -> Result<Vec<String>> {
        let mut records = vec![(self.target.type_(record)?, String::new(), 0)];
        let mut close = Vec::new();
        for next in 0..RECORDS {
            let Some((record, path, depth)) = records.get(next).cloned() else { break };
            for member in answer(self.all_members(&record, unit))?.unwrap_or_default().iter() {
                let Some(name) = &member.name else { continue };
                if let Some(distance) = distance(wanted, name) {
                    close.push(((distance, depth), format!("{path}{name}")));
                }
                if let Ok(Some(inner)) = answer(self.bare_type(member.type_id, unit))?
                    && matches!(inner.kind, TypeKind::Struct | TypeKind::Union)
                    && records.len() < RECORDS
                {
                    records.push((inner, format!("{path}{name}."), depth + 1));
                }
            }
        }
        let best = close.iter().map(|(rank, _)| *rank).min();
        close.retain(|(rank, _)| Some(*rank) == best);
        Ok(closest(close))
    }
}
