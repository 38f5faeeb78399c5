//! Rust programs record their true values, once for each call, and the Rust in the newest kernel is understood.

use std::path::PathBuf;

use probedex_query::{Error, Index, Options, Request, Spec, Target};
use serde_json::json;

use crate::corpus::{Kernel, NEWEST, V5_10, V6_1, V6_12, column};
use crate::decoding::{crashing_modules, value_of};
use crate::expectations::{Session, fixture};
use crate::sample::is_full_sweep;
use crate::support::{Run, Scratch, binary};

const SOURCE: &str = "variants.rs";

/// Each program with its flags. The two schemes of symbols name `impl` blocks differently.
const BUILDS: [(&str, &str); 3] = [
    ("run-plain", "-Copt-level=0"),
    ("run-optimised", "-Copt-level=2"),
    ("run-v0", "-Copt-level=3 -Csymbol-mangling-version=v0"),
];

fn kernels() -> Vec<&'static Kernel> {
    if is_full_sweep() { vec![&V6_12, &V5_10, &V6_1, &NEWEST] } else { vec![&V6_12] }
}

/// Builds the programs, and returns their paths.
fn build(scratch: &Scratch) -> Vec<PathBuf> {
    for (name, flags) in BUILDS {
        scratch.shell(&format!("rustc -g --edition=2024 {flags} '{}' -o {name}", fixture(SOURCE).display()));
    }
    BUILDS.map(|(name, _)| scratch.path(name)).into()
}

#[test]
fn every_build_records_the_true_values() {
    let scratch = Scratch::new();
    let files = build(&scratch);
    for kernel in kernels() {
        let mut session = Session::new(&scratch);
        for (name, _) in BUILDS {
            let (file, installed) = (format!("./{name}"), format!("/in/{name}"));
            session.add_fixture(SOURCE, &["-k", kernel.index(), "-x", &file, "--installed-as", &installed]);
        }
        session.run(kernel, &files, "", "for program in run-*; do ./$program; done", "run-");
    }
}

/// A `//trace SPEC` of the fixture, with the `//= VALUES` of its hits as `probedex trace` prints them.
struct Check<'s> {
    spec: &'s str,
    hits: Vec<&'s str>,
    /// It is written `//trace?`, since some of the builds have no location for one of the values.
    is_optional: bool,
}

impl<'s> Check<'s> {
    fn parse(block: &'s str) -> Self {
        let mut lines = block.lines();
        let (mark, spec) = lines.next().and_then(|line| line.split_once(' ')).expect("a spec follows");
        let hits = lines.map_while(|line| line.strip_prefix("//=")).map(str::trim).collect();
        Self { spec, hits, is_optional: mark == "?" }
    }

    fn is_lost_in(&self, scratch: &Scratch, program: &str) -> bool {
        let is_lost = || {
            let program = Index::open(scratch.path(&format!("{program}.db"))).unwrap();
            let (target, mut options) = (Target::new(&program).unwrap(), Options::default());
            options.computes = true;
            match Request::new(options).resolve(&target, &Spec::parse(self.spec).unwrap()) {
                Ok(probe) => probe.sites.iter().any(|site| !site.omitted.is_empty()),
                Err(error) => matches!(error, Error::Argument { .. }),
            }
        };
        self.is_optional && is_lost()
    }
}

/// The number and the values of `… checkNUMBER[_SUFFIX] VALUES`.
fn parse_hit(line: &str) -> Option<(usize, &str)> {
    let rest = line.split_once(" check")?.1;
    let (event, values) = rest.split_once(' ').unwrap_or((rest, ""));
    Some((event.split('_').next()?.parse().ok()?, values.trim()))
}

#[test]
fn trace_shows_the_active_variant_and_what_strings_and_slices_hold() {
    let (scratch, source) = (Scratch::new(), std::fs::read_to_string(fixture(SOURCE)).unwrap());
    let all: Vec<_> = source.split("\n//trace").skip(1).map(Check::parse).collect();
    let (mut files, mut script, mut runs) =
        (build(&scratch), String::from("set -e; export HOME=/tmp\n"), Vec::new());
    scratch.shell(&format!("strip -o probedex '{}'", binary().display()));
    files.push(scratch.path("probedex"));
    for (name, _) in BUILDS {
        let index = format!("{name}.db");
        scratch.probedex(&["index", name, "--installed-as", &format!("/in/{name}"), "-o", &index]).ok();
        files.push(scratch.path(&index));
        let checks: Vec<_> = all.iter().filter(|check| !check.is_lost_in(&scratch, name)).collect();
        let specs: String =
            (0..).zip(&checks).map(|(number, own)| format!(" 'check{number}={}'", own.spec)).collect();
        script += &format!("./probedex trace -x {index} {specs} -- ./{name} 2>&1; echo end\n");
        runs.push((name, checks));
    }
    for Check { spec, .. } in &all {
        assert!(runs.iter().flat_map(|run| &run.1).any(|check| check.spec == *spec), "no build has {spec}");
    }
    for kernel in kernels() {
        let output = Run::of(&mut kernel.guest(&scratch.write("script", &script), &files)).ok();
        assert_eq!(output.matches("\nend\n").count(), BUILDS.len(), "{output}");
        let mut faults = Vec::new();
        for ((name, checks), run) in runs.iter().zip(output.split("\nend\n")) {
            faults.extend(
                run.lines().filter(|line| parse_hit(line).is_none()).map(|line| format!("{name}: {line}")),
            );
            for (number, Check { spec, hits, .. }) in checks.iter().enumerate() {
                let own = run.lines().filter_map(parse_hit).filter(|hit| hit.0 == number);
                let found: Vec<&str> = own.map(|hit| hit.1).collect();
                if found != *hits {
                    faults.push(format!("{name}: {spec}\n  expected {hits:?}\n  recorded {found:?}"));
                }
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}

/// Prints the offset of a field of a variant as gdb has it, for each line of `fields`.
const OFFSETS_IN_GDB: &str = r#"
for line in open("fields"):
    owner, field = line.rstrip("\n").split("\t")
    try:
        print(gdb.lookup_type(owner)[field].bitpos // 8)
    except gdb.error:
        print("unknown")
"#;

#[test]
fn the_views_have_the_enums_of_the_newest_kernel() {
    let (scratch, index) = (Scratch::new(), NEWEST.open());
    let of_option = |view: &str, shown: &str| {
        column::<String>(
            &index,
            &format!("select {shown} from {view} where parent = 'core::option::Option<u32>' order by 1"),
        )
    };
    assert_eq!(of_option("enumerators", "name || '=' || value"), ["None=0", "Some=1"]);
    assert_eq!(of_option("fields", "path || '@' || offset"), ["None@0", "Some.__0@4", "Some@0", "{tag}@0"]);

    let of_variants = "from members t join members v on v.parent_id = t.parent_id and v.position > 0
        join members f on f.parent_id = v.type_id where t.name = '{tag}' and t.parent like 'core::%'
        order by f.parent_id * 2654435761 % 1000003, f.position limit 60";
    let fields =
        column::<String>(&index, &format!("select f.parent || char(9) || f.name || char(10) {of_variants}"));
    scratch.write("fields", fields.concat());
    scratch.write("offsets.py", OFFSETS_IN_GDB);
    let theirs = scratch
        .shell(&format!("gdb -nx -batch -ex 'set language rust' -x offsets.py '{}'", NEWEST.file("vmlinux")));
    let own = column::<String>(&index, &format!("select '' || (v.offset + f.offset) {of_variants}"));
    let known: Vec<_> =
        theirs.lines().zip(&own).zip(&fields).filter(|((theirs, _), _)| *theirs != "unknown").collect();
    assert!(known.len() >= 30, "{theirs}");
    known.iter().for_each(|((theirs, own), field)| assert_eq!(theirs, own, "{field}"));
}

#[test]
fn the_rust_of_the_newest_kernel_takes_no_probe_but_its_crashes_decode() {
    let (scratch, index) = (Scratch::new(), NEWEST.open());
    NEWEST.probe(&["-D", "UserSliceReader::read_slice"]).fails(1, &["notrace"]);
    let listed = NEWEST.probe(&["-V", "UserSliceReader::read_slice"]).ok();
    assert!(listed.contains("&mut [u8]\tout\n"), "{listed}");

    let query = "select symbol from functions where name = 'read_slice' and scope like '%::UserSliceReader'";
    let option = format!("-DREAD_SLICE={}", column::<String>(&index, query)[0]);
    let modules = crashing_modules(&NEWEST, &scratch, &["in_rust"], &option);
    let script = scratch.write("script", "dmesg -c > /dev/null; insmod in_rust.ko > /dev/null 2>&1; dmesg");
    let decode = |log: String| {
        scratch.write("log", log);
        scratch.probedex(&["decode", "--json", "-k", NEWEST.index(), "log"]).json()["register_dumps"][0]
            .take()
    };
    let dump = decode(Run::of(&mut NEWEST.guest(&script, &modules)).ok());
    let mut slices =
        dump["variables"].as_array().unwrap().iter().filter(|variable| variable["name"] == "out");
    assert!(slices.any(|slice| slice["value"] == json!({ "ptr": "0x5000", "len": 7 })), "{dump}");
    let members = dump["accesses"].as_array().unwrap().iter().map(|access| &access["members"]);
    assert!(members.into_iter().any(|members| *members == json!(["self->length"])), "{dump}");

    // An `Option<char>` is `None` at the first number that is no character.
    let query = "select v.name || printf(' %s+0x%x/0x%x', f.symbol, l.low_pc - f.address, f.size)
        from locals v join variable_locations l on l.scope_id = v.scope_id and l.position = v.position
        join functions f on f.id = v.scope_id
        where v.kind = 'parameter' and v.type = 'core::option::Option<char>' and l.location = '%si'
        and l.low_pc = f.address order by 1 limit 1";
    let found = column::<String>(&index, query).pop().expect("some function takes one in %si");
    let (name, place) = found.split_once(' ').unwrap();
    for (register, expected) in [(0x11_0000, json!("None")), (0x2d, json!({ "Some": "-" }))] {
        let dump = decode(format!(
            "RIP: 0010:{place}\nRDX: 0000000000000001 RSI: {register:016x} RDI: 0000000000000002\n"
        ));
        assert_eq!(*value_of(&dump, name), expected, "{dump}");
    }
}
