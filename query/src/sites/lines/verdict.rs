//! What the instructions show of one line.

use probedex_schema::Address;

/// What is known of a line in one copy of its function.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Verdict {
    /// For each site, where the line's instructions start in its block. Each runs as often as the first.
    pub(super) sites: Vec<Vec<Address>>,
    /// Where a probe might fire without the line running, or twice for one run.
    pub(super) doubtful: Vec<Address>,
    /// Where the line may run unseen.
    pub(super) unseen: Option<Address>,
}
