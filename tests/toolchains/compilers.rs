//! The same sources give the true values from every compiler, linker and architecture.

use crate::expectations::{Build, built};
use crate::support::Scratch;

pub const C: &[&str] = &["values.c", "other.c"];

fn is_optimised(command: &str) -> bool {
    !command.contains("-O0") && !command.contains("opt-level=0")
}

pub fn native(command: &str, sources: &[&str]) {
    let scratch = built(&format!("{command} {} -o app", sources.join(" ")));
    Build::native(&scratch, is_optimised(command)).check(sources);
}

fn c(command: &str) {
    native(command, C);
}

fn cxx(command: &str) {
    native(command, &["classes.cc"]);
}

fn rust(flags: &str) {
    native(&format!("rustc --edition 2021 -g {flags}"), &["traits.rs"]);
}

fn library(command: &str) {
    let scratch = built(&format!(
        "{command} -shared -fPIC values.c other.c -o libvalues.so
         gcc -L. -lvalues -Wl,-rpath,\"$PWD\" -o app"
    ));
    Build { probed: "libvalues.so", input: "libvalues.so", ..Build::native(&scratch, is_optimised(command)) }
        .check(C);
}

fn cross(command: &str) {
    emulated(command, C);
}

/// `command` starts with the emulator.
pub fn emulated(command: &str, sources: &[&str]) {
    emulated_in(&built(""), command, sources).check(sources);
}

/// Builds `sources`, which are in `scratch`, for the emulator that `command` starts with.
pub fn emulated_in<'a>(scratch: &'a Scratch, command: &'a str, sources: &[&str]) -> Build<'a> {
    let (emulator, command) = command.split_once(' ').unwrap();
    let linker = if command.starts_with("clang") { "-fuse-ld=lld-19" } else { "" };
    scratch.shell(&format!(
        "{command} {linker} -g -ffreestanding -fno-pic -nostdlib -static {} start.c -o app",
        sources.join(" ")
    ));
    Build { emulator: Some(emulator), ..Build::native(scratch, is_optimised(command)) }
}

/// As in a kernel, the call-frame information has to be right only at calls.
const NO_UNWIND: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";
/// The no-ops that ftrace patches, which GCC leaves out of a function's DWARF on some architectures.
const PATCHABLE: &str = "-fpatchable-function-entry=2";

cases! {
    gcc_o0: c("gcc -g -O0");
    gcc_o0_dwarf2: c("gcc -gdwarf-2 -gstrict-dwarf -O0 -no-pie");
    gcc_o0_hardened: c("gcc -g -O0 -fstack-protector-all -fcf-protection");
    gcc_o1_dwarf3: c("gcc -gdwarf-3 -O1");
    gcc_o2: c("gcc -g -O2");
    gcc_o2_dwarf2: c("gcc -gdwarf-2 -O2");
    gcc_o2_dwarf4_static: c("gcc -gdwarf-4 -O2 -static");
    gcc_o3_dwarf64: c("gcc -g3 -gdwarf64 -O3");
    gcc_os_collected_sections: c("gcc -g -Os -ffunction-sections -fdata-sections -Wl,--gc-sections");
    gcc_o2_unaligned: c("gcc -g -O2 -falign-loops=1 -falign-jumps=1");
    gcc_lto: c("gcc -g -O2 -flto");
    gcc_lto_in_partitions: c("gcc -g -O2 -flto -flto-partition=max");
    gcc_static_pie: c("gcc -g -O2 -gz -static-pie");
    gcc_library: library("gcc -g -O2");
    clang_o0: c("clang-19 -g -O0");
    clang_o0_without_frame_pointer: c("clang-19 -gdwarf-4 -O0 -fomit-frame-pointer");
    clang_o1_dwarf2: c("clang-19 -gdwarf-2 -O1");
    clang_o2_lld: c("clang-19 -g -O2 -fuse-ld=lld-19");
    clang_o3_dwarf4: c("clang-19 -gdwarf-4 -O3 -fno-omit-frame-pointer -no-pie");
    clang_o2_without_unwind_tables: c(&format!("clang-19 -g -O2 {NO_UNWIND}"));
    clang_lto: c("clang-19 -g -O2 -flto -fuse-ld=lld-19");
    clang_thin_lto: c("clang-19 -g -O2 -flto=thin -fuse-ld=lld-19");
    clang_library: library("clang-19 -gdwarf-3 -O2 -fuse-ld=lld-19");

    cxx_gcc_o0: cxx("g++ -g -O0");
    cxx_gcc_o2: cxx("g++ -g -O2");
    cxx_gcc_lto: cxx("g++ -g -O2 -flto");
    cxx_gcc_type_units: cxx("g++ -gdwarf-4 -O2 -fdebug-types-section");
    cxx_clang_o0: cxx("clang++-19 -g -O0");
    cxx_clang_o2: cxx("clang++-19 -g -O2");
    cxx_clang_type_units: cxx("clang++-19 -gdwarf-5 -O2 -fdebug-types-section");

    rust_unoptimised: rust("-C opt-level=0");
    rust_optimised: rust("-C opt-level=2");
    rust_v0_names: rust("-C opt-level=1 -C symbol-mangling-version=v0 -C dwarf-version=5");

    frames_gcc: native("gcc -g -O2", &["frames.c"]);
    frames_clang: native(&format!("clang-19 -g -O2 {NO_UNWIND}"), &["frames.c"]);
    frames_arm64_clang: emulated(&format!("qemu-aarch64 clang-19 --target=aarch64-linux-gnu -O2 {NO_UNWIND}"), &["frames.c"]);

    arm64_gcc_o0: cross("qemu-aarch64 aarch64-linux-gnu-gcc -O0");
    arm64_gcc_o2: cross("qemu-aarch64 aarch64-linux-gnu-gcc -O2 -mbranch-protection=standard");
    arm64_clang_o0: cross("qemu-aarch64 clang-19 --target=aarch64-linux-gnu -O0");
    arm64_clang_o2: cross("qemu-aarch64 clang-19 --target=aarch64-linux-gnu -O2");
    arm64_gcc_o0_patchable: cross(&format!("qemu-aarch64 aarch64-linux-gnu-gcc -O0 {PATCHABLE}"));
    arm64_gcc_o2_patchable: cross(&format!("qemu-aarch64 aarch64-linux-gnu-gcc -O2 -mbranch-protection=standard {PATCHABLE}"));
    arm64_clang_o0_without_unwind_tables: cross(&format!("qemu-aarch64 clang-19 --target=aarch64-linux-gnu -O0 {NO_UNWIND}"));
    arm64_clang_o2_without_unwind_tables: cross(&format!("qemu-aarch64 clang-19 --target=aarch64-linux-gnu -O2 {NO_UNWIND}"));
    arm64_clang_o2_without_frame_pointer: cross(&format!("qemu-aarch64 clang-19 --target=aarch64-linux-gnu -O2 -fomit-frame-pointer {NO_UNWIND}"));
    i386_gcc_o0: cross("qemu-i386 gcc -m32 -O0");
    i386_gcc_o2: cross("qemu-i386 gcc -m32 -O2 -mregparm=3");
    i386_clang_o2: cross("qemu-i386 clang-19 -m32 -O2");
    arm_gcc_o0: cross("qemu-arm arm-linux-gnueabihf-gcc -marm -O0");
    arm_gcc_o2: cross("qemu-arm arm-linux-gnueabihf-gcc -marm -O2");
    riscv64_gcc_o0: cross("qemu-riscv64 riscv64-linux-gnu-gcc -O0 -Wl,--no-relax");
    riscv64_gcc_o2: cross("qemu-riscv64 riscv64-linux-gnu-gcc -O2 -Wl,--no-relax");
    riscv64_gcc_o2_patchable: cross(&format!("qemu-riscv64 riscv64-linux-gnu-gcc -O2 -Wl,--no-relax {PATCHABLE}"));
    ppc64le_gcc_o0: cross("qemu-ppc64le powerpc64le-linux-gnu-gcc -O0");
    ppc64le_gcc_o2: cross("qemu-ppc64le powerpc64le-linux-gnu-gcc -O2");
    s390x_gcc_o0: cross("qemu-s390x s390x-linux-gnu-gcc -O0");
    s390x_gcc_o2: cross("qemu-s390x s390x-linux-gnu-gcc -O2 -gdwarf-4");
    // With -O2, clang 19 gives stack arguments no location at the entry.
    s390x_clang_o0: cross("qemu-s390x clang-19 --target=s390x-linux-gnu -O0");
}
