//! What is particular to single languages. Each has one folder or file here, which knows only the target.
//! The later stages ask it for facts, and act on them.

pub(crate) mod cxx;
pub(crate) mod go;
pub(crate) mod number_set;
pub(crate) mod rust;
pub(crate) mod sequence;

/// The name of `function` with words for the signs that tell it from others, and without any suffix of a clone or
/// version of a symbol. An event is named after that.
pub(crate) fn name_in_words(function: &str, is_go: bool) -> String {
    if is_go {
        return go::names::in_words(function);
    }
    let whole = function.split(" [clone ").next().unwrap_or(function).replace("...", "");
    cxx::words::in_words(whole.split(['.', '@']).find(|part| !part.is_empty()).unwrap_or(function))
}
