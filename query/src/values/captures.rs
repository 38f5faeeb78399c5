//! The variables that a C++ lambda has captured. They are members of one of its parameters, and its source uses them
//! like any other variable. So each is added to the variables of the site.

use std::sync::Arc;

use probedex_schema::{Member, Type, TypeKind, UnitId, Variable};

use super::types::{is_indirect, is_record, known_type};
use crate::error::Result;
use crate::languages::cxx::lambdas::{self, CLOSURE};
use crate::site::Scope;
use crate::target::Target;

/// What a closure has captured.
pub(super) struct Captures {
    /// The position of the parameter that is the closure, or that points to it.
    pub(super) holder: u32,
    /// The type of that parameter, if it is a pointer.
    pub(super) pointer: Option<Arc<Type>>,
    /// The bits of the closure.
    pub(super) width: Option<u64>,
    /// The position of the first captured variable. The others follow it.
    first: u32,
    members: Vec<Member>,
}

impl Captures {
    /// The member that holds `variable`, if that is a captured one.
    pub(super) fn member_for(&self, variable: &Variable) -> Option<&Member> {
        self.members.get(variable.position.checked_sub(self.first)? as usize)
    }
}

/// `variables` with what the function of `scope` has captured, if it is a closure.
pub(super) fn with_captures(
    target: &Target<'_>,
    scope: &Scope,
    variables: Arc<[Variable]>,
) -> Result<(Arc<[Variable]>, Option<Captures>)> {
    let Some(closure) = lambdas::closure(&scope.declaration, &variables) else {
        return Ok((variables, None));
    };
    let (holder, first) = (closure.position, variables.len() as u32);
    let Some((pointer, record)) = types_of(target, &variables[holder as usize], scope.instance.unit())?
    else {
        return Ok((variables, None));
    };
    let (mut all, mut members) = (variables.to_vec(), Vec::new());
    all[holder as usize].name = CLOSURE.into();
    for member in target.members(record.id)?.iter() {
        let Some(name) = member.name.as_deref().and_then(closure.name_of) else { continue };
        // Some compilers describe a capture as a variable too.
        if !all.iter().any(|known| known.name == name && !known.nested) {
            let (position, type_id) = (all.len() as u32, member.type_id);
            all.push(Variable {
                position,
                name: name.into(),
                type_id,
                line: 0,
                parameter: false,
                nested: false,
            });
            members.push(member.clone());
        }
    }
    let width = record.size.map(|size| size.saturating_mul(8));
    Ok((all.into(), Some(Captures { holder, pointer, width, first, members })))
}

/// The type of a pointer, if there is one, and that of the closure.
type ClosureTypes = (Option<Arc<Type>>, Arc<Type>);

fn types_of(target: &Target<'_>, holder: &Variable, unit: UnitId) -> Result<Option<ClosureTypes>> {
    let bare = |id| known_type(target, id, unit);
    Ok(match bare(holder.type_id)? {
        Some(pointer) if is_indirect(&pointer) => {
            bare(pointer.target)?.filter(|found| is_record(found)).map(|record| (Some(pointer), record))
        }
        found => found.filter(|found| found.kind == TypeKind::Struct).map(|record| (None, record)),
    })
}
