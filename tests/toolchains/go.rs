//! Go programs from both releases: their names, their lines, stripped builds, and a large real program.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::expectations::Build;
use crate::support::go::Go;
use crate::support::{Run, Scratch, repository};

/// A folder in which `app` is built from `values.go`.
fn values(go: Go, flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    go.build(&scratch, repository("fixtures/traced/values.go"), "amd64", flags, "app");
    scratch
}

fn sites(scratch: &Scratch, file: &str, flags: &[&str], spec: &str) -> Vec<Value> {
    let common = ["probe", "-x", file, "--max-probes=99999", "--json", "-D", spec];
    let answer = scratch.probedex(&[&common[..], flags].concat()).json();
    answer["probes"][0]["sites"].as_array().expect("there are sites").clone()
}

fn text<'v>(object: &'v Value, key: &str) -> &'v str {
    object[key].as_str().unwrap_or_else(|| panic!("{object} has no {key}"))
}

fn names(go: Go) {
    let scratch = values(go, &[]);
    let functions = |spec: &str| -> BTreeSet<String> {
        let all = sites(&scratch, "./app", &[], spec);
        all.iter().map(|site| text(site, "function").replace("go.shape.", "").replace("_0", "")).collect()
    };
    for (spec, expected) in [
        ("main.(*Till).Add", &["main.(*Till).Add"][..]),
        ("Till.Add", &["main.(*Till).Add"]),
        ("Scale.Apply", &["main.Scale.Apply"]),
        ("main.split:1", &["main.split"]),
        ("main.split:1-3", &["main.split"]),
        ("main.Max", &["main.Max[int]", "main.Max[string]"]),
        ("main.Max[...]", &["main.Max[int]", "main.Max[string]"]),
        ("main.Max[string]", &["main.Max[string]"]),
        ("main.(*Stack).*", &["main.(*Stack[int32]).Push"]),
        ("main.counter.func1:1", &["main.counter.func1"]),
        ("cpu.Initialize", &["internal/cpu.Initialize"]),
    ] {
        assert_eq!(Vec::from_iter(functions(spec)), expected, "{spec}");
    }

    let mut owners = BTreeMap::<String, BTreeSet<String>>::new();
    for site in sites(&scratch, "./app", &["--no-inlines"], "*") {
        owners.entry(text(&site, "event").into()).or_default().insert(text(&site, "function").into());
    }
    assert_eq!(owners["main_split"], ["main.split".to_owned()].into());
    assert_eq!(owners.iter().find(|(_, functions)| functions.len() > 1), None);
    // Assembly calls this through a wrapper of the same name.
    assert_eq!(sites(&scratch, "./app", &[], "runtime.newproc").len(), 1);

    let probe = |flags: &[&str]| scratch.probedex(&[&["probe", "-x", "./app"], flags].concat());
    assert!(probe(&["-L", "main.split"]).ok().contains("      2  \tcount += opaque(a)\n"));
    let results = probe(&["-V", "main.split%return"]).ok();
    assert!(
        ["int\tquotient", "int\tremainder", "error\terr"].iter().all(|line| results.contains(line)),
        "{results}"
    );
    assert!(probe(&["-V", "main.split", "--externs"]).ok().contains("int\tmain.count\n"));
    let parameters =
        " name_str=%ax:x64 name_len=%bx:s64 scores_array=%cx:x64 scores_len=%di:s64 scores_cap=%si:s64\n";
    assert!(probe(&["-D", "main.greet $params"]).ok().ends_with(parameters));
    let short = probe(&["-D", "main.split v=cpu.CacheLineSize"]).ok();
    assert_eq!(short, probe(&["-D", "main.split v=internal/cpu.CacheLineSize"]).ok());
    assert!(probe(&["-D", "main.greet%return n=~r0.len"]).ok().ends_with(" n=%bx:s64\n"));
    probe(&["-D", "Till.Ad"]).fails(1, &["did you mean main.(*Till).Add"]);
    probe(&["-D", "greet2"]).fails(1, &["did you mean main.greet"]);
    probe(&["-D", "init.0"]).fails(1, &["several packages", "runtime.init.0"]);
    assert!(probe(&["-D", "main.split limit main.limit"]).ok().contains("limit=\\12:s64"));
    probe(&["-D", "main.(*Till).Add%return $retval"]).fails(1, &["has no result"]);
}

/// Stripping moves no code, so the build that has DWARF says where each probe belongs.
fn stripped(go: Go, flags: &[&str]) {
    let scratch = values(go, flags);
    scratch.shell("strip -o thin app");
    let offsets = |file: &str, spec: &str| -> BTreeSet<String> {
        sites(&scratch, file, &[], spec).iter().map(|site| text(site, "address").into()).collect()
    };
    for spec in
        ["main.*%return", "main.dive", "main.check", "main.split:2", "main.rescue:3", "runtime.newproc"]
    {
        assert_eq!(offsets("./thin", spec), offsets("./app", spec), "{spec}");
    }
    let probe = |flags: &[&str]| scratch.probedex(&[&["probe", "-x", "./thin"], flags].concat());
    assert!(probe(&["-D", "main.dive%return $retval"]).ok().ends_with(" arg1=%ax:x64\n"));
    probe(&["-D", "main.dive n"]).fails(1, &["this Go program has no DWARF"]);
    probe(&["-V", "main.dive"]).fails(1, &["this Go program has no DWARF"]);
}

fn recursive_types(go: Go) {
    let scratch = Scratch::new();
    go.build(&scratch, repository("fixtures/programs/recursive.go"), "amd64", &[], "app");
    let line = scratch.probedex(&["probe", "-x", "./app", "-D", "main.use $params next=step[0]"]).ok();
    // Each is one word but the slice, and Go passes them in these registers in turn.
    let fields = "state=%ax:x64 self=%bx:x64 tree=%cx:x64 index=%di:x64 list_array=%si:x64 list_len=%r8:s64 \
                  list_cap=%r9:s64 step=%r10:x64 n=%r11:s64 next=+0(%r10):x64\n";
    assert!(line.ends_with(fields), "{line}");
}

fn named_arrays(go: Go) {
    let scratch = Scratch::new();
    go.build(&scratch, repository("fixtures/programs/arrays.go"), "amd64", &[], "app");
    let index = |jobs| {
        scratch.probedex(&["index", "app", jobs, "-o", "app.db"]).ok();
        std::fs::read(scratch.path("app.db")).unwrap()
    };
    let expected = index("-j1");
    assert!(
        ["-j2", "-j3", "-j8"].into_iter().all(|jobs| index(jobs) == expected),
        "the threads change the index"
    );
    let query = "SELECT name, type FROM locals WHERE name IN ('key', 'nonce', 'plain') AND file LIKE '%arrays.go' ORDER BY 1";
    let types = scratch.probedex(&["sql", "app.db", query]).ok();
    assert_eq!(types, "name,type\nkey,main.Key\nnonce,main.Nonce\nplain,[5]int16\n");
}

/// gdb cannot read some of the values that Go's convention gives.
const GDB_START: &str = r#"set language c
handle SIGURG nostop noprint pass
python
def show(number, name, expression):
    try:
        print(f"seen {number} {name}={int(gdb.parse_and_eval(expression))}")
    except gdb.error:
        pass
end
"#;

/// The integers that gofmt's scanner, parser and printer are first called with, as gdb reads them from the DWARF.
fn gofmt_agrees_with_gdb(go: Go) {
    let scratch = Scratch::new();
    go.build(&scratch, "cmd/gofmt", "amd64", &[], "app");
    scratch.write("input.go", "package p\n\n// f adds.\nfunc  f(a int)int{return a+12}\n");
    let (mut definitions, mut functions) = (Vec::new(), Vec::new());
    let mut script = GDB_START.to_owned();
    for package in ["go/scanner", "go/parser", "go/printer", "go/token", "text/tabwriter"] {
        for site in sites(&scratch, "./app", &["--no-inlines"], &format!("{package}.* $params")) {
            let arguments = site["arguments"].as_array().expect("there is a list").iter();
            // Pointers differ from run to run.
            let numbers: Vec<&Value> = arguments.filter(|argument| text(argument, "type") != "x64").collect();
            if numbers.is_empty() {
                continue;
            }
            script += &format!("tbreak *{}\ncommands\n", text(&site, "address"));
            for number in &numbers {
                let (name, expression) = (text(number, "name"), text(number, "expression"));
                script += &format!("python show({}, {name:?}, {expression:?})\n", definitions.len());
            }
            script += "continue\nend\n";
            definitions.push(text(&site, "definition").to_owned());
            functions.push(text(&site, "function").to_owned());
        }
    }
    scratch.write("script", script + "run input.go > formatted\n");
    let log = Run::of(scratch.command("gdb").args(["-nx", "-batch", "-x", "script", "./app"]));
    assert!(scratch.shell("cat formatted").contains("func f(a int) int { return a + 12 }"), "{}", log.stderr);

    scratch.write("arguments", "input.go");
    let hits =
        Build::native(&scratch, true).trace(&definitions.iter().map(String::as_str).collect::<Vec<_>>());
    let mut compared = 0;
    for (number, word) in log.stdout.lines().filter_map(|line| line.strip_prefix("seen ")?.split_once(' ')) {
        let number: usize = number.parse().unwrap();
        let first = hits.iter().find(|hit| hit.0 == number).map_or("", |hit| &hit.1);
        assert!(
            first.split(' ').any(|own| own == word),
            "{}: gdb has {word}, and the probe {first}",
            functions[number]
        );
        compared += 1;
    }
    println!("{compared} values agree");
    assert!(compared >= 80, "only {compared} values were compared");
}

cases! {
    names_debian: names(Go::Debian);
    names_newest: names(Go::Newest);
    named_arrays_debian: named_arrays(Go::Debian);
    named_arrays_newest: named_arrays(Go::Newest);
    recursive_types_debian: recursive_types(Go::Debian);
    recursive_types_newest: recursive_types(Go::Newest);
    stripped_debian: stripped(Go::Debian, &[]);
    stripped_newest: stripped(Go::Newest, &[]);
    stripped_position_independent: stripped(Go::Newest, &["-buildmode=pie"]);
    gofmt_debian: gofmt_agrees_with_gdb(Go::Debian);
    gofmt_newest: gofmt_agrees_with_gdb(Go::Newest);
}
