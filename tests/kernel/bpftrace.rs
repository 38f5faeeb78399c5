//! Debian's builds of bpftrace run the programs that probedex writes, and print the true values.

use std::path::{Path, PathBuf};

use crate::corpus::{Kernel, NEWEST, V5_10, V6_1, V6_12, tool};
use crate::expectations::fixture;
use crate::sample::{Dice, is_full_sweep, sample_size};
use crate::support::{Run, Scratch};

/// The parameters of the function whose expressions gcc and bpftrace both compute, and its arguments.
const PARAMETERS: &str = "int a, unsigned b, long c, unsigned char d, short e, unsigned long f";
const ARGUMENTS: &str = "-77, 4000000000u, -5000000000l, 200, -3, 0xfedcba9876543210ul";
/// As many as fit on the stack of one clause.
const EXPRESSIONS_PER_CLAUSE: usize = 20;

/// A C expression whose result is defined, given `-fwrapv`.
fn expression(dice: &mut Dice, depth: u32) -> String {
    if depth == 0 {
        return dice.pick(&["a", "b", "c", "d", "e", "f", "3", "0x80000000", "7ul", "'x'"]).to_string();
    }
    let [x, y, z] = [depth - 1, depth - 1, 0].map(|depth| expression(dice, depth));
    match *dice.pick(&["infix", "infix", "infix", "divide", "shift", "prefix", "cast", "choice"]) {
        "infix" => {
            format!("({x} {} {y})", dice.pick(&["+", "-", "*", "&", "|", "^", "<", ">=", "==", "&&", "||"]))
        }
        "divide" => format!("({x} {} {z})", dice.pick(&["/", "%"])),
        "shift" => format!("({x} {} ({z} & 7))", dice.pick(&["<<", ">>"])),
        "prefix" => format!("({}{x})", dice.pick(&["-", "~", "!"])),
        "cast" => format!(
            "(({}){x})",
            dice.pick(&["signed char", "unsigned short", "int", "unsigned", "long", "_Bool"])
        ),
        _ => format!("({x} ? {y} : {z})"),
    }
}

/// A bpftrace program, and the lines that it has to print.
struct Checks<'a> {
    scratch: &'a Scratch,
    program: String,
    /// For each event, its spec and its hits.
    expected: Vec<(String, Vec<String>)>,
}

impl Checks<'_> {
    fn add(&mut self, options: &[&str], spec: &str, hits: Vec<String>) {
        let named = format!("check{}={spec}", self.expected.len());
        self.program += &self
            .scratch
            .probedex(&[&["probe", "--format", "bpftrace"], options, &["-D", &named]].concat())
            .ok();
        self.expected.push((spec.into(), hits));
    }

    /// Adds the specs of `computed.c`, which is built as `program`.
    fn add_fixture(&mut self, kernel: &Kernel, program: &str) {
        let source = std::fs::read_to_string(fixture("computed.c")).expect("it is there");
        for block in source.split("\n//> ").skip(1) {
            let mut lines = block.lines();
            let request = lines.next().expect("a spec follows");
            let hits = lines.map_while(|line| line.strip_prefix("//= ")).map(String::from).collect();
            match request.split_once(' ').expect("it has arguments") {
                ("program", spec) => self.add(&["-x", program], spec, hits),
                (option, spec) if option.starts_with("--") => {
                    self.add(&["-k", kernel.index(), option], spec, hits)
                }
                _ => self.add(&["-k", kernel.index()], request, hits),
            }
        }
    }

    /// Expects of each of `expressions` what the program itself has printed for it.
    fn add_expressions(&mut self, program: &str, expressions: &[String], results: &str) {
        let cases: Vec<_> = expressions.iter().zip(results.lines()).enumerate().collect();
        assert_eq!(cases.len(), expressions.len());
        for clause in cases.chunks(EXPRESSIONS_PER_CLAUSE) {
            let arguments: Vec<_> =
                clause.iter().map(|(number, (text, _))| format!("e{number}={text}")).collect();
            let values: Vec<_> =
                clause.iter().map(|(number, (_, result))| format!("e{number}={result}")).collect();
            self.add(&["-x", program], &format!("compute {}", arguments.join(" ")), vec![values.join(" ")]);
        }
    }

    fn check(&self, output: &str) {
        for (number, (spec, expected)) in self.expected.iter().enumerate() {
            let is_own = |event: &str| event.trim_end_matches("__return") == format!("check{number}");
            let lines = output.lines().filter_map(|line| line.split_once(' '));
            let found: Vec<&str> =
                lines.filter(|(event, _)| is_own(event)).map(|(_, fields)| fields).collect();
            assert_eq!(&found, expected, "{spec}\n{output}");
        }
        assert!(!output.contains("WARNING"), "{output}");
        println!("{} specs gave the true values", self.expected.len());
    }
}

/// Builds `computed.c` with a function that prints the result of each of `expressions`.
fn build(scratch: &Scratch, expressions: &[String], name: &str, options: &[&str]) -> String {
    let show = |text| {
        format!(
            "if ({text} < 0) printf(\"%ld\\n\", (long){text}); else printf(\"%lu\\n\", (unsigned long){text});\n"
        )
    };
    let body: String = expressions.iter().map(show).collect();
    let operators = format!(
        "called void compute({PARAMETERS}) {{\n{body}}}\nvoid operators(void) {{ compute({ARGUMENTS}); }}\n"
    );
    scratch.write("operators.h", operators);
    let flags = ["-g", "-w", "-fwrapv", "-I.", "-o", name];
    Run::of(scratch.command("gcc").args(flags).args(options).arg(fixture("computed.c"))).ok();
    scratch.path(name).display().to_string()
}

fn prints_the_true_values(kernel: &Kernel, version: &str) {
    let (scratch, mut dice) = (Scratch::new(), Dice::default());
    let count = sample_size(2 * EXPRESSIONS_PER_CLAUSE);
    let expressions: Vec<String> =
        (0..count).map(|number| expression(&mut dice, 1 + number as u32 % 3)).collect();
    let program = build(&scratch, &expressions, "computed", &["-O2", "-static-pie"]);
    let unoptimised = build(&scratch, &expressions, "unoptimised", &["-O0", "-static", "-DPROGRAM_ONLY"]);
    let results = Run::of(&mut scratch.command(&unoptimised)).ok();

    let mut checks = Checks { scratch: &scratch, program: String::new(), expected: Vec::new() };
    checks.add_fixture(kernel, &program);
    checks.add_expressions(&program, &expressions, &results);
    checks.add(
        &["-x", &unoptimised],
        "measure count shape->tilt calls",
        vec!["count=3 tilt=-7 calls=41".into()],
    );
    let (symfs, veth) = (kernel.file("root"), kernel.module("veth"));
    let module = ["-k", kernel.index(), "--symfs", &symfs, "-m", &veth];
    checks.add(
        &module,
        "veth_validate veth_link_ops.kind:string current->comm",
        vec![r#"kind="veth" comm="ip""#.into()],
    );
    let action =
        format!(r#"$twice = $len * 2; printf("check{} twice=%d\n", $twice);"#, checks.expected.len());
    checks.add(&["-k", kernel.index(), "--action", &action], "vfs_fallocate len", vec!["twice=200".into()]);
    // Debian's 0.17 takes no probe inside a function of a program.
    if version != "0.17" {
        let hits = ["sum=0 side=0", "sum=3 side=1", "sum=-1 side=2"].map(String::from);
        checks.add(&["-x", &unoptimised], "measure:5 sum side", hits.into());
        checks.add(&["-x", &program], "measure%return calls sum=$retval", vec!["calls=41 sum=4".into()]);
    }

    let folder = scratch.path("").display().to_string();
    let script = format!(
        "mkdir -p /own {folder}; mount -t tmpfs own /own; mv computed unoptimised {folder}; insmod veth.ko*; ip link set lo up
         bpftrace-{version}/bpftrace -q -B none -I /in program.bt > output 2>&1 &
         until grep -q ready output || ! kill -0 $!; do sleep 1; done
         {program} > /dev/null && {unoptimised} > /dev/null && ip link add one type veth
         seen=$(grep -c ready output)
         until [ $(grep -c ready output) -gt $((seen + 1)) ] && tail -n 1 output | grep -q ready || ! kill -0 $!; do sleep 1; done
         kill $!; wait; grep -v ready output"
    );
    let bpftrace = Run::of(tool("stage-bpftrace").arg(version)).ok();
    // bpftrace prints nothing until it has attached every probe. Its own `-c` would limit uprobes to one process.
    // It drops what it has not printed when it is stopped, so the script waits for later ticks too.
    let source =
        scratch.write("program.bt", format!("{}interval:s:1 {{ printf(\"ready\\n\"); }}", checks.program));
    let mut files = vec![source];
    files.extend([bpftrace.trim(), &program, &unoptimised, &veth].map(PathBuf::from));
    // 0.17 does not find the BTF of Linux 5.10, and then includes <linux/types.h> in any program with a cast.
    files.extend(
        ["linux", "asm-generic", "x86_64-linux-gnu/asm"].map(|folder| Path::new("/usr/include").join(folder)),
    );
    checks.check(&Run::of(&mut kernel.guest(&scratch.write("script", script), &files)).ok());
}

#[test]
fn the_oldest_bpftrace_prints_the_true_values() {
    let kernels: &[&Kernel] = if is_full_sweep() { &[&V5_10, &V6_1, &V6_12] } else { &[&V5_10] };
    kernels.iter().for_each(|kernel| prints_the_true_values(kernel, "0.17"));
}

#[test]
fn the_newest_bpftrace_prints_the_true_values() {
    let kernels: &[&Kernel] = if is_full_sweep() { &[&V6_12, &NEWEST] } else { &[&V6_12] };
    kernels.iter().for_each(|kernel| prints_the_true_values(kernel, "newest"));
}
