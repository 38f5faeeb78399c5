//! Markers, modules, the distribution's libraries, and what is not supported.

use std::collections::BTreeSet;

use crate::expectations::{Build, built};
use crate::support::Scratch;

#[test]
fn markers_record_their_arguments_and_name_their_semaphores() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        r#"#define _SDT_HAS_SEMAPHORES 1
           #include <sys/sdt.h>
           unsigned short shop_sale_semaphore __attribute__((section(".probes")));
           int main(int count, char **words) { STAP_PROBE2(shop, sale, count - 4, 700L); }"#,
    );
    let semaphore =
        scratch.shell(r"gcc -O2 -no-pie a.c -o app; objdump -h app | awk '/\.probes/ { print $6 }'");
    let definition = scratch.probedex(&["probe", "-x", "app", "-D", "%sdt_shop:sale"]).ok();
    assert!(
        definition.contains(&format!("(0x{})", semaphore.trim().trim_start_matches('0'))),
        "{definition}"
    );
    assert_eq!(Build::native(&scratch, true).trace(&[definition.trim()]), [(0, "arg1=-3 arg2=700".into())]);
}

#[test]
fn overloads_with_other_arguments_get_their_own_events() {
    let scratch = built("g++ -g -O2 classes.cc -o app");
    let definitions = scratch.probedex(&["probe", "-x", "app", "-D", "geo::area $params"]).ok();
    let without_place = |line: &str| {
        let words: Vec<&str> = line.split(' ').collect();
        format!("{} {}", words[0], words[2..].join(" "))
    };
    let mut events: Vec<String> = definitions.lines().map(without_place).collect();
    events.sort_unstable();
    assert_eq!(events, ["p:probe_app/geo_area w=%di:s64 h=%si:s64", "p:probe_app/geo_area_1 s=%di:s32"]);
}

/// The values are in the registers that the x86-64 calling convention gives.
fn parameter_pack(compiler: &str, expected: &str) {
    let scratch = Scratch::new();
    scratch.write("a.cc", "template <class... A> long sum(int t, A... a) { return (t + ... + a); } template long sum(int, long, char);");
    scratch.shell(&format!("{compiler} -std=c++17 -g -O2 -shared -fPIC a.cc -o a.so"));
    for spec in ["sum $params", "sum $vars"] {
        let definition = scratch.probedex(&["probe", "-x", "a.so", "-D", spec]).ok();
        assert!(definition.trim().ends_with(expected), "{spec}: {definition}");
    }
}

cases! {
    parameter_pack_gcc: parameter_pack("g++", " t=%di:s32 pack1=%si:s64 pack2=%dx:s8");
    parameter_pack_clang: parameter_pack("clang++-19", " t=%di:s32 a=%si:s64 a_1=%dx:s8");
}

/// A resolver reads an exported function's address from the global offset table, and computes a static's.
fn indirect_function(compiler: &str) {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        r#"int exported(int x) { return x + 1; } static int own(int x) { return x + 2; } int fast;
           static void *choose(void) { return fast ? exported : own; }
           int either(int) __attribute__((ifunc("choose")));"#,
    );
    scratch.shell(&format!("{compiler} -g -O2 -shared -fPIC a.c -o a.so"));
    let places = |specs: &[&str]| {
        let definitions = scratch.probedex(&[&["probe", "-x", "a.so"], specs].concat()).ok();
        definitions.lines().map(|line| line.split(' ').nth(1).unwrap().into()).collect::<BTreeSet<String>>()
    };
    assert_eq!(places(&["-D", "either"]), places(&["-D", "exported", "-D", "own"]));
}

cases! {
    indirect_function_gcc: indirect_function("gcc");
    indirect_function_clang: indirect_function("clang-19 -fuse-ld=lld-19");
    indirect_function_arm64: indirect_function("aarch64-linux-gnu-gcc");
}

/// `fetch` is the fourth long behind the first argument, by the architecture's calling convention.
fn module(compiler: &str, fetch: &str) {
    let scratch = built(&format!(
        r#"echo 'char info[] __attribute__((section(".modinfo"))) = "name=toy";' >> other.c
           {compiler} -g -O2 -fno-pic -c other.c -o toy.ko
           xz -k toy.ko; gzip -k toy.ko; zstd -q toy.ko"#
    ));
    for file in ["./toy.ko", "./toy.ko.xz", "./toy.ko.gz", "./toy.ko.zst"] {
        let definition = scratch.probedex(&["probe", "-m", file, "-D", "other g->d"]).ok();
        assert!(
            definition.starts_with("p:probe/other toy:other+") && definition.trim().ends_with(fetch),
            "{definition}"
        );
    }
}

cases! {
    module_x86_64: module("gcc", "+24(%di):s64");
    module_i386: module("gcc -m32 -mregparm=3", "+12(%ax):s32");
    module_arm64: module("aarch64-linux-gnu-gcc", "+24(%x0):s64");
    module_arm: module("arm-linux-gnueabihf-gcc -marm", "+12(%r0):s32");
    module_riscv64: module("riscv64-linux-gnu-gcc", "+24(%a0):s64");
    module_ppc64le: module("powerpc64le-linux-gnu-gcc", "+24(%gpr3):s64");
    module_s390x: module("s390x-linux-gnu-gcc", "+24(%r2):s64");
}

#[test]
fn another_architecture_is_refused_by_name() {
    let scratch = built("clang-19 --target=mips64el-linux-gnu -g -c other.c");
    scratch.probedex(&["index", "other.o", "-o", "out.db"]).fails(1, &["Mips64"]);
}

#[test]
fn libc_works_by_path_alone() {
    let scratch = Scratch::new();
    scratch.write("a.c", "#include <stdlib.h>\nint main(void) { return setenv(\"key\", \"word\", 3); }");
    scratch.shell("gcc a.c -o app");
    let spec = "setenv n=name:string v=value:string replace";
    let definition = scratch.probedex(&["probe", "-x", "/lib/x86_64-linux-gnu/libc.so.6", "-D", spec]).ok();
    let hits = Build::native(&scratch, true).trace(&definition.lines().collect::<Vec<_>>());
    assert_eq!(hits, [(0, "n=key v=word replace=3".into())]);
}

#[test]
fn the_cxx_library_works_by_path_alone() {
    let scratch = Scratch::new();
    scratch.write("a.cc", "#include <stdexcept>\nint main() { std::runtime_error error(\"oops\"); }");
    let folder = "/usr/lib/x86_64-linux-gnu/debug";
    scratch.shell(&format!("g++ a.cc -Wl,-rpath,{folder} -o app"));
    let spec = "_ZNSt13runtime_errorC1EPKc what=__arg:string";
    let definition = scratch.probedex(&["probe", "-x", &format!("{folder}/libstdc++.so.6"), "-D", spec]).ok();
    let hits = Build::native(&scratch, true).trace(&definition.lines().collect::<Vec<_>>());
    assert_eq!(hits, [(0, "what=oops".into())]);
}
