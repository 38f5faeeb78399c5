//! One call of a C++ constructor, destructor or virtual method is one hit, whichever entry point it takes.

use crate::expectations::{Build, built};

fn program(command: &str) {
    let scratch = built(&format!("{command} lifetimes.cc -o app"));
    Build { has_dwarf: command.contains(" -g "), ..Build::native(&scratch, true) }.check(&["lifetimes.cc"]);
}

fn library(command: &str) {
    let scratch = built(&format!(
        "{command} -shared -fPIC lifetimes.cc -o libapp.so; gcc -L. -lapp -Wl,-rpath,\"$PWD\" -o app"
    ));
    Build { probed: "libapp.so", input: "libapp.so", ..Build::native(&scratch, true) }
        .check(&["lifetimes.cc"]);
}

/// There is no C++ library for arm64 here, so this stands in for the parts that the fixture needs.
const RUNTIME: &str = "static char heap[4096], *next = heap;
    void *operator new(unsigned long size) { return next += 64; }
    void operator delete(void *) noexcept {}
    void operator delete(void *, unsigned long) noexcept {}";

fn arm64(level: &str) {
    let scratch = built(&format!(
        "echo '{RUNTIME}' > runtime.cc
         clang-19 --target=aarch64-linux-gnu -fuse-ld=lld-19 -g {level} -fno-rtti -fno-exceptions -fno-builtin \
             -fno-pic -nostdlib -static lifetimes.cc runtime.cc start.c -o app"
    ));
    Build { emulator: Some("qemu-aarch64"), ..Build::native(&scratch, true) }.check(&["lifetimes.cc"]);
}

cases! {
    gcc_o0: program("g++ -g -O0");
    gcc_o2: program("g++ -g -O2");
    gcc_os: program("g++ -g -Os");
    gcc_lto: program("g++ -g -O2 -flto");
    gcc_without_dwarf: program("g++ -O0");
    gcc_library: library("g++ -g -O2");
    gcc_library_without_plt: library("g++ -g -O1 -fno-plt");
    clang_o0: program("clang++-19 -g -O0");
    clang_o2: program("clang++-19 -g -O2");
    clang_library: library("clang++-19 -g -O0");
    arm64_clang_o0: arm64("-O0");
}

#[test]
fn a_mangled_name_gives_that_variant_alone() {
    let scratch = built("g++ -g -O0 lifetimes.cc -o app");
    let definition = scratch.probedex(&["probe", "-x", "app", "--strict", "-D", "_ZN4BothD0Ev"]).ok();
    let hits = Build::native(&scratch, false).trace(&definition.lines().collect::<Vec<_>>());
    assert_eq!(hits.len(), 2, "two of the three objects are deleted");
}
