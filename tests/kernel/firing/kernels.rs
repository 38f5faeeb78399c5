//! Thousands of kprobes under a workload of files, mounts, processes and the network.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::plan::{self, Origin, Probe};
use super::{build, fixture, parts};
use crate::corpus::{ARM64_CPU, Kernel, NEWER_ARM64_CPU, X86_CPU, on_all_kernels};
use crate::sample::is_full_sweep;
use crate::support::{Run, Scratch, repository};

/// A way to boot, each of which patches the kernel's code differently.
struct Boot {
    cpu: &'static str,
    parameters: &'static str,
    /// What the kernel then says of its mitigations.
    sign: &'static str,
}

const X86_BOOTS: [Boot; 3] = [
    Boot { cpu: X86_CPU, parameters: "", sign: "Mitigation: Retpolines" },
    // Thunks become plain calls and returns.
    Boot { cpu: "max", parameters: "mitigations=off", sign: "Vulnerable" },
    // Kernels from 6.2 on count the depth of calls. Page tables are switched on every entry.
    Boot {
        cpu: "Skylake-Client",
        parameters: "retbleed=stuff spectre_v2=retpoline",
        sign: "Mitigation: PTI",
    },
];
const ARM64_BOOTS: [Boot; 2] = [
    Boot { cpu: ARM64_CPU, parameters: "", sign: "Mitigation: __user pointer sanitization" },
    Boot { cpu: NEWER_ARM64_CPU, parameters: "", sign: "Mitigation: __user pointer sanitization" },
];

/// The starts of the forms that a kernel emulates, adjusts or patches. Probes on each must fire.
const X86_FAMILIES: &[&str] = &[
    "callq",
    "callq thunk",
    "callq fentry",
    "jmp",
    "jmp short",
    "jmp return-thunk",
    "je",
    "jne short",
    "ja",
    "js",
    "pushq",
    "popq",
    "nop",
    "lock",
    "movq rip-relative",
    "movq per-cpu",
    "cmov",
    "xchg",
];
const ARM64_FAMILIES: &[&str] = &[
    "b.",
    "bl",
    "blr",
    "ret",
    "cbz",
    "cbnz",
    "tbz",
    "tbnz",
    "adrp",
    "mrs",
    "paciasp",
    "dmb",
    "stp pre-index",
    "ldp post-index",
];

fn families(kernel: &Kernel) -> &'static [&'static str] {
    if kernel.is_arm64() { ARM64_FAMILIES } else { X86_FAMILIES }
}

/// A probe on a function that is called more often makes the run too long.
const MOST_CALLS: u32 = 300;

on_all_kernels!(no_probe_harms_the_kernel);
fn no_probe_harms_the_kernel(kernel: &Kernel) {
    let scratch = Scratch::new();
    let module = kernel.module("veth");
    scratch.shell(&format!("xz -dcf '{module}' > veth.ko"));
    let mut files = vec![
        scratch.path("veth.ko"),
        fixture("workload.sh"),
        build(kernel, &scratch, &fixture("count-calls.c")),
        build(kernel, &scratch, &repository("tests/tools/feed.c")),
    ];
    let calls = Run::of(&mut kernel.guest(&fixture("survey.sh"), &files)).ok();
    let calls = calls.lines().map(|line| line.split_once(' ').expect(line));
    let functions: Vec<&str> = calls
        .filter(|(_, count)| count.parse::<u32>().expect(count) <= MOST_CALLS)
        .map(|(name, _)| name)
        .collect();

    let boots = if kernel.is_arm64() { &ARM64_BOOTS[..] } else { &X86_BOOTS[..] };
    let boots = if is_full_sweep() { boots } else { &boots[..1] };
    // arm64 has fewer forms.
    let count = if kernel.is_arm64() { 15 } else { 10 } * boots.len();
    let mut probes =
        plan::choose(&kernel.file("vmlinux"), &["-k", kernel.index()], &functions, count, families(kernel));
    let in_module = ["-k", kernel.index(), "-m", &module, "--symfs", &kernel.file("root")];
    probes.extend(plan::choose(&files[0].display().to_string(), &in_module, &functions, boots.len(), &[]));

    // Each boot has its share, since every further probe makes all of them slower.
    files.push(scratch.path("definitions"));
    for (number, boot) in boots.iter().enumerate() {
        let share: Vec<&Probe> = probes.iter().skip(number).step_by(boots.len()).collect();
        let definitions =
            (0..).zip(&share).map(|(n, probe)| format!("p:fire/e{} {}\n", n / 100, probe.place));
        scratch.write("definitions", definitions.collect::<String>());
        let hits = fire(kernel, boot, &files);
        assert_eq!(hits.len(), share.len());
        assert_enough_fired(kernel, &share, &hits);
    }
}

/// Checks that the probes do no harm, and returns the hits of each.
fn fire(kernel: &Kernel, boot: &Boot, files: &[PathBuf]) -> Vec<u64> {
    let mut guest = kernel.guest(&fixture("fire.sh"), files);
    guest.env("VM_CPU", boot.cpu).env("VM_APPEND", format!("oops=panic {}", boot.parameters));
    let output = Run::of(&mut guest).ok();
    let parts = parts(&output);
    // The extra kernel has whatever defaults it was built with.
    assert!(kernel.is_extra() || parts["mitigations"].contains(boot.sign), "{}", parts["mitigations"]);
    assert!(parts["untraced"].ends_with("1 packets received\nthe peer has heard\n"), "{}", parts["untraced"]);
    for run in ["trapped", "optimized", "afterwards"] {
        assert_eq!(parts[run], parts["untraced"], "{run}");
    }
    // An oops, a warning and a lockup each taint the kernel.
    assert_eq!(parts["taint"], parts["first taint"], "{}", parts["log"]);
    let jumps: usize = parts["jumps"].trim().parse().expect("it is a count");
    assert!(kernel.is_arm64() || jumps > 300, "only {jumps} probes were optimized");
    let hits = |line: &str| line.split_whitespace().nth(1).and_then(|hits| hits.parse().ok()).expect(line);
    parts["hits"].lines().map(hits).collect()
}

fn assert_enough_fired(kernel: &Kernel, probes: &[&Probe], hits: &[u64]) {
    let fired: Vec<&Probe> =
        probes.iter().zip(hits).filter(|(_, hits)| **hits > 0).map(|(probe, _)| *probe).collect();
    let count = |wanted: &dyn Fn(&Probe) -> bool| fired.iter().filter(|probe| wanted(probe)).count();
    let mut forms = BTreeMap::<&str, bool>::new();
    for (probe, &hits) in probes.iter().zip(hits) {
        *forms.entry(&probe.form).or_default() |= hits > 0;
    }
    let silent: Vec<&str> = forms.iter().filter(|(_, fired)| !**fired).map(|(form, _)| *form).collect();
    let by_origin =
        [Origin::Entry, Origin::Line, Origin::Offset].map(|origin| count(&|probe| probe.origin == origin));
    let in_module = count(&|probe| probe.place.starts_with("veth:"));
    let summary = format!(
        "{} of {} probes fired, {} times: {by_origin:?} on entries, lines and offsets, and {in_module} in the module. \
         Of {} forms, these never ran: {silent:?}",
        fired.len(),
        probes.len(),
        hits.iter().sum::<u64>(),
        forms.len(),
    );
    println!("{summary}");
    assert!(
        probes.len() >= 2000 && by_origin.iter().all(|&fired| fired >= 200) && in_module >= 10,
        "{summary}"
    );
    // The rest are rare, and only on paths that the workload does not take.
    assert!(silent.len() * 4 <= forms.len(), "{summary}");
    for family in families(kernel) {
        // With kCFI, no call through a pointer takes a probe. With LTO, ftrace sites are no-ops in the file.
        // Clang gives the jump to the return thunk a prefix.
        let family =
            if kernel.is_extra() && *family == "jmp return-thunk" { &"cs jmp return-thunk" } else { family };
        let is_absent = kernel.is_extra() && ["callq thunk", "callq fentry"].contains(family);
        assert!(
            is_absent || count(&|probe| probe.form.starts_with(family)) >= 2,
            "too few on {family}: {summary}"
        );
    }
}
