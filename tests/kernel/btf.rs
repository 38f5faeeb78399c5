//! The index of a running kernel's BTF and kallsyms agrees with that of its DWARF, over every function and type.

use std::collections::{BTreeMap, BTreeSet};

use probedex_query::{Argument, Index, Options, Probe, Request, Site, Spec, Target};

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

fn resolve(target: &Target<'_>, spec: &str) -> Probe {
    let mut options = Options::default();
    (options.max_sites, options.inlines) = (usize::MAX, false);
    Request::new(options).resolve(target, &Spec::parse(spec).expect(spec)).expect(spec)
}

/// A name for the entry of the body of `site` that both indexes share.
fn place(target: &Target<'_>, site: &Site) -> String {
    let entry = site.entry().map_or(site.address(), |entry| entry.address);
    match target.index().image().text_start.filter(|_| target.object().name == "vmlinux") {
        Some(start) => format!("_stext+{}", entry.offset_from(start)),
        None => target.label(entry).expect("the index is whole"),
    }
}

fn reading(target: &Target<'_>, argument: &Argument) -> String {
    let source_type = target.type_name(argument.source_type).expect("the index is whole");
    // BTF has one dimension for any array.
    let source_type = source_type.split('[').next().unwrap_or_default();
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
    /// BTF gives a value of which the DWARF says nothing. GCC gives no DWARF to the code of a function that is
    /// the same as another.
    unconfirmed: usize,
    disagreements: Vec<String>,
}

fn compare_values(btf: &Target<'_>, dwarf: &Target<'_>, spec: &str) -> Tally {
    let (truth, mut tally) = (resolve(dwarf, spec), Tally::default());
    let true_sites: BTreeMap<_, _> =
        truth.sites.iter().map(|probed| (place(dwarf, &probed.site), probed)).collect();
    // Only the code shows that a function never returns, or only jumps to another. A probe there does no harm.
    let needless = truth.skipped.iter().filter(|skipped| !skipped.reason.loses_calls());
    let needless: BTreeSet<String> = needless.map(|skipped| place(dwarf, &skipped.site)).collect();
    let described = true_sites.values().flat_map(|probed| &probed.definition.arguments);
    tally.in_dwarf = described.filter(|argument| argument.source_type.is_some()).count();

    for found in resolve(btf, spec).sites {
        let (function, place) = (found.site.function().unwrap_or_default(), place(btf, &found.site));
        let Some(true_site) = true_sites.get(&place) else {
            if !needless.contains(&place) {
                tally.disagreements.push(format!("{function} at {place} takes no probe"));
            }
            continue;
        };
        let true_arguments = &true_site.definition.arguments;
        let is_undescribed =
            true_site.omitted.iter().any(|lost| ["no-debuginfo", "folded"].contains(&lost.reason.label()))
                || true_arguments.iter().any(|argument| argument.source_type.is_none());
        let is_described_by_twin = true_site.site.function().is_some_and(|other| other != function);
        // In unoptimised code, the DWARF's probe waits until the parameters are in the frame.
        let is_past_prologue =
            true_site.site.entry().is_some_and(|entry| entry.address != true_site.site.address());
        for argument in &found.definition.arguments {
            let (name, given) = (&argument.expression, reading(btf, argument));
            let namesake = true_arguments.iter().find(|other| other.expression == *name);
            match namesake.map(|other| reading(dwarf, other)) {
                None if true_site.omitted.iter().any(|lost| lost.expression == *name) => {
                    tally.unconfirmed += 1
                }
                _ if is_undescribed || is_past_prologue || is_described_by_twin => tally.unconfirmed += 1,
                Some(true_reading) if true_reading == given => tally.confirmed += 1,
                Some(other) => {
                    tally.disagreements.push(format!("{function}: {name} is {other}, not {given}"))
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
    // BTF has one dimension for any array, and may have only 32 bits of a constant.
    let members = "select printf('%s.%s at %d:%d, %d bytes of %s', parent, name, bit_offset, bit_size, size,
                     iif(type like '%[%', 'an array', type)) from members where parent notnull and name notnull";
    let constants = "select printf('%s = %d', name, value & 0xffffffff) from enumerators";
    let numbers = "select printf('%s has %d bytes, signed %d', type, size, signed) from types
                   where kind = 'integer' and id in (select type_id from members)";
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
            assert!(
                confirmed * 100 >= in_dwarf * 85 && renamed.len() <= 10 && unconfirmed * 100 <= in_dwarf * 4
            );
            disagreements.extend(found);
        }
    }

    let (found, mut expected) = (layouts(&from_btf), layouts(&from_dwarf));
    assert!(found.len() > 50_000, "BTF has only {} members and constants", found.len());
    expected.extend(layouts(&module));
    disagreements
        .extend(found.difference(&expected).map(|layout| format!("the DWARF does not say {layout}")));
    assert!(disagreements.is_empty(), "{} disagree:\n{}", disagreements.len(), disagreements.join("\n"));

    let format = |index: &str| {
        scratch.probedex(&["probe", "-k", index, "--format=tracefs", "-D", "vfs_write $params"]).ok()
    };
    assert_eq!(format("btf.db"), format(kernel.index()));

    // This is another boot, so KASLR has moved the kernel and its module.
    let mut lines = Vec::new();
    for (target, count) in [(&[][..], 900), (&["-m", MODULE][..], 150)] {
        let specs = ["-D", "* $params", "-D", "*%return $retval:x64"];
        let all = scratch.probedex(&[&["probe", "-k", "btf.db", NO_LIMIT], target, &specs].concat()).ok();
        lines.extend(sample_lines(&all, kernel.lines_to_offer(count)));
    }
    kernel.assert_takes(&lines, &[kernel.module(MODULE)]);
}
