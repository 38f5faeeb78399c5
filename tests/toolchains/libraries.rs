//! A variable that a library shares with its program is read where it is in use.

use crate::expectations::{Build, built};
use crate::support::Scratch;

fn link(library: &str, program: &str) -> Scratch {
    built(&format!(
        "{library} -g -O2 -shared -fPIC exports.c -o libexports.so
         {program} -g -O2 imports.c -L. -lexports -Wl,-rpath,\"$PWD\" -o app"
    ))
}

fn in_library(scratch: &Scratch) -> Build<'_> {
    Build { probed: "libexports.so", input: "libexports.so", ..Build::native(scratch, true) }
}

fn shared(library: &str, program: &str) {
    let scratch = link(library, program);
    in_library(&scratch).check(&["exports.c"]);
}

fn imported(program: &str) {
    Build::native(&link("gcc", program), true).check(&["imports.c"]);
}

cases! {
    copied_by_a_pie: shared("gcc", "gcc");
    copied_by_a_fixed_program: shared("gcc -fuse-ld=lld -B/usr/lib/llvm-19/bin", "gcc -fno-pic -no-pie");
    left_in_the_library: shared("gcc -fuse-ld=gold", "gcc -fPIC");
    the_program_reads_its_copies: imported("gcc");
    the_program_reads_through_its_offset_table: imported("gcc -fPIC");
}

#[test]
fn a_symbolic_library_keeps_its_own_variables() {
    let scratch = link("gcc -Wl,-Bsymbolic", "gcc");
    scratch.write("expected", "//? report copied=1 replaced=2 unused=4 given=105 pair.second=9");
    in_library(&scratch).check(&["expected"]);
}

#[test]
fn a_static_of_an_inline_function_is_the_one_that_all_files_share() {
    let scratch = Scratch::new();
    scratch.write(
        "count.h",
        "__attribute__((noinline)) inline int count() { static int calls = 40; return ++calls; }",
    );
    scratch.write(
        "library.cc",
        "#include \"count.h\"\nint from_library() { return count(); }\n//? count calls=41",
    );
    scratch.write(
        "app.cc",
        "#include \"count.h\"\nint from_library();\nint main() { count(); return !from_library(); }",
    );
    scratch.shell(
        "g++ -g -O2 -shared -fPIC -fvisibility-inlines-hidden library.cc -o libexports.so
         g++ -O2 app.cc -L. -lexports -Wl,-rpath,\"$PWD\" -o app",
    );
    in_library(&scratch).check(&["library.cc"]);
}

/// A library with one function and one static, and the distance between the two by `nm`.
fn counter(compiler: &str) -> (Scratch, i64) {
    let scratch = Scratch::new();
    scratch.write("a.c", "static volatile int calls = 1; int count(void) { return ++calls; }");
    let symbols =
        scratch.shell(&format!("{compiler} -g -O2 -shared -fPIC -nostdlib a.c -o a.so; llvm-nm-19 a.so"));
    let address = |name: &str| {
        let line = symbols.lines().find(|line| line.ends_with(name)).unwrap();
        i64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
    };
    let distance = address(" calls") - address(" count");
    (scratch, distance)
}

#[test]
fn each_architecture_counts_from_its_own_program_counter() {
    for (compiler, register, entry_offset) in [
        ("gcc -m32", "%ip", 0),
        ("arm-linux-gnueabihf-gcc -marm", "%pc", 0),
        ("riscv64-linux-gnu-gcc", "%epc", 0),
        // The probe is at the local entry, after two instructions that find the TOC.
        ("powerpc64le-linux-gnu-gcc", "%nip", 8),
    ] {
        let (scratch, distance) = counter(compiler);
        let definition = scratch.probedex(&["probe", "-x", "a.so", "-D", "count calls"]).ok();
        let expected = format!(" calls=+{}({register}):s32\n", distance - entry_offset);
        assert!(definition.ends_with(&expected), "{compiler}: {definition}");
    }
}

#[test]
fn a_probe_that_cannot_see_the_program_counter_leaves_a_static_out() {
    let (s390x, _) = counter("s390x-linux-gnu-gcc");
    s390x
        .probedex(&["probe", "-x", "a.so", "-D", "count calls"])
        .fails(1, &["no fetch reads the program counter"]);
    let (native, _) = counter("gcc");
    for spec in ["count%return calls", "count%return @+0x4000"] {
        native.probedex(&["probe", "-x", "a.so", "--uretprobe", "-D", spec]).fails(1, &["an r: probe"]);
    }
}
