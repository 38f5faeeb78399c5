//! BTF's types as C writes them.

use super::reader::{Btf, Entry, Id, Kind};
use super::shapes::untagged;
use crate::sources::declarator::Declarator;

/// The steps that one spelling may take. Prototypes that share their parts can have one of exponential length.
const STEPS: u32 = 400;

pub(super) fn spell(btf: &Btf<'_>, id: Id) -> String {
    Speller { btf, steps_left: STEPS }.around(id, Declarator::default())
}

struct Speller<'a> {
    btf: &'a Btf<'a>,
    steps_left: u32,
}

impl Speller<'_> {
    fn around(&mut self, id: Id, inner: Declarator) -> String {
        let Some(entry) = self.btf.entry(untagged(self.btf, id)) else { return inner.around("", "void") };
        let Some(steps_left) = self.steps_left.checked_sub(1) else { return inner.around("", "...") };
        self.steps_left = steps_left;
        let name = self.btf.name(entry.name);
        let tag = if name.is_empty() { "{...}" } else { name };
        let outer = match entry.kind {
            Kind::Integer | Kind::Float | Kind::Typedef => return inner.around("", name),
            Kind::Union => return inner.around("union ", tag),
            Kind::Forward if entry.flag => return inner.around("union ", tag),
            Kind::Struct | Kind::Forward => return inner.around("struct ", tag),
            Kind::Enum | Kind::Enum64 => return inner.around("enum ", tag),
            Kind::Const => inner.qualified("const"),
            Kind::Volatile => inner.qualified("volatile"),
            Kind::Restrict => inner.qualified("restrict"),
            Kind::Pointer => inner.pointer("*"),
            Kind::Array if entry.array_length() == 0 => inner.array("[]"),
            Kind::Array => inner.array(&format!("[{}]", entry.array_length())),
            Kind::Prototype => inner.function(&self.parameters(entry), ""),
            _ => return inner.around("", "?"),
        };
        self.around(entry.target(), outer)
    }

    fn parameters(&mut self, prototype: Entry<'_>) -> String {
        // BTF describes C's `int ()` as if it were `int (...)`.
        if prototype.parameters().next().is_some_and(|(_, first)| first == Id(0)) {
            return String::new();
        }
        let mut spelled = Vec::new();
        for (_, id) in prototype.parameters() {
            let is_last = id == Id(0) || self.steps_left == 0;
            spelled.push(if is_last { "...".into() } else { self.around(id, Declarator::default()) });
            if is_last {
                break;
            }
        }
        if spelled.is_empty() { "void".into() } else { spelled.join(", ") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words follow the kernel's `Documentation/bpf/btf.rst`.
    #[test]
    fn a_prototype_is_spelled_as_in_c() {
        let (int, dots) = (1, 0);
        let cases: [(&[u32], &str); 3] =
            [(&[], "int (*)(void)"), (&[int, dots], "int (*)(int, ...)"), (&[dots], "int (*)()")];
        for (parameters, expected) in cases {
            let (integer, pointer) = ([1, 1 << 24, 4, 32], [0, 2 << 24, 3]);
            let prototype = [0, 13 << 24 | parameters.len() as u32, int];
            let parameters: Vec<u32> = parameters.iter().flat_map(|&id| [0, id]).collect();
            let (types, strings) = ([&integer[..], &pointer, &prototype, &parameters].concat(), b"\0int\0");
            let size = types.len() as u32 * 4;
            let header = [0x1_eb9f, 24, 0, size, size, strings.len() as u32];
            let words = header.iter().chain(&types).flat_map(|word| word.to_le_bytes());
            let bytes: Vec<u8> = words.chain(*strings).collect();
            assert_eq!(spell(&Btf::parse(&bytes, None).unwrap(), Id(2)), expected);
        }
    }
}
