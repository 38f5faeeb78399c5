//! The sorted names of an object's functions, in a form that globs can scan.

use memchr::memmem::Finder;

use crate::ObjectId;

/// The bytes of names in a row, so that it fills one page.
const ROW_SIZE: usize = 8000;

record! {
    /// Some of the names that the functions of one object go by.
    pub struct FunctionNames in "_function_names", key 1 {
        // The object, above the row's place among the object's.
        id: u64,
        // Whether any name in the object has a namespace or class.
        pub(crate) has_scopes: bool,
        // Each is a control character for its uses, the name, and a NUL, which no name holds.
        list: Vec<u8>,
    }
}

/// What all the names that a search wants have in common.
#[derive(Clone, Copy, Debug, Default)]
pub struct NameClues<'a> {
    /// Their start.
    pub prefix: &'a str,
    /// Whether namespaces or classes can come before `prefix`.
    pub in_any_scope: bool,
    /// Some part of them.
    pub needle: &'a str,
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
    /// The rows of `object`. It sorts `names`, and joins the uses of equal ones.
    pub fn of(object: ObjectId, mut names: Vec<(impl AsRef<str>, NameUses)>) -> Vec<Self> {
        names.retain(|(name, _)| !name.as_ref().is_empty());
        names.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        let has_scopes = names.iter().any(|(name, _)| name.as_ref().contains("::"));
        let mut lists: Vec<Vec<u8>> = Vec::new();
        for equal in names.chunk_by(|a, b| a.0.as_ref() == b.0.as_ref()) {
            let (name, mark) =
                (equal[0].0.as_ref(), equal.iter().fold(0, |mark, (_, uses)| mark | uses.mark()));
            let roomy = lists.pop_if(|list| list.len() + name.len() < ROW_SIZE);
            let mut list = roomy.unwrap_or_else(|| Vec::with_capacity(ROW_SIZE + 1));
            list.push(mark);
            list.extend_from_slice(name.as_bytes());
            list.push(0);
            lists.push(list);
        }
        Self::ids(object).zip(lists).map(|(id, list)| Self { id, has_scopes, list }).collect()
    }

    /// The ids that the rows of `object` can have. They take the first ones.
    pub(crate) fn ids(object: ObjectId) -> std::ops::Range<u64> {
        let first = u64::from(object.0) << 31;
        first..first + (1 << 31)
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn first(&self) -> &[u8] {
        self.list.get(1..).and_then(|rest| rest.split(|&byte| byte == 0).next()).unwrap_or_default()
    }

    /// Calls `visit`, in order, with the names that contain what `finder` looks for.
    pub(crate) fn each_containing(&self, finder: &Finder<'_>, mut visit: impl FnMut(&str, NameUses)) {
        let Some(Ok(list)) = finder.find(&self.list).map(|_| str::from_utf8(&self.list)) else { return };
        let mut start = 0;
        for end in memchr::memchr_iter(0, &self.list) {
            let (mark, name) = (self.list[start], list.get(start + 1..end).unwrap_or_default());
            if finder.needle().is_empty() || finder.find(name.as_bytes()).is_some() {
                visit(name, NameUses::from_mark(mark));
            }
            start = end + 1;
        }
    }
}
