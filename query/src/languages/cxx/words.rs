//! Words for the signs that tell one C++ name from another. `Item::~Item` would otherwise get the event of
//! `Item::Item`, and all of a class's operators would get one event.

use crate::spec::{is_in_cxx_word, operator_sign};

/// `function` with words in place of the signs of destructors and operators. A lambda stands for its body.
pub(crate) fn in_words(function: &str) -> String {
    let function = function.replace("}::operator()", "}").replace("(anonymous namespace)::", "");
    let (mut words, mut rest) = (String::new(), function.as_str());
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c| !is_in_cxx_word(c)).unwrap_or(rest.len()).max(first.len_utf8());
        let (token, after) = rest.split_at(length);
        rest = after;
        words += if token == "~" { "dtor_" } else { token };
        if token != "operator" {
            continue;
        }
        if let Some(sign) = operator_sign(rest) {
            words.extend(sign.chars().filter_map(word_for_sign).flat_map(|word| [" ", word]));
            words.push(' ');
            rest = &rest[sign.len()..];
        } else {
            // It is `new`, `delete` or a conversion.
            let (kind, after) = rest.split_at(rest.find(['(', '<']).unwrap_or(rest.len()));
            words += &kind.replace("[]", " array").replace('*', " star").replace('&', " and");
            rest = after;
        }
    }
    words
}

fn word_for_sign(sign: char) -> Option<&'static str> {
    Some(match sign {
        '+' => "plus",
        '-' => "minus",
        '*' => "star",
        '/' => "slash",
        '%' => "mod",
        '^' => "xor",
        '&' => "and",
        '|' => "or",
        '~' => "compl",
        '!' => "not",
        '=' => "eq",
        '<' => "lt",
        '>' => "gt",
        ',' => "comma",
        '(' => "call",
        '[' => "index",
        _ => return None,
    })
}
