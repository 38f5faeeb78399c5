//! The symbol of a system call, which depends on the architecture.

use super::objects::Objects;
use crate::error::Result;

/// What the symbol starts with, on each architecture that has a wrapper for a system call and on the others.
const PREFIXES: [&str; 6] =
    ["__x64_sys_", "__arm64_sys_", "__s390x_sys_", "__riscv_sys_", "__ia32_sys_", "sys_"];

/// The name that the system call `call` has in this kernel, or would have.
pub(super) fn symbol_of(objects: &Objects<'_>, call: &str) -> Result<Option<String>> {
    for prefix in PREFIXES {
        // Every architecture has `read`.
        if !objects.index.symbols_named(&format!("{prefix}read"))?.is_empty() {
            return Ok(Some(format!("{prefix}{call}")));
        }
    }
    Ok(None)
}

/// This kernel's symbol for `name`, if that is what an older kernel or another architecture calls a system call.
pub(super) fn own_symbol(objects: &Objects<'_>, name: &str) -> Result<Option<String>> {
    let Some(call) = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) else { return Ok(None) };
    Ok(match symbol_of(objects, call)? {
        Some(symbol) if symbol != name && !objects.index.symbols_named(&symbol)?.is_empty() => Some(symbol),
        _ => None,
    })
}
