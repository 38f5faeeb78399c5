//! C expressions: their tree (`term`), and the parsers for them, their literals and their type names.

mod grammar;
mod literals;
mod term;
mod type_name;

pub(crate) use self::grammar::IT;
pub(super) use self::grammar::expression;
pub(crate) use self::literals::Number;
pub(crate) use self::term::{Builtin, Infix, MemberOf, Prefix, Root, Step, Suffix, Term};
pub use self::type_name::TypeName;
pub(crate) use self::type_name::{BaseType, Scalar, Tag};
