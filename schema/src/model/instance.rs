//! The code of a function at one place: a body or an inlined copy.

use smallvec::SmallVec;

use crate::format::contents::PackedContents;
use crate::format::table::{Column, Record, Table};
use crate::{Address, DeclarationId, FileId, InstanceId, Point, Refusal, Rows};

coded_enum! {
    /// What reaching an instance's entry means.
    pub enum Role {
        /// A call of the function.
        Call = 0 => "call",
        /// The second half of a call that the compiler split, such as a `.part.0`.
        Continuation = 1 => "continuation",
        /// A call of a clone that may have been rewritten to return nothing.
        CallWithoutResult = 2 => "call-without-result",
        /// A call that goes on to another instance of the function, which has its statements. A C++ deleting
        /// destructor is one. Since format 2.
        Wrapper = 3 => "wrapper",
    }
}

/// A function's body, an inlined copy of it, or a function symbol that has no DWARF.
#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    /// Its id.
    pub id: InstanceId,
    /// The function.
    pub declaration: DeclarationId,
    /// Its entry address.
    pub address: Address,
    /// The location view of its entry.
    pub view: u32,
    /// The body that holds it, or that it is. A bare symbol has none.
    pub body: Option<InstanceId>,
    /// The inlined copy that calls it, if the body does not call it directly.
    pub parent: Option<InstanceId>,
    /// The file of the call that was inlined.
    pub call_file: Option<FileId>,
    /// The line of that call, or 0.
    pub call_line: u32,
    /// What its entry means.
    pub role: Role,
    /// Why its entry cannot be probed.
    pub refusal: Option<Refusal>,
    pub(crate) contents: PackedContents,
}

impl Instance {
    /// A bare call at `address`, with no contents.
    pub fn new(id: InstanceId, declaration: DeclarationId, address: Address) -> Self {
        Self {
            id,
            declaration,
            address,
            view: 0,
            body: None,
            parent: None,
            call_file: None,
            call_line: 0,
            role: Role::Call,
            refusal: None,
            contents: PackedContents::default(),
        }
    }

    /// The point of its entry.
    pub fn entry(&self) -> Point {
        Point { address: self.address, view: self.view }
    }

    /// Whether it is an inlined copy.
    pub fn is_inlined(&self) -> bool {
        self.body.is_some_and(|body| body != self.id)
    }

    /// Reads from each part of it, which brings it into the processor's cache.
    #[inline]
    pub fn touch(&self) -> u32 {
        self.call_line ^ self.contents.lists.first().map_or(0, |&byte| byte.into())
    }

    /// The instance that an inlined copy is inlined in.
    pub fn caller(&self) -> Option<InstanceId> {
        self.parent.or(self.body).filter(|&caller| caller != self.id)
    }
}

/// In the `entry` column, the role lies above the refusal (its code plus 1), and the view above that.
pub(crate) const ROLE_SHIFT: u32 = 5;
pub(crate) const VIEW_SHIFT: u32 = 7;
const _: () =
    assert!(Refusal::ALL.len() < 1 << ROLE_SHIFT && Role::ALL.len() <= 1 << (VIEW_SHIFT - ROLE_SHIFT));

/// This is the largest table, and every column costs time and room, so small fields share one.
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
        self.id.store(rows);
        self.declaration.store(rows);
        self.address.store(rows);
        self.body.store(rows);
        self.parent.store(rows);
        self.call_file.store(rows);
        self.call_line.store(rows);
        let refusal = self.refusal.map_or(0, |refusal| refusal as u64 + 1);
        (u64::from(self.view) << VIEW_SHIFT | (self.role as u64) << ROLE_SHIFT | refusal).store(rows);
        self.contents.shape.store(rows);
        rows.push_blob(&self.contents.lists);
    }

    fn decode(row: &rusqlite::Row<'_>) -> Option<Self> {
        let column = |number: usize| row.get_ref(number).ok();
        let entry = u64::get(column(7)?)?;
        let refusal = (entry % (1 << ROLE_SHIFT)).checked_sub(1);
        Some(Self {
            id: Column::get(column(0)?)?,
            declaration: Column::get(column(1)?)?,
            address: Column::get(column(2)?)?,
            body: Column::get(column(3)?)?,
            parent: Column::get(column(4)?)?,
            call_file: Column::get(column(5)?)?,
            call_line: Column::get(column(6)?)?,
            view: (entry >> VIEW_SHIFT) as u32,
            role: Role::from_code((entry % (1 << VIEW_SHIFT)) >> ROLE_SHIFT)?,
            refusal: refusal.map_or(Some(None), |code| Refusal::from_code(code).map(Some))?,
            contents: PackedContents {
                shape: Column::get(column(8)?)?,
                lists: SmallVec::from_slice(column(9)?.as_blob().ok()?),
            },
        })
    }
}
