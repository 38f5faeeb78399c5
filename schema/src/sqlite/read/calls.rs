//! The questions about the call graph.

use super::Index;
use crate::sqlite::statements::Direction::Up;
use crate::{CallNode, CallNodeId, Result};

impl Index {
    /// Whether it has the call graph. Format 1 does not, and nor does an index that was made without the code.
    pub fn has_calls(&self) -> Result<bool> {
        Ok(self.format_version() >= 2 && self.first::<CallNode>("", Up, [])?.is_some())
    }

    /// A node of the call graph.
    pub fn call_node(&self, id: CallNodeId) -> Result<CallNode> {
        self.by_id(id.0)
    }

    /// The nodes of the call graph that are called `name`, in every object. It needs [`Self::has_calls`].
    pub fn call_nodes_named(&self, name: &str) -> Result<Vec<CallNode>> {
        self.select("WHERE name = ?", [name])
    }

    /// The nodes that call `callee`, and others that lie between those.
    pub fn possible_callers(&self, callee: &CallNode) -> Result<Vec<CallNode>> {
        let Some((first, last)) = callee.first_caller.zip(callee.last_caller) else { return Ok(Vec::new()) };
        self.select("WHERE id >= ? AND id <= ?", [first.0, last.0])
    }
}
