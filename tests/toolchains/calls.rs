//! The call graph and the frame sizes of programs and modules, on every architecture.

use probedex_query::Index;

use crate::expectations::built;
use crate::objdump::Disassembly;
use crate::support::Scratch;

fn indexed(script: &str, file: &str) -> Scratch {
    let scratch = built(script);
    scratch.probedex(&["index", file, "-o", "app.db"]).ok();
    scratch
}

fn sql(scratch: &Scratch, query: &str) -> Vec<String> {
    scratch.probedex(&["sql", "app.db", query]).ok().lines().skip(1).map(Into::into).collect()
}

/// `tools` starts the names of the architecture's compiler and objdump.
fn agrees_with_objdump(tools: &str, flags: &str) {
    let scratch =
        indexed(&format!("{tools}gcc -g -O2 -nostartfiles -nostdlib {flags} callers.c -o app"), "app");
    let index = Index::open(scratch.path("app.db")).unwrap();
    let calls = Disassembly::new(&scratch, &format!("{tools}objdump"), &["app"], &index, "app").check_calls();
    assert!(calls >= 9, "only {calls} calls");
    let of_pointer = "SELECT count(*), count(callee) FROM calls WHERE caller = 'through_pointer'";
    assert_eq!(sql(&scratch, of_pointer), ["1,0"]);
}

/// Only relocations say where a module's calls lead. The expected rows are those of the source.
fn module_calls_follow_the_source(compiler: &str) {
    let command = format!(
        "{compiler} -g -O2 -fno-pic -fno-optimize-sibling-calls -ffunction-sections -c callers.c -o app.ko"
    );
    let scratch = indexed(&command, "app.ko");
    let query = "SELECT caller, callee FROM calls WHERE caller IN ('main', 'imported', 'through_pointer') ORDER BY 1, 2";
    let expected =
        ["imported,puts", "main,by_value", "main,hooked", "main,in_code", "main,tail", "through_pointer,"];
    assert_eq!(sql(&scratch, query), expected);
    check_taken_addresses(&scratch, "-m");
}

/// `option` is the one that names such an index.
fn check_taken_addresses(scratch: &Scratch, option: &str) {
    for (function, is_taken) in [("hooked", true), ("in_code", true), ("tail", false)] {
        let run = scratch.probedex(&["probe", option, "app.db", "-D", &format!("{function}%call")]);
        assert_eq!(run.stderr.contains("[address-taken]"), is_taken, "{function}: {}", run.stderr);
    }
}

/// GCC says `dynamic` of a size that it does not know, and `bounded` if it knows the most.
fn frames_agree_with_the_compiler(command: &str) {
    let scratch = indexed(
        &format!("{command} -g -fstack-usage -c callers.c; {command} -shared -nostdlib callers.o -o app"),
        "app",
    );
    let usage = std::fs::read_to_string(scratch.path("callers.su")).unwrap();
    let row = |line: &str| {
        let [place, size, kind] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        format!("{},{}", place.rsplit(':').next().unwrap(), if kind == "dynamic" { "" } else { size })
    };
    let mut expected: Vec<String> = usage.lines().map(row).collect();
    let mut found = sql(&scratch, "SELECT name, frame_size FROM functions");
    expected.sort();
    found.sort();
    assert_eq!(found, expected);
}

cases! {
    x86_64_library: agrees_with_objdump("", "-shared -fPIC");
    x86_64_library_with_ibt: agrees_with_objdump("", "-shared -fPIC -fcf-protection -Wl,-z,ibtplt");
    x86_64_library_with_thunks: agrees_with_objdump("", "-shared -fPIC -mindirect-branch=thunk -mfunction-return=thunk");
    arm64_library: agrees_with_objdump("aarch64-linux-gnu-", "-shared -fPIC");
    arm_library: agrees_with_objdump("arm-linux-gnueabihf-", "-shared -fPIC -marm");
    riscv64_library: agrees_with_objdump("riscv64-linux-gnu-", "-shared -fPIC");
    ppc64le_library: agrees_with_objdump("powerpc64le-linux-gnu-", "-shared -fPIC");
    s390x_library: agrees_with_objdump("s390x-linux-gnu-", "-shared -fPIC");

    x86_64_module: module_calls_follow_the_source("gcc");
    i386_module: module_calls_follow_the_source("gcc -m32");
    arm64_module: module_calls_follow_the_source("aarch64-linux-gnu-gcc");
    arm_module: module_calls_follow_the_source("arm-linux-gnueabihf-gcc -marm");
    riscv64_module: module_calls_follow_the_source("riscv64-linux-gnu-gcc");
    ppc64le_module: module_calls_follow_the_source("powerpc64le-linux-gnu-gcc");
    s390x_module: module_calls_follow_the_source("s390x-linux-gnu-gcc");

    x86_64_frames: frames_agree_with_the_compiler("gcc -O2 -fPIC -mno-red-zone");
    x86_64_frames_unoptimised: frames_agree_with_the_compiler("gcc -O0 -fPIC -mno-red-zone");
    i386_frames: frames_agree_with_the_compiler("gcc -m32 -O2 -fPIC -mpreferred-stack-boundary=2");
    arm64_frames: frames_agree_with_the_compiler("aarch64-linux-gnu-gcc -O2 -fPIC");
}

#[test]
fn an_address_in_data_or_in_code_is_taken() {
    for command in ["gcc", "gcc -no-pie -fno-pie", "clang-19 -fuse-ld=lld-19", "aarch64-linux-gnu-gcc"] {
        check_taken_addresses(&indexed(&format!("{command} -g -O2 callers.c -o app"), "app"), "-x");
    }
}

#[test]
fn a_call_through_the_global_offset_table_is_direct_and_a_switch_is_no_call() {
    let scratch = indexed("gcc -g -O2 -fno-plt callers.c -o app", "app");
    let query = "SELECT caller, callee, tail FROM calls WHERE caller GLOB 'imported*' OR caller GLOB '*pointer' OR caller = 'cases' ORDER BY 1";
    assert_eq!(
        sql(&scratch, query),
        ["imported,puts,0", "imported_tail,puts,1", "tail_through_pointer,,1", "through_pointer,,0"]
    );
    let definitions =
        scratch.probedex(&["probe", "-x", "app.db", "-D", "puts%call text=+0(%di):string"]).ok();
    assert_eq!(definitions.matches("/puts__call ").count(), 2, "{definitions}");
}

#[test]
fn a_conditional_tail_call_is_left_out() {
    let scratch = indexed("clang-19 -g -Os callers.c -o app", "app");
    assert!(scratch.shell("objdump --disassemble=maybe app | grep jne").contains("<leaf>"));
    let run = scratch.probedex(&["probe", "-x", "app.db", "--in", "maybe", "-D", "leaf%call n"]);
    run.fails(1, &["[conditional-call]"]);
}

/// By the psABI, `pair` takes two registers, `block` is at the top of the stack, and `last` has the third register.
#[test]
fn structs_that_are_passed_by_value_are_where_the_abi_says() {
    let scratch = indexed("gcc -g -O2 callers.c -o app", "app");
    let spec = "by_value%call pair.high word=block.words[4] last";
    let definition = scratch.probedex(&["probe", "-x", "app.db", "-D", spec]).ok();
    assert!(definition.ends_with(" high=%si:s64 word=+32(%sp):s64 last=%dx:s64\n"), "{definition}");
}
