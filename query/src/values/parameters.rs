//! Finding a function's parameter by its type, which is what `$it` names.

use probedex_schema::{Declaration, TypeId};

use super::type_names::{is_same_type, resolve_type};
use crate::error::{Error, Result};
use crate::spec::TypeName;
use crate::target::{Cache, Target};

/// A type that functions are searched for.
pub(crate) struct WantedParameter<'a> {
    target: &'a Target<'a>,
    type_id: Option<TypeId>,
    /// A kernel's parameters have a few thousand types between them.
    verdicts: Cache<Option<TypeId>, bool>,
}

impl<'a> WantedParameter<'a> {
    /// Fails if `name` means no type in `target`, or several.
    pub(crate) fn new(target: &'a Target<'a>, name: &TypeName) -> Result<Self> {
        match resolve_type(target, name)? {
            Ok(type_id) => Ok(Self { target, type_id, verdicts: Cache::default() }),
            Err(reason) => Err(Error::ParameterType { name: name.to_string(), reason }),
        }
    }

    /// The position among the variables of `function` of its first parameter that has the type, qualifiers and
    /// typedefs aside.
    pub(crate) fn position_in(&self, function: &Declaration) -> Result<Option<u32>> {
        // A parameter without a type is one whose type the debuginfo does not give.
        for parameter in
            self.target.variables(function)?.iter().filter(|found| found.parameter && found.type_id.is_some())
        {
            if self
                .verdicts
                .get(parameter.type_id, || is_same_type(self.target, parameter.type_id, self.type_id))?
            {
                return Ok(Some(parameter.position));
            }
        }
        Ok(None)
    }
}
