//! Seeded mixtures of places, fetches, types and flags. A kernel takes whatever they print.

use probedex_query::{Index, Options, Request, Spec, Target, VariableListing, list_variables};

use crate::corpus::{Kernel, column, on_all_kernels};
use crate::sample::Dice;

const POSITIONS: &[&str] = &["", "", "", "%return", "%return", "+0", "+4", "+5", "+8", ":1", ":3", ":7"];
const SOURCES: &str = r#"%sp %di %x0 $arg1 $arg7 $arg9 $arg2048 $arg3000 $retval $retval $stack $stack2048 $comm \-3 \0x10 \"hi" @jiffies $params $vars"#;
const TYPES: &str = "u8 s16 x32 u64 u s x string ustring symbol symstr char u8[4] x64[64] string[2] symbol[2] \
                     %pd %pD b4@2/32 b1@63/64 b2@1/8[2]";
const NAMES: &[&str] = &["", "", "", "n=", "common_pid=", "arg2=", "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx="];

fn argument(dice: &mut Dice, variables: &[String], symbols: &[String]) -> String {
    let word =
        |dice: &mut Dice, words: &str| dice.pick(&words.split_whitespace().collect::<Vec<_>>()).to_string();
    let mut fetch = match dice.pick(&[0, 0, 0, 1, 1, 2]) {
        0 if !variables.is_empty() => dice.pick(variables).clone() + *dice.pick(&["", "", "[1]"]),
        2 => format!("@{}", dice.pick(symbols)),
        _ => word(dice, SOURCES),
    };
    for _ in 0..*dice.pick(&[0, 0, 0, 0, 1, 2, 6, 8, 9, 11]) {
        fetch = format!("{}({fetch})", word(dice, "+0 -8 +u0 -u4 +0x10"));
    }
    let cast =
        if *dice.pick(&[true, true, false]) { format!(":{}", word(dice, TYPES)) } else { String::new() };
    format!("{}{fetch}{cast}", dice.pick(NAMES))
}

fn definitions(target: &Target<'_>, count: usize) -> Vec<String> {
    let names = |query: &str| {
        column::<String>(target.index(), &format!("{query} where module = '{}'", target.object().name))
    };
    let (functions, symbols) = (names("select name from functions"), names("select name from symbols"));
    let (mut dice, mut lines) = (Dice::default(), Vec::new());
    for number in 0..count * 50 {
        let (function, position) = (dice.pick(&functions), dice.pick(POSITIONS));
        let mut options = Options::default();
        let listed = Spec::parse(function)
            .ok()
            .and_then(|spec| list_variables(target, &spec, &VariableListing::default(), &options).ok());
        let variables = listed.iter().flat_map(|(sites, _)| &sites[0].variables);
        let variables: Vec<String> = variables.map(|variable| variable.name.to_string()).collect();
        let arguments: Vec<String> =
            (0..*dice.pick(&[1, 1, 2])).map(|_| argument(&mut dice, &variables, &symbols)).collect();
        (options.fill, options.fprobes) =
            *dice.pick(&[(false, false), (false, false), (true, false), (false, true)]);
        let text = format!("o{}e{number}={function}{position} {}", target.object().id.0, arguments.join(" "));
        let probe =
            Spec::parse(&text).ok().and_then(|spec| Request::new(options).resolve(target, &spec).ok());
        lines.extend(
            probe.iter().flat_map(|probe| &probe.sites).take(3).map(|site| site.definition.to_string()),
        );
        if lines.len() >= count {
            return lines;
        }
    }
    panic!("too few specs have an answer");
}

on_all_kernels!(takes_whatever_a_mixture_prints);
fn takes_whatever_a_mixture_prints(kernel: &Kernel) {
    let index = Index::open(kernel.index_with_modules()).expect("the index opens");
    let (vmlinux, tun) = (Target::new(&index).unwrap(), Target::module(&index, "tun").unwrap());
    kernel.assert_takes(
        &[definitions(&vmlinux, kernel.lines_to_offer(700)), definitions(&tun, kernel.lines_to_offer(300))]
            .concat(),
        &[kernel.module("tun")],
    );
}
