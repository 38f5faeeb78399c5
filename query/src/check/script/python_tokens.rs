//! Splitting Python into statements and tokens, as far as finding calls and their arguments needs.

use std::fmt::{self, Display};

use super::comments::{LineEnds, regex};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'t> {
    /// A name, a keyword, a number or an operator.
    Word(&'t str),
    /// A string or bytes literal, with the line on which it starts.
    Text(String, usize),
}

impl Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => f.write_str(word),
            Self::Text(text, _) => write!(f, "{text:?}"),
        }
    }
}

/// A logical line, which goes on past the end of a line while a bracket is open.
pub(super) struct Statement<'t> {
    pub(super) line: usize,
    pub(super) indent: usize,
    pub(super) tokens: Vec<Token<'t>>,
}

/// By how much `token` changes the depth of brackets.
fn nesting(token: &Token<'_>) -> isize {
    match token {
        Token::Word("(" | "[" | "{") => 1,
        Token::Word(")" | "]" | "}") => -1,
        _ => 0,
    }
}

/// Splits `tokens` at each `separator` outside brackets. It ends at a bracket that they did not open.
pub(super) fn split_at<'s, 't>(tokens: &'s [Token<'t>], separator: &str) -> Vec<&'s [Token<'t>]> {
    let (mut parts, mut start, mut end, mut depth) = (Vec::new(), 0, tokens.len(), 0);
    for (position, token) in tokens.iter().enumerate() {
        depth += nesting(token);
        if depth < 0 {
            end = position;
            break;
        } else if depth == 0 && *token == Token::Word(separator) {
            parts.push(&tokens[std::mem::replace(&mut start, position + 1)..position]);
        }
    }
    parts.push(&tokens[start..end]);
    parts
}

/// The value of a literal, if it has no `{field}` to fill in. Only the escapes of quotes and backslashes are
/// undone: Python keeps an unknown one such as `\d` too, and the others cannot be part of a name.
fn literal(prefix: &str, quoted: &str) -> Option<String> {
    let quotes =
        if quoted.len() >= 6 && (quoted.starts_with("\"\"\"") || quoted.starts_with("'''")) { 3 } else { 1 };
    let inner = &quoted[quotes..quoted.len() - quotes];
    if prefix.contains(['f', 'F']) && inner.contains('{') && quotes == 1 {
        None
    } else if prefix.contains(['r', 'R']) {
        Some(inner.into())
    } else {
        Some(inner.replace("\\\\", "\\").replace("\\\"", "\"").replace("\\'", "'"))
    }
}

pub(super) fn statements(source: &str) -> Vec<Statement<'_>> {
    let tokens = regex(concat!(
        r#"(?s)([bBrRuUfF]{0,2})("""(?:[^\\]|\\.)*?"""|'''(?:[^\\]|\\.)*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"#,
        r"|#[^\n]*|\\\n|\n|\w+|[-+=!<>]=|\S",
    ));
    let (lines, mut found) = (LineEnds::of(source), Vec::<Statement<'_>>::new());
    let (mut depth, mut line_start, mut is_open) = (0, 0, false);
    for parts in tokens.captures_iter(source) {
        let Some(whole) = parts.get(0) else { continue };
        let line = lines.line_at(whole.start());
        let token = match (whole.as_str(), parts.get(2)) {
            (_, Some(quoted)) => literal(&parts[1], quoted.as_str())
                .map_or(Token::Word(whole.as_str()), |text| Token::Text(text, line)),
            ("\n", _) => {
                (line_start, is_open) = (whole.end(), is_open && depth > 0);
                continue;
            }
            (word, _) if word.starts_with('#') || word == "\\\n" => continue,
            (word, _) => Token::Word(word),
        };
        depth = (depth + nesting(&token)).max(0);
        match found.last_mut().filter(|_| is_open) {
            Some(statement) => statement.tokens.push(token),
            None => found.push(Statement { line, indent: whole.start() - line_start, tokens: vec![token] }),
        }
        is_open = true;
    }
    found
}
