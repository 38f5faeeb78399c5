//! What the readers of all objects share.

use super::progress::Progress;
use crate::draft::{PerThread, Pool};
use crate::input::locate::Locator;
use crate::sources::dwarf;

pub(super) struct Context<'a> {
    pub(super) locator: Locator<'a>,
    pub(super) progress: Progress<'a>,
    pub(super) pools: PerThread<Pool>,
    pub(super) dwarf_scratch: PerThread<dwarf::Scratch>,
}
