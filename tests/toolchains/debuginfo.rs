//! Wherever the DWARF is kept, the answers are those that the plain file gave.

use std::net::TcpListener;
use std::process::Stdio;

use crate::expectations::{Background, built};
use crate::support::{Run, Scratch};

/// Functions, inlined copies, location lists, lines, types of another unit, and statics.
const SPECS: &[&str] = &[
    "mix a b",
    "pick $params",
    "bump",
    "scaled $params",
    "total:5 $vars",
    "other g->d g->name:string twin",
    "look m->kind h->secret",
    "peek s->on t->across",
    "statics calls grid[1][2] never_declared",
    "walk%return $retval->colour",
];
const LAYOUT: &str =
    "select name, type, offset, size from members where parent like '%config' order by position";
const SEPARATE: &str = "objcopy --only-keep-debug app app.debug; strip app";
const BY_BUILD_ID: &str = r#"id=$(readelf -n app | sed -n 's/.*Build ID: //p'); rest=${id#??}
    mkdir -p root/usr/lib/debug/.build-id/${id%$rest}
    mv app.debug root/usr/lib/debug/.build-id/${id%$rest}/$rest.debug"#;

fn program(command: &str) -> Scratch {
    built(&format!("{command} -c values.c other.c; {command} values.o other.o -o app"))
}

fn ask(scratch: &Scratch, flags: &[&str]) -> std::process::Command {
    let mut command = scratch.probedex_command();
    command.arg("probe").args(flags).args(["-x", "app"]).args(SPECS.iter().flat_map(|spec| ["-D", spec]));
    command
}

fn answers(scratch: &Scratch, flags: &[&str]) -> Run {
    Run::of(&mut ask(scratch, flags))
}

fn build_id(scratch: &Scratch, file: &str) -> String {
    scratch.shell(&format!("readelf -n {file} | sed -n 's/.*Build ID: //p'")).trim().into()
}

fn survives(command: &str, change: &str, flags: &[&str]) {
    let scratch = program(command);
    let before = answers(&scratch, &[]).ok();
    scratch.shell(change);
    assert_eq!(answers(&scratch, flags).ok(), before);
}

fn moved(change: &str, flags: &[&str]) {
    survives("gcc -g -O2", &format!("{SEPARATE}; {change}"), flags);
}

/// `flag` changes how the DWARF is written and leaves the code as it was.
fn same_with(command: &str, flag: &str, then: &str) {
    survives(
        command,
        &format!("{command} {flag} -c values.c other.c; {command} {flag} values.o other.o -o app; {then}"),
        &[],
    );
}

/// Not for GCC 12's DWARF 5, on which llvm-dwp 19 never ends.
const LLVM_PACKAGE: &str = "llvm-dwp-19 -e app -o app.dwp; rm *.dwo";
const TWO_PROGRAMS: &str = "gcc -g -O1 values.c other.c -o twin";

cases! {
    debuglink: moved("mv app.debug named; objcopy --add-gnu-debuglink=named app", &[]);
    debuglink_in_dot_debug: moved("objcopy --add-gnu-debuglink=app.debug app; mkdir .debug; mv app.debug .debug", &[]);
    debuglink_by_checksum: survives(
        "gcc -g -O2 -Wl,--build-id=none",
        &format!("{SEPARATE}; objcopy --add-gnu-debuglink=app.debug app"),
        &[]
    );
    build_id_under_symfs: moved(BY_BUILD_ID, &["--symfs", "root"]);
    mirrored_path_under_symfs: moved(
        "d=root/usr/lib/debug$(pwd -P); mkdir -p $d; mv app.debug $d",
        &["--symfs", "root"]
    );
    zlib_sections: survives("gcc -g -O2", "objcopy --compress-debug-sections=zlib app", &[]);
    zdebug_sections: survives("gcc -g -O2", "objcopy --compress-debug-sections=zlib-gnu app", &[]);
    zstd_sections: moved("objcopy --compress-debug-sections=zstd app.debug", &[]);
    dwz_partial_units: survives("gcc -g -O2", "dwz app", &[]);
    dwz_alternate_file: survives("gcc -g -O2", &format!("{TWO_PROGRAMS}; dwz -m common.dwz app twin"), &[]);
    dwz_alternate_file_of_dwarf4: survives(
        "gcc -gdwarf-4 -O2",
        "cp app twin; dwz -m common.dwz app twin",
        &[]
    );
    dwz_supplementary_file: survives("gcc -g -O2", &format!("{TWO_PROGRAMS}; dwz -5 -m common.dwz app twin"), &[]);
    dwz_alternate_file_under_symfs: moved(
        &format!(
            "{TWO_PROGRAMS}; mkdir -p root/shared; dwz -m root/shared/common -M /shared/common app.debug twin
             {BY_BUILD_ID}"
        ),
        &["--symfs", "root"]
    );
    gcc_dwo_4: same_with("gcc -gdwarf-4 -O2", "-gsplit-dwarf", "");
    gcc_dwo_5: same_with("gcc -gdwarf-5 -O2", "-gsplit-dwarf", "");
    gcc_dwp_4: same_with("gcc -gdwarf-4 -O2", "-gsplit-dwarf", "dwp -e app; rm *.dwo");
    clang_dwo_4: same_with("clang-19 -gdwarf-4 -O2", "-gsplit-dwarf", "");
    clang_dwo_5: same_with("clang-19 -gdwarf-5 -O2", "-gsplit-dwarf -fsplit-dwarf-inlining", "");
    clang_dwp_4: same_with("clang-19 -gdwarf-4 -O2", "-gsplit-dwarf", LLVM_PACKAGE);
    clang_dwp_5: same_with("clang-19 -gdwarf-5 -O2", "-gsplit-dwarf", LLVM_PACKAGE);
    clang_dwo_inside_objects: same_with("clang-19 -gdwarf-5 -O2", "-gsplit-dwarf=single", "");
    type_units_4: same_with("gcc -gdwarf-4 -O2", "-fdebug-types-section", "");
    type_units_5: same_with("gcc -gdwarf-5 -O2", "-fdebug-types-section", "");
    type_units_in_dwo_4: same_with("gcc -gdwarf-4 -O2", "-fdebug-types-section -gsplit-dwarf", "");
    type_units_in_dwo_5: same_with("gcc -gdwarf-5 -O2", "-fdebug-types-section -gsplit-dwarf", "");
    type_units_in_dwp: same_with("gcc -gdwarf-4 -O2", "-fdebug-types-section -gsplit-dwarf", "dwp -e app; rm *.dwo");
}

#[test]
fn a_named_debug_file_is_used() {
    let scratch = program("gcc -g -O2");
    let before = scratch.probedex(&["probe", "-x", "app", "-D", "mix a b"]).ok();
    scratch.shell(&format!("{SEPARATE}; mv app.debug elsewhere"));
    scratch.probedex(&["index", "app", "--debug-file", "elsewhere", "-o", "app.db"]).ok();
    scratch.shell("rm app elsewhere");
    assert_eq!(scratch.probedex(&["probe", "-x", "app.db", "-D", "mix a b"]).ok(), before);
}

#[test]
fn dwz_changes_no_layout_and_its_missing_file_is_named() {
    let scratch = program("gcc -g -O2");
    let layout = || {
        scratch.probedex(&["index", "app", "-o", "app.db"]).ok();
        scratch.probedex(&["sql", "app.db", LAYOUT]).ok()
    };
    let before = layout();
    assert!(before.contains("const char *"), "{before}");
    scratch.shell(&format!("{TWO_PROGRAMS}; dwz -m common.dwz app twin"));
    assert_eq!(layout(), before);
    answers(&scratch, &[]).ok();
    scratch.shell("rm common.dwz");
    answers(&scratch, &[]).fails(1, &["common.dwz"]);
}

#[test]
fn a_missing_or_stale_dwo_is_named() {
    let scratch = program("gcc -g -O2 -gsplit-dwarf");
    scratch.shell("sed -i 's/pad, secret/secret, pad/' other.c; gcc -g -O2 -gsplit-dwarf -c other.c");
    answers(&scratch, &[]).fails(1, &["other.dwo"]);
    scratch.shell("rm other.dwo");
    answers(&scratch, &[]).fails(1, &["other.dwo"]);
}

#[test]
fn a_package_that_lacks_a_unit_is_named() {
    let scratch = program("gcc -gdwarf-4 -O2 -gsplit-dwarf");
    scratch.shell("dwp other.dwo -o app.dwp");
    answers(&scratch, &[]).fails(1, &["app.dwp", "values.dwo"]);
}

/// binutils 2.40 drops most of such a unit, and reports nothing.
#[test]
fn a_package_that_dwp_made_of_dwarf_5_is_refused() {
    let scratch = program("gcc -gdwarf-5 -O2 -gsplit-dwarf");
    scratch.shell("dwp values.dwo other.dwo -o app.dwp");
    answers(&scratch, &[]).fails(1, &["app.dwp"]);
}

#[test]
fn a_debug_file_of_another_build_is_refused_with_both_build_ids() {
    let scratch = program("gcc -g -O0");
    scratch.shell(&format!("{SEPARATE}; objcopy --add-gnu-debuglink=app.debug app"));
    answers(&scratch, &[]).ok();
    scratch.shell("sed -i s/600/601/ values.c; gcc -g values.c other.c -o twin; objcopy --only-keep-debug twin app.debug");
    let ids = [build_id(&scratch, "app"), build_id(&scratch, "twin")];
    answers(&scratch, &[]).fails(1, &["app.debug", &ids[0], &ids[1]]);
    scratch.probedex(&["index", "app", "--debug-file", "twin", "-o", "app.db"]).fails(1, &[&ids[0], &ids[1]]);
}

#[test]
fn a_damaged_debug_file_does_not_hide_a_good_one() {
    moved("mkdir .debug; mv app.debug .debug; echo junk > app.debug", &[]);
}

#[test]
fn a_debug_file_alone_gives_no_offsets() {
    let scratch = program("gcc -g -O2");
    scratch.shell(SEPARATE);
    scratch.probedex(&["probe", "-x", "app.debug", "-D", "mix a"]).fails(1, &["debuginfo only"]);
}

#[test]
fn a_debug_file_that_arrives_later_is_noticed() {
    let scratch = program("gcc -g -O2");
    let before = answers(&scratch, &[]).ok();
    scratch.shell(&format!("{SEPARATE}; mv app.debug later"));
    answers(&scratch, &[]).fails(1, &[]);
    scratch.shell("mv later app.debug");
    assert_eq!(answers(&scratch, &[]).ok(), before);
}

fn has_entries_and_returns_after(change: &str) {
    let scratch = program("gcc -g -O2");
    let ask = || {
        scratch
            .probedex(&["probe", "-x", "app", "--uretprobe", "-D", "mix %di", "-D", "mix%return $retval:s64"])
            .ok()
    };
    let before = ask();
    scratch.shell(change);
    assert_eq!(ask(), before);
    scratch.probedex(&["probe", "-x", "app", "-D", "mix a"]).fails(1, &["DWARF"]);
}

cases! {
    symbols_only: has_entries_and_returns_after("strip -g app");
    mini_debuginfo: has_entries_and_returns_after(
        "objcopy --only-keep-debug app mini; strip -g mini; xz mini; strip app
         objcopy --add-section .gnu_debugdata=mini.xz app"
    );
}

#[test]
fn debuginfod_is_asked_only_when_it_is_named() {
    let scratch = program("gcc -g -O2");
    let before = answers(&scratch, &[]).ok();
    scratch.shell(&format!(
        "{SEPARATE}; {TWO_PROGRAMS}; mkdir served; dwz -m served/common -M /absent/common app.debug twin
         mv app.debug served"
    ));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = scratch.command("debuginfod");
    server.args(["-d", ":memory:", "-c1", "-F", "served", "-p", &address.port().to_string()]);
    let mut server = Background(server.stderr(Stdio::null()).spawn().expect("debuginfod is installed"));
    let with_server = || {
        Run::of(ask(&scratch, &[]).env("DEBUGINFOD_URLS", format!("http://{address}/")).env("NO_PROXY", "*"))
    };
    server.wait_until(|| with_server().code == Some(0));
    scratch.shell("rm -r cache");

    answers(&scratch, &[]).fails(1, &[]);
    assert_eq!(with_server().ok(), before);
    drop(server);
    assert_eq!(with_server().ok(), before);
}
