//! Reading this CPU's copy of per-CPU data, with the kernel's `this_cpu_ptr()`.

use probedex_schema::{Address, AddressOwner, ArchFacts, Base, BinaryOp, Expr, Location, Numeric};

use super::sources::Sources;
use crate::reason::{KernelRule, Unavailable};
use crate::spec::{Fetch, Source};
use crate::values::{Outcome, Storage};

/// A probe whose only register holds the address of this CPU's copy of something.
pub(super) struct FromThisCpu<'s> {
    probe: &'s dyn Sources,
    source: Source,
}

impl Sources for FromThisCpu<'_> {
    fn arch(&self) -> &'static ArchFacts {
        self.probe.arch()
    }

    fn has_fixed_addresses(&self) -> bool {
        false
    }

    fn register(&self, _: Base) -> Outcome<Source> {
        Ok(self.source.clone())
    }

    fn data(&self, address: Address, owner: AddressOwner) -> Outcome<Fetch> {
        self.probe.data(address, owner)
    }

    fn has_per_cpu(&self) -> bool {
        self.probe.has_per_cpu()
    }

    fn per_cpu_variable(&self, address: Address, owner: AddressOwner) -> Outcome<Source> {
        self.probe.per_cpu_variable(address, owner)
    }
}

/// Where `storage` is a chain of loads that starts in this CPU's copy of something, the same chain from a
/// register, and a probe that has that register. `fetch_word` gives the fetch of a pointer.
pub(super) fn from_this_cpu<'s>(
    probe: &'s dyn Sources,
    storage: &Storage,
    fetch_word: impl FnOnce(&Storage) -> Outcome<Fetch>,
) -> Outcome<Option<(FromThisCpu<'s>, Storage)>> {
    let (Location::ComputedMemory(expr) | Location::ComputedValue(expr)) = &storage.location else {
        return Ok(None);
    };
    let Some((pointer, rest)) = split(expr).filter(|_| probe.has_per_cpu()) else { return Ok(None) };
    let inner = match *pointer {
        Expr::PerCpuAddress(address, AddressOwner::Target) => {
            Fetch::of(probe.per_cpu_variable(address, storage.owner)?)
        }
        Expr::PerCpuAddress(address, owner) => Fetch::of(probe.per_cpu_variable(address, owner)?),
        _ => match fetch_word(&Storage::of(pointer.clone()))? {
            fetch if fetch.reads.is_empty() && matches!(fetch.source, Source::Symbol(..)) => {
                return Err(Unavailable::Refused(KernelRule::PerCpuPointerInGlobal).into());
            }
            fetch => fetch,
        },
    };
    let flat = match storage.location {
        Location::ComputedMemory(_) => Storage::at(rest, storage.is_user()),
        _ => Storage::of(rest),
    };
    let mut rest = storage.clone();
    (rest.location, rest.user_from) = (flat.location, flat.user_from);
    Ok(Some((FromThisCpu { probe, source: Source::PerCpu(inner.into()) }, rest)))
}

/// The per-CPU pointer that `expr` starts from, and what it does with the address of this CPU's copy.
fn split(expr: &Expr) -> Option<(&Expr, Expr)> {
    match expr {
        // The kernel cannot add to the pointer, but adding to the copy's address comes to the same.
        Expr::ThisCpu(pointer) => Some(match &**pointer {
            Expr::Binary(BinaryOp::Add, Numeric::U64, start, offset) => {
                (start, ANY_REGISTER.plus(offset.as_constant()? as i64))
            }
            whole => (whole, ANY_REGISTER),
        }),
        Expr::Binary(BinaryOp::Add, Numeric::U64, start, offset) => {
            let offset = offset.as_constant()? as i64;
            split(start).map(|(pointer, rest)| (pointer, rest.plus(offset)))
        }
        Expr::Load { address, size, user } => {
            split(address).map(|(pointer, rest)| (pointer, rest.load(*size, *user)))
        }
        _ => None,
    }
}

const ANY_REGISTER: Expr = Expr::Register(probedex_schema::Register(0));
