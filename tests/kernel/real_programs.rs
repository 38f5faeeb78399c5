//! Real programs run as they do untraced under thousands of entry, line and return probes.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::corpus::{ARM64, Kernel, NEWEST, NO_LIMIT, V5_10, V6_1, V6_12};
use crate::expectations::{Session, fixture};
use crate::sample::{is_full_sweep, sample};
use crate::support::{Run, Scratch, repository};

/// How many probes of each kind a program gets, at most.
const ENTRIES: usize = 700;
const LINES: usize = 700;

const PYTHON_SCRIPT: &str = "
def squares():
    for n in range(5):
        yield n * n
try:
    {}[sum(squares())]
except KeyError as error:
    print(repr(error), int('8364'))
raise SystemExit(6)
";

struct Program {
    name: &'static str,
    /// Leaves the program at `$out`. `$cc` is the guest's C compiler, and `$source` is the fixture.
    build: &'static str,
    /// It has the probes whose values are checked.
    source: Option<&'static str>,
    arguments: &'static str,
    exit_status: u8,
    /// The specs that its line probes are drawn from.
    lines: &'static [&'static str],
    /// How many of its return probes it gets, at most.
    returns: usize,
    runs_on_arm64: bool,
}

const PROGRAMS: &[Program] = &[
    // Nothing unwinds in it, so most of its functions and of glibc's get `r:` probes.
    Program {
        name: "sqlite",
        build: "$cc -g -O1 -foptimize-sibling-calls -static -DSQLITE_OMIT_LOAD_EXTENSION -DSQLITE_THREADSAFE=0 \
                -I$sqlite $source $sqlite/sqlite3.c -o $out",
        source: Some("database.c"),
        arguments: "",
        exit_status: 2,
        lines: &["*:2 $vars", "*:7 $vars"],
        returns: usize::MAX,
        runs_on_arm64: true,
    },
    Program {
        name: "python",
        build: "cp /usr/bin/python3.11 $out",
        source: None,
        arguments: "-S script.py",
        exit_status: 6,
        lines: &["*:2 $vars"],
        returns: 1500,
        runs_on_arm64: false,
    },
    // That folder has the build of libstdc++ that has DWARF.
    Program {
        name: "cxx",
        build: "g++ -g -O2 -static -L/usr/lib/x86_64-linux-gnu/debug $source -o $out",
        source: Some("unwinds.cpp"),
        arguments: "",
        exit_status: 3,
        lines: &["*:2 $vars", "*:7 $vars"],
        returns: usize::MAX,
        runs_on_arm64: false,
    },
    Program {
        name: "rust",
        build: "rustc -g --edition=2024 -Copt-level=1 $source -o $out",
        source: Some("unwinds.rs"),
        arguments: "",
        exit_status: 101,
        lines: &["*:2 $vars", "*:7 $vars"],
        returns: usize::MAX,
        runs_on_arm64: false,
    },
    Program {
        name: "go",
        build: "GOCACHE=$PWD/go-cache GOPATH=$PWD/go go build -o $out $source",
        source: Some("collects.go"),
        arguments: "",
        exit_status: 4,
        lines: &["runtime/stack.go;* $vars", "runtime/panic.go;* $vars"],
        returns: 1500,
        runs_on_arm64: true,
    },
];

/// The folder of the amalgamation that probedex itself is built with.
fn sqlite_source() -> PathBuf {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--offline", "--filter-platform=host-tuple"]);
    let metadata = Run::of(cargo.current_dir(repository(""))).json();
    let mut packages = metadata["packages"].as_array().expect("there are packages").iter();
    let package = packages.find(|package| package["name"] == "libsqlite3-sys").expect("SQLite is bundled");
    PathBuf::from(package["manifest_path"].as_str().expect("it has a manifest")).with_file_name("sqlite3")
}

impl Program {
    fn file(&self) -> String {
        format!("run-{}", self.name)
    }

    fn build(&self, scratch: &Scratch, is_arm64: bool) {
        let mut shell = scratch.command("sh");
        shell.args(["-ec", self.build]).env("out", self.file()).env("sqlite", sqlite_source());
        shell.envs(self.source.map(|name| ("source", fixture(name))));
        shell.env("cc", if is_arm64 { "aarch64-linux-gnu-gcc" } else { "gcc" });
        Run::of(shell.env("GOARCH", if is_arm64 { "arm64" } else { "amd64" })).ok();
    }

    /// Definitions in the group of its name.
    fn many_probes(&self, scratch: &Scratch, target: &[&str]) -> String {
        let define = |specs: &[&str], count| {
            let specs = specs.iter().flat_map(|spec| ["-D", spec]);
            let lines =
                scratch.probedex(&[&["probe", NO_LIMIT], target, &specs.collect::<Vec<_>>()].concat()).ok();
            // Functions that the linker has folded give the same probe, which an event takes only once.
            let mut seen = HashSet::new();
            let distinct =
                lines.lines().filter(|line| seen.insert(line.split_once(' ').map(|(_, rest)| rest)));
            sample(distinct.map(str::to_owned), count)
        };
        let kinds = [
            ("entry", define(&["* $params"], ENTRIES)),
            ("line", define(self.lines, LINES)),
            ("return", define(&["*%return $retval:x64"], self.returns)),
        ];
        let mut definitions = String::new();
        for (kind, lines) in kinds {
            assert!(lines.len() > 100, "{} has only {} {kind} probes", self.name, lines.len());
            println!("{}: {} {kind} probes", self.name, lines.len());
            for (number, line) in lines.iter().enumerate() {
                let (head, rest) = line.split_once(' ').expect("a place follows the name");
                // Each event costs the guest milliseconds, so those that have the same fields share some.
                let number = if kind == "return" { number / 50 } else { number };
                definitions += &format!("{0}:many/{1}_{kind}_{0}{number} {rest}\n", &head[..1], self.name);
            }
        }
        definitions
    }

    /// A shell command that leaves its output and exit status in a file that is named after `run`.
    fn command(&self, run: &str) -> String {
        let (file, arguments) = (self.file(), self.arguments);
        format!("{{ ./{file} {arguments} || echo \"status $?\"; }} > {file}.{run} 2>&1\n")
    }
}

fn run_unharmed(kernels: &[&Kernel]) {
    let (scratch, is_arm64) = (Scratch::new(), kernels[0].is_arm64());
    let programs: Vec<&Program> =
        PROGRAMS.iter().filter(|program| program.runs_on_arm64 || !is_arm64).collect();
    programs.iter().for_each(|program| program.build(&scratch, is_arm64));
    let mut files: Vec<PathBuf> = programs.iter().map(|program| scratch.path(&program.file())).collect();
    // Python needs its codecs to start.
    scratch.shell(
        "mkdir -p lib/python3.11/encodings
         cp -p /usr/lib/python3.11/encodings/*.py lib/python3.11/encodings",
    );
    files.extend([scratch.path("lib"), scratch.write("script.py", PYTHON_SCRIPT), scratch.path("many")]);

    for kernel in kernels {
        let (mut session, mut many) = (Session::new(&scratch), String::new());
        let mut setup = "export PYTHONHOME=/in\n".to_owned();
        // The many probes write to a buffer of their own, which may overflow.
        let mut work = "dd if=many bs=64M status=none >> $tracing/dynamic_events
                        mkdir $tracing/instances/many
                        echo 1 > $tracing/instances/many/events/many/enable\n"
            .to_owned();
        for program in &programs {
            let Program { name, exit_status, .. } = program;
            let (file, installed) = (format!("./{}", program.file()), format!("/in/{}", program.file()));
            let target = ["-k", kernel.index(), "-x", &file, "--installed-as", &installed];
            match program.source {
                Some(source) => session.add_fixture(source, &target),
                // The first digit of the int that int() returns.
                None => session.add(
                    &target,
                    "PyLong_FromString%return n=+24($retval):u32",
                    Some(vec!["n=8364".into()]),
                ),
            }
            many += &program.many_probes(&scratch, &target);
            setup += &program.command("plain");
            work += &program.command("traced");
            work += &format!(
                "diff {file}.plain {file}.traced
                 tail -n 1 {file}.traced | grep -x 'status {exit_status}'
                 for kind in entry line return; do
                     echo {name} $kind; grep -E \" {name}_${{kind}}_[pr][0-9]+ +[1-9]\" $tracing/uprobe_profile > fired
                     wc -l < fired
                 done\n"
            );
        }
        scratch.write("many", many);
        session.run(kernel, &files, &setup, &work, "\\(run-\\|<...>\\)");
    }
}

#[test]
fn programs_that_unwind_and_switch_stacks_run_unharmed() {
    if is_full_sweep() {
        run_unharmed(&[&V5_10, &V6_1, &V6_12, &NEWEST]);
        run_unharmed(&[&ARM64]);
    } else {
        run_unharmed(&[&V6_12]);
    }
}
