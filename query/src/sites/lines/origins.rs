//! The line of a function's name, from which `FUNC:N` counts.

use probedex_schema::Declaration;

use crate::error::Result;
use crate::languages::go;
use crate::target::{Target, source_lines};

/// The line of the name of `function`. Thin debuginfo shows only where its code starts, and then its source
/// has to tell.
pub(super) fn line_of_name(target: &Target<'_>, function: &Declaration) -> Result<Option<u32>> {
    let Some(file) = function.file.filter(|_| function.is_line_inferred == Some(true)) else {
        return Ok(Some(function.line));
    };
    let text = source_lines(target, &*target.file(file)?)?.unwrap_or_default();
    let declares = if go::names::is_go(function) { go::names::is_declared_by } else { is_defined_by };
    let earlier = text.get(..function.line as usize).unwrap_or_default();
    Ok(earlier.iter().rposition(|line| declares(&function.name, line)).map(|before| before as u32 + 1))
}

/// Whether `line` of C, C++ or Rust can start the definition of the function `name`, and is no call of it.
fn is_defined_by(name: &str, line: &str) -> bool {
    let name = name.split('<').next().unwrap_or(name);
    let is_whole_name = |(at, _): (usize, &str)| {
        !line[..at].ends_with(|c: char| c.is_alphanumeric() || "_.>".contains(c))
            && line[at + name.len()..].trim_start().starts_with(['(', '<'])
    };
    !line.trim_end().ends_with(';') && line.match_indices(name).any(is_whole_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_not_taken_for_the_definition() {
        for line in
            ["static int size(void)", "size (int n) {", "int Box::size() { return 1; }", "fn size<T>(t: T) {"]
        {
            assert!(is_defined_by("size", line), "{line}");
        }
        for line in ["return size(n - 1);", "if (inner->size()) {", "int resize(void)", "{"] {
            assert!(!is_defined_by("size", line), "{line}");
        }
    }
}
