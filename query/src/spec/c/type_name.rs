//! The name of a C type, such as `const struct sk_buff *`.

use std::fmt::{self, Display};

use probedex_schema::AddressSpace;
use winnow::combinator::opt;
use winnow::prelude::*;
use winnow::stream::Stream;

use crate::spec::input::{
    Input, NESTING, TOO_DEEP, eat, expecting, input, parse_all, position, qualified_name, refuse, skip_spaces,
};
use crate::spec::limits::SpecLimits;
use crate::spec::syntax_error::{Span, SyntaxError};

/// These change nothing of how a value is read. `__rcu` and the others are the kernel's.
const QUALIFIERS: &[&str] = &["const", "volatile", "restrict", "__restrict", "__rcu", "__force"];

/// A type as a cast writes it, without its qualifiers. [`resolve_type`](crate::resolve_type) finds it in an index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeName {
    pub(crate) base: BaseType,
    /// One for each `*`, the innermost first: the `__user` or the like that comes before it.
    pub(crate) pointers: Vec<Option<AddressSpace>>,
    pub(crate) span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum BaseType {
    Void,
    Scalar(Scalar),
    Tagged(Tag, String),
    /// A typedef, or a tag without its keyword.
    Named(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    Struct,
    Union,
    Enum,
}

/// A type that C's keywords name. The flag says whether it is signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Bool,
    /// Plain `char` has a sign on some targets only.
    Char(Option<bool>),
    Short(bool),
    Int(bool),
    Long(bool),
    LongLong(bool),
    Float,
    Double,
}

impl Scalar {
    const KEYWORDS: &[&str] =
        &["signed", "unsigned", "char", "short", "int", "long", "float", "double", "_Bool"];

    /// C takes the keywords in any order.
    fn of(mut keywords: Vec<&str>) -> Option<Self> {
        let sign = keywords.iter().position(|word| word.ends_with("signed"));
        let sign = sign.map(|at| keywords.remove(at) == "signed");
        let signed = sign.unwrap_or(true);
        keywords.sort_unstable();
        Some(match keywords[..] {
            ["char"] => Self::Char(sign),
            ["short"] | ["int", "short"] => Self::Short(signed),
            [] | ["int"] => Self::Int(signed),
            ["long"] | ["int", "long"] => Self::Long(signed),
            ["long", "long"] | ["int", "long", "long"] => Self::LongLong(signed),
            ["_Bool"] if sign.is_none() => Self::Bool,
            ["float"] if sign.is_none() => Self::Float,
            ["double"] if sign.is_none() => Self::Double,
            _ => return None,
        })
    }

    pub(crate) fn spelling(self) -> &'static str {
        match self {
            Self::Bool => "_Bool",
            Self::Char(None) => "char",
            Self::Char(Some(true)) => "signed char",
            Self::Char(Some(false)) => "unsigned char",
            Self::Short(true) => "short",
            Self::Short(false) => "unsigned short",
            Self::Int(true) => "int",
            Self::Int(false) => "unsigned int",
            Self::Long(true) => "long",
            Self::Long(false) => "unsigned long",
            Self::LongLong(true) => "long long",
            Self::LongLong(false) => "unsigned long long",
            Self::Float => "float",
            Self::Double => "double",
        }
    }
}

impl Tag {
    fn of(keyword: &str) -> Option<Self> {
        match keyword {
            "struct" | "class" => Some(Self::Struct),
            "union" => Some(Self::Union),
            "enum" => Some(Self::Enum),
            _ => None,
        }
    }
}

impl TypeName {
    /// Parses text such as `struct sk_buff *` or `unsigned long`.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let whole = |input: &mut Input<'_>| {
            let name = required_type_name(input)?;
            skip_spaces(input);
            Ok(name)
        };
        parse_all(&mut input(text, 0..text.len(), &SpecLimits::NONE), whole, "`*` or the end of the type")
    }

    pub(super) fn has_keyword(&self) -> bool {
        !matches!(self.base, BaseType::Named(_))
    }

    /// The one word that it consists of, if that is no keyword.
    pub(crate) fn as_word(&self) -> Option<&str> {
        match &self.base {
            BaseType::Named(name) if self.pointers.is_empty() => Some(name),
            _ => None,
        }
    }
}

impl Display for BaseType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Scalar(scalar) => f.write_str(scalar.spelling()),
            Self::Tagged(Tag::Struct, name) => write!(f, "struct {name}"),
            Self::Tagged(Tag::Union, name) => write!(f, "union {name}"),
            Self::Tagged(Tag::Enum, name) => write!(f, "enum {name}"),
            Self::Named(name) => f.write_str(name),
        }
    }
}

impl Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = if self.pointers.is_empty() { "" } else { " " };
        write!(f, "{}{gap}{}", self.base, "*".repeat(self.pointers.len()))
    }
}

/// Takes the next word if `meaning` gives it one.
fn word<'a, T>(input: &mut Input<'a>, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
    let start = input.checkpoint();
    skip_spaces(input);
    let found = opt(qualified_name).parse_next(input).ok().flatten().and_then(meaning);
    if found.is_none() {
        input.reset(&start);
    }
    found
}

/// Takes any qualifiers, and notes an address space among them in `space`.
fn qualifiers(input: &mut Input<'_>, space: &mut Option<AddressSpace>) {
    use AddressSpace::{Device, PerCpu, User};
    let meaning = |word| match word {
        "__user" => Some(Some(User)),
        "__percpu" => Some(Some(PerCpu)),
        "__iomem" => Some(Some(Device)),
        _ => QUALIFIERS.contains(&word).then_some(None),
    };
    while let Some(named) = word(input, meaning) {
        *space = named.or(*space);
    }
}

/// A type name, or `None` if the text cannot start one. Some of the input may be taken even then.
pub(super) fn type_name(input: &mut Input<'_>) -> ModalResult<Option<TypeName>> {
    skip_spaces(input);
    let (start, mut space, mut keywords) = (position(input), None, Vec::new());
    let before = input.checkpoint();
    qualifiers(input, &mut space);
    while let Some(keyword) = word(input, |word| Scalar::KEYWORDS.contains(&word).then_some(word)) {
        keywords.push(keyword);
        qualifiers(input, &mut space);
    }
    let base = if keywords.is_empty() {
        let Some(first) = word(input, Some) else { return Ok(None) };
        // `class` is also a common name for a variable of the kernel.
        match Tag::of(first).and_then(|tag| Some((tag, word(input, Some)?))) {
            Some((tag, name)) => BaseType::Tagged(tag, name.into()),
            None if first == "void" => BaseType::Void,
            None => BaseType::Named(first.into()),
        }
    } else if let Some(scalar) = Scalar::of(keywords) {
        BaseType::Scalar(scalar)
    } else {
        input.reset(&before);
        return refuse(input, expecting("a type; these keywords do not go together"));
    };
    let mut pointers = Vec::new();
    qualifiers(input, &mut space);
    while eat(input, "*") {
        if pointers.len() == NESTING {
            return refuse(input, TOO_DEEP);
        }
        pointers.push(space.take());
        qualifiers(input, &mut space);
    }
    Ok(Some(TypeName { base, pointers, span: start..position(input) }))
}

pub(super) fn required_type_name(input: &mut Input<'_>) -> ModalResult<TypeName> {
    match type_name(input)? {
        Some(name) => Ok(name),
        None => refuse(input, expecting("a type, such as `struct sk_buff *` or `unsigned long`")),
    }
}

#[cfg(test)]
mod tests {
    use super::TypeName;

    #[test]
    fn keywords_come_in_any_order_and_qualifiers_are_dropped() {
        for (text, expected) in [
            ("struct sk_buff*", "struct sk_buff *"),
            (" const  struct sock * const * ", "struct sock **"),
            ("long unsigned const int", "unsigned long"),
            ("int long signed long", "long long"),
            ("unsigned", "unsigned int"),
            ("char __user *", "char *"),
            ("class geo::Point *", "struct geo::Point *"),
            ("u32 const", "u32"),
        ] {
            assert_eq!(TypeName::parse(text).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn an_error_starts_at_the_bad_word() {
        for (text, start) in [("", 0), ("*", 0), ("short long", 0), ("struct a b", 9), ("int *[2]", 5)] {
            assert_eq!(TypeName::parse(text).unwrap_err().span.start, start, "{text}");
        }
    }
}
