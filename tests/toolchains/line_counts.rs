//! A line's probes fire as often as gcov says that the line ran, or the answer says that they may not.
//!
//! SQLite and Zstandard come from the crates that this project builds with. `docs/performance.md` has
//! the method and the figures.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::support::{Run, Scratch, binary, repository};

/// The folder of the dependency `name`.
fn crate_folder(name: &str) -> String {
    let arguments = ["metadata", "--locked", "--format-version=1"];
    let metadata = Run::of(Command::new(env!("CARGO")).args(arguments).current_dir(repository(""))).json();
    let package = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == name);
    PathBuf::from(package.unwrap()["manifest_path"].as_str().unwrap())
        .with_file_name("")
        .display()
        .to_string()
}

/// A program whose lines are in `counted.c`, with gcov's counts of them.
struct Counted {
    scratch: Scratch,
    /// The compiler's flags, and any other source file.
    flags: String,
    driver: String,
}

/// The lines of one build, by what `tests/tools/line_counts.py` makes of each.
struct Verdicts(Value);

impl Counted {
    fn new(make_source: &str, flags: &str, driver: &str) -> Self {
        let scratch = Scratch::new();
        scratch.shell(&format!(
            "{make_source} > counted.c
             gcc {flags} -E counted.c -o counted.i
             gcc {flags} --coverage -c counted.c
             gcc {flags} --coverage counted.o {driver} -o covered
             ./covered
             gcov --json-format counted.o"
        ));
        Self { scratch, flags: flags.into(), driver: driver.into() }
    }

    fn verdicts(&self, compiler: &str) -> Verdicts {
        let Self { scratch, flags, driver } = self;
        let tool = repository("tests/tools/line_counts.py");
        // valgrind 3.19 cannot read clang's DWARF 5, and needs none.
        let report = scratch.shell(&format!(
            "{compiler} -g {flags} counted.c {driver} -o program
             mkdir -p stripped && objcopy --strip-debug program stripped/program
             valgrind -q --tool=callgrind --dump-instr=yes --dump-line=no --skip-plt=no --compress-pos=no \\
                 --compress-strings=no --callgrind-out-file=profile stripped/program >&2
             python3 '{}' '{}' counted.c counted.gcov.json.gz profile program",
            tool.display(),
            binary().display()
        ));
        Verdicts(serde_json::from_str(&report).unwrap())
    }
}

impl Verdicts {
    fn of(&self, kinds: &[&str]) -> Vec<&Value> {
        kinds.iter().flat_map(|kind| self.0[kind].as_array().into_iter().flatten()).collect()
    }

    /// How many lines of these kinds ran or fired. The others cannot be wrong.
    fn count(&self, kinds: &[&str]) -> usize {
        self.of(kinds).iter().filter(|line| line["ran"] != 0 || line["hits"] != 0).count()
    }
}

const EXACT: [&str; 2] = ["exact", "exact_with_omission"];
const WRONG: [&str; 3] = ["silently_wrong", "too_few_with_omission", "too_many_with_omission"];

/// `floors` gives each compiler with the lines that release 0.1.0 counted exactly.
fn check_shares(program: &Counted, floors: [(&str, usize); 2]) {
    for (compiler, exact_at_first) in floors {
        let verdicts = program.verdicts(&format!("{compiler} -O2"));
        let (exact, silent) = (verdicts.count(&EXACT), verdicts.count(&["silently_wrong"]));
        let (all, reported) = (exact + verdicts.count(&WRONG), verdicts.count(&["exact_with_omission"]));
        println!(
            "{compiler}: of {all} lines, {exact} are exact ({reported} with an omission) and {silent} silently wrong"
        );
        assert!(silent * 200 <= all, "{compiler}: {silent} of {all}: {:?}", verdicts.of(&["silently_wrong"]));
        assert!(exact * 10 >= exact_at_first * 9, "{compiler}: {exact} are exact, against {exact_at_first}");
    }
}

fn driver(name: &str) -> String {
    format!("'{}'", repository("fixtures/counted").join(name).display())
}

#[test]
fn few_lines_of_sqlite_are_silently_wrong() {
    let folder = crate_folder("libsqlite3-sys") + "sqlite3";
    let flags =
        format!("-I'{folder}' -DSQLITE_DISABLE_INTRINSIC -DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_LOAD_EXTENSION");
    let program = Counted::new(&format!("cat '{folder}/sqlite3.c'"), &flags, &driver("sqlite.c"));
    check_shares(&program, [("gcc", 12_853), ("clang-19", 10_280)]);
}

#[test]
fn few_lines_of_zstandard_are_silently_wrong() {
    let folder = crate_folder("zstd-sys") + "zstd/lib";
    let parts = ["common", "compress", "decompress"];
    let mut flags = format!(
        "-w -I'{folder}' -DDYNAMIC_BMI2=0 -DZSTD_DISABLE_ASM -DZSTD_NO_INTRINSICS -DZSTD_TRACE=0 -DZSTD_DEPS_NEED_MALLOC \
         -DZSTD_DEPS_NEED_MATH64 -DFSE_STATIC_LINKING_ONLY -DXXH_STATIC_LINKING_ONLY -DXXH_PRIVATE_API -DXXH_INLINE_ALL"
    );
    flags.extend(parts.map(|part| format!(" -I'{folder}/{part}'")));
    // These take minutes to compile.
    flags.extend(
        ["LAZY", "LAZY2", "BTLAZY2", "BTOPT", "BTULTRA"]
            .map(|name| format!(" -DZSTD_EXCLUDE_{name}_BLOCK_COMPRESSOR")),
    );
    let sources = parts.map(|part| format!("'{folder}/{part}'/*.c")).join(" ");
    let program = Counted::new(&format!("cat {sources}"), &flags, &driver("zstd.c"));
    check_shares(&program, [("gcc", 1_614), ("clang-19", 995)]);
}

#[test]
fn no_line_of_the_small_cases_fires_too_often_or_is_missed_silently() {
    let source = repository("fixtures/counted/paths.c");
    let text = std::fs::read_to_string(&source).unwrap();
    let lines_with = |words: &str| -> Vec<u64> {
        (1..).zip(text.lines()).filter(|(_, line)| line.contains(words)).map(|(number, _)| number).collect()
    };
    let program = Counted::new(&format!("cat '{}'", source.display()), "", "");
    for compiler in ["gcc -O0", "gcc -O1", "gcc -O2", "gcc -Os", "clang-19 -O0", "clang-19 -O2"] {
        let verdicts = program.verdicts(compiler);
        assert_eq!(
            verdicts.of(&["silently_wrong", "too_many_with_omission"]),
            [&Value::Null; 0],
            "{compiler}"
        );
        let mut wanted = lines_with("/* exact */");
        if compiler == "gcc -O2" {
            // GCC leaves it an instruction and no marker.
            wanted.extend(lines_with("return -22"));
        }
        wanted.retain(|&line| !verdicts.of(&["exact"]).iter().any(|exact| exact["line"] == line));
        let mut copied = lines_with("/* copied */");
        copied.retain(|&line| !verdicts.of(&EXACT).iter().any(|exact| exact["line"] == line));
        assert_eq!([wanted, copied].concat(), [0; 0], "{compiler}: {}", verdicts.0);
    }
}

#[test]
fn a_checksum_shows_an_edit_whatever_the_time_and_the_tree() {
    let scratch = Scratch::new();
    scratch.write("a.c", "int main(void)\n{\n    return 7;\n}\n");
    scratch.shell("clang-19 -g a.c -o a; touch -d tomorrow a.c");
    assert!(scratch.probedex(&["probe", "-x", "a", "-L", "main"]).ok().contains("return 7;"));
    scratch.shell("sed -i '1i /* a new line */' a.c; touch -d yesterday a.c");
    for question in [["-L", "main"], ["-D", "main;*return*"]] {
        let args = [&["probe", "-x", "a", "-s", "."], &question[..]].concat();
        scratch.probedex(&args).fails(1, &["a.c is not the text that was compiled"]);
    }
}
