//! Values that the compiler no longer computes, and only describes. Each is true, or left out.

use std::fmt::Write;

use probedex_query::Input;

use crate::compilers::{emulated, emulated_in, native};
use crate::expectations::{Build, built};
use crate::recipes::Computer;

/// Each has the same width on every architecture.
const TYPES: &[&str] = &[
    "signed char",
    "unsigned char",
    "short",
    "unsigned short",
    "int",
    "int",
    "unsigned",
    "long long",
    "unsigned long long",
];
const CASES: usize = 60;

/// Makes a program whose inlined functions each get a random expression and never use it.
struct Generator {
    throws: u64,
}

impl Generator {
    /// `PROBEDEX_TEST_SEED` gives another program.
    fn number(&mut self) -> u64 {
        self.throws += 1;
        let seed = std::env::var("PROBEDEX_TEST_SEED").unwrap_or_default();
        xxhash_rust::xxh3::xxh3_64_with_seed(seed.as_bytes(), self.throws)
    }

    fn pick(&mut self, items: &[&'static str]) -> &'static str {
        items[self.number() as usize % items.len()]
    }

    fn expression(&mut self, depth: u32) -> String {
        if depth == 0 {
            return self.pick(&["a", "a", "b", "b", "p->n"]).into();
        }
        let (left, small) = (self.expression(depth - 1), 2 + self.number() % 13);
        match self.number() % 10 {
            0..=2 => format!("({left} {} {small})", self.pick(&[">>", ">>", "/", "%"])),
            3 | 4 => format!("({left} {} {small})", self.pick(&["+", "-", "*", "&", "|", "<", "=="])),
            5 | 6 => {
                format!("({left} {} {})", self.pick(&["+", "-", "*", "^", "<", ">="]), self.expression(0))
            }
            7 => format!("({}){left}", self.pick(TYPES)),
            8 => format!("({}{left})", self.pick(&["-", "~", "!"])),
            _ => format!("({left} < b ? {left} : b)"),
        }
    }

    /// With `-DPRINT`, the program prints what each function gets.
    fn program() -> String {
        let (mut this, mut text, mut calls) = (Self { throws: 0 }, String::from(PRELUDE), String::new());
        for case in 0..CASES {
            let [result, first, second] = [(); 3].map(|()| this.pick(TYPES));
            let expression = this.expression(1 + case as u32 % 3);
            writeln!(text, "inlined void take_{case}({result} v) {{ SHOW({case}, v); sink = {case}; }}")
                .unwrap();
            writeln!(text, "called void case_{case}({first} a, {second} b, struct record *p)").unwrap();
            writeln!(text, "{{ take_{case}({expression}); kept = a; kept = b; escape(p); }}").unwrap();
            for sign in [1 << 63 | 1 << 31 | 1 << 15 | 1 << 7, 0u64] {
                let [a, b] = [this.number() | sign, this.number() >> (this.number() % 64)];
                writeln!(calls, "case_{case}(hidden({a}ull), hidden({b}ull), shared);").unwrap();
            }
        }
        format!("{text}int main(void)\n{{\n{calls}return 0;\n}}\n")
    }
}

const PRELUDE: &str = r#"#include "values.h"
#ifdef PRINT
int printf(const char *, ...);
#define SHOW(number, v) printf((__typeof__(v))-1 < 0 ? "%d %lld\n" : "%d %llu\n", number, (long long)v)
#else
#define SHOW(number, v)
#endif
struct record { int n; } one = { -77 }, *volatile shared = &one;
volatile long sink;
volatile long long kept;
static void ignore(const void *p) {}
void (*volatile escape)(const void *) = ignore;
static long long same(long long x) { return x; }
long long (*volatile hidden)(long long) = same;
"#;

/// The true values are those that an unoptimised build prints. `command` may start with an emulator.
fn random_arithmetic(command: &str, fewest: usize) {
    let (scratch, mut source) = (built(""), Generator::program());
    scratch.write("generated.c", &source);
    let printed = scratch.shell("gcc -w -fwrapv -DPRINT generated.c -o printing; ./printing");
    let printed: Vec<(&str, &str)> = printed.lines().filter_map(|line| line.split_once(' ')).collect();
    assert_eq!(printed.len(), 2 * CASES);
    for calls in printed.chunks(2) {
        writeln!(source, "//? take_{} ?v={},{}", calls[0].0, calls[0].1, calls[1].1).unwrap();
    }
    scratch.write("generated.c", &source);
    println!("{source}");
    let (command, sources) = (format!("{command} -w -fwrapv"), ["generated.c"]);
    let build = if command.starts_with("qemu-") {
        emulated_in(&scratch, &command, &sources)
    } else {
        scratch.shell(&format!("{command} -g generated.c -o app"));
        Build::native(&scratch, true)
    };
    let computed = build.count_computed(&sources);
    println!("{computed} of {CASES} values were computed");
    assert!(computed >= fewest, "only {computed} values were computed");
}

const IMPLICIT: &[&str] = &["implicit.c"];

cases! {
    arithmetic_gcc: random_arithmetic("gcc -O2", 10);
    arithmetic_gcc_dwarf4: random_arithmetic("gcc -gdwarf-4 -Os", 10);
    arithmetic_clang: random_arithmetic("clang-19 -O2", 3);
    arithmetic_arm64_gcc: random_arithmetic("qemu-aarch64 aarch64-linux-gnu-gcc -O2", 10);
    arithmetic_arm64_clang: random_arithmetic("qemu-aarch64 clang-19 --target=aarch64-linux-gnu -O2", 3);
    arithmetic_i386_gcc: random_arithmetic("qemu-i386 gcc -m32 -O2", 10);
    arithmetic_i386_clang: random_arithmetic("qemu-i386 clang-19 -m32 -O2", 1);
    arithmetic_s390x_gcc: random_arithmetic("qemu-s390x s390x-linux-gnu-gcc -O2", 10);

    implicit_pointers_gcc_o0: native("gcc -g -O0", IMPLICIT);
    implicit_pointers_gcc: native("gcc -g -O2", IMPLICIT);
    implicit_pointers_gcc_lto: native("gcc -gdwarf-4 -O2 -flto", IMPLICIT);
    implicit_pointers_arm64: emulated("qemu-aarch64 aarch64-linux-gnu-gcc -O2", IMPLICIT);
}

/// The registers are those of the x86-64 calling convention.
#[test]
fn an_implicit_pointer_is_shown_with_its_variable_and_has_no_value_of_its_own() {
    let scratch = built("gcc -g -O2 implicit.c -o app");
    let define = |spec| scratch.probedex(&["probe", "-x", "app", "--in", "in_registers", "-D", spec]);
    assert!(define("area p->x p->y").ok().ends_with(" x=%di:s64 y=%si:s64\n"));
    assert!(define("area p").stderr.contains("gave no address"));
    scratch.probedex(&["index", "app", "-o", "app.db"]).ok();
    let shown =
        scratch.shell("sqlite3 app.db \"select location from variable_locations where function = 'area'\"");
    assert!(shown.lines().any(|line| line == "&({64 bits: %di, 64 bits: %si})"), "{shown}");
    assert!(
        shown.contains("64 bits: %di + %si})+16") || shown.contains("64 bits: %si + %di})+16"),
        "{shown}"
    );
}

#[test]
fn a_return_probe_gets_its_parameters_from_a_probe_at_the_entry() {
    let scratch = built("gcc -g -O2 implicit.c -o app");
    let sites = Computer::new(&scratch, "app", "app").all_sites("in_registers%return x y $retval");
    assert!(!sites.is_empty());
    for site in sites {
        let at_entry: Vec<_> = site
            .entry
            .iter()
            .flat_map(|entry| &entry.definition.arguments)
            .map(ToString::to_string)
            .collect();
        assert_eq!(at_entry, ["__kept0=%di:u64", "__kept1=%si:u64"]);
        assert_eq!(site.values[1].recipe.inputs[..], [Input::EntryField(1)]);
        assert_eq!((site.definition.arguments.len(), site.values[2].field()), (1, Some(0)));
    }
}
