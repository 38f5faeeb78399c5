//! The code of a function at one place: a body or an inlined copy.

use crate::{Address, DeclarationId, FileId, InstanceId, Point, Refusal};

coded_enum! {
    /// What reaching an instance's entry means.
    pub enum Role {
        /// A call of the function.
        Call = 0 => "call",
        /// The rest of a call that began elsewhere. GCC can split `foo`, inline its first half, and have that
        /// call `foo.part.0`.
        Continuation = 1 => "continuation",
        /// A call of a clone, such as `foo.isra.0`, that may have been rewritten to return nothing.
        CallWithoutResult = 2 => "call-without-result",
        /// A call that goes on to another instance of the function, which has its statements. A C++ deleting
        /// destructor is one. Since format 2.
        Wrapper = 3 => "wrapper",
    }
}

/// A function's body, an inlined copy of it, or a function symbol that has no DWARF.
/// [`Instance`](crate::Instance) is the form that an index gives.
#[derive(Clone, Debug, PartialEq)]
pub struct InstanceWith<C> {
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
    /// Its [`Contents`](crate::Contents): its code, its blocks, and where its variables are.
    pub contents: C,
}

impl<C> InstanceWith<C> {
    /// The point of its entry.
    pub fn entry(&self) -> Point {
        Point { address: self.address, view: self.view }
    }

    /// Whether it is an inlined copy.
    pub fn is_inlined(&self) -> bool {
        self.body.is_some_and(|body| body != self.id)
    }

    /// The instance that an inlined copy is inlined in.
    pub fn caller(&self) -> Option<InstanceId> {
        self.parent.or(self.body).filter(|&caller| caller != self.id)
    }
}
