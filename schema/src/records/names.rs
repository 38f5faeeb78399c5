//! The names of an object's functions, in one piece of text for globs to scan.

use crate::ObjectId;

record! {
    /// Every name that a function of one object goes by.
    pub struct FunctionNames in "_function_names", key 1 {
        /// The object.
        pub object: ObjectId,
        // Sorted. Each is a control character for its uses, the name, and a NUL, which no name holds.
        list: String,
    }
}

/// What a name is the name of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NameUses {
    /// It is the qualified name of a [`Declaration`](crate::Declaration).
    pub source: bool,
    /// It is a symbol whose function has another name: an alias, a clone or a mangled name.
    pub symbol: bool,
    /// It has a body whose entry can be probed.
    pub probeable: bool,
    /// It has a body whose entry can be probed during start-up only.
    pub probeable_at_boot: bool,
}

/// The first of the sixteen control characters that stand for uses. No glob's text matches one.
const FIRST_MARK: u8 = 0x10;

impl NameUses {
    fn mark(self) -> u8 {
        let bits = [self.probeable_at_boot, self.probeable, self.symbol, self.source];
        FIRST_MARK + bits.into_iter().fold(0, |mark, bit| mark << 1 | u8::from(bit))
    }

    fn from_mark(mark: u8) -> Self {
        Self {
            source: mark & 1 != 0,
            symbol: mark & 2 != 0,
            probeable: mark & 4 != 0,
            probeable_at_boot: mark & 8 != 0,
        }
    }
}

impl FunctionNames {
    /// Sorts `names` and joins the uses of equal ones.
    pub fn new(object: ObjectId, mut names: Vec<(impl AsRef<str>, NameUses)>) -> Self {
        names.retain(|(name, _)| !name.as_ref().is_empty());
        names.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        let mut list = String::new();
        for equal in names.chunk_by(|a, b| a.0.as_ref() == b.0.as_ref()) {
            list.push(equal.iter().fold(0, |mark, (_, uses)| mark | uses.mark()).into());
            list.extend([equal[0].0.as_ref(), "\0"]);
        }
        Self { object, list }
    }

    /// The names that contain `needle`, in order.
    pub fn containing<'a>(&'a self, needle: &'a str) -> impl Iterator<Item = (&'a str, NameUses)> {
        let (finder, mut rest) = (memchr::memmem::Finder::new(needle), self.list.as_str());
        std::iter::from_fn(move || {
            let found = if needle.is_empty() { 0 } else { finder.find(rest.as_bytes())? };
            let start = memchr::memrchr(0, &rest.as_bytes()[..found]).map_or(0, |end| end + 1);
            let end = found + memchr::memchr(0, &rest.as_bytes()[found..])?;
            let item = &rest[start..end];
            rest = &rest[end + 1..];
            Some((item.get(1..)?, NameUses::from_mark(item.as_bytes()[0])))
        })
    }
}
