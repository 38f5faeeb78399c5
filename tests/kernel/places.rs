//! Places and variables of a distribution's kernel that tracing tools get wrong.

use std::collections::{HashMap, HashSet};

use probedex_schema::{Address, AddressRange, Feature, Refusal, SymbolKind, Uniqueness};

use crate::corpus::{
    Kernel, NEWEST, V6_12, column, on_all_kernels, on_debian_x86_kernels, on_kernels, on_x86_kernels,
};
use crate::support::{Run, Scratch, binary};

/// The addresses of the code symbols called `name`, by `nm`.
fn addresses(symbols: &str, name: &str) -> Vec<u64> {
    let address =
        |line: &str| u64::from_str_radix(&line.strip_suffix(name)?.strip_suffix(' ')?[..16], 16).ok();
    symbols.lines().filter_map(address).collect()
}

fn places(definitions: Run) -> Vec<String> {
    definitions.ok().lines().map(|line| line.split(' ').nth(1).expect(line).into()).collect()
}

on_all_kernels!(a_function_is_one_site_at_its_symbol);
fn a_function_is_one_site_at_its_symbol(kernel: &Kernel) {
    for spec in ["vfs_write $params", "vfs_write%return", "vfs_writ[e]"] {
        assert_eq!(places(kernel.probe(&["-D", spec])), ["vfs_write+0"]);
    }
    let symbols = Scratch::new().shell(&format!("nm '{}'", kernel.file("vmlinux")));
    let starts: HashSet<&str> = symbols.lines().filter_map(|line| line.get(..16)).collect();
    let entries = column::<String>(&kernel.open(), "select address_hex from functions where refusal isnull");
    assert!(entries.len() > kernel.fewest_functions());
    assert_eq!(entries.iter().find(|entry| !starts.contains(&entry[2..])), None);
}

on_all_kernels!(the_kernel_knows_every_name_that_can_be_an_anchor);
fn the_kernel_knows_every_name_that_can_be_an_anchor(kernel: &Kernel) {
    let scratch = Scratch::new();
    let listing = Run::of(&mut kernel.guest(&scratch.write("script", "cat /proc/kallsyms\n"), &[])).ok();
    let mut known = HashMap::<&str, Vec<Address>>::new();
    for line in listing.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        known.entry(words[2]).or_default().push(Address(u64::from_str_radix(words[0], 16).expect(line)));
    }
    let index = kernel.open();
    let (image, object) = (index.image(), index.object(Default::default()).unwrap());
    let slide = known["_stext"][0].offset_from(image.text_start.unwrap()) as u64;
    let (mut checked, mut wrong) = (0, Vec::new());
    let check = |symbol: probedex_schema::Symbol| {
        let address = symbol.address.unwrap();
        let is_in_text = symbol.kind != SymbolKind::Data
            && index.code_at(address).unwrap().is_some_and(|code| code.refusal != Some(Refusal::OutsideText));
        if symbol.uniqueness == Uniqueness::InIndex
            && (is_in_text || image.features.has(Feature::DataSymbols))
        {
            checked += 1;
            wrong.extend(
                (known.get(&*symbol.name) != Some(&vec![address.plus(slide)])).then_some(symbol.name),
            );
        }
        true
    };
    index.symbols_downward(AddressRange { start: object.start, end: object.end }, check).unwrap();
    assert!(checked > kernel.fewest_functions() && wrong.is_empty(), "of {checked}: {wrong:?}");
}

on_kernels!(a_clone_is_found_by_its_source_name: v6_1 V6_1, v6_12 V6_12, newest NEWEST);
fn a_clone_is_found_by_its_source_name(kernel: &Kernel) {
    assert_eq!(places(kernel.probe(&["-D", "finish_task_switch"])), ["finish_task_switch.isra.0+0"]);
}

on_debian_x86_kernels!(a_repeated_name_is_spelled_from_the_start_of_text);
fn a_repeated_name_is_spelled_from_the_start_of_text(kernel: &Kernel) {
    let symbols = Scratch::new().shell(&format!("nm -n '{}'", kernel.file("vmlinux")));
    let text = addresses(&symbols, "_stext")[0];
    let bodies = addresses(&symbols, "s_next");
    let expected: Vec<String> = bodies.iter().map(|address| format!("_stext+{}", address - text)).collect();
    let answer = kernel.probe(&["--json", "--no-inlines", "-D", "s_next"]).json();
    let [sites, skipped] = ["sites", "skipped"].map(|list| answer["probes"][0][list].as_array().expect(list));
    // Those of the tracing code itself are notrace.
    assert!(sites.len() > 1 && skipped.iter().all(|site| site["reason"] == "notrace"), "{answer}");
    assert_eq!(sites.len() + skipped.len(), bodies.len());
    assert!(sites.iter().all(|site| expected.iter().any(|place| site["place"] == **place)), "{answer}");
    let narrowed = places(kernel.probe(&["-D", "s_next@kernel/kallsyms.c"]));
    assert!(narrowed.len() == 1 && expected.contains(&narrowed[0]), "{narrowed:?}");
    assert_eq!(places(kernel.probe(&["-D", "vfs_read"])), ["vfs_read+0"]);
}

on_x86_kernels!(a_per_cpu_variable_is_not_taken_for_a_global);
fn a_per_cpu_variable_is_not_taken_for_a_global(kernel: &Kernel) {
    let run = kernel.probe(&["-D", "vfs_read process_counts"]);
    // Only the newest kernel has a fetch for this CPU's copy.
    if std::ptr::eq(kernel, &NEWEST) {
        assert!(run.ok().ends_with(" process_counts=+0(this_cpu_ptr(@process_counts+0)):x64\n"));
    } else {
        run.fails(1, &["per-CPU"]);
    }
}

on_debian_x86_kernels!(a_pointer_that_is_a_sum_is_not_read_as_memory);
fn a_pointer_that_is_a_sum_is_not_read_as_memory(kernel: &Kernel) {
    kernel
        .probe(&["--in", "release_sock", "-D", "spin_lock_bh lock"])
        .fails(1, &["register plus a constant"]);
}

on_x86_kernels!(each_refused_function_has_its_own_reason);
fn each_refused_function_has_its_own_reason(kernel: &Kernel) {
    for (function, reason) in
        [("do_trap", "blacklist"), ("trace_clock_local", "notrace"), ("exc_page_fault", "noinstr")]
    {
        kernel.probe(&["--no-inlines", "-D", function]).fails(1, &[reason]);
        let together = kernel.probe(&["--no-inlines", "-D", function, "-D", "vfs_read"]);
        assert!(together.stderr.contains(reason), "{}", together.stderr);
        assert_eq!(places(together), ["vfs_read+0"]);
    }
}

#[test]
fn indexing_on_many_threads_fits_a_small_machine() {
    let scratch = Scratch::new();
    let index = ["index", &V6_12.file("vmlinux"), "-j", "64", "-o", "index"];
    Run::of(scratch.command("time").args(["-f", "%M", "-o", "peak"]).arg(binary()).args(index)).ok();
    let kilobytes: u64 = scratch.shell("cat peak").trim().parse().expect("time prints a number");
    println!("peak memory: {} MB", kilobytes >> 10);
    assert!(kilobytes < 1_500_000, "{kilobytes} kB");
    assert_eq!(places(scratch.probedex(&["probe", "-k", "index", "-D", "vfs_read"])), ["vfs_read+0"]);
}
