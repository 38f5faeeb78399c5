//! The table of instances.

use rusqlite::types::ValueRef;

use super::SqlPart;
use super::column::Column;
use super::contents::{self, PackedContents, ranges_in};
use super::fields::BitField;
use super::rows::Rows;
use super::table::{Record, Table};
use crate::{AddressRange, Contents, InstanceWith, Refusal, Role, TooWide};

/// A body, an inlined copy or a bare function symbol, as an index gives it. Its lists are decoded on demand.
pub type Instance = InstanceWith<PackedContents>;

// This is the largest table, and every column costs time and room, so three small fields share `entry`.
/// The refusal's code plus 1, or 0 if there is none.
const REFUSAL: BitField = BitField::lowest(5);
const ROLE: BitField = REFUSAL.then(2);
const VIEW: BitField = ROLE.rest();
const _: () = assert!(Refusal::ALL.len() as u64 <= REFUSAL.largest());
const _: () = assert!(Role::ALL.len() as u64 <= ROLE.largest() + 1);

/// The fields of `entry` in SQL. `i` is an instance.
pub(crate) fn sql_parts() -> Vec<SqlPart> {
    vec![
        ("{refusal code of i}", format!("i.entry % {} - 1", 1 << ROLE.shift)),
        ("{role of i}", format!("(i.entry % {} >> {})", 1 << VIEW.shift, ROLE.shift)),
        ("{view of i}", format!("i.entry >> {}", VIEW.shift)),
    ]
}

#[inline]
fn encode<C>(instance: &InstanceWith<C>, shape: u64, lists: &[u8], rows: &mut Rows) {
    instance.id.store(rows);
    instance.declaration.store(rows);
    instance.address.store(rows);
    instance.body.store(rows);
    instance.parent.store(rows);
    instance.call_file.store(rows);
    instance.call_line.store(rows);
    let refusal = instance.refusal.map_or(0, |refusal| refusal as u64 + 1);
    (VIEW.put(instance.view.into()) | ROLE.put(instance.role as u64) | REFUSAL.put(refusal)).store(rows);
    shape.store(rows);
    rows.push_blob(lists);
}

impl Record for Instance {
    const TABLE: &Table = &Table {
        name: "_instances",
        columns: &[
            ("id", "INT"),
            ("declaration", "INT"),
            ("address", "INT"),
            ("body", "INT"),
            ("parent", "INT"),
            ("call_file", "INT"),
            ("call_line", "INT"),
            ("entry", "INT"),
            ("shape", "INT"),
            ("contents", "BLOB"),
        ],
        key_columns: 1,
        indexed: &["address"],
    };

    fn encode(&self, rows: &mut Rows) {
        encode(self, self.contents.shape, &self.contents.lists, rows);
    }

    fn decode<'r>(cell: impl Fn(usize) -> ValueRef<'r>) -> Option<Self> {
        let entry = u64::get(cell(7))?;
        Some(Self {
            id: Column::get(cell(0))?,
            declaration: Column::get(cell(1))?,
            address: Column::get(cell(2))?,
            body: Column::get(cell(3))?,
            parent: Column::get(cell(4))?,
            call_file: Column::get(cell(5))?,
            call_line: Column::get(cell(6))?,
            view: VIEW.get(entry) as u32,
            role: Role::from_code(ROLE.get(entry))?,
            refusal: match REFUSAL.get(entry) {
                0 => None,
                code => Some(Refusal::from_code(code - 1)?),
            },
            contents: PackedContents { shape: Column::get(cell(8))?, lists: cell(9).as_blob().ok()?.into() },
        })
    }
}

impl Instance {
    /// The [ranges](Self::ranges) of a row, without decoding the rest of it.
    pub(crate) fn ranges_in_row<'r>(
        cell: impl Fn(usize) -> ValueRef<'r>,
    ) -> Option<impl Iterator<Item = AddressRange>> {
        let ValueRef::Blob(lists) = cell(9) else { return None };
        Some(ranges_in(lists, Column::get(cell(8))?, Column::get(cell(2))?))
    }
}

impl Rows {
    /// Appends an instance, and packs its contents straight into the batch.
    #[inline]
    pub fn push_instance(&mut self, instance: &InstanceWith<Contents<'_>>) -> Result<(), TooWide> {
        contents::pack(instance.address, &instance.contents, |shape, lists| {
            encode(instance, shape, lists, self)
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::format::table::round_trip;
    use crate::{Address, DeclarationId, FileId, InstanceId};

    pub(in crate::format) fn instance(address: Address, contents: &Contents<'_>) -> Instance {
        Instance {
            id: InstanceId(1),
            declaration: DeclarationId(2),
            address,
            view: 0,
            body: Some(InstanceId(3)),
            parent: None,
            call_file: Some(FileId(4)),
            call_line: 5,
            role: Role::Call,
            refusal: None,
            contents: PackedContents::new(address, contents).unwrap(),
        }
    }

    /// The expected numbers follow `docs/format.md`: 5 bits of refusal, 2 of role, and then the view.
    #[test]
    fn the_entry_column_holds_refusal_role_and_view() {
        let cases = [
            (0, Role::Call, None, 0),
            (0, Role::Call, Some(Refusal::OutsideText), 1),
            (1, Role::Continuation, Some(Refusal::JumpLabel), 128 + 32 + 8),
            (u32::MAX, Role::Wrapper, None, i64::from(u32::MAX) * 128 + 96),
        ];
        for (view, role, refusal, entry) in cases {
            let instance = Instance { view, role, refusal, ..instance(Address(64), &Contents::default()) };
            assert_eq!(Rows::of::<Instance>([&instance]).value(0, 7), ValueRef::Integer(entry));
            assert_eq!(round_trip(&instance), Some(instance));
        }
    }
}
