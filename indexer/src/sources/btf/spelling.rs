//! BTF's types as C writes them.

use super::reader::{Btf, Entry, Id, Kind};
use super::shapes::untagged;

/// The steps that one spelling may take. Prototypes that share their parts can have one of exponential length.
const STEPS: u32 = 400;

pub(super) fn spell(btf: &Btf<'_>, id: Id) -> String {
    Speller { btf, steps_left: STEPS }.around(id, "")
}

struct Speller<'a> {
    btf: &'a Btf<'a>,
    steps_left: u32,
}

impl Speller<'_> {
    /// The type around `inner`, the declarator so far. For a pointer to an array of `int`, that grows from
    /// nothing to `*` and `(*)[4]`.
    fn around(&mut self, id: Id, inner: &str) -> String {
        let space = if inner.is_empty() || inner.starts_with('[') { "" } else { " " };
        let before = |keyword: &str, name: &str| [keyword, name, space, inner].concat();
        let grouped = || if inner.starts_with('*') { format!("({inner})") } else { inner.into() };
        let Some(entry) = self.btf.entry(untagged(self.btf, id)) else { return before("", "void") };
        let Some(steps_left) = self.steps_left.checked_sub(1) else { return before("", "...") };
        self.steps_left = steps_left;
        let (name, target) = (self.btf.name(entry.name), entry.target());
        let tag = if name.is_empty() { "{...}" } else { name };
        let mut qualified = |qualifier: &str| match self.btf.entry(untagged(self.btf, target)) {
            Some(pointer) if pointer.kind == Kind::Pointer => self.around(target, &before("", qualifier)),
            _ => format!("{qualifier} {}", self.around(target, inner)),
        };
        match entry.kind {
            Kind::Integer | Kind::Float | Kind::Typedef => before("", name),
            Kind::Union => before("union ", tag),
            Kind::Forward if entry.flag => before("union ", tag),
            Kind::Struct | Kind::Forward => before("struct ", tag),
            Kind::Enum | Kind::Enum64 => before("enum ", tag),
            Kind::Const => qualified("const"),
            Kind::Volatile => qualified("volatile"),
            Kind::Restrict => qualified("restrict"),
            Kind::Pointer => self.around(target, &["*", inner].concat()),
            Kind::Array if entry.array_length() == 0 => self.around(target, &(grouped() + "[]")),
            Kind::Array => self.around(target, &format!("{}[{}]", grouped(), entry.array_length())),
            Kind::Prototype => {
                let parameters = self.parameters(entry);
                self.around(target, &format!("{}({parameters})", grouped()))
            }
            _ => before("", "?"),
        }
    }

    fn parameters(&mut self, prototype: Entry<'_>) -> String {
        let mut spelled = Vec::new();
        for (_, id) in prototype.parameters() {
            let is_last = id == Id(0) || self.steps_left == 0;
            spelled.push(if is_last { "...".into() } else { self.around(id, "") });
            if is_last {
                break;
            }
        }
        if spelled.is_empty() { "void".into() } else { spelled.join(", ") }
    }
}
