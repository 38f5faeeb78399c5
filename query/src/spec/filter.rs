//! Filters: globs joined by `!`, `&`, `|` and parentheses.

use probedex_schema::NameClues;
use winnow::ascii::multispace0;
use winnow::combinator::{alt, cut_err, delimited, preceded, repeat, separated};
use winnow::error::{ContextError, ErrMode};
use winnow::prelude::*;
use winnow::token::{any, none_of, take_till};

use super::glob::Glob;
use super::syntax_error::SyntaxError;

/// How deep a filter may nest.
const DEPTH: usize = 64;

/// A condition on names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter(Node);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Node {
    Glob(Glob),
    Not(Box<Node>),
    All(Vec<Node>),
    Any(Vec<Node>),
}

impl Filter {
    /// Parses a filter.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        (|input: &mut &str| any_of(input, 0)).parse(text).map(Self).map_err(|error| {
            let message = "expected globs joined by `!`, `&`, `|` and at most 64 levels of parentheses";
            SyntaxError::new(error.char_span(), message)
        })
    }

    /// The filter that matches what any of `filters` does.
    pub fn any(filters: impl IntoIterator<Item = Self>) -> Self {
        Self(joined(Node::Any)(filters.into_iter().map(|filter| filter.0).collect()))
    }

    /// The filter that matches what both this one and `other` do.
    pub fn and(self, other: Self) -> Self {
        Self(Node::All(vec![self.0, other.0]))
    }

    /// Whether `name` passes.
    #[inline]
    pub fn matches(&self, name: &str) -> bool {
        // Nearly every filter is one glob or its opposite, and a list has tens of thousands of names.
        let (node, wanted) = if let Node::Not(inner) = &self.0 { (&**inner, false) } else { (&self.0, true) };
        wanted == if let Node::Glob(glob) = node { glob.matches(name) } else { node.matches(&[name]) }
    }

    /// Whether a thing that has several `names` passes. A glob holds if it matches one of them.
    pub fn matches_any(&self, names: &[&str]) -> bool {
        self.0.matches(names)
    }

    pub(crate) fn clues(&self) -> NameClues<'_> {
        self.0.clues()
    }
}

impl Node {
    fn matches(&self, names: &[&str]) -> bool {
        match self {
            Self::Glob(glob) => names.iter().any(|name| glob.matches(name)),
            Self::Not(inner) => !inner.matches(names),
            Self::All(nodes) => nodes.iter().all(|node| node.matches(names)),
            Self::Any(nodes) => nodes.iter().any(|node| node.matches(names)),
        }
    }

    fn clues(&self) -> NameClues<'_> {
        match self {
            Self::Glob(glob) => glob.clues(),
            Self::All(nodes) => {
                let best = nodes
                    .iter()
                    .map(Self::clues)
                    .max_by_key(|clues| (clues.prefix.len(), clues.needle.len()));
                best.unwrap_or_default()
            }
            _ => NameClues::default(),
        }
    }
}

/// A single node stands for itself.
fn joined(join: fn(Vec<Node>) -> Node) -> impl Fn(Vec<Node>) -> Node {
    move |nodes| <[Node; 1]>::try_from(nodes).map_or_else(join, |[only]| only)
}

fn any_of(input: &mut &str, depth: usize) -> ModalResult<Node> {
    let all_of = separated(1.., |input: &mut &str| term(input, depth), '&').map(joined(Node::All));
    separated(1.., all_of, '|').map(joined(Node::Any)).parse_next(input)
}

fn term(input: &mut &str, depth: usize) -> ModalResult<Node> {
    if depth > DEPTH {
        return Err(ErrMode::Cut(ContextError::new()));
    }
    let not = preceded('!', |input: &mut &str| term(input, depth + 1)).map(|inner| Node::Not(inner.into()));
    let group = delimited('(', |input: &mut &str| any_of(input, depth + 1), ')');
    let plain = none_of(|c: char| c.is_whitespace() || "!&|()[".contains(c));
    let piece = alt((('\\', any).void(), ('[', take_till(0.., ']'), ']').void(), plain.void()));
    let glob =
        repeat::<_, _, (), _, _>(1.., piece).take().verify_map(|text| Glob::parse(text).ok()).map(Node::Glob);
    delimited(multispace0, cut_err(alt((not, group, glob))), multispace0).parse_next(input)
}
