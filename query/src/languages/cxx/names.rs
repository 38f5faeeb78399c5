//! From a C++ name to the functions that it means, where comparing text is not enough: overloads, operators,
//! lambdas, and templates whose arguments the compiler spells in its own way.
//!
//! A function has two descriptions, and either can fit. Its DWARF has the typedefs of the source. Its symbol
//! has what `nm -C` prints, with the compiler's number for each lambda.

use std::collections::BTreeSet;

use probedex_schema::{Declaration, NameClues, NameHash, Role, Symbol, split_scope};

use super::lambdas::mentions_lambda;
use super::likeness::{self, ANY_LAMBDA, Fit};
use super::prototypes::Declared;
use super::symbols::{demangled, stem};
use super::syntax::{Part, parse_function};
use crate::error::{Error, Result};
use crate::spec::{is_identifier, operator_sign};
use crate::target::Target;

const CALL: &str = "operator()";

/// How many overloads an error lists.
const OVERLOADS_SHOWN: usize = 12;

/// The functions that a name means.
#[derive(Default)]
pub(crate) struct Meant {
    pub(crate) declarations: Vec<Declaration>,
    /// Without DWARF for the variables, the overloads of a name can be one declaration. Only symbols part them.
    pub(crate) symbols: Vec<Symbol>,
}

impl Meant {
    fn is_empty(&self) -> bool {
        self.declarations.is_empty() && self.symbols.is_empty()
    }
}

/// Whether `name` is that of an operator with a sign. Taken as text, `operator<` would be a template of which
/// `operator<<` is an instance.
pub(crate) fn is_operator(name: &str) -> bool {
    split_scope(name).1.strip_prefix("operator").and_then(operator_sign).is_some()
}

/// Whether `name` is that of a thunk, such as `virtual thunk to Item::~Item`. That only leads to its method, so
/// the method's name does not mean it.
pub(crate) fn is_thunk(name: &str) -> bool {
    name.contains("thunk to ")
}

/// The functions of `target` that `name` means. It is an error if only its parameters fit none.
pub(crate) fn functions_meant(target: &Target<'_>, name: &str) -> Result<Meant> {
    let Some(wanted) = parse_function(name) else { return Ok(Meant::default()) };
    let mut overloads = BTreeSet::new();
    for reading in readings(wanted) {
        let meant = search(target, &reading, is_thunk(name), &mut overloads)?;
        if !meant.is_empty() {
            return Ok(meant);
        }
    }
    if overloads.is_empty() {
        return Ok(Meant::default());
    }
    let others = overloads.len().saturating_sub(OVERLOADS_SHOWN);
    Err(Error::NoSuchOverload {
        name: name.into(),
        overloads: overloads.into_iter().take(OVERLOADS_SHOWN).collect(),
        others,
    })
}

/// `wanted` as it stands, and then as the name of a lambda: `main::add` and `main::operator()` can both mean
/// `main::{lambda:4}::operator()`.
fn readings(wanted: Vec<Part>) -> [Vec<Part>; 2] {
    let mut lambda = wanted.clone();
    if let Some(last) = lambda.pop() {
        if last.name == CALL {
            lambda.extend([Part::named(ANY_LAMBDA), last]);
        } else if last.name.starts_with("{lambda#") {
            lambda.extend([
                Part { prototype: None, ..last.clone() },
                Part { prototype: last.prototype, ..Part::named(CALL) },
            ]);
        } else {
            lambda.extend([Part::named(&last.name), Part { name: CALL.into(), ..last }]);
        }
    }
    [wanted, lambda]
}

/// The functions that have the last name of `wanted`, and somewhere the names of its scopes.
fn candidates(target: &Target<'_>, wanted: &[Part]) -> Result<Vec<Declaration>> {
    let Some((last, scopes)) = wanted.split_last() else { return Ok(Vec::new()) };
    let mut found = target.index.declarations_with_generics(&last.name)?;
    if last.name == "operator" {
        // Compilers spell the type of a conversion in many ways.
        let (mut names, clues) = (BTreeSet::new(), NameClues { needle: "operator", ..NameClues::default() });
        target.index.each_function_name(target.object.id, clues, |name, _| {
            let last = split_scope(name).1;
            if last.starts_with("operator ") || last.starts_with("operator\"") {
                names.insert(last.to_owned());
            }
        })?;
        for name in names {
            found.extend(target.index.declarations_named(&name)?);
        }
    } else if last.name.starts_with("operator<") {
        // GCC writes `operator< <int>`.
        found.extend(target.index.declarations_with_generics(&format!("{} ", last.name))?);
    }
    // The symbol of a lambda that initializes a member has that member as a scope, and its DWARF does not.
    let is_before_lambda =
        |position: usize| scopes.get(position + 1).is_some_and(|next| next.name.starts_with('{'));
    let mut words: Vec<&str> = Vec::new();
    for (position, part) in scopes.iter().enumerate() {
        if is_identifier(&part.name) && !(is_before_lambda(position) && position > 0) {
            words.push(part.name.strip_prefix("basic_").unwrap_or(&part.name));
        }
    }
    found.retain(|function| {
        let scope = function.scope.as_deref().unwrap_or_default();
        let has = |word: &&str| scope.contains(word) || function.held_by.as_deref() == Some(word);
        // Thin debuginfo gives a function no scope.
        function.object == target.object.id && (scope.is_empty() || words.iter().all(has))
    });
    Ok(found)
}

/// A function that may be meant.
struct Candidate {
    function: Declaration,
    /// `None` if the DWARF does not describe its parameters.
    declared: Option<Declared>,
    fit: Fit,
    symbols: Vec<(Symbol, Fit)>,
}

/// The functions that fit `wanted` best. Those that have its name and other parameters are added to `overloads`.
fn search(
    target: &Target<'_>,
    wanted: &[Part],
    wants_thunk: bool,
    overloads: &mut BTreeSet<String>,
) -> Result<Meant> {
    let mut name = wanted.to_vec();
    let prototype = name.last_mut().and_then(|last| last.prototype.take());
    let mut all = Vec::new();
    for function in candidates(target, wanted)? {
        if prototype.is_some() && target.has_old_index() {
            return Err(Error::Unsupported(
                "an earlier probedex wrote this index, and it cannot tell overloads apart; index the binary again [old-index]",
            ));
        }
        let qualified = function.qualified_name();
        if is_thunk(&qualified) != wants_thunk {
            continue;
        }
        let has_name = parse_function(&qualified)
            .is_some_and(|own| likeness::of_path(&name, &own, function.held_by.as_deref()) != Fit::None);
        let declared =
            has_variables(target, &function)?.then(|| Declared::of(target, &function)).transpose()?;
        let mut fit = match (&prototype, &declared) {
            (None, _) if has_name => Fit::Exact,
            (Some(prototype), Some(declared)) if has_name => declared.fit(target, prototype)?,
            _ => Fit::None,
        };
        if let Some(declared) = declared.as_ref().filter(|_| has_name && fit == Fit::None) {
            overloads.insert(format!("{qualified}{}", declared.text(target)?));
        }
        let mut symbols = Vec::new();
        let own_symbols = if fit == Fit::Exact { Vec::new() } else { symbols_of(target, &function)? };
        let is_one_function = is_one_function(&function, declared.is_some(), &own_symbols);
        for symbol in own_symbols {
            let is_named = |(_, own): &(String, Vec<Part>)| likeness::of_path(&name, own, None) != Fit::None;
            let Some((text, own)) = demangled(&symbol.name).filter(is_named) else { continue };
            let own_fit = match (&prototype, own.last().and_then(|last| last.prototype.as_ref())) {
                (Some(wanted), Some(own)) => likeness::of_prototype(wanted, own),
                _ => Fit::Exact,
            };
            if is_one_function {
                fit = fit.max(own_fit);
            } else {
                symbols.push((symbol, own_fit));
            }
            if declared.is_none() || !has_name {
                overloads.insert(text);
            }
        }
        all.push(Candidate { function, declared, fit, symbols });
    }
    Ok(best_of(all))
}

/// Whether all the code of `function` is that of one overload or instance. Without DWARF, a declaration has every
/// function of its name. With GCC, one can have a template's instances for several lambdas, which it calls alike.
fn is_one_function(function: &Declaration, has_variables: bool, symbols: &[Symbol]) -> bool {
    let is_for_several_lambdas = function.qualified_name().contains("<lambda(")
        && symbols.windows(2).any(|pair| stem(&pair[0].name) != stem(&pair[1].name));
    !is_for_several_lambdas
        && (has_variables || function.file.is_some() && function.is_line_inferred.is_none())
}

fn best_of(all: Vec<Candidate>) -> Meant {
    let fits = all.iter().flat_map(|found| found.symbols.iter().map(|symbol| symbol.1).chain([found.fit]));
    let best = fits.fold(Fit::Shortened, Fit::max);
    let (chosen, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|found| found.fit == best);
    let mut by_line = foldhash::HashMap::<_, Vec<&Candidate>>::default();
    for found in &chosen {
        by_line
            .entry((&found.function.scope, found.function.file, found.function.line))
            .or_default()
            .push(found);
    }
    let mut meant = Meant::default();
    for other in others {
        let neighbours = by_line.get(&(&other.function.scope, other.function.file, other.function.line));
        if neighbours.is_some_and(|all| all.iter().any(|found| is_same_function(found, &other))) {
            meant.declarations.push(other.function);
        } else {
            meant
                .symbols
                .extend(other.symbols.into_iter().filter(|symbol| symbol.1 == best).map(|symbol| symbol.0));
        }
    }
    meant.declarations.extend(chosen.into_iter().map(|found| found.function));
    meant
}

/// Whether two declarations on one line are of one function. Units can describe it differently, and only some of
/// them have a symbol for it. Two lambdas, and two instances of a template for them, can differ in nothing but their
/// symbols, since GCC calls every lambda with the same parameters `<lambda(int)>`.
fn is_same_function(a: &Candidate, b: &Candidate) -> bool {
    let (first, second) = (&a.function, &b.function);
    if first.linkage_name.is_some() && first.linkage_name == second.linkage_name {
        return true;
    }
    first.name == second.name
        && !mentions_lambda(&first.qualified_name())
        && a.declared.as_ref().zip(b.declared.as_ref()).is_some_and(|(a, b)| a.is_same_as(b))
}

fn has_variables(target: &Target<'_>, function: &Declaration) -> Result<bool> {
    if !target.variables(function)?.is_empty() {
        return Ok(true);
    }
    let first = target.instance(function.first_instance)?;
    Ok(first.body.is_some() && target.unit(first.unit())?.lacks_variables != Some(true))
}

/// The symbols at which calls of `function` start. Where it shares its code, some there are another function's.
fn symbols_of(target: &Target<'_>, function: &Declaration) -> Result<Vec<Symbol>> {
    let is_own = |symbol: &Symbol| {
        function.shares_code != Some(true)
            || function.file.is_none()
            || function.linkage_name == Some(NameHash::of(stem(&symbol.name).as_bytes()))
    };
    let mut symbols = Vec::new();
    for body in target.index.instances_of(function, false)? {
        // A function whose first part is always inlined has no symbol but that of its second.
        if body.role != Role::Continuation || body.body.is_some() && has_variables(target, function)? {
            let holders = target.holders(body.address)?;
            symbols.extend(
                holders.iter().filter(|own| own.address == Some(body.address) && is_own(own)).cloned(),
            );
        }
    }
    Ok(symbols)
}
