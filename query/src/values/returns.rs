//! What a return probe can read: the function's result, and no other register.

use probedex_schema::{Chain, Location, Role, Type, TypeKind};

use super::operand::RETURN_VALUE;
use super::value::{Value, is_indirect};
use super::{Here, Outcome};
use crate::{ProbeKind, Unavailable};

impl Here<'_> {
    /// An assembler describes a function's code, and nothing of its types.
    pub(super) fn has_prototype(&self) -> Outcome<bool> {
        let Some(scope) = self.site.scope.as_ref().filter(|_| self.has_dwarf()) else { return Ok(false) };
        let returns = self.bare_type(scope.declaration.returns, scope.instance.unit())?;
        Ok(returns.map_or(scope.declaration.file.is_some(), |returns| returns.kind != TypeKind::Other))
    }

    pub(super) fn return_value(&self) -> Outcome<Value> {
        let scope = self.site.scope.as_ref().filter(|_| self.has_dwarf()).ok_or(Unavailable::NoDebugInfo)?;
        let (type_id, unit) = (scope.declaration.returns, scope.instance.unit());
        let fits = |found: &Type| found.size <= Some(self.target.arch().word_size.into());
        let problem = match self.bare_type(type_id, unit)? {
            None => Some("the function returns void"),
            Some(found)
                if !(is_indirect(&found)
                    || matches!(found.kind, TypeKind::Integer | TypeKind::Enum) && fits(&found)) =>
            {
                Some(
                    "its result is not an integer or a pointer, so the register that $retval reads may not hold it",
                )
            }
            _ if scope.instance.role == Role::CallWithoutResult => Some(
                "the compiler may have removed this clone's result; $retval:x64 reads the register anyway",
            ),
            _ => None,
        };
        let place = self.place_of(Location::Value(Chain::new(RETURN_VALUE, 0)), None);
        let value = Value { place: Ok(place), type_id, unit, bit_size: None, local: None };
        problem.map_or(Ok(value), |problem| Err(Unavailable::NoReturnValue(problem).into()))
    }

    /// Whether registers and the stack are those of the site itself.
    pub(super) fn sees_registers(&self) -> bool {
        !self.mode.is_return && self.mode.kind != ProbeKind::Fprobe
    }
}
