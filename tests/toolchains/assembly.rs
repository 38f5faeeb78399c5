//! Markers on every architecture, and functions that are only labels.

use crate::expectations::{Build, built};
use crate::kernels::{ARM, ARM64, PPC64LE, RISCV64, S390X};
use crate::support::Scratch;

/// Unoptimised code has the arguments in memory, and optimised code in registers and constants.
fn marker_arguments(emulator: &str, compiler: &str) {
    let scratch = built("mkdir sys; cp /usr/include/x86_64-linux-gnu/sys/sdt*.h sys");
    scratch.write(
        "a.c",
        "#include <sys/sdt.h>
         __attribute__((noipa)) void sell(long count, int change) { STAP_PROBE4(shop, sale, count, change, 3L, -9); }
         int main(void) { sell(41, -2); }",
    );
    for level in ["-O0", "-O2"] {
        scratch.shell(&format!(
            "{compiler} {level} -I. -ffreestanding -fno-pic -nostdlib -static a.c start.c -o app; rm -f stub"
        ));
        let definition = scratch.probedex(&["probe", "--strict", "-x", "app", "-D", "%sdt_shop:sale"]).ok();
        let build = Build { emulator: Some(emulator), ..Build::native(&scratch, true) };
        assert_eq!(
            build.trace(&[definition.trim()]),
            [(0, "arg1=41 arg2=-2 arg3=3 arg4=-9".into())],
            "{level}"
        );
    }
}

cases! {
    marker_arguments_ppc64le: marker_arguments("qemu-ppc64le", PPC64LE);
    marker_arguments_ppc64le_with_register_names: marker_arguments("qemu-ppc64le", &format!("{PPC64LE} -mregnames"));
    marker_arguments_s390x: marker_arguments("qemu-s390x", S390X);
    marker_arguments_riscv64: marker_arguments("qemu-riscv64", &format!("{RISCV64} -Wl,--no-relax"));
    marker_arguments_arm64: marker_arguments("qemu-aarch64", ARM64);
    marker_arguments_arm: marker_arguments("qemu-arm", ARM);
}

#[test]
fn an_untyped_label_takes_a_probe_if_it_is_code() {
    let scratch = Scratch::new();
    scratch
        .write("a.c", "long bare(long), second(long); int main(void) { return bare(5) + second(7) != 14; }");
    scratch.write(
        "b.s",
        "       .globl bare, second, table, declared
                .type sized, @function
         sized: ret
                .size sized, . - sized
         bare:  lea 1(%rdi), %rax
         inner: ret
         table: .long 1, 195
         second: lea 1(%rdi), %rax
                ret
                .type declared, @object
         declared: .byte 0x90, 0xc3
                .section .note.GNU-stack, \"\", @progbits\n",
    );
    scratch.shell("gcc -g -O2 a.c b.s -o app");
    let define = |spec| scratch.probedex(&["probe", "-x", "app", "-D", spec]);
    let definitions = ["bare n=%di:s64", "inner n=%ax:s64", "second n=%di:s64"].map(|spec| define(spec).ok());
    let hits = Build::native(&scratch, true).trace(&definitions.each_ref().map(|line| line.trim()));
    assert_eq!(hits, [(0, "n=5".into()), (1, "n=6".into()), (2, "n=7".into())]);
    for data in ["table", "declared"] {
        define(data).fails(1, &["data between functions"]);
    }
}
