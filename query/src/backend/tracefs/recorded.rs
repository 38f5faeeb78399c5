//! From the fields of an event to a value as the source means it.

use compact_str::CompactString;
use probedex_schema::{Expr, NoValue, TypeId};

use super::blocks::Block;
use super::recipe::{Hit, Input, Recipe};
use crate::meaning::{CodeNames, Datum, Shape};
use crate::spec::FetchType;

/// What a value needs besides its recipe.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rest {
    Nothing,
    /// The recipe gives the first eight bytes of a struct or an array, and each of these the next eight.
    Words {
        later: Vec<Recipe>,
        big_endian: bool,
    },
    /// The recipe gives a string that the spec did not ask for as one, and this gives the pointer to it.
    Pointer(Recipe),
    /// The recipe gives 1 if the value exists, and the block gives its parts.
    Parts {
        block: Block,
        big_endian: bool,
    },
}

/// One value that a spec asks for, as a reader gets it at one site.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordedValue {
    /// What to call it.
    pub name: CompactString,
    /// Whether that name is the user's or the source's. Otherwise it is a number, such as `arg1`.
    pub has_name: bool,
    /// What the user asked for, or the variable that `$params` or `$vars` found.
    pub expression: CompactString,
    /// Which of the spec's arguments it comes from. An SDT marker's own arguments come from none.
    pub position: Option<usize>,
    /// Its type in the source.
    pub source_type: Option<TypeId>,
    /// The type of its field, or the type that a field would have if the kernel could compute it.
    pub fetch_type: FetchType,
    /// How to get it.
    pub recipe: Recipe,
    pub(crate) rest: Rest,
    /// What its bytes mean.
    pub shape: Shape,
}

impl RecordedValue {
    /// The field that holds the value as it is, if one does. A string or an array always has one.
    pub fn field(&self) -> Option<usize> {
        match (&self.recipe.expr, &self.recipe.inputs[..]) {
            _ if matches!(self.rest, Rest::Parts { .. }) => None,
            (Expr::Recorded(0), [Input::Field { field, .. }]) => Some(*field),
            _ => None,
        }
    }

    /// Whether any of the reads behind its fields faulted.
    pub fn has_faulted(&self, hit: &impl Hit) -> bool {
        self.recipe.inputs.iter().any(|input| input.has_faulted(hit))
    }

    /// The bits that a field of `fetch_type` would hold, if the value is a number.
    pub fn number(&self, hit: &impl Hit) -> Result<u64, NoValue> {
        self.recipe.evaluate(hit)
    }

    /// Whether it is one integer or pointer, whose bits the recipe gives.
    pub fn is_integer(&self) -> bool {
        self.rest == Rest::Nothing && self.shape.read_number(0, &|_| None).integer().is_some()
    }

    /// The value that `hit` has. `names` gives the function that starts at an address.
    pub fn datum(&self, hit: &impl Hit, names: CodeNames<'_>) -> Datum {
        self.read(hit, names).unwrap_or_else(|why| match why {
            NoValue::Fault => Datum::Faulted,
            NoValue::Absent => Datum::Absent,
            NoValue::Unknown | NoValue::DivisionByZero => Datum::Unknown,
        })
    }

    fn read(&self, hit: &impl Hit, names: CodeNames<'_>) -> Result<Datum, NoValue> {
        let FetchType { element, length } = self.fetch_type;
        match &self.rest {
            Rest::Words { later, big_endian } => return self.join_words(later, *big_endian, hit, names),
            Rest::Parts { .. } if self.number(hit)? == 0 => return Err(NoValue::Absent),
            Rest::Parts { block, big_endian } => {
                return Ok(self.shape.read_parts(&block.contents(hit, *big_endian), names));
            }
            Rest::Pointer(pointer) if pointer.evaluate(hit) == Ok(0) => return Ok(Datum::Pointer(0)),
            _ if length.is_none() && !element.is_text() => {
                return Ok(self.shape.read_number(self.number(hit)?, names));
            }
            _ if self.has_faulted(hit) => return Err(NoValue::Fault),
            _ => {}
        }
        let field = self.field().ok_or(NoValue::Unknown)?;
        let string =
            |element| hit.string(field, element).map_or(Datum::Faulted, |text| self.shape.read(text, names));
        Ok(match length {
            None => string(0),
            Some(length) if element.is_text() => Datum::List((0..length.into()).map(string).collect()),
            Some(_) => self.shape.read(hit.bytes(field).ok_or(NoValue::Unknown)?, names),
        })
    }

    fn join_words(
        &self,
        later: &[Recipe],
        big_endian: bool,
        hit: &impl Hit,
        names: CodeNames<'_>,
    ) -> Result<Datum, NoValue> {
        let mut bytes = Vec::with_capacity(self.shape.size());
        for recipe in std::iter::once(&self.recipe).chain(later) {
            let (word, size) = (recipe.evaluate(hit)?, (self.shape.size() - bytes.len()).min(8));
            if big_endian {
                bytes.extend_from_slice(&word.to_be_bytes()[8 - size..]);
            } else {
                bytes.extend_from_slice(&word.to_le_bytes()[..size]);
            }
        }
        Ok(self.shape.read(&bytes, names))
    }
}
