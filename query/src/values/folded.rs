//! The parameters of a function that was folded into another.
//!
//! Its own DWARF gives them no location. At the entry they are where the other function's are, one for
//! one, if the two are called in the same way.

use probedex_schema::{Codegen, Instance, LocationRange, Role, TypeId, TypeKind, Variable};
use smallvec::SmallVec;

use super::types::known_type;
use crate::error::Result;
use crate::site::{Scope, Site};
use crate::target::{Target, after};

fn parameters(variables: &[Variable]) -> Vec<&Variable> {
    variables.iter().filter(|variable| variable.parameter).collect()
}

/// The locations of the parameters at this site, taken from the function whose DWARF has the code.
pub(super) fn locations_from_twin(
    target: &Target<'_>,
    site: &Site,
    scope: &Scope,
    variables: &[Variable],
) -> Result<SmallVec<[LocationRange; 8]>> {
    let entry = scope.instance.entry();
    let body = target.code_at(entry.address)?.and_then(|code| code.body);
    let twin = body.map(|body| target.scope_of(target.instance(body)?)).transpose()?;
    let Some(twin) = twin.filter(|_| site.sees_arguments() && scope.instance.body.is_some()) else {
        return Ok(SmallVec::new());
    };
    let twin_variables = target.variables(&twin.declaration)?;
    let (own, theirs) = (parameters(variables), parameters(&twin_variables));
    let types = own.iter().zip(&theirs).map(|(own, theirs)| (own.type_id, theirs.type_id));
    let mut is_alike = own.len() == theirs.len() && have_one_convention(target, scope, &twin)?;
    for (own, theirs) in types.chain([(scope.declaration.returns, twin.declaration.returns)]) {
        is_alike = is_alike && are_passed_alike(target, (own, &scope.instance), (theirs, &twin.instance))?;
    }
    // Unoptimised code describes a parameter by a slot that the prologue has yet to fill.
    if !is_alike || twin.instance.in_fixed_slots().next().is_some() {
        return Ok(SmallVec::new());
    }
    let renamed = |range: LocationRange| {
        let number = theirs.iter().position(|parameter| parameter.position == range.variable)?;
        Some(LocationRange { variable: own[number].position, start: entry, end: after(entry), ..range })
    };
    Ok(twin.instance.locations().filter(|range| range.covers(entry)).filter_map(renamed).collect())
}

/// A compiler may change how a static function is called. GCC then adds a suffix to its symbol, and
/// LLVM does not always say.
fn have_one_convention(target: &Target<'_>, a: &Scope, b: &Scope) -> Result<bool> {
    let mut is_usual = !target.holders(a.instance.address)?.iter().any(|symbol| symbol.name.contains('.'));
    for Scope { declaration, instance } in [a, b] {
        let is_from_gcc = target.codegen(instance)? == Codegen::StatementMarkers;
        is_usual &= instance.role == Role::Call && (declaration.external || is_from_gcc);
    }
    Ok(is_usual && a.declaration.external == b.declaration.external)
}

/// Whether two types, each with its function, take the same register: they are one type, or integers or
/// pointers of one size.
fn are_passed_alike(
    target: &Target<'_>,
    a: (Option<TypeId>, &Instance),
    b: (Option<TypeId>, &Instance),
) -> Result<bool> {
    let word_size = |(type_id, instance): (_, &Instance)| {
        let found = known_type(target, type_id, instance.unit())?;
        let is_word = |kind| {
            matches!(kind, TypeKind::Integer | TypeKind::Enum | TypeKind::Pointer | TypeKind::Reference)
        };
        Result::Ok(found.filter(|found| is_word(found.kind)).and_then(|found| found.size))
    };
    let is_same_type = a.0 == b.0 && (a.0.is_none() || a.1.unit() == b.1.unit());
    Ok(is_same_type || word_size(a)?.zip(word_size(b)?).is_some_and(|(a, b)| a == b))
}
