//! Reading a program's own memory, wherever the loader has put the program.

use probedex_schema::Address;

use super::probe_context::ProbeContext;
use crate::reason::Unavailable;
use crate::spec::{Fetch, Read, Source};
use crate::values::{Outcome, live_address};

/// The fetch that reads the memory at the link-time `address` of the probed file.
///
/// The kernel's own form for this, `@+OFFSET`, is never used. Until a fix of July 2026 (in 6.12.97),
/// the kernel's parser also kept the offset for the read that follows, and so added it twice.
/// Nothing in a kernel shows whether it has the fix.
pub(super) fn program_memory(probe: &ProbeContext<'_>, address: Address) -> Outcome<Fetch> {
    if probe.target.index.image().fixed_addresses {
        return Ok(Fetch::of(Source::Address(address.0)));
    }
    // Before it runs a uprobe's handlers, the kernel sets the program counter to the probed
    // instruction. For a return probe it sets it to the caller, which can be anywhere.
    if probe.is_return_probe() {
        return Err(Unavailable::NoLoadAddress(
            "the file is loaded at an address that varies, and an r: probe has no register that shows it",
        )
        .into());
    }
    let counter = probe.target.arch().program_counter.ok_or(Unavailable::NoLoadAddress(
        "the file is loaded at an address that varies, and on this architecture no fetch reads the program counter",
    ))?;
    let distance = Read { offset: address.offset_from(probe.site.address()), user: false };
    let mut fetch = Fetch::of(Source::Register(counter.into()));
    fetch.reads.push(distance);
    Ok(fetch)
}

/// The fetch that reads the variable that the DWARF places at `address`, wherever it is in use.
pub(super) fn program_variable(probe: &ProbeContext<'_>, address: Address) -> Outcome<Fetch> {
    let live = live_address(probe.target, address, None)?;
    let mut fetch = program_memory(probe, Address(live.offset as u64))?;
    fetch.reads.extend(live.loads.iter().map(|load| Read { offset: load.offset, user: false }));
    Ok(fetch)
}

/// A fetch that the user wrote with `@+OFFSET`, in a form that reads what that is documented to read:
/// the offset counts from where the file would start if all of it were mapped like the probed code.
pub(super) fn without_file_offset(probe: &ProbeContext<'_>, fetch: &Fetch) -> Outcome<Fetch> {
    let Source::FileOffset(offset) = fetch.source else { return Ok(fetch.clone()) };
    let probed = probe.target.file_offset(probe.site.address()).ok_or(Unavailable::NoAnchor)?;
    let mut rewritten =
        program_memory(probe, probe.site.address().plus((offset as u64).wrapping_sub(probed.0)))?;
    rewritten.reads.extend_from_slice(&fetch.reads);
    Ok(rewritten)
}
