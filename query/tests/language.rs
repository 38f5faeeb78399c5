//! Seeded properties of globs, filters and specs.

use probedex_query::{Filter, Glob, LineRange, Spec};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

/// One part of a glob, as the reference matcher sees it.
#[derive(Clone, Debug)]
enum Token {
    Literal(char),
    Any,
    Run,
    Class { negated: bool, ranges: Vec<(char, char)> },
}

fn character() -> impl Strategy<Value = char> {
    prop_oneof![8 => select(&['a', 'b', 'é'][..]), 1 => select(&['*', '[', ']', '-', '!', '\\', '|', ' '][..])]
}

fn name() -> impl Strategy<Value = Vec<char>> {
    vec(character(), 0..7)
}

fn tokens() -> impl Strategy<Value = Vec<Token>> {
    let range = (character(), character()).prop_map(|(a, b)| (a.min(b), a.max(b)));
    let token = prop_oneof![
        3 => character().prop_map(Token::Literal),
        1 => Just(Token::Any),
        3 => Just(Token::Run),
        1 => (any::<bool>(), vec(range, 1..3)).prop_map(|(negated, ranges)| Token::Class { negated, ranges }),
    ];
    vec(token, 1..6)
}

fn spell(tokens: &[Token]) -> String {
    let escape = |c: char| if c.is_alphabetic() { c.into() } else { format!("\\{c}") };
    let range = |&(a, b): &(char, char)| if a == b { escape(a) } else { escape(a) + "-" + &escape(b) };
    let token = |token: &Token| match token {
        Token::Literal(c) => escape(*c),
        Token::Any => "?".into(),
        Token::Run => "*".into(),
        Token::Class { negated, ranges } => {
            format!("[{}{}]", if *negated { "!" } else { "" }, ranges.iter().map(range).collect::<String>())
        }
    };
    tokens.iter().map(token).collect()
}

/// Tries every length for every `*`.
fn reference(tokens: &[Token], name: &[char]) -> bool {
    match (tokens, name) {
        ([], _) => name.is_empty(),
        ([Token::Run, rest @ ..], _) => (0..=name.len()).any(|taken| reference(rest, &name[taken..])),
        (_, []) => false,
        ([Token::Any, rest @ ..], [_, tail @ ..]) => reference(rest, tail),
        ([Token::Literal(wanted), rest @ ..], [c, tail @ ..]) => wanted == c && reference(rest, tail),
        ([Token::Class { negated, ranges }, rest @ ..], [c, tail @ ..]) => {
            ranges.iter().any(|(a, b)| a <= c && c <= b) != *negated && reference(rest, tail)
        }
    }
}

#[derive(Clone, Debug)]
enum Condition {
    Glob(Vec<Token>),
    Not(Box<Condition>),
    And(Box<Condition>, Box<Condition>),
    Or(Box<Condition>, Box<Condition>),
}

impl Condition {
    fn holds(&self, name: &[char]) -> bool {
        match self {
            Self::Glob(tokens) => reference(tokens, name),
            Self::Not(inner) => !inner.holds(name),
            Self::And(a, b) => a.holds(name) && b.holds(name),
            Self::Or(a, b) => a.holds(name) || b.holds(name),
        }
    }

    /// With parentheses only where an operator binds less tightly than `level`.
    fn spell(&self, level: u8, gap: &str) -> String {
        let (own, text) = match self {
            Self::Glob(tokens) => (2, spell(tokens)),
            Self::Not(inner) => (2, format!("!{gap}{}", inner.spell(2, gap))),
            Self::And(a, b) => (1, [&a.spell(1, gap), "&", &b.spell(1, gap)].join(gap)),
            Self::Or(a, b) => (0, [&a.spell(0, gap), "|", &b.spell(0, gap)].join(gap)),
        };
        if own < level { ["(", &text, ")"].join(gap) } else { text }
    }
}

fn condition() -> impl Strategy<Value = Condition> {
    tokens().prop_map(Condition::Glob).prop_recursive(4, 12, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|a| Condition::Not(a.into())),
            (inner.clone(), inner.clone()).prop_map(|(a, b)| Condition::And(a.into(), b.into())),
            (inner.clone(), inner).prop_map(|(a, b)| Condition::Or(a.into(), b.into())),
        ]
    })
}

/// One word from each of `lists`, joined.
fn joined(lists: &[&'static str]) -> impl Strategy<Value = String> + use<> {
    let words = |list: &&'static str| select(list.split(' ').collect::<Vec<_>>());
    lists.iter().map(words).collect::<Vec<_>>().prop_map(|words| words.concat())
}

fn place() -> impl Strategy<Value = String> {
    prop_oneof![
        joined(&[
            "f vfs_* a[b-d]? geo::area f.isra.0 \"a+b\" a\\@b é",
            " @a.c @net/*.c",
            " +0x10 :12 %return ;*a=b*"
        ]),
        joined(&["a.c net/a.c", ":1 ;x++*"]),
        joined(&["0x10 %sdt_a:b"]),
    ]
}

fn argument() -> impl Strategy<Value = String> {
    let step = " ->m .m [3] [-1] [0x10]";
    prop_oneof![
        joined(&["$params $vars"]),
        joined(&["x _y é ns::v", step, step, " :u8 :s :string :x64[4] :b3@2/32", " @user"]),
        joined(&["%di +8(%sp) -0x8(+u0(%si)) @sym+8 @0x10 $arg1 $stack2 $comm \\-5", " :u32 :ustring"]),
    ]
}

/// Text made of the language's own pieces, in any order.
fn soup() -> impl Strategy<Value = String> {
    let pieces = "f é 0 9 0x 99999999999999999999 . : :: @ + - % return ; = * ? [ ] ( ) < > -> \\ \" ' ! & | # $ \
                  $params sdt_ u8 b \t \n \u{a0} \x1b";
    vec(select(pieces.split(' ').chain([" "]).collect::<Vec<_>>()), 0..10).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_glob_agrees_with_the_reference_matcher(tokens in tokens(), names in vec(name(), 8)) {
        let glob = Glob::parse(&spell(&tokens))?;
        for name in names {
            prop_assert_eq!(glob.matches(&String::from_iter(&name)), reference(&tokens, &name), "{:?}", name);
        }
    }

    #[test]
    fn an_escaped_name_is_a_literal(name in name()) {
        let glob = Glob::parse(&spell(&name.iter().copied().map(Token::Literal).collect::<Vec<_>>()))?;
        prop_assert_eq!(glob.as_literal().map(String::from), Some(String::from_iter(name)));
    }

    #[test]
    fn a_filter_means_what_its_operators_do(condition in condition(), gap in select(&["", " "][..]), name in name()) {
        let filter = Filter::parse(&condition.spell(0, gap))?;
        prop_assert_eq!(filter.matches(&String::from_iter(&name)), condition.holds(&name));
    }

    #[test]
    fn a_spec_of_the_grammar_parses_into_its_parts(
        event in joined(&[" e= g:e_1="]),
        place in place(),
        arguments in vec(argument(), 0..4),
        gap in select(&[" ", "\t", "   "][..]),
    ) {
        let text = format!("{gap}{event}{place}{gap}{}", arguments.join(gap));
        let spec = Spec::parse(&text)?;
        prop_assert_eq!(spec.place_text(), place);
        prop_assert_eq!(spec.first_argument().map(|span| &text[span]), arguments.first().map(String::as_str));
    }

    #[test]
    fn an_error_points_into_the_bad_argument(
        place in place(),
        good in argument(),
        bad in joined(&["x-> x. x[ x[1+] x:u7 x:u8[65] 1=x +8(%sp $arg0 x[0x8000000000000000] common_pid=x n=$vars"]),
    ) {
        let before = format!("{place} {good} ");
        let error = Spec::parse(&format!("{before}{bad} {good}")).unwrap_err();
        prop_assert!(before.len() <= error.span.start && error.span.end <= before.len() + bad.len(), "{:?}", error);
    }

    #[test]
    fn any_text_parses_or_gives_a_span_inside_it(start in select(&["", "f "][..]), rest in soup()) {
        let text = format!("{start}{rest}");
        let errors =
            [Spec::parse(&text).err(), LineRange::parse(&text).err(), Filter::parse(&text).err(), Glob::parse(&text).err()];
        for error in errors.into_iter().flatten() {
            prop_assert!(text.get(error.span.clone()).is_some(), "{:?}", error);
        }
    }
}
