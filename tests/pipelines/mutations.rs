//! Over 10,000 seeded mutations of binaries, BTF and indexes give no panic, hang or runaway memory.
//!
//! Each test runs itself again under caps, and there puts its cases through the libraries. One case
//! is repeated with `PROBEDEX_CASES=41..42 cargo test --test pipelines TEST`.

use std::ops::Range;
use std::process::Command;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::elf::sections;
use crate::hostile::machine::{FILE_POINTER, INTEGER, put, toy_btf};
use crate::hostile::{Cells, Choices, TOY_KERNEL, Workshop, ask_all, reseal};
use crate::subjects::{build_module, build_program, capped};
use crate::support::{Run, Scratch, repository};

const CASES_VARIABLE: &str = "PROBEDEX_CASES";
/// How many cases share one cap on processor time.
const BATCH: usize = 500;
/// A case asks one question in this many.
const STRIDE: usize = 4;

fn seeded(case: usize, words: usize) -> Vec<u8> {
    (0..words).flat_map(|word| xxh3_64_with_seed(&word.to_le_bytes(), case as u64).to_le_bytes()).collect()
}

/// The cases to run in this process. With none given, it runs all `count` in capped ones.
fn cases(count: usize) -> impl Iterator<Item = usize> {
    let given = std::env::var(CASES_VARIABLE).ok().map(|text| {
        let (first, end) = text.split_once("..").expect("the cases are FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let range = given.unwrap_or_else(|| {
        supervise(count);
        0..0
    });
    range.inspect(|case| println!("\ncase {case}"))
}

fn supervise(count: usize) {
    let test = std::thread::current().name().expect("a test names its thread").to_owned();
    let (mut next, mut findings) = (0, Vec::new());
    while next < count && findings.len() < 40 {
        let mut command: Command =
            capped(&Scratch::new(), "-d 1000000 -t 120", std::env::current_exe().unwrap());
        command.current_dir(repository("")).args(["--exact", &test, "--nocapture"]);
        let run = Run::of(command.env(CASES_VARIABLE, format!("{next}..{}", count.min(next + BATCH))));
        let last =
            run.stdout.lines().rev().find_map(|line| line.strip_prefix("case ")?.parse::<usize>().ok());
        let last = last.unwrap_or_else(|| panic!("no case ran: {run:?}"));
        if run.code != Some(0) {
            findings.push(format!(
                "case {last}: {}",
                run.stderr.trim().lines().take(2).collect::<Vec<_>>().join(" ")
            ));
        }
        next = last + 1;
    }
    assert!(findings.is_empty(), "\n{}", findings.join("\n"));
}

/// The toy kernel, and its sources as a DWARF 4 kernel, an unoptimised program and a module.
fn binaries() -> Vec<Vec<u8>> {
    let scratch = Scratch::new();
    Run::of(scratch.command(repository("fixtures/kernel/build")).args(["old", "-gdwarf-4"])).ok();
    build_program(&scratch, "program", "-O0");
    build_module(&scratch, "module.ko");
    let built = ["old", "program", "module.ko"].map(|name| std::fs::read(scratch.path(name)).unwrap());
    [TOY_KERNEL.to_vec()].into_iter().chain(built).collect()
}

fn indexes(workshop: &Workshop) -> Vec<Cells> {
    binaries().iter().map(|binary| Cells::of(workshop.index(binary).expect("it is sound").path())).collect()
}

#[test]
fn mutated_binaries_are_indexed_or_refused() {
    let (workshop, binaries) = (Workshop::new(), binaries());
    for case in cases(3000) {
        let (mut binary, bytes) = (binaries[case % binaries.len()].clone(), seeded(case, 16));
        // Each section is as likely as the next, whatever its size, and the DIEs more so.
        let mut parts: Vec<Range<usize>> = Vec::from_iter(std::iter::once(0..64));
        for section in sections(&binary) {
            let weight = if section.name.starts_with(".debug") { 4 } else { 1 };
            parts.extend(std::iter::repeat_n(section.contents, weight).chain([section.header]));
        }
        let mut choices = Choices(&bytes);
        for _ in 0..=choices.below(3) {
            let part = parts[choices.below(parts.len())].clone();
            choices.alter(&mut binary[part]);
        }
        if let Some(index) = workshop.index(&binary) {
            ask_all(&index, case / binaries.len(), STRIDE);
        }
    }
}

#[test]
fn mutated_files_of_a_running_kernel_are_indexed_or_refused() {
    let (workshop, btf) = (Workshop::new(), toy_btf());
    let mut module = btf.split();
    module.function(INTEGER, "veth_xmit", &[("file", FILE_POINTER)]);
    let files = ["sys/kernel/btf/vmlinux", "sys/kernel/btf/vmlinux", "sys/kernel/btf/veth", "proc/kallsyms"];
    let (mut tried, mut indexed) = (0, 0);
    for case in cases(1500) {
        let (file, bytes) = (files[case % files.len()], seeded(case, 16));
        let change = |root: &std::path::Path| {
            put(root, "sys/kernel/btf/veth", module.bytes());
            let (mut contents, mut choices) = (std::fs::read(root.join(file)).unwrap(), Choices(&bytes));
            (0..=choices.below(3)).for_each(|_| choices.alter(&mut contents));
            put(root, file, contents);
        };
        tried += 1;
        if let Some(index) = workshop.index_running(&btf.bytes(), change) {
            indexed += 1;
            ask_all(&index, case / files.len(), STRIDE);
        }
    }
    assert!(tried < BATCH || indexed > tried / 4, "only {indexed} of {tried} got past the checks");
}

#[test]
fn forged_values_in_an_index_are_answered_or_refused() {
    let workshop = Workshop::new();
    let indexes = indexes(&workshop);
    for case in cases(4000) {
        let forged = indexes[case % indexes.len()].altered(&workshop, &seeded(case, 1 + case % 3));
        if let Some(index) = workshop.open(&forged) {
            ask_all(&index, case / indexes.len(), STRIDE);
        }
    }
}

/// `original` with a few changes among the bytes that are in use.
fn damage(original: &[u8], used: &[usize], case: usize) -> Vec<u8> {
    let (mut index, bytes) = (original.to_vec(), seeded(case, 16));
    let mut choices = Choices(&bytes);
    for _ in 0..=choices.below(4) {
        let at = used[choices.below(used.len())] / 4 * 4;
        choices.alter(&mut index[at..at + 4]);
    }
    index
}

fn toy_index(workshop: &Workshop) -> (Cells, Vec<usize>) {
    let cells = Cells::of(workshop.index(TOY_KERNEL).unwrap().path());
    let used = (0..cells.original.len()).filter(|&at| cells.original[at] != 0).collect();
    (cells, used)
}

#[test]
fn forged_pages_in_an_index_are_answered_or_refused() {
    let workshop = Workshop::new();
    let (cells, used) = toy_index(&workshop);
    for case in cases(1500) {
        let mut forged = damage(&cells.original, &used, case);
        reseal(&mut forged, cells.page_size);
        if let Some(index) = workshop.open(&forged) {
            ask_all(&index, case, STRIDE);
        }
    }
}

#[test]
fn a_damaged_index_gives_the_true_answer_or_none() {
    let workshop = Workshop::new();
    let (cells, used) = toy_index(&workshop);
    let truths: Vec<_> =
        (0..STRIDE).map(|first| ask_all(&workshop.open(&cells.original).unwrap(), first, STRIDE)).collect();
    for case in cases(1500) {
        let damaged = damage(&cells.original, &used, case);
        let Some(index) = workshop.open(&damaged) else { continue };
        // With a change to SQLite's two counters of writes, the file is one that another client wrote to.
        // Its unused bytes are then free to differ.
        if [24..28, 40..44].into_iter().all(|counter| damaged[counter.clone()] == cells.original[counter]) {
            assert_eq!(index.verify().is_ok(), damaged == cells.original);
        }
        for (answer, truth) in ask_all(&index, case, STRIDE).iter().zip(&truths[case % STRIDE]) {
            assert!(answer.is_none() || answer == truth, "{answer:?} is not {truth:?}");
        }
    }
}

/// Otherwise the forgeries would never get past the checksums, or meet a question.
#[test]
fn the_mutations_start_from_indexes_that_answer() {
    let workshop = Workshop::new();
    for cells in indexes(&workshop) {
        let resealed = cells.altered(&workshop, &[]);
        let answers = ask_all(&workshop.open(&resealed).unwrap(), 0, 1);
        assert!(answers.iter().flatten().count() >= 6, "{answers:#?}");
    }
}
