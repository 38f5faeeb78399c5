//! The parameters and local variables of functions.
//!
//! Macros give most functions the same temporaries, and neighbours have the same parameters. So a
//! row holds a name and a type for a run of functions, and each function lists its rows and lines.

use std::collections::hash_map::Entry;

use compact_str::CompactString;
use foldhash::HashMap;

use crate::format::packed::{Packed, combine, split};
use crate::{Declaration, DeclarationId, Rows, TooWide, TypeId};

/// How many instances of other functions may lie between two functions that share a row. A lookup
/// by a variable's name has to read past them.
const SHARING_GAP: u32 = 64;

/// A parameter or local variable of a [`Declaration`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its place among the function's variables, from 0.
    pub position: u32,
    /// Its name.
    pub name: CompactString,
    /// Its type.
    pub type_id: Option<TypeId>,
    /// The line that declares it, or 0.
    pub line: u32,
    /// Whether it is a parameter.
    pub parameter: bool,
    /// Whether it is declared in an inner block, and so in scope only where a
    /// [`Block`](crate::Block) lists it.
    pub nested: bool,
}

record! {
    /// What some variables of a run of functions have in common.
    pub struct VariableTraits in "_variable_traits", key 1, indexed [name] {
        pub(crate) id: u32,
        name: CompactString,
        type_id: Option<TypeId>,
        parameter: bool,
        nested: bool,
        // The first function that has such a variable, and how many ids later the last one is.
        declaration: DeclarationId,
        span: u32,
    }
}

impl VariableTraits {
    pub(crate) fn variable(&self, position: u32, line: u32) -> Variable {
        let Self { ref name, type_id, parameter, nested, .. } = *self;
        Variable { position, name: name.clone(), type_id, line, parameter, nested }
    }
}

/// A name, a type, and whether it is a parameter and whether nested.
type Kind = (CompactString, Option<TypeId>, bool, bool);

/// Gathers the variables of consecutive functions.
pub struct Traits {
    first_id: u32,
    rows: Vec<VariableTraits>,
    /// The latest row of each kind, and where the instances of its last function end.
    latest: HashMap<Kind, (u32, u32)>,
    /// The row and the line of each variable of one function.
    own: Vec<(u32, u32)>,
}

impl Traits {
    /// For `count` variables. Their rows get at most as many ids, from `first_id` on.
    pub fn new(first_id: u32, count: usize) -> Self {
        let latest = HashMap::with_capacity_and_hasher(count / 2, Default::default());
        Self { first_id, rows: Vec::with_capacity(count / 2), latest, own: Vec::new() }
    }

    /// Gives `declaration` its `variables`, in the order of their positions.
    pub fn add(
        &mut self,
        declaration: &mut Declaration,
        variables: impl Iterator<Item = Variable>,
    ) -> Result<(), TooWide> {
        let start = declaration.first_instance.0;
        let end = start + declaration.bodies + declaration.inlines;
        self.own.clear();
        for Variable { name, type_id, line, parameter, nested, .. } in variables {
            let next = self.rows.len() as u32;
            let row = match self.latest.entry((name, type_id, parameter, nested)) {
                Entry::Occupied(known) if start.saturating_sub(known.get().1) <= SHARING_GAP => {
                    let (row, last_end) = known.into_mut();
                    *last_end = end;
                    *row
                }
                unknown => {
                    let (id, name, declaration) =
                        (self.first_id + next, unknown.key().0.clone(), declaration.id);
                    self.rows.push(VariableTraits {
                        id,
                        name,
                        type_id,
                        parameter,
                        nested,
                        declaration,
                        span: 0,
                    });
                    unknown.insert_entry((next, end));
                    next
                }
            };
            let traits = &mut self.rows[row as usize];
            traits.span = declaration.id.0 - traits.declaration.0;
            self.own.push((traits.id, line));
        }
        declaration.set_variables(&self.own)
    }

    /// The rows.
    pub fn rows(&self) -> Rows {
        Rows::of::<VariableTraits>(&self.rows)
    }
}

impl Declaration {
    /// Each variable is one number with the fields (line, row). All are raised to `width` bytes, so
    /// that SQL can pick one by its position.
    fn set_variables(&mut self, variables: &[(u32, u32)]) -> Result<(), TooWide> {
        let bounds = |field: fn(&(u32, u32)) -> u32| {
            let (least, most) = (variables.iter().map(field).min()?, variables.iter().map(field).max()?);
            Some((least, u64::from(most - least) + 1))
        };
        let Some(((first_traits, traits), (first_line, lines))) = bounds(|v| v.0).zip(bounds(|v| v.1)) else {
            return Ok(());
        };
        let (mut width, mut least) = (1, 1u64);
        while combine(least.div_ceil(traits) + lines, traits, 0)? > least * 10 {
            (width, least) = (width + 1, combine(least, 100, 0)?);
        }
        let raise = least.div_ceil(traits);
        let number = |&(row, line): &(u32, u32)| {
            (raise + u64::from(line - first_line)) * traits + u64::from(row - first_traits)
        };
        self.variables = Packed::from_numbers(variables.iter().map(number));
        (self.first_traits, self.traits, self.width) = (first_traits, traits, width);
        self.line_base = i64::from(first_line) - raise as i64;
        Ok(())
    }

    /// The id of the [`VariableTraits`] and the line of each variable, by position.
    pub(crate) fn listed_variables(&self) -> impl Iterator<Item = (u32, u32)> {
        self.variables.numbers().map(|number| {
            let (line, row) = split(number, self.traits);
            (self.first_traits.wrapping_add(row as u32), self.line_base.wrapping_add(line as i64) as u32)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ObjectId;
    use crate::format::table::Column;

    fn field() -> impl Strategy<Value = u32> {
        (any::<u32>(), 6..32u32).prop_map(|(bits, shift)| bits >> shift)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn variables_come_back_and_have_one_width(variables in prop::collection::vec((field(), field()), 0..9)) {
            let mut declaration = Declaration::new(ObjectId(0), None, "f".into());
            declaration.set_variables(&variables).unwrap();
            prop_assert_eq!(&declaration.listed_variables().collect::<Vec<_>>(), &variables);

            let mut rows = Rows::with_capacity::<Declaration>(1);
            declaration.variables.store(&mut rows);
            let bytes = rows.value(0, 0).as_blob().unwrap().len();
            prop_assert_eq!(bytes, variables.len() * declaration.width as usize);
        }
    }
}
