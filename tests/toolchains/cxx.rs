//! C++: the names that its programmers write, and a large real program against `nm` and gdb.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::compilers::native;
use crate::expectations::built;
use crate::sample::{is_full_sweep, sample};
use crate::support::{Run, Scratch, repository};

const LAMBDAS: &[&str] = &["lambdas.cc"];

/// The library that is most of Debian's package manager cupt. Its DWARF, from GCC 10, is in `cupt-dbg`.
const CUPT: &str = "/usr/lib/libcupt4.so.2";

cases! {
    lambdas_gcc_o0: native("g++ -g -O0", LAMBDAS);
    lambdas_gcc_o2: native("g++ -g -O2", LAMBDAS);
    lambdas_gcc_lto: native("g++ -gdwarf-4 -O2 -flto", LAMBDAS);
    lambdas_clang_o0: native("clang++-19 -g -O0", LAMBDAS);
    lambdas_clang_o2: native("clang++-19 -g -O2", LAMBDAS);
    lambdas_clang_simple_names: native("clang++-19 -g -O1 -gsimple-template-names -gsplit-dwarf", LAMBDAS);
}

/// The addresses of each name that `nm -C` prints for a function of `file`. A part of a function, or a thunk, is
/// no place where its calls begin.
fn names_by_nm(scratch: &Scratch, file: &str) -> BTreeMap<String, BTreeSet<u64>> {
    let mut names = BTreeMap::<String, BTreeSet<u64>>::new();
    for line in scratch.shell(&format!("nm -C --defined-only {file}")).lines() {
        let [address, "t" | "T" | "W", name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
        if name.contains('(') && ![".cold", ".part", "thunk to "].iter().any(|word| name.contains(word)) {
            let name = name.split(" [clone ").next().unwrap();
            names.entry(name.into()).or_default().insert(u64::from_str_radix(address, 16).unwrap());
        }
    }
    names
}

/// The names that do not mean just the bodies that `nm` has for them, each with what it gave. `symbols` is the file that
/// has those of `input`.
fn misread(scratch: &Scratch, input: &str, symbols: &str, names: &[(String, BTreeSet<u64>)]) -> Vec<String> {
    let thunks = scratch.shell(&format!("nm -C {symbols} | grep 'thunk to ' || true"));
    let mut faults = Vec::new();
    for (name, addresses) in names {
        let run =
            scratch.probedex(&["probe", "-x", input, "--no-inlines", "--json", "-D", &format!("'{name}'")]);
        let answer: Value = serde_json::from_str(&run.stdout).unwrap_or_default();
        let sites =
            ["sites", "skipped"].into_iter().filter_map(|key| answer["probes"][0][key].as_array()).flatten();
        let entries: BTreeSet<u64> = sites
            .filter(|site| site["reason"] != "continuation")
            // A thunk that has its method inlined is one more entry of that method.
            .filter(|site| !thunks.contains(&format!("{:0>16}", &site["entry"].as_str().unwrap()[2..])))
            .map(|site| u64::from_str_radix(&site["entry"].as_str().unwrap()[2..], 16).unwrap())
            .collect();
        // A function that takes no probe has still been found.
        if entries != *addresses && !run.stderr.contains("cannot be probed") {
            faults.push(format!("{name}: {entries:x?}, not {addresses:x?} {}", run.stderr));
        }
    }
    faults
}

fn every_name_from_nm_means_its_function(command: &str) {
    let scratch = Scratch::new();
    let source = repository("fixtures/traced/idioms.cpp");
    scratch.shell(&format!("{command} -std=c++17 '{}' -o app", source.display()));
    let is_own = |name: &str| !name.contains("std::_") || name.starts_with("shop::");
    let names: Vec<_> = names_by_nm(&scratch, "app").into_iter().filter(|(name, _)| is_own(name)).collect();
    assert!(names.len() > 30, "{names:?}");
    assert_eq!(misread(&scratch, "./app", "app", &names), [""; 0]);
}

cases! {
    nm_names_gcc_o0: every_name_from_nm_means_its_function("g++ -g -O0");
    nm_names_gcc_o2: every_name_from_nm_means_its_function("g++ -g -O2");
    nm_names_gcc_thin: every_name_from_nm_means_its_function("g++ -g1 -O2");
    nm_names_without_dwarf: every_name_from_nm_means_its_function("g++ -O2");
    nm_names_clang_o0: every_name_from_nm_means_its_function("clang++-19 -g -O0");
    nm_names_clang_o2: every_name_from_nm_means_its_function("clang++-19 -g -O2");
    nm_names_clang_thin: every_name_from_nm_means_its_function("clang++-19 -gline-tables-only -O2");
}

#[test]
fn parameters_that_fit_no_overload_get_a_list_of_those_that_there_are() {
    let scratch = built("g++ -g lambdas.cc -o app");
    let define = |spec| scratch.probedex(&["probe", "-x", "./app", "-D", spec]);
    define("weigh(char)").fails(1, &["no overload matches weigh(char); try weigh(Grams) or weigh(int)"]);
    define("Scale::read(int) const").fails(1, &["Scale::read(int) & or Scale::read(int) &&"]);
}

#[test]
fn a_member_of_a_virtual_base_is_left_out_for_its_layout() {
    let scratch = built("g++ -g classes.cc -o app");
    scratch
        .probedex(&["probe", "-x", "./app", "-D", "through_virtual b->root"])
        .fails(1, &["a virtual base"]);
}

#[test]
fn constructors_destructors_operators_and_lambdas_have_events_of_their_own() {
    let scratch = Scratch::new();
    scratch.shell(&format!("g++ -g -O2 '{}' -o app", repository("fixtures/traced/idioms.cpp").display()));
    let answer =
        scratch.probedex(&["probe", "-x", "./app", "--json", "-D", "Till::*", "-D", "Root::*"]).json();
    let mut functions = BTreeMap::<&str, BTreeSet<&str>>::new();
    for site in
        answer["probes"].as_array().unwrap().iter().flat_map(|probe| probe["sites"].as_array().unwrap())
    {
        functions
            .entry(site["event"].as_str().unwrap())
            .or_default()
            .insert(site["function"].as_str().unwrap());
    }
    assert!(functions.values().all(|sharing| sharing.len() == 1), "{functions:?}");
    for event in ["Root_Root", "Root_dtor_Root", "shop_Till_operator_lt", "shop_Till_operator_lt_lt"] {
        assert!(functions.contains_key(event), "{event}: {functions:?}");
    }
    assert_eq!(functions.keys().filter(|event| event.starts_with("shop_Till_add_lambda_")).count(), 6);
}

/// The sites of `spec` in the bodies of the library, and in the inlined copies of lambdas.
fn sites_in_cupt(scratch: &Scratch, spec: &str) -> Vec<Value> {
    let inlines: &[&str] = if spec.contains("{lambda") { &[] } else { &["--no-inlines"] };
    let flags = ["probe", "-x", "cupt.db", "--max-probes=100000", "--json", "-D", spec];
    scratch.probedex(&[&flags[..], inlines].concat()).json()["probes"][0]["sites"].as_array().unwrap().clone()
}

/// Has gdb run cupt on three packages of its own, with a command that only reads.
fn answers_of_gdb(scratch: &Scratch, sites: &[Value]) -> Vec<Value> {
    let packages = [("till", "paper (>= 2), ink | toner"), ("paper", "ink (<< 4)"), ("ink", "paper")];
    let entry = |(name, needs)| {
        format!(
            "Package: {name}\nStatus: install ok installed\nVersion: 2.1\nArchitecture: all\nDepends: {needs}\n\n"
        )
    };
    let (status, root) = (scratch.write("root/status", packages.map(entry).concat()), scratch.path("root"));
    let settings = format!("dir {root:?};\ncupt::directory {root:?};\ndir::state::status {status:?};\n");
    scratch.write(
        "root/etc/apt/apt.conf",
        "apt::install-suggests \"no\";\napt::neverautoremove { \"ink\"; };\n",
    );
    scratch.write("sites", serde_json::to_string(sites).unwrap());
    let mut gdb = scratch.command("gdb");
    gdb.env("CUPT_PRE_CONFIG", scratch.write("settings", settings)).env("PYTHONDONTWRITEBYTECODE", "1");
    gdb.args([
        "-nx",
        "-batch",
        "-iex",
        "set auto-load off",
        "-ex",
        "set startup-with-shell off",
        "-ex",
        "starti",
        "-x",
    ]);
    gdb.arg(repository("tests/toolchains/against_gdb.py"));
    let run = Run::of(gdb.args(["--args", "/usr/bin/cupt", "rdepends", "--recurse", "paper"]));
    let answers = std::fs::read(scratch.path("answers")).unwrap_or_else(|_| panic!("{}", run.stderr));
    assert!(run.stdout.contains("till 2.1"), "{}", run.stdout);
    serde_json::from_slice(&answers).unwrap()
}

#[test]
fn a_real_program_has_the_names_of_nm_and_the_values_of_gdb() {
    let scratch = Scratch::new();
    scratch.probedex(&["index", CUPT, "-o", "cupt.db"]).ok();
    let id = scratch.shell(&format!("readelf -n {CUPT} | sed -n 's/.*Build ID: //p'"));
    let symbols = format!("/usr/lib/debug/.build-id/{}/{}.debug", &id[..2], id[2..].trim());
    let names = sample(names_by_nm(&scratch, &symbols), if is_full_sweep() { usize::MAX } else { 150 });
    let faults = misread(&scratch, "cupt.db", &symbols, &names);
    println!("{} of {} names from nm mean their function", names.len() - faults.len(), names.len());
    // About one name in 250 is not found, and the answer says so. None may mean another function.
    let is_said = |fault: &String| fault.contains(": {}, not {") && fault.contains("error: no ");
    assert!(faults.iter().all(is_said) && faults.len() * 50 <= names.len(), "{}", faults.join("\n"));

    let mut sites = sites_in_cupt(&scratch, "cupt::* $vars");
    let arguments = sites.iter().flat_map(|site| site["arguments"].as_array().unwrap());
    let strings: BTreeSet<String> = arguments
        .filter(|argument| argument["c_type"] == "const std::string &")
        .map(|argument| format!("{}:string", argument["expression"].as_str().unwrap()))
        .collect();
    let texts = sites_in_cupt(&scratch, &format!("cupt::* {}", Vec::from_iter(strings).join(" ")));
    sites.extend(texts.into_iter().filter(|site| site["arguments"] != Value::Array(Vec::new())));
    let lines = sites_in_cupt(&scratch, "cupt::*:3 $vars");
    sites.extend(lines.into_iter().filter(|site| site["inlined"] == false));
    // Nearly all its lambdas are inlined, each in the function through which a `std::function` calls it.
    sites.extend(sites_in_cupt(&scratch, "cupt::*{lambda:*}::operator* $vars"));

    let answers = answers_of_gdb(&scratch, &sites);
    let wrong: Vec<_> = answers.iter().filter(|answer| answer["fetched"] != answer["expected"]).collect();
    let count = |key: &str, text: &str| {
        answers.iter().filter(|answer| answer[key].as_str().unwrap().contains(text)).count()
    };
    let (all, texts, in_lambdas) =
        (answers.len(), count("expression", ":string"), count("function", "{lambda:"));
    println!(
        "{} of {all} values agree with gdb; {texts} are strings, and {in_lambdas} are in lambdas",
        all - wrong.len()
    );
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(all > 400 && texts > 40 && in_lambdas > 10);
}

/// Each type is written as it is spelled. The C and the C++ are one program, in which similar types must not merge.
#[test]
fn a_function_type_is_spelled_as_its_source_has_it() {
    let in_c = ["int (*)()", "int (*)(void)", "int (*)(int, ...)"];
    let in_cxx = [
        "int (*)(...)",
        "int (S::*)(int)",
        "int (S::*)(int) const",
        "int (S::*)(int) volatile",
        "int (S::*)(int) const volatile",
        "int (S::*)(int) &",
        "int (S::*)(int) const &&",
    ];
    let declared = |prefix: &str, types: &[&str]| -> String {
        let named =
            |(at, spelled): (usize, &&str)| spelled.replacen("*)", &format!("*{prefix}{at})"), 1) + ";\n";
        types.iter().enumerate().map(named).collect()
    };
    let scratch = Scratch::new();
    scratch.write("a.c", declared("a", &in_c));
    scratch.write("b.cc", format!("struct S {{}};\n{}int main() {{}}", declared("b", &in_cxx)));
    for compiler in ["gcc", "clang-19"] {
        scratch.shell(&format!("{compiler} -g a.c b.cc -o app"));
        scratch.probedex(&["index", "app", "-o", "app.db"]).ok();
        let spelled = scratch.shell("sqlite3 app.db 'SELECT type FROM variables ORDER BY name'");
        assert_eq!(spelled.lines().collect::<Vec<_>>(), [&in_c[..], &in_cxx].concat(), "{compiler}");
    }
}
