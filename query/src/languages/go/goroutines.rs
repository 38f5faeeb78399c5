//! The runtime's record of the running goroutine, `runtime.g`.

use probedex_schema::{Address, Arch, GoConvention, Register, TypeKind};

use super::calls::call_around;
use crate::error::Result;
use crate::target::Target;

/// Where the record has the end of its stack. Go's C code knows this offset too, so it does not change.
pub(crate) const STACK_TOP: i64 = 8;

/// The register that points to the record at `address`. Assembly is free to use it for something else.
pub(crate) fn goroutine_register(target: &Target<'_>, address: Address) -> Result<Option<Register>> {
    let is_compiled =
        call_around(target, address)?.is_some_and(|call| call.convention == GoConvention::Registers);
    Ok(match target.index.image().arch {
        Arch::X86_64 if is_compiled => Some(Register(14)),
        Arch::Arm64 if is_compiled => Some(Register(28)),
        _ => None,
    })
}

/// Where the record has the goroutine's number, which differs from release to release.
pub(crate) fn offset_of_id(target: &Target<'_>) -> Result<Option<i64>> {
    let namesakes = target.index.types_named("runtime.g")?;
    let Some(record) = namesakes.iter().find(|found| found.kind == TypeKind::Struct && !found.declared)
    else {
        return Ok(None);
    };
    let members = target.members(record.id)?;
    let id = members.iter().find(|member| member.name.as_deref() == Some("goid"));
    Ok(id.and_then(|id| id.bit_offset).map(|bits| (bits / 8) as i64))
}
