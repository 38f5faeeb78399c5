//! Indexing the running kernel from its BTF and kallsyms, for a machine that has no DWARF for it.

use std::path::Path;

use anyhow::Result;
use probedex_indexer::{Options, RunningKernel};
use probedex_live::running;
use probedex_query::Index;

use crate::args::Root;
use crate::cache;
use crate::indexing::Input;
use crate::output::terminal;

/// The kernel that runs on the machine that `root` is of. A copy of its files has one only if it has `/proc`.
pub fn kernel(root: &Root) -> Option<RunningKernel> {
    match root {
        Root::Symfs(folder) => Some(running::kernel_in(folder)).filter(|kernel| kernel.kallsyms().exists()),
        Root::Host | Root::Namespace(_) => Some(running::kernel_in(Path::new("/"))),
    }
}

/// The index of `kernel`, from the cache or made now. It tells the user what the answers will rest on.
pub fn index(kernel: &RunningKernel, options: &Options) -> Result<Index> {
    let index = cache::index_of(Input::Running(kernel), options)?;
    terminal::say(if index.object(Default::default())?.has_btf == Some(true) {
        "no DWARF found for the running kernel; using its BTF and kallsyms, which have no lines, locals or inlined calls"
    } else {
        "no DWARF or BTF found for the running kernel; using its kallsyms, which gives entries and returns only"
    });
    Ok(index)
}
