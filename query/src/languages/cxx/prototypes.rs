//! The parameters of a function as its variables give them. A function that exists only inlined has no symbol to
//! tell, and a symbol knows no typedefs.

use probedex_schema::{Declaration, TypeId, TypeKind};

use super::lambdas::CLOSURE;
use super::likeness::{self, Fit};
use super::syntax::{Item, Phrase, Prototype, as_parameter, parse_type, with_meaning};
use crate::error::Result;
use crate::target::Target;

/// How many pointers, qualifiers and typedefs a type is followed through.
const STEPS: usize = 64;

/// The parameters that compilers give constructors and destructors, for virtual bases and for `delete`.
const ADDED_PARAMETERS: [&str; 3] = ["__in_chrg", "__vtt_parm", "vtt"];

/// What the source writes after the name of a function.
pub(super) struct Declared {
    parameters: Vec<Option<TypeId>>,
    is_variadic: bool,
    qualifiers: Vec<&'static str>,
}

impl Declared {
    pub(super) fn of(target: &Target<'_>, function: &Declaration) -> Result<Self> {
        let (mut parameters, mut qualifiers) = (Vec::new(), Vec::new());
        for variable in target.variables(function)?.iter().filter(|variable| variable.parameter) {
            if variable.name == "this" || variable.name == CLOSURE {
                let spelling = target.type_name(variable.type_id)?;
                let first_words = || spelling.split(' ').take(2);
                qualifiers.extend(
                    ["const", "volatile"].into_iter().filter(|&own| first_words().any(|word| word == own)),
                );
            } else if !(variable.line == 0 && ADDED_PARAMETERS.contains(&variable.name.as_str())) {
                parameters.push(variable.type_id);
            }
        }
        qualifiers.extend(function.ref_qualifier.map(|qualifier| qualifier.label()));
        Ok(Self { parameters, is_variadic: function.is_variadic == Some(true), qualifiers })
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        (&self.parameters, self.is_variadic, &self.qualifiers)
            == (&other.parameters, other.is_variadic, &other.qualifiers)
    }

    pub(super) fn fit(&self, target: &Target<'_>, wanted: &Prototype) -> Result<Fit> {
        if wanted.parameters.len() != self.parameters.len() + usize::from(self.is_variadic) {
            return Ok(Fit::None);
        }
        let mut parameters =
            self.parameters.iter().map(|&id| forms(target, id)).collect::<Result<Vec<_>>>()?;
        parameters.extend(self.is_variadic.then(|| vec![vec![Item::sign("...")]]));
        let best = |wanted: &Phrase, forms: &Vec<Phrase>| {
            forms.iter().map(|form| likeness::of_type(wanted, form)).fold(Fit::None, Fit::max)
        };
        let qualifiers: Vec<Item> = self.qualifiers.iter().copied().map(Item::sign).collect();
        Ok(Fit::of_pairs(&wanted.parameters, &parameters, best)
            .min(likeness::of_qualifiers(&wanted.qualifiers, &qualifiers)))
    }

    /// As the source writes it: `(const char *, long) const`.
    pub(super) fn text(&self, target: &Target<'_>) -> Result<String> {
        let mut parameters =
            self.parameters.iter().map(|&id| target.type_name(id)).collect::<Result<Vec<_>>>()?;
        parameters.extend(self.is_variadic.then(|| "...".into()));
        let qualifiers = self.qualifiers.iter().flat_map(|qualifier| [" ", qualifier]);
        Ok(format!("({}){}", parameters.join(", ").replace("struct ", ""), qualifiers.collect::<String>()))
    }
}

/// The type `id`. A very long name ends in `...#` and a hash in the index, and then loses all its arguments.
fn phrase_of(target: &Target<'_>, id: Option<TypeId>) -> Result<Option<Phrase>> {
    let spelling = target.type_name(id)?;
    let Some((start, end)) = spelling.split_once("...#") else { return Ok(parse_type(&spelling)) };
    let (template, rest) =
        (start.split('<').next().unwrap_or(start), end.trim_start_matches(|c: char| c.is_ascii_hexdigit()));
    Ok(parse_type(&format!("{template}<...>{rest}")))
}

/// A parameter's type as it is declared, and again after each typedef has given way to its meaning.
fn forms(target: &Target<'_>, id: Option<TypeId>) -> Result<Vec<Phrase>> {
    let (mut forms, mut next) = (Vec::from_iter(phrase_of(target, id)?), id);
    for _ in 0..STEPS {
        let (Some(id), Some(last)) = (next, forms.last()) else { break };
        let found = target.type_(id)?;
        match found.kind {
            TypeKind::Typedef => {
                let Some(meaning) = phrase_of(target, found.target)? else { break };
                forms.push(with_meaning(last, meaning));
            }
            TypeKind::Pointer | TypeKind::Reference | TypeKind::Qualified | TypeKind::Array => {}
            _ => break,
        }
        next = found.target;
    }
    Ok(forms.into_iter().map(as_parameter).collect())
}
