//! The index of a running kernel's BTF and kallsyms agrees with that of its DWARF, over every function and type.

use std::collections::{BTreeMap, BTreeSet};

use probedex_query::{Argument, Index, Options, ProbedSite, Request, Spec, Target};

use crate::acceptance::sample_lines;
use crate::corpus::{Kernel, NO_LIMIT, column, on_debian_x86_kernels};
use crate::support::{Run, Scratch, repository};

const MODULE: &str = "overlay";

/// Boots `kernel`, and indexes a copy of its files into `btf.db`.
fn index_running(kernel: &Kernel, scratch: &Scratch) -> Index {
    scratch.shell(&format!("xz -dcf {} > {MODULE}.ko && mkdir root", kernel.module(MODULE)));
    let archive = std::fs::File::create(scratch.path("root.tar")).expect("the folder is writable");
    let module = scratch.path(&format!("{MODULE}.ko"));
    Run::of(kernel.guest(&repository("tests/kernel/copy-running.sh"), &[module]).stdout(archive)).ok();
    scratch.shell("tar -xf root.tar -C root");
    scratch.probedex(&["index", "--running", "--strict", "--symfs", "root", "-o", "btf.db"]).ok();
    Index::open(scratch.path("btf.db")).expect("the index opens")
}

/// The sites of `spec` in bodies, by a name for their place that both indexes share.
fn sites(target: &Target<'_>, spec: &str) -> BTreeMap<String, ProbedSite> {
    let mut options = Options::default();
    (options.max_sites, options.inlines) = (usize::MAX, false);
    let probe = Request::new(options).resolve(target, &Spec::parse(spec).expect(spec)).expect(spec);
    let text_start = target.index().image().text_start.filter(|_| target.object().name == "vmlinux");
    let place = |probed: &ProbedSite| match text_start {
        Some(start) => format!("_stext+{}", probed.site.address().offset_from(start)),
        None => target.label(probed.site.address()).expect("the index is whole"),
    };
    probe.sites.into_iter().map(|probed| (place(&probed), probed)).collect()
}

fn reading(target: &Target<'_>, argument: &Argument) -> String {
    let source_type = target.type_name(argument.source_type).expect("the index is whole");
    format!("{}:{} ({source_type})", argument.fetch, argument.fetch_type)
}

#[derive(Debug, Default)]
struct Tally {
    /// The values that the DWARF has, and those of them that BTF gives too.
    in_dwarf: usize,
    confirmed: usize,
    /// BTF has the same value under another name. It can give a function the prototype of the weak one that
    /// it replaces, and nothing shows that.
    renamed: Vec<String>,
    /// BTF gives a value for which the DWARF has no location, so only the type can be compared.
    unconfirmed: usize,
    disagreements: Vec<String>,
}

fn compare_values(btf: &Target<'_>, dwarf: &Target<'_>, spec: &str) -> Tally {
    let (expected, mut tally) = (sites(dwarf, spec), Tally::default());
    tally.in_dwarf = expected.values().map(|site| site.definition.arguments.len()).sum();
    for (place, found) in sites(btf, spec) {
        let function = found.site.function().unwrap_or_default();
        let Some(true_site) = expected.get(&place) else {
            tally.disagreements.push(format!("{function} at {place} takes no probe"));
            continue;
        };
        let true_arguments = &true_site.definition.arguments;
        for argument in &found.definition.arguments {
            let (name, given) = (&argument.expression, reading(btf, argument));
            let namesake = true_arguments.iter().find(|other| other.expression == *name);
            match namesake.map(|other| reading(dwarf, other)) {
                Some(true_reading) if true_reading == given => tally.confirmed += 1,
                Some(other) => {
                    tally.disagreements.push(format!("{function}: {name} is {other}, not {given}"))
                }
                None if true_site
                    .omitted
                    .iter()
                    .any(|lost| lost.expression == *name && lost.reason.label() == "optimized-out") =>
                {
                    tally.unconfirmed += 1;
                }
                None if true_arguments.iter().any(|other| reading(dwarf, other) == given) => {
                    tally.renamed.push(format!("{function}: {name}"));
                }
                None => tally.disagreements.push(format!("{function} has no {name}, given as {given}")),
            }
        }
    }
    tally
}

/// Every member of a named struct or union, and every constant, as text.
fn layouts(index: &Index) -> BTreeSet<String> {
    // BTF has one dimension for any array, and an unnamed bitfield can be padding that only one format lists.
    let members = "select printf('%s.%s at %d:%d, %d bytes of %s', parent, name, bit_offset, bit_size, size,
                     iif(type like '%[%', 'an array', type)) from members where parent notnull and name notnull";
    let constants = "select printf('%s = %d', name, value & 0xffffffff) from enumerators";
    let numbers =
        "select printf('%s has %d bytes, signed %d', type, size, signed) from types where kind = 'integer'";
    [members, constants, numbers].iter().flat_map(|query| column::<String>(index, query)).collect()
}

on_debian_x86_kernels!(btf_agrees_with_dwarf, arm64 ARM64);
fn btf_agrees_with_dwarf(kernel: &Kernel) {
    let scratch = Scratch::new();
    let (from_btf, from_dwarf) = (index_running(kernel, &scratch), kernel.open());
    let debug_file = kernel.file(&format!("modules-debug/fs/overlayfs/{MODULE}.ko"));
    scratch.probedex(&["index", &debug_file, "-o", "module.db"]).ok();
    let module = Index::open(scratch.path("module.db")).expect("the index opens");
    let pairs = [
        (Target::new(&from_btf), Target::new(&from_dwarf)),
        (
            Target::module(&from_btf, MODULE),
            Target::new(&module).map(|module| module.with_kernel(&from_dwarf)),
        ),
    ];
    let mut disagreements = Vec::new();
    for (btf, dwarf) in pairs.map(|(btf, dwarf)| (btf.unwrap(), dwarf.unwrap())) {
        let (name, has_btf) = (&btf.object().name, btf.object().has_btf == Some(true));
        assert_eq!(btf.object().build_id, dwarf.object().build_id);
        assert_eq!(
            has_btf,
            name == "vmlinux" || !kernel.file("").contains("bullseye"),
            "5.10 has no BTF for modules"
        );
        for spec in ["* $params", "*%return $retval"].into_iter().filter(|_| has_btf) {
            let Tally { in_dwarf, confirmed, renamed, unconfirmed, disagreements: found } =
                compare_values(&btf, &dwarf, spec);
            println!(
                "{name}, {spec}: {confirmed} of {in_dwarf} agree, {unconfirmed} unconfirmed, renamed: {renamed:?}"
            );
            assert!(confirmed * 100 >= in_dwarf * 85 && renamed.len() <= 10 && unconfirmed * 100 <= in_dwarf);
            disagreements.extend(found);
        }
    }

    let (found, mut expected) = (layouts(&from_btf), layouts(&from_dwarf));
    assert!(
        found.len() * 100 >= expected.len() * 95,
        "BTF has {} of {} members",
        found.len(),
        expected.len()
    );
    expected.extend(layouts(&module));
    disagreements
        .extend(found.difference(&expected).map(|layout| format!("the DWARF does not say {layout}")));
    assert!(disagreements.is_empty(), "{} disagree:\n{}", disagreements.len(), disagreements.join("\n"));

    // This is another boot, so KASLR has moved the kernel and its module.
    let mut lines = Vec::new();
    for (target, count) in [(&[][..], 900), (&["-m", MODULE][..], 150)] {
        let specs = ["-D", "* $params", "-D", "*%return $retval:x64"];
        let all = scratch.probedex(&[&["probe", "-k", "btf.db", NO_LIMIT], target, &specs].concat()).ok();
        lines.extend(sample_lines(&all, kernel.lines_to_offer(count)));
    }
    kernel.assert_takes(&lines, &[kernel.module(MODULE)]);
}
