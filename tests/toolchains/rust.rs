//! Rust programs: the names of their functions, their enums without a reader that computes, and a large real one.

use std::collections::BTreeMap;
use std::process::Command;

use probedex_query::Datum;

use crate::expectations::Build;
use crate::recipes::{Computer, data_of};
use crate::support::{Run, Scratch, repository};

/// A folder in which `app` is built from `variants.rs`.
fn variants(flags: &str) -> Scratch {
    let (scratch, source) = (Scratch::new(), repository("fixtures/traced/variants.rs"));
    scratch.shell(&format!("rustc -g --edition=2024 {flags} '{}' -o app", source.display()));
    scratch
}

#[test]
fn a_field_of_a_variant_is_never_defined_without_its_tag() {
    let scratch = variants("");
    let probe = |flags: &[&str]| scratch.probedex(&[&["probe", "-x", "./app"], flags].concat());
    let run = probe(&["-D", "pay p->Card.limit"]);
    assert!(run.stderr.contains("limit holds garbage unless limit_tag == 1"), "{}", run.stderr);
    for (spec, condition) in [
        ("layouts v=signed.Low.0", "v_tag == -3"),
        ("layouts v=signed.High.0", "v_tag == 200"),
        // A `bool` is 0 or 1, and a `char` is below 0x110000. The other variants take the values after those.
        ("niches v=nested.Some.0.Flag.0", "v_tag != 2 && v_tag_1 != 3"),
        ("niches v=token.Word.0", "(v_tag < 1114112 || v_tag > 1114114)"),
    ] {
        let answer = probe(&["--json", "-D", spec]).json();
        assert_eq!(answer["probes"][0]["sites"][0]["arguments"][0]["valid_if"], condition);
    }
    // No fetch holds its tag, which has 128 bits.
    probe(&["-D", "layouts wide.Some.0:u64"]).fails(1, &["too large for one fetch"]);
    probe(&["--format=bpftrace", "-D", "pay p->Card.limit"]).fails(1, &["bpftrace"]);
    probe(&["-D", "pay p->limit"]).fails(1, &["has no member limit", "Card.limit"]);
    let listed = probe(&["-V", "pay"]).ok();
    assert!(listed.contains("core::option::Option<u32>\to\n"), "{listed}");
    assert!(probe(&["-V", "texts"]).ok().contains("&str\ttext\n"));
}

/// Whatever `-F` lists can be asked for as it stands.
fn listed_names(flags: &str) {
    let scratch = variants(flags);
    let listed = scratch.probedex(&["probe", "-x", "./app", "-F", "*variants::*"]).ok();
    assert!(listed.lines().count() > 30, "{listed}");
    for name in listed.lines() {
        let answer = scratch.probedex(&["probe", "-x", "./app", "--json", "-D", &format!("{name}+0")]).json();
        let all =
            ["sites", "skipped"].into_iter().flat_map(|list| answer["probes"][0][list].as_array().unwrap());
        let names = all
            .flat_map(|site| [&site["function"]].into_iter().chain(site["shared_with"].as_array().unwrap()));
        assert!(names.into_iter().any(|own| own == name), "{name}: {answer}");
    }
}

/// Adds each number, text and variant in `datum` to `found`, in the form that `rust_values.py` gives them.
fn flatten(datum: &Datum, path: String, found: &mut BTreeMap<String, String>) {
    let text = match datum {
        Datum::Text(bytes) if !bytes.ends_with(b"...") => {
            format!("text {}", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
        }
        Datum::Variant(name, fields) => {
            fields.iter().for_each(|fields| flatten(fields, format!("{path}.{name}"), found));
            format!("variant {name}")
        }
        Datum::List(parts) | Datum::Tuple(parts) => {
            return (0..)
                .zip(parts)
                .for_each(|(number, part)| flatten(part, format!("{path}.{number}"), found));
        }
        Datum::Record(fields) => {
            return fields.iter().for_each(|(name, field)| flatten(field, format!("{path}.{name}"), found));
        }
        // An address differs from run to run.
        Datum::Integer(number) | Datum::Enumerator(number, _) if *number < 1 << 32 => {
            format!("number {number}")
        }
        Datum::Bool(truth) => format!("number {}", u8::from(*truth)),
        _ => return,
    };
    found.insert(path, text);
}

/// What the functions of ripgrep are first called with. `fewest` are how many numbers, texts and variants gdb has
/// to agree on.
fn ripgrep_agrees_with_gdb(level: &str, fewest: [usize; 3]) {
    // gdb would escape any sign that a shell knows.
    const ARGUMENTS: &str =
        "-j1 -C2 --max-count=7 -ginput.txt -tsh --replace=coin --color=always needle input.txt";
    let (scratch, program) =
        (Scratch::new(), Run::of(Command::new(repository("tests/tools/ripgrep")).arg(level)).ok());
    std::fs::copy(program.trim(), scratch.path("app")).unwrap();
    scratch.write("input.txt", "hay\na needle\nmore hay\n");
    scratch.write("arguments", ARGUMENTS);
    let computer = Computer::new(&scratch, "app", "app");
    let globs = [
        "rg::*",
        "grep_printer::*",
        "grep_searcher::*",
        "grep_regex::*",
        "globset::*",
        "ignore::overrides::*",
    ];
    let mut sites: Vec<_> =
        globs.iter().flat_map(|glob| computer.body_sites(&format!("{glob} $params own=*self"))).collect();
    sites.retain(|site| !site.values.is_empty());
    scratch.write(
        "addresses",
        sites.iter().map(|site| format!("{}\n", site.site.address())).collect::<String>(),
    );

    let mut gdb = scratch.command("rust-gdb");
    gdb.args(["-nx", "-batch", "-ex", "set startup-with-shell off", "-x"])
        .arg(repository("tests/toolchains/rust_values.py"));
    let log = Run::of(gdb.args(["--args", "./app"]).args(ARGUMENTS.split(' ')));
    assert!(log.stdout.contains("exited normally"), "{}", log.stderr);
    let seen: Vec<(usize, BTreeMap<String, String>)> =
        serde_json::from_slice(&std::fs::read(scratch.path("seen.json")).expect(&log.stderr)).unwrap();

    let definitions: Vec<String> =
        seen.iter().map(|(number, _)| computer.definition(&sites[*number])).collect();
    let hits =
        Build::native(&scratch, true).trace(&definitions.iter().map(String::as_str).collect::<Vec<_>>());
    let (mut agreed, mut faults) = (BTreeMap::<String, usize>::new(), Vec::new());
    for (position, (number, expected)) in seen.iter().enumerate() {
        let (site, mut found) = (&sites[*number], BTreeMap::new());
        let first = hits.iter().find(|hit| hit.0 == position).expect("the probe fires where gdb stops");
        for (value, datum) in site.values.iter().zip(data_of(site, &first.1)) {
            flatten(&datum, value.expression.trim_start_matches('*').into(), &mut found);
        }
        // The clock has moved on since gdb's run.
        found.retain(|path, _| !path.contains("time"));
        for (path, own) in found {
            match expected.get(&path) {
                Some(theirs) if *theirs == own => {
                    *agreed.entry(own.split(' ').take(1).collect()).or_default() += 1
                }
                Some(theirs) => {
                    faults.push(format!("{:?} {path}: gdb has {theirs}, not {own}", site.site.function()))
                }
                None => {}
            }
        }
    }
    println!("in {} functions, these agree: {agreed:?}", seen.len());
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(
        agreed.len() == 3 && agreed.values().zip(fewest).all(|(&count, fewest)| count >= fewest),
        "{agreed:?}"
    );
}

cases! {
    listed_names_legacy: listed_names("");
    listed_names_v0: listed_names("-Csymbol-mangling-version=v0");
    ripgrep_unoptimised: ripgrep_agrees_with_gdb("0", [1500, 30, 500]);
}

#[test]
#[ignore = "the build takes over a minute"]
fn ripgrep_optimised() {
    ripgrep_agrees_with_gdb("2", [400, 10, 150]);
}
