//! `%return` in programs: where it stays an `r:` probe, and what the return instructions record elsewhere.

use serde_json::Value;

use crate::expectations::{Build, built};
use crate::support::Scratch;

/// The functions of `exits.c` with the result of each call, and whether the last call can be a tail call.
const RESULTS: &[(&str, &[i32], bool)] = &[
    ("with_cold_part", &[9, 107], false),
    ("pick", &[10, 63, 6, 144, 12, 81, -9, 73], false),
    ("interpret", &[13], false),
    ("direct_tail", &[-5, 3], true),
    ("pointer_tail", &[-6, 4], true),
    ("table_tail", &[-7, 3], true),
];

fn texts<'v>(list: &'v Value, key: &str) -> Vec<&'v str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

/// Runs `exits.c`. A return is recorded with its true value, unless an omission says that it can be missed.
/// `frames_tell` says that call-frame information tells a computed `goto` from a tail call.
fn check_exits(scratch: &Scratch, emulator: Option<&str>, frames_tell: bool) {
    let specs: String = RESULTS.iter().map(|(name, ..)| format!("{name}%return v=$retval:s32\n")).collect();
    scratch.write("specs", specs + "spin%return\n");
    let answer = scratch.probedex(&["probe", "-x", "./app", "--json", "--specs", "specs"]).json();
    let probes = answer["probes"].as_array().unwrap();
    assert_eq!(texts(&probes[RESULTS.len()]["skipped"], "reason"), ["never-returns"]);

    let all: Vec<&str> = probes.iter().flat_map(|probe| texts(&probe["sites"], "definition")).collect();
    let hits = Build { emulator, ..Build::native(scratch, true) }.trace(&all);
    for (&(name, results, ends_in_call), probe) in RESULTS.iter().zip(probes) {
        let own = texts(&probe["sites"], "definition");
        assert!(own.iter().all(|line| line.starts_with(&format!("p:probe_app/{name}__return "))), "{own:?}");
        let own_hits = hits.iter().filter(|hit| own.contains(&all[hit.0]));
        let recorded: Vec<i32> = own_hits.map(|hit| hit.1["v=".len()..].parse().unwrap()).collect();
        let omissions = texts(&probe["skipped"], "reason");
        let has_tail_call = omissions.contains(&"tail-call");
        if omissions.contains(&"conditional-return") {
            assert!(recorded.iter().all(|value| results.contains(value)), "{name}: {recorded:?}");
        } else {
            let seen = results.len() - usize::from(ends_in_call && has_tail_call);
            assert_eq!(recorded, results[..seen], "{name}: {omissions:?}");
        }
        let may_be_mistaken = name == "interpret" && !frames_tell;
        assert!(!has_tail_call || ends_in_call || may_be_mistaken, "{name} has no tail call: {probe}");
    }
}

fn native(compiler: &str) {
    check_exits(&built(&format!("{compiler} exits.c -o app")), None, true);
}

/// `command` is the emulator and then the compiler.
fn cross(command: &str, frames_tell: bool) {
    let (emulator, compiler) = command.split_once(' ').unwrap();
    let scratch = built(&format!("{compiler} -g -static -nostdlib exits.c start.c -o app"));
    check_exits(&scratch, Some(emulator), frames_tell);
}

cases! {
    exits_gcc_o0: native("gcc -g -O0 -no-pie -fno-pie");
    exits_gcc: native("gcc -g -O2");
    exits_gcc_fixed_addresses: native("gcc -g -O2 -no-pie -fno-pie -fcf-protection");
    exits_gcc_without_dwarf: native("gcc -O2");
    exits_gcc_return_thunks: native("gcc -g -O2 -mfunction-return=thunk -fcf-protection=none");
    exits_clang_conditional_tail_calls: native("clang-19 -g -Os -fuse-ld=lld-19");
    exits_i386: cross("qemu-i386 gcc -m32 -O2", true);
    exits_arm64_gcc: cross("qemu-aarch64 aarch64-linux-gnu-gcc -O2", true);
    exits_arm64_clang: cross("qemu-aarch64 clang-19 --target=aarch64-linux-gnu -O2", true);
    exits_arm: cross("qemu-arm arm-linux-gnueabihf-gcc -marm -O2", false);
    exits_riscv64: cross("qemu-riscv64 riscv64-linux-gnu-gcc -O2 -Wl,--no-relax", false);
    exits_ppc64le: cross("qemu-ppc64le powerpc64le-linux-gnu-gcc -O2", false);
    exits_s390x: cross("qemu-s390x s390x-linux-gnu-gcc -O2", false);
}

const PLAIN: &str = "
    #include <dlfcn.h>
    #include <execinfo.h>
    #include <pthread.h>
    #include <setjmp.h>
    #include <signal.h>
    #include <stdio.h>
    #include <string.h>
    #include <ucontext.h>
    #include <unwind.h>
    #define called __attribute__((noipa))
    called int plain(int n) { return printf(\"%d\", n) + 1; }
    called int ends_in_call(int n) { return plain(n + 1); }
    called long ends_in_library(const char *text) { return strlen(text); }
    called int ends_in_pointer(int (*next)(int)) { return next(1); }
    called int with_array(int n) { int sum = 0; while (n--) { char text[n + 1]; sum += puts(text); } return sum; }
    int main(int count, char **words) { return ends_in_call(count); }
";
const ORDINARY: [&str; 6] =
    ["plain", "ends_in_call", "ends_in_library", "ends_in_pointer", "with_array", "main"];

/// The functions that get an `r:` probe in `PLAIN` and `extra`, built by `command`.
fn with_return_probes(command: &str, extra: &str) -> Vec<String> {
    let scratch = Scratch::new();
    scratch.write("app.c", format!("{PLAIN}{extra}\n"));
    scratch.shell(&command.replace("...", "-g -O2 -w app.c -o app"));
    let lines = scratch.probedex(&["probe", "-x", "./app", "--max-probes=99999", "-D", "*%return"]).ok();
    let names = lines.lines().filter_map(|line| line.strip_prefix("r:probe_app/")?.split_once("__return"));
    names.map(|(name, _)| name.into()).collect()
}

#[test]
fn ordinary_functions_of_a_c_program_keep_their_return_probes() {
    let commands = ["gcc ... -lm", "gcc ... -O0", "gcc ... -static", "gcc ... -static-pie"];
    for command in
        commands.into_iter().chain(["aarch64-linux-gnu-gcc ...", "aarch64-linux-gnu-gcc ... -static"])
    {
        let safe = with_return_probes(command, "");
        let lost: Vec<_> = ORDINARY.iter().filter(|name| !safe.iter().any(|safe| safe == *name)).collect();
        assert!(lost.is_empty(), "{command}: {lost:?}");
        for name in ["_start", "__restore_rt", "__sigsetjmp", "_setjmp", "dlsym", "_dl_runtime_resolve_xsave"]
        {
            assert!(!safe.iter().any(|safe| safe == name), "{command}: {name}");
        }
    }
}

#[test]
fn a_function_that_uses_its_return_address_loses_its_own_return_probe() {
    let extra = "
        called void *caller(void) { return __builtin_return_address(0); }
        called void *caller_after_call(void) { puts(\"\"); return __builtin_return_address(0); }
        called void *jumps_to_reader(void) { return caller(); }
        called void *jumps_twice(void) { return jumps_to_reader(); }
        called void *next_symbol(const char *name) { return dlsym(RTLD_NEXT, name); }
        called int calls_reader(void) { return !caller(); }";
    for command in ["gcc ...", "gcc ... -fno-omit-frame-pointer -fno-plt", "aarch64-linux-gnu-gcc ..."] {
        let mut safe = with_return_probes(&format!("{command} -D_GNU_SOURCE"), extra);
        safe.retain(|name| !name.starts_with('_') && name != "call_weak_fn" && !name.contains("_tm_"));
        safe.retain(|name| name != "frame_dummy");
        safe.sort();
        assert_eq!(safe, ["calls_reader", "ends_in_call", "main", "plain", "with_array"], "{command}");
    }
}

#[test]
fn nothing_gets_a_return_probe_where_any_frame_can_be_unwound_read_or_moved() {
    let switch = r#"asm(".text; switch_to: mov %rsp,(%rdi); mov (%rsi),%rsp; ret");"#;
    let arm64_switch = r#"asm(".text; switch_to: mov x2,sp; str x2,[x0]; mov sp,x1; ret");"#;
    for (command, extra) in [
        ("gcc ... -shared -fPIC", ""),
        ("echo 'int f;' | gcc -xc -shared -o libother.so - && gcc ... -Wl,--no-as-needed -L. -lother", ""),
        ("gcc ... -fsplit-stack", ""),
        ("gcc ... -pg", ""),
        ("gcc ... -rdynamic && strip app", ""),
        ("g++ -xc++ ... -static", "void fail() { throw 1; }"),
        ("gcc ...", "void *f(void) { return dlopen(\"x\", 0); }"),
        ("gcc ... -static", "void *f(void) { return dlopen(\"x\", 0); }"),
        ("gcc ... -static", "int f(void *e) { return _Unwind_RaiseException(e) + 1; }"),
        ("gcc ... -static", "void f(void) { pthread_exit(0); }"),
        ("gcc ...", "void f(pthread_t t) { pthread_cancel(t); }"),
        ("gcc ...", "void f(void **list) { backtrace(list, 9); }"),
        ("gcc ...", "void *f(void) { return __builtin_return_address(1); }"),
        ("gcc ...", "void f(ucontext_t *c) { swapcontext(c, c + 1); }"),
        ("gcc ...", "void f(stack_t *s) { sigaltstack(s, 0); }"),
        ("gcc ...", switch),
        ("aarch64-linux-gnu-gcc ...", arm64_switch),
        ("aarch64-linux-gnu-gcc ...", "void *f(void) { return __builtin_frame_address(0); }"),
    ] {
        assert_eq!(with_return_probes(command, extra), [""; 0], "{command}: {extra}");
    }
}

#[test]
fn a_return_instruction_shows_the_result_and_statics_but_no_parameter() {
    let scratch = Scratch::new();
    scratch.write(
        "lib.c",
        "struct node { long key; struct node *next; };
         int walks;
         struct node *step(struct node *from, int really) {
             walks++;
             if (really) return from->next;
             return 0;
         }
         int jumps(int (*next)(void)) { return next(); }",
    );
    scratch.shell("gcc -g -O0 -shared -fPIC lib.c -o slow.so; gcc -g -O2 -shared -fPIC lib.c -o lib.so");
    let run = |file, args: &[&str]| scratch.probedex(&[&["probe", "-x", file], args].concat());
    for file in ["./slow.so", "./lib.so"] {
        let lines =
            run(file, &["--max-probes=1", "-D", "step%return $retval->key +8($retval):u8 $retval"]).ok();
        assert!(!lines.is_empty(), "{file} has no definition");
        for line in lines.lines() {
            assert!(line.starts_with("p:") && line.contains("/step__return "), "{line}");
            assert!(line.ends_with(" key=+0(%ax):s64 +8(%ax):u8 arg3=%ax:x64"), "{line}");
        }
        run(file, &["-D", "step%return really"]).fails(1, &["gone when the function returns"]);
        let listing = run(file, &["-V", "step%return", "--externs"]).ok();
        assert!(listing.contains("walks") && !listing.contains("really"), "{listing}");

        let entry = run(file, &["-D", "step"]).ok();
        let forced = run(file, &["--uretprobe", "-D", "step%return $retval"]).ok();
        let offset = entry.trim().rsplit(':').next().unwrap();
        assert!(
            forced.starts_with("r:") && forced.ends_with(&format!(":{offset} arg1=$retval:x64\n")),
            "{forced}"
        );
        let places = |spec: &str| {
            texts(&run(file, &["--json", "-D", spec]).json()["probes"][0]["sites"], "place").join(" ")
        };
        assert_eq!(places(&format!("{offset}%return")), places("step%return"));
    }
    run("./lib.so", &["-D", "jumps%return"]).fails(1, &["[tail-call]", "library", "--uretprobe"]);
}

#[test]
fn the_functions_of_one_event_take_one_form() {
    let scratch = Scratch::new();
    let extra = "int count; called void *peek(void) { return __builtin_return_address(0); }";
    scratch.write("app.c", format!("{PLAIN}{extra}"));
    scratch.shell("gcc -g -O2 app.c -o app");
    let heads = |spec| {
        let lines = scratch.probedex(&["probe", "-x", "./app", "-D", spec]).ok();
        lines.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(heads("p[le][ae]*%return"), ["p:probe_app/peek__return", "r:probe_app/plain__return"]);
    assert_eq!(heads("both=p[le][ae]*%return"), ["p:probe_app/both__return"; 2]);
    // Only the program counter leads to a global.
    assert_eq!(heads("plain%return count"), ["p:probe_app/plain__return"]);
}

#[test]
fn a_return_that_another_function_shares_is_left_out() {
    let scratch = Scratch::new();
    scratch.write(
        "lib.s",
        ".text
         .type first, @function; first: mov %rdi, %rax; .Lrest: inc %rax; ret; .size first, . - first
         .type second, @function; second: xor %eax, %eax; jmp .Lrest; .size second, . - second
         .type checks, @function; checks: test %rdi, %rdi; .size checks, . - checks
         .type last, @function; last: ret; .size last, . - last
         .type garbled, @function; garbled: ret; .byte 6; ret; .size garbled, . - garbled\n",
    );
    scratch.shell("gcc -shared -nostdlib lib.s -o lib.so");
    let define = |spec| scratch.probedex(&["probe", "-x", "./lib.so", "-D", spec]);
    define("first%return").fails(1, &["[shared-return]"]);
    define("second%return").fails(1, &["[tail-call]"]);
    define("checks%return").fails(1, &["[tail-call]"]);
    define("garbled%return").fails(1, &["[unknown-returns]"]);
    assert!(define("last%return").ok().starts_with("p:probe_lib/last__return "));
}

#[test]
fn list_and_del_know_every_form_of_a_return_probe() {
    let scratch = Scratch::new();
    scratch.write("lib.c", "int sign(int n) {\n if (n < 0) return -1;\n return n > 0;\n}");
    scratch.shell("gcc -g -shared -fPIC lib.c -o lib.so");
    let in_library = scratch.probedex(&["probe", "-x", "./lib.so", "-D", "sign%return"]).ok();
    let in_kernel = "r4096:probe/one__return toy_one\nf256:probe/two__return toy_two%return\n";
    scratch.write("copy/dynamic_events", in_library + in_kernel);
    let run = |args: &[&str]| scratch.probedex(&[&["probe", "--tracefs", "copy"], args].concat());
    let list = run(&["-x", "./lib.so", "--list"]).ok();
    for place in ["(on sign%return@lib.c in ", "(on toy_one%return)", "(on toy_two%return)"] {
        assert!(list.contains(place), "{list}");
    }
    let listed = run(&["-x", "./lib.so", "--json", "--list"]).json();
    let probes = listed["probes"].as_array().unwrap();
    assert!(probes.len() >= 3 && probes.iter().all(|probe| probe["return"] == true), "{listed}");
    let removed = run(&["-n", "--json", "--del", "*__return"]).json();
    assert_eq!(texts(&removed["removed"], "event").len(), 3, "{removed}");
}
