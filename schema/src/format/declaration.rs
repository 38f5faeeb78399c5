//! The table of functions.

use super::packed::Packed;
use super::variables::VariableList;
use crate::{DeclarationWith, SignatureItem};

/// A function of the source, as an index gives it. [`Index::variables`](crate::Index::variables) reads its
/// variables.
pub type Declaration = DeclarationWith<PackedLocals>;

/// The variables and labels of a [`Declaration`], not yet decoded. [`VariableRows`](crate::VariableRows)
/// makes it.
#[derive(Clone, Debug, PartialEq)]
pub struct PackedLocals {
    pub(crate) variables: VariableList,
    /// The lines of its labels, if it has any. Since format 2.
    labels: Option<Packed>,
    /// For each parameter and result of a Go function, twice its position, plus 1 for a result. Since format 2.
    signature: Option<Packed>,
}

table!(Declaration in "_declarations", key 1, indexed [name, linkage_name, file] {
    id, object, name, scope, linkage_name, file, line, returns, external, first_instance, bodies, inlines,
    first_traits = locals.variables.first_row,
    traits = locals.variables.rows,
    line_base = locals.variables.line_base,
    width = locals.variables.width,
    variables = locals.variables.items,
    shares_code,
    labels = locals.labels,
    is_local,
    language,
    is_line_inferred,
    signature = locals.signature,
    ref_qualifier,
    is_variadic,
    held_by,
    was_inlined,
} => Self {
    id, object, name, scope, linkage_name, file, line, returns, external, first_instance, bodies, inlines,
    shares_code, is_local,
    language, is_line_inferred, ref_qualifier, is_variadic, held_by, was_inlined,
    locals: PackedLocals {
        variables: VariableList { first_row: first_traits, rows: traits, line_base, width, items: variables },
        labels,
        signature,
    },
});

impl PackedLocals {
    pub(super) fn new(variables: VariableList, label_lines: &[u32]) -> Self {
        let lines = label_lines.iter().map(|&line| line.into());
        Self {
            variables,
            labels: (!label_lines.is_empty()).then(|| Packed::from_numbers(lines)),
            signature: None,
        }
    }

    /// Adds the list of the function's parameters and results.
    pub fn with_signature(self, items: &[SignatureItem]) -> Self {
        let numbers = items.iter().map(|item| u64::from(item.position) << 1 | u64::from(item.is_result));
        Self { signature: (!items.is_empty()).then(|| Packed::from_numbers(numbers)), ..self }
    }
}

impl Declaration {
    /// The parameters and the results of a Go function that has a body, in order.
    pub fn signature(&self) -> impl Iterator<Item = SignatureItem> {
        let item = |number: u64| SignatureItem { position: (number >> 1) as u32, is_result: number & 1 != 0 };
        self.locals.signature.iter().flat_map(Packed::numbers).map(item)
    }

    /// The lines that have a label, which a `goto` can lead to.
    pub fn labels(&self) -> impl Iterator<Item = u32> {
        self.locals.labels.iter().flat_map(Packed::numbers).map(|line| line as u32)
    }
}
