//! A C expression as it was written, before any name in it has a meaning.

use probedex_schema::split_scope;
use smallvec::{SmallVec, smallvec};

use super::literals::Number;
use super::type_name::TypeName;
use crate::spec::fetch::Fetch;
use crate::spec::syntax_error::Span;

/// A root and the suffixes that follow it. `file->f_path.dentry` has the root `file` and two suffixes, and
/// `a + b` is a root with none.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub(crate) root: Root,
    pub(crate) root_span: Span,
    pub(crate) suffixes: Vec<(Suffix, Span)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Root {
    /// A variable or an enumerator, or a name such as `current` and `NULL`.
    Variable(String),
    ReturnValue,
    /// A fetch in the kernel's syntax, such as the `$arg1` of `(tcp_sock)$arg1->snd_cwnd`.
    Raw(Fetch),
    Number(Number),
    Character(u8),
    /// A string literal, without its final NUL.
    Text(Vec<u8>),
    /// `(a)`.
    Group(Box<Term>),
    Prefix(Prefix, Box<Term>),
    Infix(Infix, Box<[Term; 2]>),
    /// `a ? b : c`.
    Choice(Box<[Term; 3]>),
    /// `(TYPE)a`, which is the kernel's form of a cast if the type turns out to be a bare struct tag.
    Cast(TypeName, Box<Term>),
    /// `(STRUCT,MEMBER)a`, the kernel's form of `container_of`.
    MemberCast(MemberOf, Box<Term>),
    ContainerOf(MemberOf, Box<Term>),
    OffsetOf(MemberOf),
    SizeOf(Box<Term>),
    /// `sizeof(TYPE)`. If that is one name, it can also be a variable.
    SizeOfType(TypeName),
    Call(Builtin, Box<Term>),
}

#[derive(Clone, Debug)]
pub(crate) enum Suffix {
    Step(Step),
    /// `[a]`, where the subscript is more than a number.
    Subscript(Term),
}

/// A step from a value to a part of it, or to what it points to.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Dot(String),
    Arrow(String),
    Index(i64),
}

/// A struct and a way to one of its members, as `container_of` and `offsetof` take them.
#[derive(Clone, Debug)]
pub(crate) struct MemberOf {
    pub(crate) record: TypeName,
    /// None of them is an arrow.
    pub(crate) steps: Vec<(Step, Span)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Prefix {
    Plus,
    Minus,
    Complement,
    Not,
    Dereference,
    AddressOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Infix {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

/// A macro of the kernel, or a function of Go's, that takes one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    ThisCpuPointer,
    ThisCpuRead,
    /// `ntohs` and its kin, for a number of this many bytes.
    NetworkOrder(u8),
    /// Go's `len` or `cap`.
    Size(&'static str),
}

impl Infix {
    /// Each operator with its text and its precedence. A text comes before any that it starts with.
    pub(super) const ALL: [(Self, &'static str, u8); 18] = [
        (Self::Or, "||", 0),
        (Self::And, "&&", 1),
        (Self::BitOr, "|", 2),
        (Self::BitXor, "^", 3),
        (Self::BitAnd, "&", 4),
        (Self::Equal, "==", 5),
        (Self::NotEqual, "!=", 5),
        (Self::ShiftLeft, "<<", 7),
        (Self::ShiftRight, ">>", 7),
        (Self::LessOrEqual, "<=", 6),
        (Self::GreaterOrEqual, ">=", 6),
        (Self::Less, "<", 6),
        (Self::Greater, ">", 6),
        (Self::Add, "+", 8),
        (Self::Subtract, "-", 8),
        (Self::Multiply, "*", 9),
        (Self::Divide, "/", 9),
        (Self::Remainder, "%", 9),
    ];

    pub(crate) fn text(self) -> &'static str {
        Self::ALL.iter().find(|(operator, ..)| *operator == self).map_or("", |(_, text, _)| text)
    }
}

impl Term {
    pub(super) fn new(root: Root, root_span: Span) -> Self {
        Self { root, root_span, suffixes: Vec::new() }
    }

    /// Where the spec has all of it.
    pub(crate) fn span(&self) -> Span {
        self.root_span.start..self.suffixes.last().map_or(self.root_span.end, |(_, span)| span.end)
    }

    /// Its root, if that is all of it.
    pub(crate) fn as_root(&self) -> Option<&Root> {
        self.suffixes.is_empty().then_some(&self.root)
    }

    /// The term without any parentheses around it.
    pub(crate) fn ungrouped(&self) -> &Self {
        if let Some(Root::Group(inner)) = self.as_root() { inner.ungrouped() } else { self }
    }

    /// The last member or else the variable that it names, looking through casts, `*` and `&`. Arithmetic has none.
    pub(crate) fn last_name(&self) -> Option<&str> {
        self.names().pop()
    }

    /// The variable and the members that it names, in order.
    pub(crate) fn names(&self) -> SmallVec<[&str; 4]> {
        let mut names = match &self.root {
            Root::Variable(name) => smallvec![split_scope(name).1],
            Root::Group(inner)
            | Root::Prefix(Prefix::Dereference | Prefix::AddressOf, inner)
            | Root::Cast(_, inner)
            | Root::MemberCast(_, inner)
            | Root::Call(_, inner) => inner.names(),
            _ => SmallVec::new(),
        };
        names.extend(self.suffixes.iter().filter_map(|(suffix, _)| match suffix {
            Suffix::Step(Step::Dot(name) | Step::Arrow(name)) => Some(name.as_str()),
            _ => None,
        }));
        names
    }

    /// Whether `test` holds for its root, or for that of any term inside it.
    pub(crate) fn has_root<'t>(&'t self, test: &mut impl FnMut(&'t Root) -> bool) -> bool {
        let operands: &[Self] = match &self.root {
            Root::Group(inner)
            | Root::Prefix(_, inner)
            | Root::Cast(_, inner)
            | Root::MemberCast(_, inner)
            | Root::ContainerOf(_, inner)
            | Root::SizeOf(inner)
            | Root::Call(_, inner) => std::slice::from_ref(inner),
            Root::Infix(_, operands) => &operands[..],
            Root::Choice(operands) => &operands[..],
            _ => &[],
        };
        let subscripts = self.suffixes.iter().filter_map(|(suffix, _)| match suffix {
            Suffix::Subscript(index) => Some(index),
            Suffix::Step(_) => None,
        });
        test(&self.root) || operands.iter().chain(subscripts).any(|inner| inner.has_root(test))
    }
}
