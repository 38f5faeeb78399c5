//! Choosing kprobes that cover every form of instruction in the functions that a workload calls.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::forms::{Instruction, disassemble};
use crate::corpus::NO_LIMIT;
use crate::sample::sample;
use crate::support::Scratch;

/// The kind of spec that gave a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The entry of a function or of an inlined copy.
    Entry,
    Line,
    /// An offset reaches the forms on which no line starts.
    Offset,
}

pub struct Probe {
    pub origin: Origin,
    pub form: String,
    /// The definition, after its event's name.
    pub place: String,
}

/// How many functions have their lines asked for, for each probe of a form.
const FUNCTIONS_WITH_LINES: usize = 30;

/// Up to `count` probes of each origin on each form in `functions`. `file` has their code, and `target` is
/// the options that name it. The forms in `vital` get more, so that some of them are all but sure to run.
pub fn choose(file: &str, target: &[&str], functions: &[&str], count: usize, vital: &[&str]) -> Vec<Probe> {
    let count_of = |form: &str| if vital.contains(&form) { 3 * count } else { count };
    let instructions = disassemble(file, functions);
    let by_place: HashMap<String, &Instruction> =
        instructions.iter().map(|instruction| (instruction.place(), instruction)).collect();
    let starts = instructions.iter().filter(|instruction| instruction.offset == 0);
    let lines = sample(starts, FUNCTIONS_WITH_LINES * count)
        .into_iter()
        .flat_map(|start| lines_of(target, &start.function));
    let offsets = of_each_form(instructions.iter().map(|at| (at.form.as_str(), at.place())), count_of);
    let mut probes = Vec::new();
    let mut taken = HashSet::new();
    for (origin, specs) in [
        (Origin::Entry, vec!["*".into()]),
        (Origin::Line, lines.collect()),
        (Origin::Offset, offsets.into_iter().map(|(_, place)| place).collect()),
    ] {
        // A probe can be moved, so its form is that of the place in its definition.
        let form = |place: &str| Some(by_place.get(place.rsplit(':').next()?)?.form.as_str());
        let places = places(target, &specs).into_iter().filter_map(|place| Some((form(&place)?, place)));
        for (form, place) in of_each_form(places, count_of) {
            if taken.insert(place.clone()) {
                probes.push(Probe { origin, form: form.into(), place });
            }
        }
    }
    probes
}

/// A spec for each line that `-L` offers. Assembly has none, and nor has a name that several files use.
fn lines_of(target: &[&str], symbol: &str) -> Vec<String> {
    let function = symbol.split('.').next().unwrap_or(symbol);
    let run = Scratch::new().probedex(&[&["probe", "--json"], target, &["-L", function]].concat());
    if run.code == Some(1) {
        return Vec::new();
    }
    let answer = run.json();
    let lines = answer["listings"][0]["lines"].as_array().expect("a listing has lines").iter();
    lines
        .filter(|line| line["probeable"] == true)
        .map(|line| format!("{function}:{}", line["number"]))
        .collect()
}

fn of_each_form<'a>(
    places: impl Iterator<Item = (&'a str, String)>,
    count_of: impl Fn(&str) -> usize,
) -> Vec<(&'a str, String)> {
    let mut by_form = BTreeMap::<&str, Vec<(&str, String)>>::new();
    for (form, place) in places {
        by_form.entry(form).or_default().push((form, place));
    }
    by_form.into_iter().flat_map(|(form, places)| sample(places, count_of(form))).collect()
}

/// The place in each definition for `specs`, of which some have none.
pub fn places(target: &[&str], specs: &[String]) -> Vec<String> {
    let scratch = Scratch::new();
    // A dot would make a file of the name.
    scratch.write("specs", specs.join("\n").replace('.', "\\."));
    let definitions = scratch.probedex(&[&["probe", NO_LIMIT], target, &["--specs", "specs"]].concat()).ok();
    definitions.lines().map(|line| line.split(' ').nth(1).expect(line).into()).collect()
}
