//! From the fields of an event to a value as the source means it.

use compact_str::CompactString;
use probedex_schema::{Expr, NoValue, TypeId};

use super::recipe::{Hit, Input, Recipe};
use crate::meaning::{CodeNames, Datum, Shape};
use crate::spec::FetchType;

/// What a value needs besides its recipe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Rest {
    Nothing,
    /// The recipe gives the first eight bytes of a struct or an array, and each of these the next eight.
    Words {
        later: Vec<Recipe>,
        big_endian: bool,
    },
    /// The recipe gives a string that the spec did not ask for as one, and this gives the pointer to it.
    Pointer(Recipe),
    /// The recipe gives the length of a string, `start` its address, and each of `words` eight of its bytes.
    CountedText {
        start: Recipe,
        words: Vec<Recipe>,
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
            _ if matches!(self.rest, Rest::CountedText { .. }) => None,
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
        self.read(hit, names)
            .unwrap_or_else(|why| if why == NoValue::Fault { Datum::Faulted } else { Datum::Unknown })
    }

    fn read(&self, hit: &impl Hit, names: CodeNames<'_>) -> Result<Datum, NoValue> {
        let FetchType { element, length } = self.fetch_type;
        match &self.rest {
            Rest::Words { later, big_endian } => return self.join_words(later, *big_endian, hit, names),
            Rest::CountedText { start, words, big_endian } => {
                start.evaluate(hit)?;
                return counted_text(self.number(hit)?, words, *big_endian, hit);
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

/// The first `length` bytes of `words`. If there are fewer, three dots stand for the rest.
fn counted_text(length: u64, words: &[Recipe], big_endian: bool, hit: &impl Hit) -> Result<Datum, NoValue> {
    let (length, mut text) = (usize::try_from(length).unwrap_or(usize::MAX), Vec::new());
    for word in words.iter().take(length.div_ceil(8)) {
        let word = word.evaluate(hit)?;
        text.extend(if big_endian { word.to_be_bytes() } else { word.to_le_bytes() });
    }
    if text.len() < length {
        text.extend(b"...");
    } else {
        text.truncate(length);
    }
    Ok(Datum::Text(text.into()))
}
