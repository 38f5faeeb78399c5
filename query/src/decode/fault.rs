//! The member that a faulting address points to.
//!
//! That a pointer is NULL and has a member at the faulting offset proves little, since several pointers can be NULL
//! at once. So where the log has the instruction, only a pointer in the register that it used is named.

use probedex_schema::{Expr, Register, TypeId, TypeKind, UnitId};

use super::log::Dump;
use super::variables::{DumpedVariable, FrameVariables};
use crate::error::Result;
use crate::meaning::Datum;
use crate::target::Target;
use crate::values::{all_members, answer, bits_of, is_record, known_type, type_size};

/// Unions can give one byte many names. With more than this, the part that holds them all is named.
const MOST_NAMES: usize = 3;
/// No real type has this many parts at one offset. A damaged index could give one endlessly many.
const STEPS: usize = 256;

/// A pointer through which the faulting address is reached.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FaultingAccess {
    /// The function that has the variable.
    pub function: String,
    /// The variable.
    pub variable: String,
    /// Its value.
    pub value: Datum,
    /// What is at the address, such as `sk->sk_prot`. Members of a union, and bitfields, can share it.
    pub members: Vec<String>,
    /// False if the log leaves open whether the instruction went through this pointer.
    pub is_certain: bool,
}

/// The pointers among `frames` that explain the faulting address of `dump`, the innermost first.
pub(super) fn explain(
    target: &Target<'_>,
    dump: &Dump,
    frames: &[FrameVariables],
) -> Result<Vec<FaultingAccess>> {
    let Some(fault) = dump.fault else { return Ok(Vec::new()) };
    let arch = target.index.image().arch;
    let base = dump.code.as_ref().and_then(|code| code.base_register(arch, &dump.registers, fault));
    let mut found = Vec::new();
    for frame in frames {
        for variable in &frame.variables {
            let Ok(value @ (Datum::Pointer(address) | Datum::ErrorPointer(address, _))) = &variable.value
            else {
                continue;
            };
            if base.is_some_and(|base| !is_in_register(target, variable, base, dump)) {
                continue;
            }
            let members = members_at(target, variable, fault.wrapping_sub(*address))?;
            if !members.is_empty() {
                let (function, name) = (frame.function.clone(), variable.name.clone());
                let is_certain = base.is_some();
                found.push(FaultingAccess {
                    function,
                    variable: name,
                    value: value.clone(),
                    members,
                    is_certain,
                });
            }
        }
    }
    Ok(found)
}

/// Whether the value of `variable` comes from `base`, or from a register that `base` is a copy of.
fn is_in_register(target: &Target<'_>, variable: &DumpedVariable, base: Register, dump: &Dump) -> bool {
    /// No address below this is mapped, so numbers this small are equal by chance.
    const SMALL: u64 = 65536;
    let value = dump.registers.get(base);
    let is_copy = |other: Register| {
        let was_moved =
            dump.code.as_ref().is_some_and(|code| code.copies(target.index.image().arch, base, other));
        let is_distinctive = value.is_some_and(|value| (value as i64).unsigned_abs() >= SMALL);
        dump.registers.get(other) == value && (was_moved || is_distinctive)
    };
    let is_base = |node: &Expr| matches!(*node, Expr::Register(own) if own == base || is_copy(own));
    variable.expr.as_ref().is_some_and(|expr| expr.any(&is_base))
}

/// The C expressions for what lies `offset` bytes from where `pointer` points.
fn members_at(target: &Target<'_>, pointer: &DumpedVariable, offset: u64) -> Result<Vec<String>> {
    let (unit, name) = (pointer.source.unit, &pointer.name);
    let Some(pointer_type) = known_type(target, pointer.source.type_id, unit)? else {
        return Ok(Vec::new());
    };
    let size = answer(type_size(target, pointer_type.target, unit))?.ok().flatten();
    if size.is_none_or(|size| offset >= size) {
        return Ok(Vec::new());
    }
    let paths = Search { target, unit, steps: 0 }.paths(pointer_type.target, offset)?;
    let spell = |path: String| match path.strip_prefix('.') {
        Some(members) => format!("{name}->{members}"),
        None if path.is_empty() => format!("*{name}"),
        None => format!("(*{name}){path}"),
    };
    Ok(paths.into_iter().map(spell).collect())
}

struct Search<'a> {
    target: &'a Target<'a>,
    unit: UnitId,
    steps: usize,
}

impl Search<'_> {
    /// The paths, such as `.a.b[2]`, from a value of the type `id` to the scalars at its byte `offset`. A scalar has
    /// the empty path, and padding has none.
    fn paths(&mut self, id: Option<TypeId>, offset: u64) -> Result<Vec<String>> {
        self.steps += 1;
        let whole = vec![String::new()];
        let found = known_type(self.target, id, self.unit)?;
        let Some(found) = found.filter(|_| self.steps < STEPS) else { return Ok(whole) };
        // Each part is a step of the path, its type, and the offset within it.
        let mut parts = Vec::new();
        if is_record(&found) {
            for member in answer(all_members(self.target, &found, self.unit))?.unwrap_or_default().iter() {
                let (Some(name), Some(start)) = (&member.name, member.bit_offset) else { continue };
                let bits = bits_of(member.bit_size, member.size).unwrap_or(0);
                if bits > 0 && (start / 8..start.saturating_add(bits).div_ceil(8)).contains(&offset) {
                    parts.push((format!(".{name}"), member.type_id, offset - start / 8));
                }
            }
        } else if found.kind == TypeKind::Array
            && let Ok(Some(size @ 1..)) = answer(type_size(self.target, found.target, self.unit))?
        {
            parts.push((format!("[{}]", offset / size), found.target, offset % size));
        } else {
            return Ok(whole);
        }
        let mut paths = Vec::new();
        for (step, part, offset) in &parts {
            paths.extend(self.paths(*part, *offset)?.into_iter().map(|rest| format!("{step}{rest}")));
        }
        Ok(if paths.len() > MOST_NAMES { parts.into_iter().map(|(step, ..)| step).collect() } else { paths })
    }
}
