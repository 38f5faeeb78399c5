//! Probes that are set at boot.

use crate::guest::{KERNELS, Kernel, records};

/// `populate_rootfs` is init code, and runs just after the kernel has read the parameter.
const COMMAND_LINE: [&str; 3] = [
    r#"boot:entered=populate_rootfs note=\"early""#,
    "boot:returned=populate_rootfs%return $retval",
    "boot:called=do_one_initcall function=fn:symbol",
];
const BOOTCONFIG: [&str; 2] =
    [r#"unpack=unpack_to_rootfs note=\"config""#, "left=populate_rootfs%return $retval"];

fn convert(kernel: &Kernel, format: &str, specs: &[&str]) -> crate::support::Run {
    let specs = specs.iter().flat_map(|spec| ["-D", spec]);
    kernel.offline("probe", &["--format", format].into_iter().chain(specs).collect::<Vec<_>>())
}

/// The definitions that a kernel makes of a bootconfig, by its rules.
fn read_bootconfig(text: &str) -> Vec<String> {
    let mut definitions = Vec::new();
    for line in text.lines() {
        let key = line.strip_prefix("ftrace.event.kprobes.").expect("the group is kprobes");
        let (event, mut rest) = key.split_once(".probes = ").expect("the key is probes");
        assert!(event.len() <= 53 && event.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{line}");
        while !rest.is_empty() {
            let quote = rest.chars().next().filter(|c| "'\"".contains(*c)).expect("a value is quoted");
            let (value, after) = rest[1..].split_once(quote).expect("the quote is closed");
            definitions.push(format!("p:kprobes/{event} {value}"));
            rest = if after.is_empty() { after } else { after.strip_prefix(", ").expect("a comma follows") };
        }
    }
    assert!(definitions.iter().all(|definition| definition.len() <= 254));
    definitions
}

/// These kernels read no bootconfig, so what they would make of one joins the command line.
pub fn parameters(kernel: &Kernel) -> String {
    let configured = read_bootconfig(&convert(kernel, "bootconfig", &BOOTCONFIG).ok());
    let generated = convert(kernel, "cmdline", &COMMAND_LINE).ok();
    // Until a tracer is named, the buffer has its smallest size and loses the first records.
    // Unless a clock is named, a kernel that doubts its own, as on a busy host, changes it and drops them all.
    format!(
        "ftrace=nop trace_clock=local {};{}",
        generated.trim_end(),
        configured.join(";").replace(' ', ",")
    )
}

/// The kernel prints the last name that it saved for a process. For process 1, timing decides whether that is
/// the name from before it ran `/init`.
fn boot_trace(kernel: &Kernel) -> String {
    kernel.step("boot-trace").ok().replace("swapper/0-1 ", "init-1 ")
}

#[test]
fn a_generated_command_line_records_init_code() {
    for kernel in &*KERNELS {
        let trace = boot_trace(kernel);
        assert_eq!(records(&trace, "init", "entered"), ["note=\"early\""], "{trace}");
        assert_eq!(records(&trace, "init", "returned__return"), ["arg1=0"], "{trace}");
        let calls = records(&trace, "init", "called");
        assert!(calls.iter().any(|fields| fields.starts_with("function=populate_rootfs+0x0/")), "{trace}");
        kernel.offline("probe", &["-D", "populate_rootfs"]).fails(1, &["init"]);
    }
}

#[test]
fn a_bootconfig_gives_definitions_that_the_kernel_records() {
    for kernel in &*KERNELS {
        let trace = boot_trace(kernel);
        assert!(
            trace.lines().any(|line| line.contains(": unpack: (") && line.ends_with("note=\"config\"")),
            "{trace}"
        );
        assert_eq!(records(&trace, "init", "left__return"), ["arg1=0"], "{trace}");
    }
}

#[test]
fn a_bootconfig_has_one_key_for_all_the_sites_of_an_event() {
    for kernel in &*KERNELS {
        let run = kernel.offline("probe", &["--bootconfig", "-D", "__do_sys_umask mask"]);
        assert!(run.stderr.contains("without CONFIG_BOOTTIME_TRACING"), "{}", run.stderr);
        let (text, plain) =
            (run.ok(), kernel.offline("probe", &["-D", "kprobes:__do_sys_umask=__do_sys_umask mask"]).ok());
        assert_eq!(text.lines().count(), 1);
        assert!(plain.lines().count() > 1);
        assert_eq!(read_bootconfig(&text), plain.lines().collect::<Vec<_>>());
    }
}

#[test]
fn what_the_kernel_would_cut_or_misread_is_refused() {
    let (long_name, long_line) = (
        format!("{}=vfs_read", "n".repeat(54)),
        (0..20).fold("vfs_read".to_owned(), |spec, number| format!("{spec} a{number}=count")),
    );
    for kernel in &*KERNELS {
        for (format, spec, words) in [
            ("cmdline", "tcp_v4_* $params", "the kernel reads 2047"),
            ("cmdline", r#"vfs_read a=\"x,y""#, "a comma"),
            ("cmdline", r#"vfs_read a=\"x;y""#, "a semicolon"),
            ("bootconfig", r#"vfs_read a=\"it's""#, "both kinds of quote"),
            ("bootconfig", &long_name, "the kernel reads 53"),
            ("bootconfig", &long_line, "the kernel reads 254"),
            ("bootconfig", "mine:read=vfs_read", "group kprobes"),
        ] {
            convert(kernel, format, &[spec]).fails(1, &[words]);
        }
        kernel
            .offline("probe", &["--bootconfig", "-x", "traced.db", "-D", "main"])
            .fails(1, &["uprobes only"]);
        kernel.offline("probe", &["--bootconfig", "--fprobe", "-D", "vfs_read"]).fails(1, &["probe"]);
        kernel.offline("probe", &["--bootconfig", "-F"]).fails(2, &["go with -D"]);
    }
}
