//! Checking the `//?` lines of a fixture against a run of one build of it.
//!
//! A line is a place and then words. The place `@` is the line that the comment is on.
//!
//! | Word | Meaning |
//! |---|---|
//! | `EXPRESSION=1,2` | The place is hit twice, with those values |
//! | `?EXPRESSION=1,2` | An optimised build may leave the value out, but never get it wrong or miss a hit |
//! | `??EXPRESSION=1,2` | The same, for any build |
//! | `!EXPRESSION` | probedex refuses it |
//! | `<=2` | The line runs twice. An optimised build may leave it out or miss a hit, but never add one |
//!
//! The place `FUNCTION+*` is each instruction of the function. Any value that `$params` gives there is
//! true, and so is any that a `?EXPRESSION` gives.
//!
//! The optional words also hold if probedex offers nothing. So each build has to record as many optional
//! values as [`Build::fewest_optional_values`] says, and has to hit one of the `<=` lines, if there are any.
//!
//! Where a reader that computes gets more than `-D` gives, its values are checked against the same words.

use std::process::{Child, Stdio};

use probedex_query::ProbedSite;
use probedex_schema::Arch;

use crate::recipes::{Computer, computed_words};
use crate::support::{Run, Scratch, repository};

/// A program in a scratch folder.
pub struct Build<'a> {
    pub scratch: &'a Scratch,
    /// The file with the probed code and its symbols. The program that runs is always `app`.
    pub probed: &'a str,
    /// What `-x` gets.
    pub input: &'a str,
    pub is_optimised: bool,
    pub has_dwarf: bool,
    /// The qemu-user program that runs it.
    pub emulator: Option<&'a str>,
}

/// Some definitions, and what their hits have to record.
struct Expectation {
    label: String,
    definitions: Vec<String>,
    hits: Hits,
}

/// An expectation of a reader that computes, with the site of each of its definitions.
type Computing = (Expectation, Vec<ProbedSite>);

enum Hits {
    /// The value of the one argument at each hit.
    InOrder { values: Vec<String>, may_lack: bool },
    /// The `NAME=VALUE` words that any hit may have.
    Among(Vec<String>),
    /// The word that each hit has, if there is any.
    Each(String),
    /// How often the line runs.
    Count { runs: usize, may_miss: bool },
}

/// A folder with the fixtures' sources, after `script` has run in it.
pub fn built(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.shell(&format!("cp '{}'/* .\n{script}", repository("fixtures/programs").display()));
    scratch
}

impl<'a> Build<'a> {
    pub fn native(scratch: &'a Scratch, is_optimised: bool) -> Self {
        Self { scratch, probed: "app", input: "app", is_optimised, has_dwarf: true, emulator: None }
    }

    /// Fails with every expectation of `sources` that does not hold.
    #[track_caller]
    pub fn check(&self, sources: &[&str]) {
        self.count_computed(sources);
    }

    /// Like [`Self::check`], and says for how many words a value was computed.
    #[track_caller]
    pub fn count_computed(&self, sources: &[&str]) -> usize {
        let (mut expectations, mut faults, mut computing) = (Vec::new(), Vec::new(), Vec::new());
        let computer = (self.is_optimised && self.has_dwarf && self.input == self.probed)
            .then(|| Computer::new(self.scratch, self.input, self.probed));
        for source in sources {
            let text = std::fs::read_to_string(self.scratch.path(source)).unwrap();
            for (number, line) in (1..).zip(text.lines()) {
                let Some((_, line)) = line.split_once("//? ").filter(|_| !line.contains("the //? ")) else {
                    continue;
                };
                let (place, words) = line.split_once(' ').unwrap();
                let place = if place == "@" { format!("{source}:{number}") } else { place.into() };
                if let Some(computer) = &computer {
                    computing.extend(self.computed_at(computer, &place, words));
                }
                match place.strip_suffix("+*") {
                    Some(function) => expectations.extend(self.everywhere_in(function, words)),
                    None => self.at(&place, words, &mut expectations, &mut faults),
                }
            }
        }
        assert!(!expectations.is_empty(), "{faults:#?}");
        let all = expectations.iter().chain(computing.iter().map(|(expectation, _)| expectation));
        let all: Vec<&str> = all.flat_map(|e| &e.definitions).map(String::as_str).collect();
        let (hits, mut first) = (self.trace(&all), 0);
        // The label of each optional word, and whether a hit recorded it.
        let (mut values, mut lines) = (Vec::new(), Vec::new());
        for expectation in &expectations {
            let own = first..first + expectation.definitions.len();
            first = own.end;
            let hits: Vec<_> =
                hits.iter().filter(|hit| own.contains(&hit.0)).map(|hit| (all[hit.0], &*hit.1)).collect();
            faults.extend(expectation.fault(&hits));
            match expectation.hits {
                Hits::InOrder { may_lack: true, .. } | Hits::Each(_) => {
                    values.push((&expectation.label, hits.iter().any(|hit| !hit.1.is_empty())));
                }
                Hits::Count { .. } => lines.push((&expectation.label, !hits.is_empty())),
                Hits::InOrder { may_lack: false, .. } | Hits::Among(_) => {}
            }
        }
        let mut computed = 0;
        for (expectation, sites) in &computing {
            let own = hits.iter().filter_map(|(number, words)| {
                Some((all[*number], computed_words(sites.get(number.checked_sub(first)?)?, words)))
            });
            let own: Vec<_> = own.collect();
            first += sites.len();
            // An instruction that has a computed value need not run.
            if !(own.is_empty() && matches!(expectation.hits, Hits::Among(_))) {
                faults.extend(expectation.fault(&own.iter().map(|hit| (hit.0, &*hit.1)).collect::<Vec<_>>()));
            }
            computed += usize::from(own.iter().any(|hit| !hit.1.is_empty()));
        }
        assert!(faults.is_empty(), "\n{}", faults.join("\n"));

        assert!(lines.is_empty() || lines.iter().any(|line| line.1), "none of these was hit: {lines:?}");
        if !values.is_empty() {
            let recorded = values.iter().filter(|value| value.1).count();
            let fewest = self.fewest_optional_values(sources[0]);
            assert!(recorded >= fewest, "{recorded} optional values of {fewest} were recorded: {values:?}");
        }
        computed
    }

    /// What a reader that computes has to get for `words`, where that is more than `-D` gives.
    fn computed_at(&self, computer: &Computer, place: &str, words: &str) -> Vec<Computing> {
        let function = place.strip_suffix("+*");
        let places =
            function.map_or_else(|| vec![place.to_owned()], |function| self.instructions_of(function));
        let recipes = |site: &ProbedSite| -> Vec<_> {
            site.values.iter().map(|value| value.recipe.expr.text(Arch::X86_64)).collect()
        };
        let expect = |argument: &str, hits| {
            let sites: Vec<_> =
                places.iter().flat_map(|at| computer.sites(&format!("{at} {argument}"))).collect();
            let definitions = sites.iter().map(|site| computer.definition(site)).collect();
            let label = format!("{place} {argument}, computed as {:?}", recipes(sites.first()?));
            Some((Expectation { label, definitions, hits }, sites))
        };
        let (optional, others): (Vec<_>, Vec<_>) = words.split(' ').partition(|word| word.starts_with('?'));
        let mut found = Vec::new();
        for (expression, values) in
            optional.iter().filter_map(|word| word.trim_start_matches('?').split_once('='))
        {
            let values: Vec<_> = values.split(',').map(|value| format!("v={value}")).collect();
            let hits = if function.is_some() {
                Hits::Among(values)
            } else {
                Hits::InOrder { values, may_lack: true }
            };
            found.extend(expect(&format!("v={expression}"), hits));
        }
        if function.is_some() && !others.is_empty() {
            found.extend(expect("$params", Hits::Among(others.into_iter().map(Into::into).collect())));
        }
        found
    }

    /// How many optional values of `fixture` this build has to record. Each number is what the poorest build
    /// of its kind gives with the compilers in `.ci/packages`.
    fn fewest_optional_values(&self, fixture: &str) -> usize {
        if !self.has_dwarf {
            return 0;
        }
        let is_native = self.emulator.is_none();
        match fixture {
            // Only one value is optional here without optimisation, and some cross builds lack it.
            "values.c" if !self.is_optimised => usize::from(is_native),
            "values.c" if is_native => 20,
            "values.c" => 16,
            "misplaced.c" => 15,
            "casts.c" => 11,
            "lifetimes.cc" => 9,
            "lambdas.cc" if !self.is_optimised => 16,
            "lambdas.cc" => 10,
            "pieces.go" => 5,
            "implicit.c" => 3,
            "classes.cc" => 3,
            // Nearly all its values have to be computed, and its test counts those.
            "generated.c" => 0,
            // No optimised build gives its one optional value.
            "traits.rs" => 0,
            _ => panic!("{fixture} has optional values, so it needs a number here"),
        }
    }

    fn define(&self, specs: impl IntoIterator<Item = String>) -> Run {
        let mut command = self.scratch.probedex_command();
        Run::of(
            command
                .args(["probe", "-x", self.input])
                .args(specs.into_iter().flat_map(|spec| ["-D".into(), spec])),
        )
    }

    /// An optimised build can have no code for a line, or none that is its own.
    fn define_if_any(&self, place: &str) -> Vec<String> {
        let run = self.define([place.to_owned()]);
        let is_gone = ["shared-address", "no code"].iter().any(|words| run.stderr.contains(words));
        if self.is_optimised && is_gone && run.code == Some(1) {
            return Vec::new();
        }
        run.ok().lines().map(Into::into).collect()
    }

    fn at(&self, place: &str, words: &str, expectations: &mut Vec<Expectation>, faults: &mut Vec<String>) {
        for word in words.split(' ') {
            if let Some(count) = word.strip_prefix("<=") {
                expectations.push(Expectation {
                    label: format!("{place} {word}"),
                    definitions: self.define_if_any(place),
                    hits: Hits::Count { runs: count.parse().unwrap(), may_miss: self.is_optimised },
                });
                continue;
            }
            let (expression, values) = word.split_once('=').unwrap_or((word, ""));
            let expression = expression.trim_start_matches(['?', '!']);
            let (label, may_lack) =
                (format!("{place} {word}"), word.starts_with(if self.is_optimised { "?" } else { "??" }));
            let mut run = self.define([format!("{place} v={expression}")]);
            if word.starts_with('!') {
                if run.code != Some(1) {
                    faults.push(format!("{label}: {}{}", run.stdout, run.stderr));
                }
                continue;
            }
            if may_lack && run.code == Some(1) {
                run = self.define([place.to_owned()]);
            }
            if run.code != Some(0) {
                faults.push(format!("{label}: {}", run.stderr));
                continue;
            }
            let hits = Hits::InOrder {
                values: values.split(',').map(|value| format!("v={value}")).collect(),
                may_lack,
            };
            expectations.push(Expectation {
                label,
                definitions: run.stdout.lines().map(Into::into).collect(),
                hits,
            });
        }
    }

    /// The place of each instruction of `function`.
    fn instructions_of(&self, function: &str) -> Vec<String> {
        let listing = self.scratch.shell(&format!(
            "set -- $(llvm-nm-19 -S {0} | grep ' {function}$')
             llvm-objdump-19 -d --no-show-raw-insn --start-address=0x$1 --stop-address=$((0x$1 + 0x$2)) {0}",
            self.probed
        ));
        let instructions =
            listing.lines().filter(|line| !line.contains(".word") && !line.contains("<unknown>"));
        let addresses: Vec<u64> = instructions
            .filter_map(|line| u64::from_str_radix(line.split_once(':')?.0.trim(), 16).ok())
            .collect();
        addresses.iter().map(|address| format!("{function}+{}", address - addresses[0])).collect()
    }

    fn everywhere_in(&self, function: &str, words: &str) -> Vec<Expectation> {
        let instructions = self.instructions_of(function);
        let places = || instructions.iter().cloned();
        let (named, parameters): (Vec<_>, Vec<_>) = words.split(' ').partition(|word| word.starts_with('?'));
        let mut expectations = Vec::new();
        if !parameters.is_empty() {
            let run = self.define(places().map(|place| place + " $params"));
            expectations.push(Expectation {
                label: format!("{function}+*"),
                definitions: run.ok().lines().map(Into::into).collect(),
                hits: Hits::Among(parameters.into_iter().map(Into::into).collect()),
            });
        }
        for word in named {
            let (expression, value) = word[1..].split_once('=').unwrap();
            let mut definitions = Vec::new();
            // A request fails as a whole, so each place is asked for by itself.
            for run in places().map(|place| self.define([format!("{place} v={expression}")])) {
                if !run.stderr.contains(&format!("Failed to find '{expression}' at this address")) {
                    definitions.extend(run.ok().lines().map(Into::into));
                }
            }
            let hits = Hits::Each(format!("v={value}"));
            expectations.push(Expectation { label: format!("{function}+* {word}"), definitions, hits });
        }
        expectations
    }

    /// Each hit, as the number of its definition and the words that it recorded. The program gets the words of
    /// the file `arguments`, if there is one.
    pub fn trace(&self, definitions: &[&str]) -> Vec<(usize, String)> {
        self.scratch.write("definitions", definitions.join("\n"));
        let emulator = self.emulator.map(|emulator| self.emulate(emulator));
        let start = if emulator.is_some() { "target remote stub" } else { "starti" };
        let mut gdb = self.scratch.command("timeout");
        gdb.args([
            "-s",
            "KILL",
            "300",
            "gdb-multiarch",
            "-nx",
            "-batch",
            "-readnever",
            "-ex",
            "set startup-with-shell off",
            "-ex",
            "set language c",
            "-ex",
            start,
            "-x",
        ]);
        let arguments = std::fs::read_to_string(self.scratch.path("arguments")).unwrap_or_default();
        let run = Run::of(
            gdb.arg(repository("tests/toolchains/uprobes.py"))
                .args(["--args", "./app"])
                .args(arguments.split_whitespace()),
        );
        drop(emulator);
        let hits =
            std::fs::read_to_string(self.scratch.path("hits")).unwrap_or_else(|_| panic!("{}", run.stderr));
        let split = |line: &str| {
            let (number, words) = line.split_once(' ').unwrap_or((line, ""));
            (number.parse().unwrap(), words.into())
        };
        hits.lines().map(split).collect()
    }

    /// Starts the program under qemu-user, which waits for gdb on a socket in the folder.
    fn emulate(&self, emulator: &str) -> Background {
        let child =
            self.scratch.command(emulator).args(["-g", "stub", "./app"]).stdout(Stdio::null()).spawn();
        let mut child = Background(child.unwrap_or_else(|error| panic!("cannot run {emulator}: {error}")));
        child.wait_until(|| self.scratch.path("stub").exists());
        child
    }
}

impl Expectation {
    /// `hits` are the definitions that were hit, each with what it recorded.
    fn fault(&self, hits: &[(&str, &str)]) -> Option<String> {
        let wrong: Vec<_> = match &self.hits {
            Hits::InOrder { values, may_lack } => {
                let is_true =
                    |(hit, value): (&(_, &str), &String)| hit.1 == value || *may_lack && hit.1.is_empty();
                if hits.len() == values.len() && hits.iter().zip(values).all(is_true) {
                    return None;
                }
                hits.iter().map(|hit| format!("{} from {}", hit.1, hit.0)).collect()
            }
            Hits::Each(word) if hits.iter().all(|hit| hit.1 == word) => return None,
            Hits::Each(word) => hits
                .iter()
                .filter(|hit| hit.1 != word)
                .map(|hit| format!("{} from {}", hit.1, hit.0))
                .collect(),
            Hits::Count { runs, may_miss } => {
                if hits.len() == *runs || *may_miss && hits.len() < *runs {
                    return None;
                }
                hits.iter().map(|hit| hit.0.to_owned()).collect()
            }
            Hits::Among(words) => {
                let is_false = |word: &&str| !words.iter().any(|known| known == word);
                let false_words =
                    hits.iter().filter_map(|hit| Some((hit.1.split_whitespace().find(is_false)?, hit.0)));
                let wrong: Vec<_> =
                    false_words.map(|(word, definition)| format!("{word} from {definition}")).collect();
                if wrong.is_empty() && hits.iter().any(|hit| !hit.1.is_empty()) {
                    return None;
                }
                wrong
            }
        };
        Some(format!("{}: {} hits\n    {}", self.label, hits.len(), wrong.join("\n    ")))
    }
}

/// A process that ends with the test.
pub struct Background(pub Child);

impl Background {
    pub fn wait_until(&mut self, is_ready: impl Fn() -> bool) {
        for _ in 0..600 {
            if is_ready() {
                return;
            }
            assert_eq!(self.0.try_wait().unwrap(), None, "the process has ended");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        panic!("the process never became ready");
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
