//! Toy kernels and modules with the shapes of versions and architectures that no test can boot.

use crate::support::{Run, Scratch};

pub const ARM64: &str = "aarch64-linux-gnu-gcc";
pub const ARM: &str = "arm-linux-gnueabihf-gcc -marm";
pub const PPC64LE: &str = "powerpc64le-linux-gnu-gcc";
pub const RISCV64: &str = "riscv64-linux-gnu-gcc";
pub const S390X: &str = "s390x-linux-gnu-gcc";

const LINKER_SCRIPT: &str = "
    SECTIONS {
        . = 0x10000000;
        .text : {
            _stext = .; *(.text .text.*)
            __irqentry_text_start = .; *(.irqentry.text) __irqentry_text_end = .;
            __exception_text_start = .; *(.exception.text) __exception_text_end = .;
            _etext = .;
        }
        .rodata : { *(.rodata .rodata.*) }
        __ex_table : { __start___ex_table = .; KEEP(*(__ex_table)) __stop___ex_table = .; }
        .data : { *(.data) }
        .exit.text : { *(.exit.text) }
        .init.text : { _sinittext = .; *(.init.text) _einittext = .; }
        .init.data : ALIGN(8) {
            __init_begin = .; *(.init.data)
            __start_mcount_loc = .; *(__mcount_loc __patchable_function_entries) __stop_mcount_loc = .;
            __init_end = .;
        }
        .bss : { *(.bss) }
    }";

const MODULE_INFO: &str =
    r#"char info[] __attribute__((section(".modinfo"))) = "name=toy\0vermagic=6.12.0-toy SMP mod_unload";"#;

/// A folder with a `vmlinux` that is built from the C in `source`.
fn kernel(compiler: &str, source: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("kernel.lds", LINKER_SCRIPT);
    scratch.write("kernel.c", source);
    let linking = if compiler.contains("-pie") { "" } else { "-fno-pic -static" };
    scratch.shell(&format!(
        "{compiler} {linking} -g -O2 -nostdlib -Wl,-T,kernel.lds,-e,_stext kernel.c -o vmlinux"
    ));
    scratch
}

fn define(scratch: &Scratch, spec: &str) -> Run {
    scratch.probedex(&["probe", "-k", "vmlinux", "-D", spec])
}

/// A folder with a `toy.ko` that is built from the C in `source`.
fn module(compiler: &str, source: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("toy.c", format!("{MODULE_INFO}\n{source}"));
    scratch.shell(&format!("{compiler} -g -O2 -fno-pic -c toy.c -o toy.ko"));
    scratch
}

fn define_in_module(scratch: &Scratch, spec: &str) -> Run {
    scratch.probedex(&["probe", "-m", "./toy.ko", "-D", spec])
}

#[test]
fn a_relocatable_power_kernel_is_no_program_for_having_an_interpreter() {
    let scratch = kernel(&format!("{PPC64LE} -fPIE -pie"), "long work(long count) { return count + 1; }");
    assert!(scratch.shell("readelf -S vmlinux").contains(".interp"));
    assert_eq!(define(&scratch, "work count").ok(), "p:probe/work work+0 count=%gpr3:s64\n");
}

/// User-mode Linux is such a program.
#[test]
fn a_program_is_no_kernel_for_having_its_symbols() {
    let scratch = Scratch::new();
    scratch.write("a.c", "char _stext[1]; int main(void) {}");
    scratch.shell("gcc -g a.c -o app");
    assert!(scratch.probedex(&["probe", "-x", "app", "-D", "main"]).ok().starts_with("p:probe_app/main /"));
}

/// A function of 12 four-byte instructions and a return. Each of the first six may fault, and its fixup
/// is six instructions on. `rest` is what an exception entry has after those two distances.
fn faulting_function(instruction: &str, rest: &str) -> String {
    format!(
        r#"asm(".text; .balign 8; .globl copy; .type copy, %function; copy:\n"
               ".rept 6; 1: {instruction}; .pushsection __ex_table, \"a\"\n"
               ".long 1b - .; .long 1b + 24 - .; {rest}; .popsection; .endr\n"
               ".rept 7; {instruction}; .endr; .size copy, . - copy");"#
    )
}

/// arm64 refuses exactly the instructions that have an entry.
fn arm64_exception_entries(rest: &str, declaration: &str) {
    let source = faulting_function("ldr x0, [x1]", rest) + declaration;
    let scratch = kernel(ARM64, &source);
    for offset in (0..24).step_by(4) {
        define(&scratch, &format!("copy+{offset}")).fails(1, &["exception-table"]);
        let fixup = format!("copy+{}", offset + 24);
        assert_eq!(define(&scratch, &fixup).ok(), format!("p:probe/copy {fixup}\n"));
    }
}

fn s390x_exception_entries(rest: &str) {
    let scratch = kernel(S390X, &faulting_function("l %r2, 0(%r3)", rest));
    assert_eq!(define(&scratch, "copy+4").ok(), "p:probe/copy copy+4\n");
}

cases! {
    arm64_exception_entries_until_5_15: arm64_exception_entries("", "");
    arm64_exception_entries_from_5_16: arm64_exception_entries(".short 2, 0", "");
    exception_entries_of_a_new_size_that_the_dwarf_gives:
        arm64_exception_entries(".long 0, 0, 0", "struct exception_table_entry { int fields[5]; } *entry;");
    // Each field points into code, so that the entries could as well have 8 bytes.
    exception_entries_of_a_doubtful_size_that_the_dwarf_gives:
        arm64_exception_entries(".long copy + 28 - .", "struct exception_table_entry { int fields[3]; } *entry;");
    s390x_exception_entries_until_5_8: s390x_exception_entries("");
    s390x_exception_entries_from_5_9: s390x_exception_entries(".quad 0");
    s390x_exception_entries_from_5_18: s390x_exception_entries(".short 1, 0");
}

#[test]
fn exception_entries_of_an_unknown_size_are_an_error() {
    let scratch = kernel(ARM64, &faulting_function("ldr x0, [x1]", ".long 0, 0, 0"));
    define(&scratch, "copy").fails(1, &["__ex_table"]);
}

/// As in 5.10, each entry is aligned and the last is not padded.
#[test]
fn a_paravirt_table_may_end_early() {
    let scratch = module(
        "gcc",
        r#"asm(".text; .globl save; .type save, @function; save:\n"
               ".rept 2; 1: call *0x100; .pushsection .parainstructions, \"a\"\n"
               ".balign 8; .quad 1b; .byte 31, 7; .short 1; .popsection; .endr\n"
               "call *0x100; ret; .balign 2; .size save, . - save");"#,
    );
    // The kernel replaces the first two. It takes no probe on a call through memory that stays.
    assert_eq!(define_in_module(&scratch, "save+7").ok(), "p:probe/save toy:save+7\n");
    define_in_module(&scratch, "save+14").fails(1, &["instruction"]);
}

fn banned_section(compiler: &str, section: &str) {
    let source = format!(
        r#"int ordinary(int n) {{ return n + 1; }}
           __attribute__((section("{section}"))) int handler(int n) {{ return n + 2; }}"#
    );
    let scratch = kernel(compiler, &source);
    define(&scratch, "handler").fails(1, &["entry-text"]);
    assert_eq!(define(&scratch, "ordinary").ok(), "p:probe/ordinary ordinary+0\n");
}

cases! {
    interrupt_entries_on_x86_5_4: banned_section("gcc", ".irqentry.text");
    interrupt_entries_on_arm: banned_section(ARM, ".irqentry.text");
    interrupt_entries_on_riscv64: banned_section(RISCV64, ".irqentry.text");
    interrupt_entries_on_s390x: banned_section(S390X, ".irqentry.text");
    exception_handlers_on_arm64_5_4: banned_section(ARM64, ".exception.text");
}

/// `code` has the label `1` at the address that the table lists. The kernel refuses only `site`.
fn arm64_ftrace_site(code: &str, site: usize) {
    let scratch = kernel(
        ARM64,
        &format!(
            r#"void _mcount(void) {{}}
               asm(".text; .balign 8; .globl work; .type work, %function; {code}; add x0, x0, 1; ret\n"
                   ".size work, . - work; .pushsection __mcount_loc, \"a\"; .quad 1b; .popsection");"#
        ),
    );
    define(&scratch, &format!("work+{site}")).fails(1, &["ftrace-site"]);
    for offset in [site - 4, site + 4] {
        assert_eq!(define(&scratch, &format!("work+{offset}")).ok(), format!("p:probe/work work+{offset}\n"));
    }
}

cases! {
    arm64_ftrace_site_with_mcount: arm64_ftrace_site("work: stp x29, x30, [sp, -16]!; mov x0, x30; 1: bl _mcount", 8);
    arm64_ftrace_site_with_no_ops: arm64_ftrace_site("work: 1: nop; nop", 4);
    arm64_ftrace_site_with_its_own_ops: arm64_ftrace_site("1: nop; nop; work: hint 34; nop; nop", 8);
}

#[test]
fn a_kcfi_check_in_a_module_takes_no_probe() {
    let scratch = module(
        "clang-19 -fsanitize=kcfi",
        "int relay(int (*callback)(void)) { return callback() + 1; } void last(void) {}",
    );
    // The kernel's linker script for modules does this.
    scratch.shell("objcopy --rename-section .kcfi_traps=__kcfi_traps toy.ko");
    let code = scratch.shell(r"objdump -d --no-show-raw-insn --disassemble=relay toy.ko | grep -P '^ +\w+:'");
    let address = |line: &str| u64::from_str_radix(line.split(':').next().unwrap().trim(), 16).unwrap();
    let define_at = |words: &str| {
        let line = code.lines().find(|line| line.contains(words)).expect(words);
        define_in_module(&scratch, &format!("relay+{}", address(line) - address(&code)))
    };
    define_at(",%r10d").fails(1, &["instruction"]);
    define_at("-0x4(").fails(1, &["instruction"]);
    define_at("ret").ok();
}

#[test]
fn a_riscv_module_has_its_uleb128_distances_relocated() {
    // The calls may shrink at link time, so the assembler cannot tell where `count` moves.
    let source = format!(
        "void step(long); long work(long count) {{ {}\nstep(count);\nreturn 0; }}",
        "step(0);".repeat(20)
    );
    let scratch = module("clang-19 --target=riscv64-linux-gnu -mrelax", &source);
    assert!(scratch.shell("llvm-readelf-19 -r toy.ko").contains("R_RISCV_SUB_ULEB128"));
    let locations = scratch.shell("llvm-dwarfdump-19 --name count toy.ko");
    // Each range is a line such as `[0x0008, 0x00d4): DW_OP_reg8 X8`.
    let saved = locations.lines().find(|line| line.contains("): DW_OP_reg8")).expect(&locations);
    let end = saved
        .split_once(", 0x")
        .and_then(|(_, rest)| u64::from_str_radix(&rest[..16], 16).ok())
        .expect(saved);
    assert!(end > 127, "the distance should take more than one byte: {saved}");
    let code = scratch.shell(r"llvm-objdump-19 -d toy.ko | grep -P '^ +\w+:'");
    let addresses =
        code.lines().map(|line| u64::from_str_radix(line.split(':').next().unwrap().trim(), 16).unwrap());
    let last = addresses.filter(|&address| address < end).max().unwrap();
    assert!(define_in_module(&scratch, &format!("work+{last} count")).ok().ends_with(" count=%s0:s64\n"));
    let after = define_in_module(&scratch, &format!("work+{end} count"));
    assert!(!after.stdout.contains("%s0"), "{}", after.stdout);
    assert!(define_in_module(&scratch, "work count").ok().ends_with(" count=%a0:s64\n"));
}

/// The lines of the tracing README that matter, as 6.9 and later have them with `arguments` in the first.
fn with_readme(arguments: &str) -> String {
    format!(
        r#"const char readme[] = "f[:[<group>/][<event>]] fetcharg: $stack, $retval, $comm,{arguments}\n"
                                 "kernel return probes support: $retval, $arg<N>, $comm\n x8/16/32/64";
           long work(long count) {{ return count + 1; }}"#
    )
}

#[test]
fn arm_has_no_arguments_at_a_return_whatever_its_readme_says() {
    let scratch = kernel(ARM, &with_readme(""));
    define(&scratch, "work%return $arg1").fails(1, &["lacks"]);
    define(&scratch, "work%return count").fails(1, &["count"]);
    assert!(define(&scratch, "work%return $retval").ok().contains("$retval"));
    let lone = module(ARM, "long work(long count) { return count + 1; }");
    define_in_module(&lone, "work $arg1").fails(1, &["lacks"]);
    assert!(
        define(&kernel(ARM64, &with_readme(" $arg<N>,")), "work%return count").ok().contains("count=$arg1")
    );
}

#[test]
fn an_argument_number_has_to_be_one_that_the_kernel_can_read() {
    let (x86, arm64) = (kernel("gcc", &with_readme(" $arg<N>,")), kernel(ARM64, &with_readme(" $arg<N>,")));
    assert!(define(&x86, "work $arg2048").ok().ends_with("=$arg2048\n"));
    define(&x86, "work $arg2049").fails(1, &["past the end of a kernel stack"]);
    assert!(define(&arm64, "work $arg8").ok().ends_with("=$arg8\n"));
    define(&arm64, "work $arg9").fails(1, &["only arguments that are in registers"]);
}

/// The toy lacks the message by which a kernel refuses kprobes in notrace functions.
#[test]
fn an_fprobe_needs_an_ftrace_site_where_a_kprobe_does_not() {
    let source = with_readme(" $arg<N>,")
        + "__attribute__((no_instrument_function)) void __fentry__(void) {}
           __attribute__((no_instrument_function)) long quiet(long count) { return count + 2; }";
    let scratch = kernel("gcc -pg -mfentry -mrecord-mcount", &source);
    let fprobe = |spec| scratch.probedex(&["probe", "-k", "vmlinux", "--fprobe", "-D", spec]);
    assert_eq!(define(&scratch, "quiet").ok(), "p:probe/quiet quiet+0\n");
    fprobe("quiet").fails(1, &["notrace"]);
    assert_eq!(fprobe("work").ok(), "f:probe/work work\n");
}

#[test]
fn a_notrace_part_takes_a_probe_only_if_its_function_outlasts_start_up() {
    let source = r#"
        #define NOTRACE __attribute__((no_instrument_function))
        NOTRACE void __fentry__(void) {}
        const char refusal[] = "Could not probe notrace function";
        long lasting(long count) { return count + 1; }
        __attribute__((section(".init.text"))) long early(long count) { return count + 2; }
        NOTRACE long of_lasting(long count) asm("lasting.cold");
        NOTRACE long of_early(long count) asm("early.cold");
        long of_lasting(long count) { return count + 3; }
        long of_early(long count) { return count + 4; }"#;
    let scratch = kernel("gcc -pg -mfentry -mrecord-mcount", source);
    assert!(define(&scratch, r"lasting\.cold+0").ok().ends_with(" lasting.cold+0\n"));
    define(&scratch, r"early\.cold+0").fails(1, &["[notrace]"]);
}

#[test]
fn a_raw_symbol_has_to_be_one_that_kallsyms_lists() {
    let with_kallsyms_count = |count: u32| {
        let source = format!(
            r#"const unsigned kallsyms_num_syms = {count};
               long kept = 1, __export_symbol_work = 1, early __attribute__((section(".init.data"))) = 1;
               void work(void) {{}}
               __attribute__((section(".exit.text"))) void leave(void) {{}}"#
        );
        kernel("gcc", &source)
    };
    let (all, only_text) = (with_kallsyms_count(1000), with_kallsyms_count(3));
    assert_eq!(define(&all, "work @kept @leave").ok(), "p:probe/work work+0 @kept @leave\n");
    define(&all, "work @kallsyms_num_syms").fails(1, &["out of kallsyms"]);
    define(&all, "work @__export_symbol_work").fails(1, &["out of kallsyms"]);
    define(&all, "work @early").fails(1, &["init data"]);
    assert_eq!(define(&only_text, "work @work").ok(), "p:probe/work work+0 @work\n");
    define(&only_text, "work @leave").fails(1, &["CONFIG_KALLSYMS_ALL"]);
}

/// As in 7.3 on x86.
#[test]
fn data_stays_data_in_an_executable_section() {
    let scratch = kernel("gcc", "const unsigned kallsyms_num_syms = 1000; long kept = 1; void work(void) {}");
    scratch.shell("objcopy --set-section-flags .data=alloc,load,contents,code vmlinux");
    assert_eq!(define(&scratch, "work kept").ok(), "p:probe/work work+0 kept=@kept+0:s64\n");
    define(&scratch, "kept").fails(1, &["no function"]);
}

/// The toy takes kprobes in notrace code, so nothing else keeps return probes off its assembly.
#[test]
fn a_return_probe_needs_a_function_that_is_called_in_the_usual_way() {
    let source = with_readme(" $arg<N>,")
        + r#"__attribute__((no_instrument_function)) void __fentry__(void) {}
             asm(".text\n"
                 ".type thunk, @function; thunk: jmp *%rax; .size thunk, . - thunk\n"
                 ".type gone.cold, @function; gone.cold: pop %rbx; ret; .size gone.cold, . - gone.cold\n"
                 "label: ret");"#;
    let scratch = kernel("gcc -pg -mfentry -mrecord-mcount", &source);
    assert_eq!(define(&scratch, "work%return").ok(), "r4096:probe/work__return work+0\n");
    define(&scratch, "thunk%return").fails(1, &["[no-return-probe]"]);
    define(&scratch, "label%return").fails(1, &["[not-an-entry]"]);
    let cold = scratch.shell("nm vmlinux | grep gone.cold | cut -d' ' -f1");
    define(&scratch, &format!("0x{}%return", cold.trim())).fails(1, &["[not-an-entry]"]);
}

/// A module whose last function has an ftrace site, a `nop` and a `ret`. `rest` comes after it.
fn module_ending_with(rest: &str) -> Scratch {
    module(
        "gcc",
        &format!(
            r#"asm(".text; .type last, @function; last: call __fentry__; nop; ret; .size last, . - last\n"
                   ".pushsection __mcount_loc, \"a\"; .quad last; .popsection; {rest}");"#
        ),
    )
}

#[test]
fn no_probe_makes_the_kernel_decode_past_the_end_of_a_module() {
    // The function has seven bytes. The kernel decodes the zeros after the module's code in pairs.
    let other_section = r#".section .altinstr_replacement, \"ax\""#;
    for (rest, is_safe) in [
        (String::new(), false),
        ("nop".into(), true),
        (format!("{other_section}; nop"), true),
        (format!("{other_section}; nop; nop"), false),
        (r#".section .exit.text, \"ax\"; leave: ret; ret"#.into(), true),
        (r#".section .init.text, \"ax\"; start: ret"#.into(), false),
    ] {
        let scratch = module_ending_with(&rest);
        assert_eq!(define_in_module(&scratch, "last").ok(), "p:probe/last toy:last+0\n");
        let inside = define_in_module(&scratch, "last+5");
        if is_safe {
            assert_eq!(inside.ok(), "p:probe/last toy:last+5\n");
        } else {
            inside.fails(1, &["end-of-module"]);
        }
    }
}

#[test]
fn a_kernel_that_cannot_unload_modules_keeps_no_exit_sections() {
    let scratch = module(
        "gcc -pg -mfentry -mrecord-mcount",
        r#"long late __attribute__((section(".exit.data"))) = 1; void work(void) {}"#,
    );
    let scratch_without_unloading = Scratch::new();
    scratch_without_unloading
        .shell(&format!("sed 's/mod_unload/preempt   /' '{}' > toy.ko", scratch.path("toy.ko").display()));
    let kernel = crate::support::toy_kernel();
    let define =
        |scratch: &Scratch| scratch.probedex(&["probe", "-k", &kernel, "-m", "./toy.ko", "-D", "work @late"]);
    assert!(define(&scratch).ok().ends_with(" @late\n"));
    define(&scratch_without_unloading).fails(1, &["init data"]);
}

const TWO_PARAMETERS: &str =
    "void step(long); long work(long count, long other) { step(other); step(count); return other; }";

/// The calling convention gives `register`.
fn parameter_after_hooks(flags: &str, register: &str) {
    let scratch = Scratch::new();
    scratch.write("a.c", TWO_PARAMETERS);
    scratch.shell(&format!("clang-19 {flags} -g -O2 -fuse-ld=lld-19 -nostdlib -shared -fPIC a.c -o a.so"));
    let definition = scratch.probedex(&["probe", "-x", "./a.so", "-D", "work count"]).ok();
    assert!(definition.ends_with(&format!(" count={register}:s64\n")), "{definition}");
}

cases! {
    clang_parameters_before_an_ftrace_call: parameter_after_hooks("-fcf-protection -pg -mfentry", "%di");
    clang_parameters_before_an_ftrace_call_on_s390x: parameter_after_hooks("--target=s390x-linux-gnu -pg -mfentry", "%r2");
    clang_parameters_before_a_landing_pad: parameter_after_hooks("-fcf-protection", "%di");
    clang_parameters_before_no_ops_on_arm64:
        parameter_after_hooks("--target=aarch64-linux-gnu -mbranch-protection=standard -fpatchable-function-entry=2", "%x0");
    clang_parameters_before_no_ops_on_riscv64:
        parameter_after_hooks("--target=riscv64-linux-gnu -fpatchable-function-entry=4", "%a0");
}

#[test]
fn a_fetch_nests_no_deeper_than_the_kernel_allows() {
    let nested = |depth| format!("work {}%di{}", "+0(".repeat(depth), ")".repeat(depth));
    let older = kernel("gcc", &with_readme(""));
    let newer = kernel(
        "gcc",
        &(with_readme("") + r#"const char message[] = "Too many nested typecasts/dereferences";"#),
    );
    for (scratch, depth) in [(&older, 9), (&newer, 8)] {
        assert_eq!(define(scratch, &nested(depth)).ok().matches("+0(").count(), depth);
    }
    define(&newer, &nested(9)).fails(1, &["8 dereferences"]);
}
