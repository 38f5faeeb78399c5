//! C++ names and types, in one form for all the ways to write them.
//!
//! A programmer writes `const std::vector<long> &`. GCC's DWARF has `const std::vector<long int,
//! std::allocator<long int> >&`, and `nm -C` prints `std::vector<long, std::allocator<long> > const&`. All three
//! give the same [`Phrase`]. This is no parser of C++: it only finds names and brackets, and puts them in order.

use crate::spec::{bracket_length, is_in_cxx_word, operator_sign};

/// Brackets that nest deeper than this are not read.
const DEEPEST: usize = 64;

const QUALIFIERS: [&str; 2] = ["const", "volatile"];

/// The words of the built-in types that can come in any order.
const NUMBER_WORDS: [&str; 9] =
    ["unsigned", "signed", "short", "long", "int", "char", "double", "__int128", "complex"];

/// Words that make no difference to a name.
const NOISE: [&str; 8] =
    ["struct", "class", "union", "enum", "typename", "restrict", "__restrict", "__restrict__"];

/// The standard library's inline namespaces, which programs do not write.
const INLINE_NAMESPACES: [&str; 3] = ["__cxx11", "__1", "__ndk1"];

/// The standard library's names for `basic_NAME<char>`.
const NARROW_ALIASES: [&str; 5] = ["string", "string_view", "istream", "ostream", "iostream"];

/// The standard library's templates that are the default arguments of others.
const DEFAULTS: [&str; 6] = ["allocator", "char_traits", "default_delete", "less", "hash", "equal_to"];

/// A type, a constant, or a function with its parameters. A type's qualifiers follow what they qualify.
pub(super) type Phrase = Vec<Item>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Item {
    /// A name with its scopes. One that starts with `::` has an empty first part.
    Path(Vec<Part>),
    /// A qualifier, a number, or a sign such as `*`.
    Sign(String),
    /// What is between parentheses.
    List(Vec<Phrase>),
}

/// What is between two `::`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Part {
    pub(super) name: String,
    /// Those of a template. For `{lambda(int)#1}` they are its parameters, and for `operator int` its type.
    pub(super) arguments: Option<Vec<Phrase>>,
    /// That of a function.
    pub(super) prototype: Option<Prototype>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Prototype {
    pub(super) parameters: Vec<Phrase>,
    /// `const`, `volatile`, `&` and `&&`, in that order.
    pub(super) qualifiers: Vec<Item>,
}

impl Part {
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl Item {
    pub(super) fn sign(sign: &str) -> Self {
        Self::Sign(sign.into())
    }

    fn is_among(&self, signs: &[&str]) -> bool {
        matches!(self, Self::Sign(own) if signs.contains(&own.as_str()))
    }
}

/// The type that `text` spells.
pub(super) fn parse_type(text: &str) -> Option<Phrase> {
    let mut reader = Reader { rest: text, depth: 0 };
    reader.phrase().filter(|_| reader.rest.is_empty())
}

/// The name of the function that `text` spells. Its last part has the prototype, if `text` gives one. A return
/// type before it is dropped.
pub(super) fn parse_function(text: &str) -> Option<Vec<Part>> {
    let mut items = parse_type(text.split(" [clone ").next()?)?;
    let last_name = items.iter().rposition(|item| matches!(item, Item::Path(_)))?;
    let mut rest = items.split_off(last_name + 1).into_iter();
    let Some(Item::Path(mut path)) = items.pop() else { return None };
    match rest.next() {
        Some(Item::List(parameters)) => {
            path.last_mut()?.prototype = Some(prototype(parameters, rest.collect()))
        }
        None if items.is_empty() => {}
        _ => return None,
    }
    Some(path)
}

fn prototype(parameters: Vec<Phrase>, qualifiers: Vec<Item>) -> Prototype {
    Prototype { parameters: parameters.into_iter().map(as_parameter).collect(), qualifiers }
}

/// The qualifiers of a parameter itself are no part of its function's type.
pub(super) fn as_parameter(mut phrase: Phrase) -> Phrase {
    while phrase.pop_if(|last| last.is_among(&QUALIFIERS)).is_some() {}
    phrase
}

/// `phrase` with `meaning` in place of the typedef that it starts with.
pub(super) fn with_meaning(phrase: &[Item], mut meaning: Phrase) -> Phrase {
    for item in phrase.iter().skip(1) {
        let is_reference = |item: &Item| item.is_among(&["&", "&&"]);
        match meaning.last_mut() {
            // A reference to a reference is `&&` only if both are.
            Some(last) if is_reference(last) && item.is_among(&["&"]) => *last = item.clone(),
            Some(last) if is_reference(last) || item.is_among(&QUALIFIERS) && last == item => {}
            _ => meaning.push(item.clone()),
        }
    }
    meaning
}

struct Reader<'t> {
    rest: &'t str,
    depth: usize,
}

impl<'t> Reader<'t> {
    fn take(&mut self, length: usize) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    /// Steps over `sign`, and the spaces before it, if that comes next.
    fn skip(&mut self, sign: &str) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn next_word(&self) -> &'t str {
        &self.rest[..self.rest.find(|c| !is_in_cxx_word(c)).unwrap_or(self.rest.len())]
    }

    /// Reads up to a comma, a closing bracket or the end.
    fn phrase(&mut self) -> Option<Phrase> {
        let mut items = Vec::new();
        loop {
            self.rest = self.rest.trim_start();
            let word = self.next_word();
            match self.rest.chars().next() {
                None | Some(',' | ')' | '>') => return Some(in_order(items)),
                Some('0'..='9') => {
                    // GCC writes `4`, clang `4UL`, and a demangler `4ul` or `(unsigned long)4`.
                    items.pop_if(|last| matches!(last, Item::List(_)));
                    items.push(Item::sign(self.take(word.len()).trim_end_matches(['u', 'U', 'l', 'L'])));
                }
                _ if NOISE.contains(&word) => drop(self.take(word.len())),
                _ if QUALIFIERS.contains(&word) || NUMBER_WORDS.contains(&word) => {
                    items.push(Item::sign(self.take(word.len())));
                }
                _ if !word.is_empty()
                    || ["::", "{", "~", "(anonymous "].iter().any(|start| self.rest.starts_with(start)) =>
                {
                    self.path(&mut items)?;
                }
                Some('(') => items.push(Item::List(self.list("(", ")")?)),
                Some(sign) => {
                    let long = ["...", "&&", "->"].into_iter().find(|long| self.rest.starts_with(long));
                    items.push(Item::sign(self.take(long.map_or(sign.len_utf8(), str::len))));
                }
            }
        }
    }

    fn list(&mut self, opening: &str, closing: &str) -> Option<Vec<Phrase>> {
        self.depth += 1;
        let mut phrases = Vec::new();
        let mut goes_on = self.skip(opening) && self.depth <= DEEPEST;
        while goes_on {
            // An empty pack leaves an empty place.
            phrases.extend(Some(self.phrase()?).filter(|phrase| !phrase.is_empty()));
            goes_on = self.skip(",");
        }
        if opening == "(" && phrases == [[Item::Path(vec![Part::named("void")])]] {
            phrases.clear();
        }
        let is_closed = self.depth <= DEEPEST && self.skip(closing);
        self.depth -= 1;
        is_closed.then_some(phrases)
    }

    /// Adds a path to `items`, and then the parameters that follow it, if any do.
    fn path(&mut self, items: &mut Vec<Item>) -> Option<()> {
        let (mut path, mut after) = (Vec::new(), Vec::new());
        if self.skip("::") {
            path.push(Part::default());
        }
        loop {
            if self.skip("(anonymous namespace)::") {
                continue;
            }
            let mut part = self.part()?;
            if self.rest.trim_start().starts_with('(') && !self.rest.trim_start().starts_with("(anonymous ") {
                let (parameters, qualifiers) = (self.list("(", ")")?, self.qualifiers());
                if self.rest.starts_with("::") {
                    part.prototype = Some(prototype(parameters, qualifiers));
                } else {
                    after = [vec![Item::List(parameters)], qualifiers].concat();
                }
            }
            if !INLINE_NAMESPACES.contains(&part.name.as_str()) {
                path.push(part);
            }
            let Some(rest) = self.rest.strip_prefix("::") else { break };
            self.rest = rest.trim_start();
        }
        items.push(Item::Path(without_aliases(path)));
        items.append(&mut after);
        Some(())
    }

    fn qualifiers(&mut self) -> Vec<Item> {
        let mut found: Vec<&str> = QUALIFIERS.into_iter().filter(|qualifier| self.skip(qualifier)).collect();
        found.extend(["&&", "&"].into_iter().find(|qualifier| self.skip(qualifier)));
        found.into_iter().map(Item::sign).collect()
    }

    fn part(&mut self) -> Option<Part> {
        let mut part = match self.rest.chars().next()? {
            '{' => self.unnamed()?,
            // The end of a pointer to a member, as in `int Till::*`.
            '*' => return Some(Part::named(self.take(1))),
            // GCC's `<lambda(int)>`, or the `~<lambda>` that destroys one.
            '<' => Part::named(self.take(bracket_length(self.rest)?)),
            '~' => Part::named(&[self.take(1), self.take(self.next_word().len())].concat()),
            _ if self.next_word() == "operator" => self.operator()?,
            _ if self.next_word().is_empty() => return None,
            _ => Part::named(self.take(self.next_word().len())),
        };
        while self.rest.starts_with("[abi:") {
            self.take(bracket_length(self.rest)?);
        }
        if self.rest.trim_start().starts_with('<') {
            let mut arguments = self.list("<", ">")?;
            while arguments.len() > 1 && arguments.pop_if(|last| is_default_argument(last)).is_some() {}
            part.arguments.get_or_insert(arguments);
        }
        Some(part)
    }

    /// `{lambda:12}`, `{lambda(int)#1}` or `{unnamed type#1}`.
    fn unnamed(&mut self) -> Option<Part> {
        let whole = self.take(bracket_length(self.rest)?);
        let Some(rest) = whole.strip_prefix("{lambda").filter(|rest| rest.starts_with('(')) else {
            return Some(Part::named(whole));
        };
        let mut inner = Reader { rest, depth: self.depth };
        let arguments = Some(inner.list("(", ")")?);
        Some(Part { name: format!("{{lambda{}", inner.rest), arguments, prototype: None })
    }

    fn operator(&mut self) -> Option<Part> {
        let word = self.take("operator".len());
        if let Some(sign) = operator_sign(self.rest.trim_start()) {
            self.skip(sign);
            return Some(Part::named(&[word, sign].concat()));
        }
        // `new []`, a literal's suffix or a conversion's type runs up to the parameters, or to a lambda inside it.
        let ends = ["(", "::{lambda"].into_iter().filter_map(|end| self.rest.find(end));
        let kind = self.take(ends.min().unwrap_or(self.rest.len()));
        let mut inner = Reader { rest: kind, depth: self.depth + 1 };
        let phrase = (inner.depth <= DEEPEST).then(|| inner.phrase())??;
        Some(Part {
            name: word.into(),
            arguments: (!phrase.is_empty()).then(|| vec![phrase]),
            prototype: None,
        })
    }
}

fn is_default_argument(argument: &[Item]) -> bool {
    let [Item::Path(path)] = argument else { return false };
    let void = [vec![Item::Path(vec![Part::named("void")])]];
    matches!(&path[..], [outer, last]
        if outer.name == "std" && DEFAULTS.contains(&last.name.as_str()) && last.arguments.as_deref() != Some(&void))
}

/// `std::string` becomes `std::basic_string<char>`.
fn without_aliases(mut path: Vec<Part>) -> Vec<Part> {
    if let [outer, alias, ..] = &mut path[..]
        && outer.name == "std"
        && NARROW_ALIASES.contains(&alias.name.as_str())
    {
        alias.name.insert_str(0, "basic_");
        alias.arguments = Some(vec![vec![Item::sign("char")]]);
    }
    path
}

/// Puts the words at the start of a type in one order: `const long unsigned int` becomes `unsigned long`, `const`.
fn in_order(mut items: Phrase) -> Phrase {
    let (mut length, mut has_type) = (0, false);
    for item in &items {
        match item {
            Item::Path(_) if !has_type => has_type = true,
            _ if item.is_among(&NUMBER_WORDS) => has_type = true,
            _ if item.is_among(&QUALIFIERS) => {}
            _ => break,
        }
        length += 1;
    }
    let (rest, start) = (items.split_off(length), items);
    let count = |word: &str| start.iter().filter(|item| item.is_among(&[word])).count();
    let is_integer = count("char") + count("double") == 0;
    let mut number: Vec<&str> = NUMBER_WORDS.into_iter().flat_map(|word| vec![word; count(word)]).collect();
    if is_integer && !number.is_empty() {
        number.retain(|word| !["int", "signed"].contains(word));
        number.push("int");
    }
    let mut ordered: Phrase = start.iter().filter(|item| matches!(item, Item::Path(_))).cloned().collect();
    ordered.extend((!number.is_empty()).then(|| Item::Sign(number.join(" "))));
    ordered.extend(QUALIFIERS.into_iter().filter(|qualifier| count(qualifier) > 0).map(Item::sign));
    ordered.extend(rest);
    ordered
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_spellings_of_one_type_agree_and_those_of_others_do_not() {
        let types: [&[&str]; 14] = [
            &["unsigned long", "long unsigned int", "unsigned long int"],
            &["unsigned long long"],
            &["unsigned", "unsigned int"],
            &["char"],
            &["signed char"],
            &["const char *", "char const*"],
            &["char *const"],
            &["const struct shop::Till &", "shop::Till const&", "shop::(anonymous namespace)::Till const &"],
            &["shop::Till &&"],
            &[
                "std::string",
                "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
            ],
            &["std::vector<long>", "std::vector<long int, std::allocator<long int> >"],
            &["Row<4, true>", "Row<4ul, true>", "Row<(unsigned long)4, true>", "Row<4UL,true>"],
            &["void (*)(void)", "void (*)()"],
            &["int (Till::*)(const char *)", "int (Till::*)(char const*)"],
        ];
        let spellings =
            || (0..).zip(types).flat_map(|(number, all)| all.iter().map(move |text| (number, text)));
        for ((a, first), (b, second)) in spellings().flat_map(|a| spellings().map(move |b| (a, b))) {
            assert_eq!(
                parse_type(first).unwrap() == parse_type(second).unwrap(),
                a == b,
                "{first}, {second}"
            );
        }
    }

    #[test]
    fn the_spellings_of_one_function_agree() {
        for (a, b) in [
            ("f(const int)", "f(int) [clone .isra.0]"),
            ("twice<long int>(long)", "long twice<long>(long)"),
            ("make<int>()", "std::vector<int> const* make<int>(void)"),
            ("make<int>()", "Till (anonymous namespace)::make<int>()"),
            ("label[abi:cxx11]() const &", "label()const&"),
            ("operator< <int>", "operator<<int>"),
            ("operator<< <int>", "operator<<<int>"),
            ("Till::operator long int", "Till::operator long"),
            ("operator new []", "operator new[]"),
        ] {
            assert_eq!(parse_function(a).expect(a), parse_function(b).expect(b));
        }
    }

    #[test]
    fn a_typedef_gives_way_to_its_meaning() {
        for (written, meaning, expected) in [
            ("const T &", "char *", "char *const &"),
            ("const T *", "const int", "const int *"),
            ("T &&", "int &", "int &"),
            ("T &", "int &&", "int &"),
        ] {
            let [written, meaning, expected] =
                [written, meaning, expected].map(|text| parse_type(text).unwrap());
            assert_eq!(with_meaning(&written, meaning), expected);
        }
    }

    #[test]
    fn brackets_that_nest_too_deep_are_refused() {
        for start in ["(", "a<", "operator ", "{lambda("] {
            assert_eq!(parse_function(&(start.repeat(10_000) + ")}")), None);
        }
    }

    proptest! {
        #[test]
        fn a_name_reads_the_same_with_spaces_around_it(text in "(operator|const|int|a|é|4|::|[(){}<>,*&~ ]){0,12}") {
            prop_assert_eq!(parse_function(&text), parse_function(&format!("  {text} ")));
        }
    }
}
