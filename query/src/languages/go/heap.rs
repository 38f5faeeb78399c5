//! The variables that outlive their function, which Go keeps on the heap.

use std::sync::Arc;

use probedex_schema::Variable;

/// The DWARF has a pointer called `&x` in place of such a variable `x`. Returns `variables` with each of those
/// called `x`, and their positions.
pub(crate) fn without_marks(variables: Arc<[Variable]>) -> (Arc<[Variable]>, Vec<u32>) {
    let marked = variables.iter().filter(|variable| variable.name.starts_with('&'));
    let positions: Vec<u32> = marked.map(|variable| variable.position).collect();
    if positions.is_empty() {
        return (variables, positions);
    }
    let plain = |variable: &Variable| Variable {
        name: variable.name.trim_start_matches('&').into(),
        ..variable.clone()
    };
    (variables.iter().map(plain).collect(), positions)
}
