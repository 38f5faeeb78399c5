//! Input past a limit, or with a cycle in it, ends quickly and in little memory.

use crate::elf::section;
use crate::subjects::{capped, indexed, read, script};
use crate::support::{Run, Scratch, binary};

/// Runs with 10 seconds of processor time and 600 MB.
fn confined(scratch: &Scratch, args: &[&str]) -> Run {
    Run::of(capped(scratch, "-t 10 -d 600000", binary()).args(args))
}

fn index(scratch: &Scratch, file: &str) -> Run {
    confined(scratch, &["index", file, "-j1", "-o", "out.db"])
}

/// A library with one function, `f`, and the DIEs that `dies` writes with the macros of `dwarf.s`.
fn with_dies(dies: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("a.s", format!("{}\nunit\n{dies}\nend_unit\n", include_str!("dwarf.s")));
    scratch.shell("cc -shared -nostdlib a.s -o a.so");
    scratch
}

/// `f(t0 p)`, where `step` defines `t{this}` by `t{next}`, and the last of them is a `long`.
fn with_types(count: usize, step: &str) -> Scratch {
    let define = |n: usize| format!("t{n}: {}\n", step.replace("NEXT", &format!("t{}", n + 1)));
    with_dies(&format!(
        "function; parameter t0; end\n{}t{count}: long",
        (0..count).map(define).collect::<String>()
    ))
}

/// Whether indexing or the query refuses it or not, both end by themselves.
#[track_caller]
fn check_ends(scratch: &Scratch) {
    let run = index(scratch, "a.so");
    if run.code != Some(0) {
        return run.fails(1, &["limit"]);
    }
    for question in ["-Df $params", "-Df p->x", "-Df p.x", "-Df p[1]", "-Vf"] {
        let run = confined(scratch, &["probe", "-x", "out.db", question]);
        assert!(matches!(run.code, Some(0 | 1)), "{run:?}");
    }
}

#[test]
fn deep_nesting_is_read_up_to_the_limit_and_refused_past_it() {
    let nested = |depth| {
        with_dies(&format!(
            "t: long\nfunction; parameter t\n.rept {depth}\nblock\n.endr\n.rept {depth}\nend\n.endr\nend"
        ))
    };
    let scratch = nested(4000);
    index(&scratch, "a.so").ok();
    assert!(confined(&scratch, &["probe", "-x", "out.db", "-D", "f p"]).ok().ends_with(" p=%di:s64\n"));
    index(&nested(200_000), "a.so").fails(1, &["nest deeper than the limit of 4096"]);
}

#[test]
fn a_function_that_is_its_own_origin_is_refused() {
    index(&with_dies("a: copy_of b\nb: copy_of a"), "a.so").fails(1, &["cycle"]);
}

#[test]
fn types_that_contain_themselves_end() {
    for types in [
        "t: typedef t",
        "t: pointer t",
        "t: array t",
        "t: typedef u\nu: pointer t",
        "t: structure; member t; member t; end",
        "t: named_structure; member t; named_member t; named_member t; end",
        "t: named_structure\n.rept 20000\nnamed_member t\n.endr\nend",
        "t: signature; takes t; takes t; end",
    ] {
        check_ends(&with_dies(&format!("function; parameter t; end\n{types}")));
    }
}

#[test]
fn long_chains_of_types_end() {
    for step in ["typedef NEXT", "pointer NEXT", "structure; member NEXT; end"] {
        check_ends(&with_types(20_000, step));
    }
}

#[test]
fn types_that_double_at_every_step_end() {
    for step in ["signature; takes NEXT; takes NEXT; end", "structure; member NEXT; member NEXT; end"] {
        check_ends(&with_types(60, step));
    }
}

/// A zstd frame of `start` and then 64 GiB of zeros, in 2 MiB.
fn bomb(start: &[u8]) -> Vec<u8> {
    let block = |size: usize, kind: u32| ((size as u32) << 3 | kind).to_le_bytes()[..3].to_vec();
    let (raw, run, last) = (0, 2, 1);
    let zeros = [block(128 << 10, run), vec![0]].concat().repeat(1 << 19);
    [b"\x28\xb5\x2f\xfd\x00\x38", &block(start.len(), raw)[..], start, &zeros, &block(0, last)].concat()
}

#[test]
fn a_file_that_expands_past_the_limit_is_refused() {
    let scratch = Scratch::new();
    scratch.write("bomb.zst", &bomb(b"\x7fELF")[..100_000]);
    index(&scratch, "bomb.zst").fails(1, &["expands past the limit"]);
    scratch.write("bomb.zst", bomb(b"\x7fELF"));
    index(&scratch, "bomb.zst").fails(1, &["bomb.zst"]);
}

#[test]
fn a_section_that_claims_to_expand_past_the_limit_is_refused() {
    let scratch = indexed();
    scratch.shell("objcopy --compress-debug-sections=zlib vmlinux packed");
    let mut binary = read(&scratch, "packed");
    let size = section(&binary, ".debug_info").contents.start + 8;
    binary[size..size + 8].copy_from_slice(&(1u64 << 40).to_le_bytes());
    scratch.write("packed", binary);
    index(&scratch, "packed").fails(1, &[".debug_info expands past the limit"]);
}

#[test]
fn huge_specs_and_filters_are_refused() {
    let scratch = indexed();
    for (flag, text, code, words) in [
        ("-D", "a".repeat(20_000), 2, "at most 16384 bytes"),
        ("-D", format!("vfs_read{}", " count".repeat(129)), 2, "at most 128 arguments"),
        ("-D", format!("vfs_read {}%di{}", "+0(".repeat(3000), ")".repeat(3000)), 2, "expected"),
        ("-D", format!("vfs_read file->f_list.next{}", "->next".repeat(2000)), 1, "Failed to find"),
        ("-D", "<".repeat(16_000), 1, "no function"),
        ("-D", "*a".repeat(8000), 1, "no function"),
        ("-F", "(".repeat(100_000), 2, "64 levels"),
        ("-F", "!".repeat(100_000), 2, "64 levels"),
    ] {
        confined(&scratch, &["probe", "-k", "k.db", flag, &text]).fails(code, &[words]);
    }
}

#[test]
fn endless_input_is_refused() {
    let scratch = indexed();
    for command in ["probe -k k.db --specs -", "sql k.db"] {
        script(&scratch, &format!("ulimit -t 10 -d 600000; probedex {command} < <(yes f)"))
            .fails(1, &["limit"]);
    }
    script(&scratch, "ulimit -t 20 -d 600000; probedex probe -k k.db --specs <(yes f | head -n 4000000)")
        .fails(1, &["limit"]);
}
