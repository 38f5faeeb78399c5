//! A kernel that has no DWARF is indexed from its BTF and kallsyms. These tests read a made-up one through
//! `--symfs`, so none depends on this machine's kernel.

use crate::hostile::machine::kind::{ARRAY, PTR, STRUCT, TYPEDEF};
use crate::hostile::machine::{Btf, FILE_POINTER, INTEGER, toy_btf, write_machine};
use crate::support::{Run, Scratch, toy_kernel};

const BTF: &str = "root/sys/kernel/btf/vmlinux";
const PACKAGE: &str = "install linux-image-6.12.0-1-amd64-dbg, or name a debuginfod server";

fn machine() -> Scratch {
    let (scratch, btf) = (Scratch::new(), toy_btf());
    write_machine(&scratch.path("root"), 0x20_0000);
    let mut module = btf.split();
    module.function(INTEGER, "veth_xmit", &[("length", INTEGER), ("file", FILE_POINTER)]);
    scratch.write(BTF, btf.bytes());
    scratch.write("root/sys/kernel/btf/veth", module.bytes());
    scratch
}

fn probe(scratch: &Scratch, args: &[&str]) -> Run {
    scratch.probedex(&[&["probe", "--symfs", "root"], args].concat())
}

fn save(scratch: &Scratch) -> Run {
    scratch.probedex(&["index", "--running", "--symfs", "root", "-o", "k.db"])
}

/// The arguments of the only definition of `spec`.
#[track_caller]
fn fetches(scratch: &Scratch, spec: &str) -> String {
    probe(scratch, &["-D", spec]).ok().trim().splitn(3, ' ').nth(2).unwrap_or_default().into()
}

#[test]
fn the_first_command_works_and_says_what_it_uses() {
    let scratch = machine();
    let run = probe(&scratch, &["-D", "vfs_write count file->f_inode->i_ino"]);
    assert!(run.stderr.lines().count() == 1 && run.stderr.contains("BTF and kallsyms"), "{}", run.stderr);
    assert_eq!(run.ok(), "p:probe/vfs_write vfs_write+0 count=%si:x64 i_ino=+8(+16(%di)):x64\n");
    assert_eq!(
        fetches(&scratch, "vfs_write file->f_inode->dirty file->f_inode->counts[2] @jiffies"),
        "dirty=+16(+16(%di)):b3@2/64 counts=+36(+16(%di)):s32 @jiffies"
    );
    assert_eq!(fetches(&scratch, "vfs_write%return $retval"), "arg1=$retval:s32");
    assert_eq!(probe(&scratch, &["-F", "vfs_* | *traced"]).ok(), "vfs_read\nvfs_write\n");
    assert!(probe(&scratch, &["-V", "vfs_write"]).ok().contains("const int *\thits"));
    assert_eq!(
        probe(&scratch, &["-m", "veth", "-D", "veth_xmit length file->f_mode @veth_count"]).ok(),
        "p:probe/veth_xmit veth:veth_xmit+0 length=%di:s32 f_mode=+0(%si):s32 @veth_count\n"
    );
}

#[test]
fn parameters_are_where_the_abi_puts_them() {
    let cases = [
        (
            "by_value id.value pair.low pair.high large.last after",
            "value=%di:s32 low=%si:x64 high=%dx:x64 last=+24(%sp):x64 after=%cx:s32",
            "value=%x0:s32 low=%x1:x64 high=%x2:x64 last=+16(%x3):x64 after=%x4:s32",
        ),
        ("returns_large first", "first=%si:s32", "first=%x0:s32"),
        (
            "many pair.high f g h",
            "high=+16(%sp):x64 f=%r9:x64 g=+24(%sp):x64 h=+32(%sp):x64",
            "high=%x6:x64 f=%x7:x64 g=+0(%sp):x64 h=+8(%sp):x64",
        ),
        ("takes_wide $params", "before=%di:s32", "before=%x0:s32"),
        ("vfs_read $params", "file=%di:x64", "file=%x0:x64"),
    ];
    let (x86, arm64) = (machine(), machine());
    arm64.shell(
        "sed -i 's/\\(.*\\) T entry_SYSCALL_64/\\1 T cpu_switch_to\\n\\1 t ret_to_user/' root/proc/kallsyms",
    );
    for (spec, on_x86, on_arm64) in cases {
        assert_eq!([fetches(&x86, spec), fetches(&arm64, spec)], [on_x86, on_arm64]);
    }
}

#[test]
fn what_needs_dwarf_says_so_and_names_the_package() {
    let scratch = machine();
    let places = [
        "vfs_write:3",
        "vfs_write:*",
        "file.c:20",
        "vfs_write+5",
        "vfs_write@file.c",
        "kmalloc",
        "vfs_write%call",
    ];
    let values =
        ["vfs_write local", "takes_wide after", "cloned value", "show value", "cloned%return $retval"];
    for spec in places.iter().chain(&values) {
        probe(&scratch, &["-D", spec]).fails(1, &["DWARF", PACKAGE]);
    }
    probe(&scratch, &["-L", "vfs_write"]).fails(1, &["need DWARF", PACKAGE]);
    probe(&scratch, &["-V", "cloned"]).fails(1, &["need DWARF", PACKAGE]);
    probe(&scratch, &["-D", "vfs_write cont"]).fails(1, &["did you mean count?"]);
    probe(&scratch, &["-D", "vfs_read%return $retval"]).fails(1, &["returns void"]);
    probe(&scratch, &["-D", "vfs_write hits[0]"]).fails(1, &["per-CPU"]);
    probe(&scratch, &["-m", "tun", "-D", "tun_get_user"]).fails(1, &["loaded"]);
}

#[test]
fn the_kernels_own_lists_refuse_places() {
    let scratch = machine();
    probe(&scratch, &["-D", "untraced"]).fails(1, &["[notrace]"]);
    probe(&scratch, &["-D", "banned"]).fails(1, &["[blacklist]"]);
    probe(&scratch, &["-D", "vfs_write file->f_mode:char"]).fails(1, &["lacks :char"]);
    assert_eq!(probe(&scratch, &["-D", "show"]).ok(), "p:probe/show _stext+1792\np:probe/show _stext+2560\n");
    scratch.shell("rm -r root/sys/kernel/debug");
    probe(&scratch, &["-D", "banned"]).fails(1, &["[blacklist]"]);
    scratch.shell("sed -i '/ [dD] /d' root/proc/kallsyms");
    assert!(save(&scratch).stderr.contains("mount -t debugfs"));
}

#[test]
fn clang_may_have_changed_a_static_function() {
    let scratch = machine();
    assert_eq!(fetches(&scratch, "helper value"), "value=%di:s32");
    scratch.shell("sed -i 's/gcc-12/clang version 19/' root/proc/version");
    probe(&scratch, &["-D", "helper value"]).fails(1, &["no prototype"]);
    assert_eq!(fetches(&scratch, "vfs_write count"), "count=%si:x64");
}

#[test]
fn kallsyms_alone_gives_entries_returns_and_raw_fetches() {
    let scratch = machine();
    probe(&scratch, &["-D", "vfs_write count"]).ok();
    scratch.shell("rm -r root/sys/kernel/btf");
    assert_eq!(fetches(&scratch, "vfs_write n=%si:u64"), "n=%si:u64");
    assert_eq!(fetches(&scratch, "vfs_write%return $retval"), "arg1=$retval:x64");
    probe(&scratch, &["-D", "vfs_write count"]).fails(1, &["no BTF", PACKAGE]);
    probe(&scratch, &["-D", "cloned%return $retval"]).fails(1, &["no BTF"]);
}

#[test]
fn a_vmlinux_is_used_only_if_it_has_dwarf() {
    let scratch = machine();
    scratch.shell(&format!("cp {} root/vmlinux", toy_kernel()));
    assert_eq!(fetches(&scratch, "vfs_write count"), "count=%dx:x64");
    for flag in ["--strip-debug", "--strip-all"] {
        scratch.shell(&format!("strip {flag} root/vmlinux"));
        assert_eq!(fetches(&scratch, "vfs_write count"), "count=%si:x64");
    }
}

#[test]
fn the_cached_index_lasts_through_a_reboot_and_follows_the_modules() {
    let scratch = machine();
    let cached = || {
        probe(&scratch, &["-D", "vfs_write"]).ok();
        scratch.shell("stat -c '%n %i' cache/probedex/*.db")
    };
    let saved = || {
        save(&scratch).ok();
        std::fs::read(scratch.path("k.db")).unwrap()
    };
    let (first, bytes) = (cached(), saved());
    write_machine(&scratch.path("root"), 0x1c0_0000);
    assert_eq!(cached(), first);
    assert!(saved() == bytes, "the index depends on where KASLR put the kernel");

    let in_module = || probe(&scratch, &["-m", "veth", "-D", "veth_xmit"]);
    scratch.shell("mv root/proc/modules modules");
    in_module().fails(1, &["no module called veth"]);
    scratch.shell("mv modules root/proc/modules");
    in_module().ok();
    let before = cached();
    scratch.shell("install -D root/sys/kernel/notes root/sys/module/veth/notes/.note.gnu.build-id");
    let after = cached();
    assert!(
        after.lines().count() == 1 && after.split(' ').next() != before.split(' ').next(),
        "{before}{after}"
    );
}

#[test]
fn a_saved_index_answers_elsewhere_and_in_sql() {
    let scratch = machine();
    save(&scratch).ok();
    scratch.shell("rm -r root");
    let sql = |query: &str| {
        scratch.probedex(&["sql", "k.db", query]).ok().lines().skip(1).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        sql("select name, build_id, has_dwarf, has_btf from modules"),
        "vmlinux,abababab,0,1 veth,,0,1"
    );
    assert_eq!(sql("select return_type, module from functions where name = 'veth_xmit'"), "int,veth");
    assert_eq!(
        sql("select offset, type from members where parent = 'inode' and name = 'counts'"),
        "28,int[4]"
    );
    assert_eq!(sql("select size from types where name = 'inode'"), "48");
    assert_eq!(sql("select value from enumerators where name = 'DIRTY'"), "7");
    scratch.probedex(&["probe", "-k", "k.db", "-D", "vfs_write:2"]).fails(1, &[PACKAGE]);
    scratch.probedex(&["index", "--running", "k.db", "-o", "other.db"]).fails(2, &["--running"]);
}

#[test]
fn with_and_check_answer_from_btf() {
    let scratch = machine();
    assert_eq!(
        probe(&scratch, &["--with", "struct file *", "-D", "* $it->f_mode"]).ok(),
        "p:probe/vfs_read vfs_read+0 f_mode=+0(%di):s32\np:probe/vfs_write vfs_write+0 f_mode=+0(%di):s32\n"
    );
    probe(&scratch, &["-F", "--inlined"]).fails(1, &["need DWARF", PACKAGE]);
    assert_eq!(fetches(&scratch, "vfs_write ((struct inode *)count)->i_ino"), "i_ino=+8(%si):x64");

    save(&scratch).ok();
    let passed = scratch.probedex(&["check", "vfs_write file->f_inode->i_ino", "k.db"]);
    assert!(passed.stderr.contains("inlined are not checked") && passed.stderr.contains(PACKAGE));
    passed.ok();
    let failed = scratch.probedex(&["check", "kmalloc", "k.db"]);
    assert!(failed.code == Some(1) && failed.stdout.contains("or exists only inlined"), "{failed:?}");
}

#[test]
fn a_script_is_judged_by_what_the_running_kernel_shows() {
    let scratch = machine();
    // The kernel now refuses a name that several symbols have, and has a system call.
    scratch.shell("sed -i 's/ helper$/ count_symbols/; s/ many$/ __x64_sys_read/' root/proc/kallsyms");
    scratch.shell("sed -i 's/^many$/__x64_sys_read/' root/sys/kernel/tracing/available_filter_functions");
    save(&scratch).ok();
    for (point, expected) in [
        ("kprobe:show", "fails: ambiguous"),
        ("kprobe:vfs_write+5", "places inside a function need DWARF"),
        ("kprobe:tun_get_user", "a module that was not loaded"),
        ("kprobe:sys_read", "likely __x64_sys_read; attach to kprobe:__x64_sys_read\n"),
    ] {
        scratch.write("tool", format!("{point} {{ }}"));
        let run = scratch.probedex(&["check", "--script", "tool", "k.db"]);
        assert!(run.stdout.contains(expected), "{run:?}");
    }
}

#[test]
fn a_raw_argument_changes_with_the_prototype() {
    let (scratch, mut module) = (machine(), toy_btf().split());
    save(&scratch).ok();
    scratch.shell("mv k.db old.db");
    module.function(INTEGER, "veth_xmit", &[("file", FILE_POINTER)]);
    scratch.write("root/sys/kernel/btf/veth", module.bytes());
    save(&scratch).ok();
    let text = scratch.probedex(&["check", "veth_xmit $arg1 $arg2", "old.db", "k.db"]).ok();
    assert!(text.contains("the type of $arg1 in veth_xmit changed from int to struct file *"), "{text}");
    assert!(text.contains("$arg2 is lost"), "{text}");
}

#[test]
fn decode_names_the_package_and_takes_no_made_up_address() {
    let scratch = machine();
    save(&scratch).ok();
    let rows =
        scratch.probedex(&["sql", "k.db", "select address_hex from symbols where name = 'veth_xmit'"]).ok();
    scratch.write("log", format!(" vfs_write+0x5/0x100\n{}\n", rows.lines().last().unwrap()));
    let run = scratch.probedex(&["decode", "-k", "k.db", "-m", "veth", "--json", "log"]);
    assert!(run.stderr.contains("need DWARF") && run.stderr.contains(PACKAGE), "{run:?}");
    let frames = &run.json()["frames"];
    assert!(
        frames[0]["stack"][0]["function"] == "vfs_write" && frames[1]["reason"] == "not-code",
        "{frames}"
    );
}

#[test]
fn damaged_btf_gets_a_clear_message() {
    let with = |change: fn(&mut Btf) -> u32| {
        let mut btf = toy_btf();
        change(&mut btf);
        btf.bytes()
    };
    let whole = toy_btf().bytes();
    let cases = [
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (whole[..10].to_vec(), "cut short"),
        (Vec::new(), "cut short"),
        (b"\x7fELF".repeat(20), "not little-endian BTF"),
        (with(|btf| btf.add(TYPEDEF, "t", btf.next_id(), &[], &[])), "cycle"),
        (with(|btf| btf.add(PTR, "", btf.next_id(), &[], &[])), "cycle"),
        (with(|btf| btf.add(ARRAY, "", 0, &[btf.next_id(), INTEGER, 2], &[])), "cycle"),
        (with(|btf| btf.add(STRUCT, "s", 8, &[], &[("inner", &[btf.next_id(), 0])])), "cycle"),
        (with(|btf| btf.add(PTR, "", 9999, &[], &[])), "does not exist"),
        (with(|btf| btf.add(29, "", 0, &[], &[])), "unknown kind 29"),
    ];
    let scratch = machine();
    for (bytes, cause) in cases {
        scratch.write(BTF, bytes);
        save(&scratch).fails(1, &["btf/vmlinux", cause]);
        probe(&scratch, &["-D", "vfs_write"]).fails(1, &["btf/vmlinux", cause, "-k"]);
    }

    scratch.write(BTF, whole);
    scratch.shell("truncate -s 40 root/sys/kernel/btf/veth");
    let run = probe(&scratch, &["-m", "veth", "-D", "veth_xmit"]);
    assert!(run.stderr.contains("btf/veth: the BTF is cut short"), "{}", run.stderr);
    run.ok();
    scratch
        .probedex(&["index", "--running", "--strict", "--symfs", "root", "-o", "k.db"])
        .fails(1, &["btf/veth"]);
}

#[test]
fn a_later_kind_is_passed_over_if_the_btf_gives_its_size() {
    let (scratch, mut btf) = (machine(), toy_btf());
    btf.add(20, "", 0, &[1], &[("item", &[2])]);
    btf.function(INTEGER, "cloned.isra.0", &[("later", INTEGER)]);
    btf.layouts = [vec![0; 80], vec![4, 8, 0, 0]].concat();
    scratch.write(BTF, btf.bytes());
    scratch.shell("rm root/sys/kernel/btf/veth");
    assert_eq!(fetches(&scratch, "vfs_write count"), "count=%si:x64");
    // Whatever BTF says of a clone is the prototype in the source.
    probe(&scratch, &["-D", "cloned later"]).fails(1, &["no prototype"]);
}

#[test]
fn bad_kallsyms_get_a_clear_message() {
    let cases = [
        ("s/^[0-9a-f]*/0000000000000000/", "kptr_restrict"),
        ("3s/ .*//", "line 3"),
        ("5,$d", "cut short"),
        ("d", "empty"),
        ("/entry_SYSCALL_64/d", "x86-64 or arm64"),
    ];
    for (edit, cause) in cases {
        let scratch = machine();
        scratch.shell(&format!("sed -i '{edit}' root/proc/kallsyms"));
        save(&scratch).fails(1, &["proc/kallsyms", cause]);
    }
    let scratch = machine();
    scratch
        .shell("sed -i 's/$/\\r\\n/' root/proc/* root/sys/kernel/tracing/* root/sys/kernel/debug/kprobes/*");
    assert_eq!(fetches(&scratch, "vfs_write count"), "count=%si:x64");
}
