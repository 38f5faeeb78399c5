//! The parameters and local variables of functions.
//!
//! Macros give most functions the same temporaries, and functions with similar names have the same
//! parameters. So a name and a type are stored once for a run of functions, as a [`VariableRow`], and each
//! function has a [`VariableList`] of its rows and lines. The file calls such a row the variable's *traits*.

use std::collections::hash_map::Entry;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashMap;

use super::SqlPart;
use super::declaration::PackedLocals;
use super::fields::{combine, split};
use super::packed::Packed;
use super::rows::Rows;
use crate::{DeclarationId, InstanceId, TooWide, TypeId, Variable};

/// How many instances of other functions may lie between two functions that share a row. A lookup
/// by a variable's name has to read past them. On a kernel, each doubling saves about 6% of the rows, and has a
/// lookup of a common name such as `skb` read half as much again.
const SHARING_GAP: u32 = 64;

/// What some variables of a run of functions have in common.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct VariableRow {
    pub(crate) id: u32,
    name: CompactString,
    type_id: Option<TypeId>,
    parameter: bool,
    nested: bool,
    /// The first function that has such a variable.
    declaration: DeclarationId,
    /// How many ids later the last such function is.
    span: u32,
}

table!(VariableRow in "_variable_traits", key 1, indexed [name] {
    id, name, type_id, parameter, nested, declaration, span,
});

impl VariableRow {
    pub(crate) fn variable(&self, position: u32, line: u32) -> Variable {
        let Self { ref name, type_id, parameter, nested, .. } = *self;
        Variable { position, name: name.clone(), type_id, line, parameter, nested }
    }
}

/// What variables must agree in to share a row: name, type, `parameter` and `nested`.
type Shared = (CompactString, Option<TypeId>, bool, bool);

/// Packs the variables of functions with consecutive ids, and gathers the rows that they share.
pub struct VariableRows {
    first_id: u32,
    rows: Vec<VariableRow>,
    /// The position in `rows` of the latest such row, and where the instances of its last function end.
    latest: HashMap<Shared, (u32, InstanceId)>,
    /// The row and the line of each variable of one function. It is kept only for its buffer.
    scratch: Vec<(u32, u32)>,
}

impl VariableRows {
    /// For `count` variables in all. Their rows get at most as many ids, from `first_id` on.
    pub fn new(first_id: u32, count: usize) -> Self {
        let latest = HashMap::with_capacity_and_hasher(count / 2, Default::default());
        Self { first_id, rows: Vec::with_capacity(count / 2), latest, scratch: Vec::new() }
    }

    /// Packs what the next function declares: its `variables`, in the order of their positions, and the
    /// lines of its labels. `instances` are the ids of its bodies and inlined copies.
    pub fn pack(
        &mut self,
        declaration: DeclarationId,
        instances: Range<InstanceId>,
        variables: impl Iterator<Item = Variable>,
        label_lines: &[u32],
    ) -> Result<PackedLocals, TooWide> {
        self.scratch.clear();
        for variable in variables {
            let line = variable.line;
            let row = self.row_for(variable, declaration, &instances);
            self.scratch.push((row, line));
        }
        Ok(PackedLocals::new(VariableList::new(&self.scratch)?, label_lines))
    }

    /// The id of a recent row that fits `variable`, or else of a new one.
    #[inline]
    fn row_for(
        &mut self,
        variable: Variable,
        declaration: DeclarationId,
        instances: &Range<InstanceId>,
    ) -> u32 {
        let Variable { name, type_id, parameter, nested, .. } = variable;
        let position = match self.latest.entry((name, type_id, parameter, nested)) {
            Entry::Occupied(latest) if instances.start.0.saturating_sub(latest.get().1.0) <= SHARING_GAP => {
                let (position, end) = latest.into_mut();
                *end = instances.end;
                *position
            }
            absent_or_distant => {
                let position = self.rows.len() as u32;
                let (id, name) = (self.first_id + position, absent_or_distant.key().0.clone());
                self.rows.push(VariableRow { id, name, type_id, parameter, nested, declaration, span: 0 });
                absent_or_distant.insert_entry((position, instances.end));
                position
            }
        };
        let row = &mut self.rows[position as usize];
        row.span = declaration.0 - row.declaration.0;
        row.id
    }

    /// The rows of all the functions that were packed.
    pub fn finish(self) -> Rows {
        Rows::of::<VariableRow>(&self.rows)
    }
}

/// The row and the line of each variable of one function.
///
/// Each is one number, `(line - line_base) * rows + (row - first_row)`. `line_base` is set so low that all
/// the numbers take the same `width`, and SQL can then pick one by its position with `substr()`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct VariableList {
    pub(super) first_row: u32,
    /// How many ids lie from the function's first row to its last.
    pub(super) rows: u64,
    pub(super) line_base: i64,
    /// The bytes of an item: `2 * width - 1` digits and a separator.
    pub(super) width: u32,
    pub(super) items: Packed,
}

impl VariableList {
    fn new(variables: &[(u32, u32)]) -> Result<Self, TooWide> {
        let least_and_count = |field: fn(&(u32, u32)) -> u32| {
            let (least, most) = (variables.iter().map(field).min()?, variables.iter().map(field).max()?);
            Some((least, u64::from(most - least) + 1))
        };
        let Some(((first_row, rows), (first_line, lines))) =
            least_and_count(|&(row, _)| row).zip(least_and_count(|&(_, line)| line))
        else {
            return Ok(Self { first_row: 0, rows: 1, line_base: 0, width: 0, items: Packed::default() });
        };
        // The numbers of one byte are 1 to 9, those of two are 100 to 999, and so on. Find the first such
        // range that has room for them all.
        let (mut width, mut least) = (1, 1u64);
        while combine(least.div_ceil(rows) + lines, rows, 0)? > least * 10 {
            (width, least) = (width + 1, combine(least, 100, 0)?);
        }
        let line_base = i64::from(first_line) - least.div_ceil(rows) as i64;
        let number = |&(row, line): &(u32, u32)| {
            (i64::from(line) - line_base) as u64 * rows + u64::from(row - first_row)
        };
        Ok(Self {
            first_row,
            rows,
            line_base,
            width,
            items: Packed::from_numbers(variables.iter().map(number)),
        })
    }

    /// The id of the [`VariableRow`] and the line of each variable, by position.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, u32)> {
        self.items.numbers().map(|number| {
            let (line, row) = split(number, self.rows);
            (self.first_row.wrapping_add(row as u32), self.line_base.wrapping_add(line as i64) as u32)
        })
    }
}

/// [`VariableList::iter`] in SQL. `d` is a function, and `j` an item of its list.
pub(crate) fn sql_parts() -> Vec<SqlPart> {
    vec![
        ("{variables of d}", Packed::sql_array("d.variables")),
        ("{line of variable j}", "d.line_base + j.value / d.traits".into()),
        ("{row of variable j}", "d.first_traits + j.value % d.traits".into()),
        // Here `i` is an instance with its function's list, and `j` one of its locations.
        (
            "{row of the variable of location j}",
            "i.first_traits + hex(substr(i.variables, {position of location j} * i.width + 1, i.width)) % i.traits"
                .into(),
        ),
    ]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn field() -> impl Strategy<Value = u32> {
        (any::<u32>(), 6..32u32).prop_map(|(bits, shift)| bits >> shift)
    }

    #[test]
    fn only_equal_variables_of_nearby_functions_share_a_row() {
        // The function's first instance, whether its `x` is a parameter, and the row that it should get.
        let functions = [(0, true, 10), (65, true, 10), (66, false, 11), (131, true, 12)];
        let mut rows = VariableRows::new(10, functions.len());
        for (id, (first, parameter, expected)) in (0..).zip(functions) {
            let x =
                Variable { position: 0, name: "x".into(), type_id: None, line: 5, parameter, nested: false };
            let instances = InstanceId(first)..InstanceId(first + 1);
            let locals = rows.pack(DeclarationId(id), instances, [x].into_iter(), &[]).unwrap();
            assert_eq!(locals.variables.iter().collect::<Vec<_>>(), [(expected, 5)]);
        }
        let runs: Vec<_> = rows.rows.iter().map(|row| (row.declaration.0, row.span)).collect();
        assert_eq!(runs, [(0, 1), (2, 0), (3, 0)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn variables_come_back_and_have_one_width(variables in prop::collection::vec((field(), field()), 0..9)) {
            let list = VariableList::new(&variables).unwrap();
            prop_assert_eq!(&list.iter().collect::<Vec<_>>(), &variables);
            prop_assert_eq!(list.items.bytes().len(), variables.len() * list.width as usize);
        }
    }
}
