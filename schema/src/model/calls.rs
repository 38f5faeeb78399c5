//! The call graph, as the instructions show it.

use crate::{Address, CallNodeId, FileId, ObjectId};

/// A function in the call graph, or a part of one such as `foo.cold`. [`CallNode`](crate::CallNode) is the
/// form that an index gives.
///
/// A node lists the calls that it makes. It does not list its callers, but names a short run of nodes that
/// has them. A function whose callers lie far apart has one more node for each further run, with the same
/// name and address and no calls of its own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallNodeWith<L> {
    /// Its id. The nodes that make calls are numbered in the order of their objects and addresses.
    pub id: CallNodeId,
    /// The object that has its code, if the index has that.
    pub object: Option<ObjectId>,
    /// The name of its function, without namespaces. The callee of an indirect call has none.
    pub name: Option<String>,
    /// Where it starts, if the index has its code.
    pub address: Option<Address>,
    /// Whether any code or data holds its address, so that it can be called through a pointer. That is
    /// `None` where the indexer cannot tell.
    pub address_taken: Option<bool>,
    /// Whether modules, or other programs and libraries, can link to it.
    pub exported: bool,
    /// The first node that calls this one.
    pub first_caller: Option<CallNodeId>,
    /// The last.
    pub last_caller: Option<CallNodeId>,
    /// Its [`Call`]s.
    pub calls: L,
}

/// An instruction that calls a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// Where the instruction starts.
    pub address: Address,
    /// What it calls.
    pub callee: CallNodeId,
    /// How it does so.
    pub kind: CallKind,
    /// Its source file and line, in the innermost function that is inlined there.
    pub line: Option<(FileId, u32)>,
}

/// How an instruction calls a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallKind {
    /// It jumps to the function, which then returns in the caller's place.
    pub is_tail: bool,
    /// It calls only if a condition holds.
    pub is_conditional: bool,
    /// The kernel may replace it with another instruction.
    pub is_patched: bool,
}
