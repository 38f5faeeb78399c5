//! The namespace or class of a function, when its debuginfo does not say.
//!
//! With only functions and lines, GCC and LLVM call `shop::Till::add` just `add`. The symbol of its body has the rest.

use foldhash::HashMap;

use crate::draft::{DraftDeclaration, DraftObject, Key};
use crate::input::mangling;

/// Gives a scope to each of `declarations` that lacks one for that reason, if it has a body.
pub(super) fn fill_in(declarations: &mut HashMap<Key, Box<DraftDeclaration>>, objects: &[DraftObject]) {
    for unit in objects.iter().flat_map(|object| &object.units).filter(|unit| unit.lacks_variables) {
        for body in &unit.bodies {
            let key = unit.instances[body.instances.start as usize].declaration;
            let Some(draft) = declarations.get_mut(&key).filter(|draft| draft.scope.is_none()) else {
                continue;
            };
            let demangled =
                body.symbol.as_deref().and_then(|symbol| mangling::demangle(mangling::stem(symbol)));
            // A linker can fold functions together, and the symbol may then be another's.
            if let Some((scope, _)) =
                demangled.filter(|(_, name)| without_arguments(name) == without_arguments(&draft.name))
            {
                draft.scope = scope;
            }
        }
    }
}

/// A compiler and a demangler spell the arguments of a template in different ways.
fn without_arguments(name: &str) -> &str {
    name.split('<').next().unwrap_or(name)
}
