//! Values whose layout or location is not the plain one. Each is recorded truly, or left out with its reason.

use crate::compilers::{C, emulated, native};
use crate::expectations::built;
use crate::support::{Scratch, repository};

const MISPLACED: &[&str] = &["misplaced.c"];
const UNTRACKED: &[&str] = &["untracked.c"];
const CASTS: &[&str] = &["casts.c"];
const TEMPLATES: &[&str] = &["templates.cc"];

fn go(flags: &str) {
    let scratch = built(&format!("GOCACHE=$PWD/go-cache go build {flags} -o app pieces.go"));
    crate::expectations::Build::native(&scratch, true).check(&["pieces.go"]);
}

cases! {
    misplaced_gcc: native("gcc -g -O2", MISPLACED);
    misplaced_clang: native("clang-19 -g -O2", MISPLACED);
    misplaced_arm64_gcc: emulated("qemu-aarch64 aarch64-linux-gnu-gcc -O2", MISPLACED);
    misplaced_arm64_clang: emulated("qemu-aarch64 clang-19 --target=aarch64-linux-gnu -O2", MISPLACED);
    misplaced_ppc64le_gcc: emulated("qemu-ppc64le powerpc64le-linux-gnu-gcc -O2", MISPLACED);
    untracked_gcc: native("gcc -g -O2 -fno-var-tracking", UNTRACKED);
    untracked_arm64_gcc: emulated("qemu-aarch64 aarch64-linux-gnu-gcc -O2 -fno-var-tracking", UNTRACKED);

    parameters_before_endbr: native("clang-19 -g -O2 -fcf-protection -fpatchable-function-entry=5", C);
    parameters_before_bti: emulated(
        "qemu-aarch64 clang-19 --target=aarch64-linux-gnu -O2 -mbranch-protection=standard -fpatchable-function-entry=2", C);

    casts_gcc_o0: native("gcc -g -O0", CASTS);
    casts_gcc_o2: native("gcc -g -O2", CASTS);
    casts_clang_o2: native("clang-19 -g -O2", CASTS);
    casts_big_endian: emulated("qemu-s390x s390x-linux-gnu-gcc -O2", CASTS);

    go_optimised: go("");
    go_unoptimised: go("-gcflags='-N -l'");
    fortran: native("gfortran -g -O0", &["bounds.f90"]);

    whole_template_names: native("clang++-19 -std=c++17 -g -O0", TEMPLATES);
    simple_template_names: native("clang++-19 -std=c++17 -g -O0 -gsimple-template-names", TEMPLATES);
    simple_template_names_in_type_units:
        native("clang++-19 -std=c++17 -g -O0 -gsimple-template-names -fdebug-types-section", TEMPLATES);
}

/// The `FETCH:TYPE` of `expression` at `place`, or else the error.
fn fetch(scratch: &Scratch, target: [&str; 2], place: &str, expression: &str) -> String {
    let run = scratch.probedex(&["probe", target[0], target[1], "-D", &format!("{place} v={expression}")]);
    match run.stdout.trim().split_once(" v=") {
        Some((_, fetch)) => fetch.into(),
        None => run.stderr,
    }
}

/// `cases` pair an expression with its `FETCH:TYPE`, or with `!` and words of the reason why there is none.
#[track_caller]
fn check(scratch: &Scratch, target: [&str; 2], place: &str, cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        let found = fetch(scratch, target, place, expression);
        match expected.strip_prefix('!') {
            Some(words) => assert!(found.contains(words), "{expression}: {found}"),
            None => assert_eq!(found, *expected, "{expression}"),
        }
    }
}

const APP: [&str; 2] = ["-x", "app"];

/// The registers are those of the x86-64 calling convention.
#[test]
fn a_cast_takes_the_bits_that_it_asks_for_and_no_others() {
    let scratch = built("gcc -g -O2 casts.c -o app");
    let cases =
        [("h.high:x8", "%di:b8@32/64"), ("h.low:x64", "%di:x32"), ("h:x64", "%di:x64"), ("h:x16", "%di:x16")];
    check(&scratch, APP, "in_register", &cases);
    let cases = [
        ("n:char", "%di:char"),
        ("top:s64", "%dx:u32"),
        ("n:symbol", "!needs 64 bits, and this value has 32"),
    ];
    check(&scratch, APP, "narrow", &cases);
}

#[test]
fn a_pair_of_registers_has_to_be_the_one_of_the_calling_convention() {
    let scratch = built("gcc -g -O2 misplaced.c -o app");
    check(&scratch, APP, "wide_first", &[("w:x64", "!known to get wrong")]);
    check(&scratch, APP, "wide_third", &[("w:x64", "%dx:x64")]);
    check(&scratch, APP, "pairs", &[("t.lo", "%di:s64"), ("t.hi", "%si:s64")]);
}

#[test]
fn a_stack_parameter_is_lost_only_once_a_tail_call_overwrites_it() {
    let scratch = built(
        "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld-19 -g -O2 -nostdlib -static misplaced.c start.c -o app",
    );
    let code =
        scratch.shell("llvm-objdump-19 -d --no-show-raw-insn --disassemble-symbols=calls_then_passes_on app");
    let instructions: Vec<&str> = code.lines().filter(|line| line.starts_with(' ')).collect();
    let store =
        instructions.iter().position(|line| line.contains("stp") && line.contains("[x29, #0x60]")).unwrap();
    let place = |index: usize| format!("calls_then_passes_on+{}", 4 * index);
    check(&scratch, APP, &place(store), &[("i", "+96(%x29):s64")]);
    check(&scratch, APP, &place(store + 1), &[("i", "!known to get wrong")]);
}

#[test]
fn members_with_reversed_bytes_are_left_out() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        r#"struct __attribute__((scalar_storage_order("big-endian"))) header { short port, list[2]; };
           int peek(struct header *h, short *plain) { return h->port + *plain; }"#,
    );
    scratch.shell("gcc -g -O2 -shared a.c -o app");
    let cases = [("h->port", "!reversed bytes"), ("h->list", "!reversed bytes"), ("plain[0]", "+0(%si):s16")];
    check(&scratch, APP, "peek", &cases);
}

#[test]
fn rows_of_a_variable_length_have_no_known_place() {
    let scratch = Scratch::new();
    scratch
        .write("a.c", "int peek(int n, int grid[n][n], int rows[n][3]) { return grid[1][1] + rows[1][1]; }");
    for compiler in ["gcc", "clang-19"] {
        scratch.shell(&format!("{compiler} -g -O2 -shared a.c -o app"));
        check(&scratch, APP, "peek", &[("grid[1][1]", "!have no size"), ("rows[1][1]", "+16(%dx):s32")]);
    }
}

/// clang's own spelling is the truth.
#[test]
fn simple_template_names_are_made_whole() {
    let scratch = built("");
    let names = |flags: &str| {
        scratch.shell(&format!("clang++-19 -std=c++17 -g {flags} templates.cc -o app"));
        scratch.probedex(&["index", "app", "-o", "app.db"]).ok();
        scratch.shell(
            "sqlite3 app.db 'select name from types where name is not null union select name from functions order by 1'",
        )
    };
    let whole = names("");
    assert!(whole.contains("store::Box<store::Box<long> >\n") && whole.contains("twice<long>\n"), "{whole}");
    assert_eq!(names("-gsimple-template-names"), whole);
}

#[test]
fn tagged_pointers_are_followed_only_where_a_kprobe_can() {
    let scratch = built(&format!(
        "clang-19 -g -O2 -fno-pic -mcmodel=kernel -pg -mfentry -c tags.c
         '{}' vmlinux \"$PWD/tags.o\"",
        repository("fixtures/kernel/build").display()
    ));
    let cases = [
        ("port->plain->bytes", "+8(+0(%di)):s64"),
        ("port->shared->bytes", "+8(+8(%di)):s64"),
        ("port->own", "+16(%di):x64"),
        ("port->own->bytes", "!__percpu"),
        ("port->own[0].bytes", "!__percpu"),
        ("port->both->bytes", "!__percpu"),
        ("port->named->bytes", "!__percpu"),
        ("spare->bytes", "!__percpu"),
        ("spare:x64[2]", "!__percpu"),
        ("all_counters->bytes", "!__percpu"),
        ("port->registers[1]", "!__iomem"),
        ("text:string", "+u0(%dx):string"),
        ("out->bytes", "+u8(%cx):s64"),
    ];
    check(&scratch, ["-k", "vmlinux"], "transmit", &cases);
}

fn kernel_with_dwarf_by_hand() -> Scratch {
    built(&format!(
        "as by_hand.s -o by_hand.o; '{}' vmlinux \"$PWD/by_hand.o\"",
        repository("fixtures/kernel/build").display()
    ))
}

#[test]
fn the_tags_of_gcc_16_are_read() {
    let cases = [
        ("counters[1]", "!__percpu"),
        ("buffer[1]", "+u8(%di):s64"),
        ("buffers[1][2]", "+u16(+8(%di)):s64"),
        ("own_pointers[1]", "!__percpu"),
        ("table[1]", "+8(%di):x64"),
        ("table[1][0]", "!__percpu"),
        ("looped[1]", "+8(%di):s64"),
    ];
    check(&kernel_with_dwarf_by_hand(), ["-k", "vmlinux"], "by_hand", &cases);
}

/// Section 2.5.1.3 of DWARF 5 defines the operations.
#[test]
fn stack_operations_are_decoded_and_a_gap_of_ours_is_called_that() {
    let cases = [
        ("dropped", "%di:s64"),
        ("swapped", "-8(%di):s64"),
        ("rotated", "%si:s64"),
        ("rotated_under", "%dx:s64"),
        ("copied", "%di:s64"),
        ("mixed", "!has to be computed"),
        ("too_few", "!does not decode"),
        ("of_object", "!does not decode"),
    ];
    check(&kernel_with_dwarf_by_hand(), ["-k", "vmlinux"], "by_hand", &cases);
}
