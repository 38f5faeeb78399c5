//! A distribution's module tree, and its lone module files.

use std::collections::HashMap;

use probedex_query::Index;

use crate::acceptance::sample_lines;
use crate::corpus::{ARM64, Kernel, NO_LIMIT, V6_12, column, on_all_kernels, on_kernels, on_x86_kernels};
use crate::expectations::Session;
use crate::support::{Run, Scratch};

const LOADED: [&str; 12] = [
    "veth",
    "tun",
    "dummy",
    "bridge",
    "bonding",
    "vxlan",
    "squashfs",
    "overlay",
    "xfs",
    "nf_tables",
    "sch_htb",
    "loop",
];

fn probe_tree(kernel: &Kernel, args: &[&str]) -> Run {
    Scratch::new().probedex(&[&["probe", "-k", kernel.index_with_modules(), NO_LIMIT], args].concat())
}

on_x86_kernels!(the_index_holds_every_module);
fn the_index_holds_every_module(kernel: &Kernel) {
    let files = Scratch::new().shell(&format!("find '{}/' -name '*.ko*'", kernel.file("modules")));
    let index = Index::open(kernel.index_with_modules()).expect("the index opens");
    let whole = column::<String>(&index, "select name from modules where has_dwarf and error isnull");
    assert_eq!(whole.len(), files.lines().count() + 1);
    probe_tree(kernel, &["-D", "veth_xmit"]).fails(1, &["-m veth"]);
}

on_all_kernels!(takes_a_sample_from_loaded_modules);
fn takes_a_sample_from_loaded_modules(kernel: &Kernel) {
    let mut lines = Vec::new();
    // The extra kernel has only the first three.
    let modules = if kernel.is_extra() { &LOADED[..3] } else { &LOADED };
    for module in modules {
        for (spec, count) in [("* $params", 100), ("*%return $retval", 10)] {
            // The modules have inlined functions in common, whose events would clash.
            let definitions = probe_tree(kernel, &["-m", module, "-D", spec])
                .ok()
                .replace(":probe/", &format!(":probe_{module}/"));
            lines.extend(sample_lines(&definitions, kernel.lines_to_offer(count)));
        }
    }
    kernel.assert_takes(&lines, &modules.iter().map(|name| kernel.module(name)).collect::<Vec<_>>());
}

on_kernels!(every_fprobe_names_one_function_that_ftrace_has: v6_12 V6_12, newest NEWEST, #[ignore = "needs PROBEDEX_EXTRA_KERNEL"] extra EXTRA);
/// ftrace lists each function by the one name that an fprobe can use.
fn every_fprobe_names_one_function_that_ftrace_has(kernel: &Kernel) {
    let (scratch, modules) = (Scratch::new(), ["veth", "tun"].map(|name| kernel.module(name)));
    let define = |target: &[&str]| {
        probe_tree(kernel, &[target, &["--fprobe", "--no-inlines", "-D", "*"]].concat()).ok()
    };
    let definitions = [define(&[]), define(&["-m", "veth"]), define(&["-m", "tun"])];
    let script = scratch.write(
        "script",
        "for m in *.ko*; do insmod $m; done\ncat /sys/kernel/tracing/available_filter_functions\n",
    );
    let listing = Run::of(&mut kernel.guest(&script, &modules.clone().map(Into::into))).ok();
    let mut counts = HashMap::<&str, u32>::new();
    listing
        .lines()
        .filter_map(|line| line.split(' ').next())
        .for_each(|name| *counts.entry(name).or_default() += 1);
    let places: Vec<&str> =
        definitions.iter().flat_map(|text| text.lines()).filter_map(|line| line.split(' ').nth(1)).collect();
    let wrong: Vec<_> = places.iter().filter(|&place| counts.get(place) != Some(&1)).collect();
    assert!(places.len() > kernel.fewest_functions() && wrong.is_empty(), "of {}: {wrong:?}", places.len());
    kernel.assert_takes(
        &definitions.iter().flat_map(|text| sample_lines(text, 10)).collect::<Vec<_>>(),
        &modules,
    );
}

on_x86_kernels!(a_module_static_shows_its_true_value);
fn a_module_static_shows_its_true_value(kernel: &Kernel) {
    let (scratch, module) = (Scratch::new(), kernel.module("dummy"));
    let mut session = Session::new(&scratch);
    let spec = "dummy_get_stats64 numdummies dev->name:string kind=dummy_link_ops.kind:string";
    let hits: Vec<String> =
        (0..3).map(|number| format!(r#"numdummies=3 name="dummy{number}" kind="dummy""#)).collect();
    let tree = ["-k", kernel.index_with_modules(), "-m", "dummy"];
    session.add(&tree, spec, Some(hits.clone()));
    session.add(&tree, "dummy_get_stats64 overflowuid", Some(vec!["overflowuid=31234".into(); 3]));
    session.add(&["-k", kernel.index(), "--symfs", &kernel.file("root"), "-m", &module], spec, Some(hits));
    let setup = "insmod dummy.ko* numdummies=3; echo 31234 > /proc/sys/kernel/overflowuid";
    session.run(kernel, &[module.into()], setup, "cat /proc/net/dev > /dev/null", "cat");
}

#[test]
fn a_module_static_is_out_of_reach_of_a_kernel_without_data_symbols() {
    let config = std::fs::read_to_string(ARM64.file("config")).expect("the corpus has it");
    assert!(config.contains("# CONFIG_KALLSYMS_ALL is not set"));
    probe_tree(&ARM64, &["-m", "dummy", "-D", "dummy_get_stats64 numdummies"])
        .fails(1, &["CONFIG_KALLSYMS_ALL"]);
}

#[test]
fn a_lone_module_answers_alike_however_it_is_packed() {
    let (kernel, scratch) = (&V6_12, Scratch::new());
    let (spec, debug) = ("veth_xmit skb->len", kernel.file("modules-debug/drivers/net/veth.ko"));
    let offset =
        scratch.shell(&format!("gdb -nx -batch -ex 'print/d &((struct sk_buff *) 0)->len' '{debug}'"));
    let offset = offset.trim().trim_start_matches("$1 = ");
    let expected = format!("p:probe/veth_xmit veth:veth_xmit+0 len=+{offset}(%di):x32\n");
    assert_eq!(probe_tree(kernel, &["-m", "veth", "-D", spec]).ok(), expected);
    scratch.shell(&format!("cp '{debug}' .; xz -0k veth.ko; zstd -q veth.ko; gzip -k veth.ko"));
    for file in ["./veth.ko", "./veth.ko.xz", "./veth.ko.zst", "./veth.ko.gz", &kernel.module("veth")] {
        let run = scratch.probedex(&["probe", "--symfs", &kernel.file("root"), "-m", file, "-D", spec]);
        assert_eq!(run.ok(), expected, "{file}");
    }
}

#[test]
fn functions_at_one_offset_of_two_sections_are_told_apart() {
    probe_tree(&V6_12, &["-m", "veth", "-D", "veth_init"]).fails(1, &["init-text"]);
    probe_tree(&V6_12, &["-m", "veth", "-D", "veth_exit"]).fails(1, &["notrace"]);
}
