//! The calls and the frames of real kernels, and probes on calls.

use probedex_query::Index;

use crate::corpus::{ARM64, Kernel, NEWEST, V5_10, V6_1, V6_12, column, on_all_kernels, on_kernels};
use crate::expectations::{Session, fixture};
use crate::objdump::Disassembly;
use crate::sample::{is_full_sweep, sample};
use crate::support::{Run, Scratch};

fn objdump(kernel: &Kernel) -> &'static str {
    if kernel.is_arm64() { "aarch64-linux-gnu-objdump" } else { "objdump" }
}

on_all_kernels!(calls_and_frames_agree_with_objdump);
/// A quick run takes 3,000 functions in a row.
fn calls_and_frames_agree_with_objdump(kernel: &Kernel) {
    let (index, mut arguments) = (kernel.open(), vec![kernel.file("vmlinux")]);
    if !is_full_sweep() {
        let starts = column::<i64>(&index, "SELECT address FROM functions ORDER BY address");
        let run = sample(starts.windows(3000), 1)[0];
        arguments.push(format!("--start-address={:#x}", run[0]));
        arguments.push(format!("--stop-address={:#x}", run[run.len() - 1]));
    }
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let code = Disassembly::new(&Scratch::new(), objdump(kernel), &arguments, &index, "vmlinux");
    let (calls, frames) = (code.check_calls(), code.check_frame_sizes());
    println!("{calls} direct calls agree, and {frames} frames have the very size");
    assert!(calls > 3000 && frames > 1000);
}

/// A Xen guest starts in 32-bit code, and kexec's code lies in `.data`.
#[test]
fn code_in_another_mode_or_among_data_has_its_calls_and_takes_no_probe() {
    let cases = [(&V5_10, "pvh_start_xen"), (&V6_1, "pvh_start_xen"), (&NEWEST, "identity_mapped")];
    for (kernel, function) in cases {
        let (index, only) = (kernel.open(), format!("--disassemble={function}"));
        Disassembly::new(&Scratch::new(), "objdump", &[&only, &kernel.file("vmlinux")], &index, "vmlinux")
            .check_calls();
        let query = format!("SELECT address_hex FROM calls WHERE caller = '{function}'");
        let calls = column::<String>(&index, &query);
        assert!(!calls.is_empty(), "{function}");
        for address in calls {
            kernel.probe(&["-D", &address]).fails(1, &[]);
        }
    }
    NEWEST.probe(&["-D", "swap_pages"]).fails(1, &["[outside-text]"]);
    NEWEST.probe(&["-D", "swap_pages%call"]).fails(1, &["[outside-text]"]);
}

on_all_kernels!(a_lone_module_agrees_with_objdump);
fn a_lone_module_agrees_with_objdump(kernel: &Kernel) {
    let scratch = Scratch::new();
    let file = scratch.shell(&format!("find '{}/' -name tun.ko", kernel.file("modules-debug")));
    scratch.probedex(&["index", file.trim(), "-o", "tun.db"]).ok();
    let index = Index::open(scratch.path("tun.db")).expect("the index opens");
    let code = Disassembly::new(&scratch, objdump(kernel), &["-r", file.trim()], &index, "tun");
    let (calls, frames) = (code.check_calls(), code.check_frame_sizes());
    println!("{calls} direct calls agree, and {frames} frames have the very size");
    assert!(calls > 500 && frames > 30);
    // The first is in a `struct file_operations`, and only direct calls lead to the second.
    for (function, is_taken) in [("tun_chr_open", true), ("tun_get_user", false)] {
        let run = scratch.probedex(&["probe", "-m", file.trim(), "-D", &format!("{function}%call")]);
        assert_eq!(run.stderr.contains("[address-taken]"), is_taken, "{}", run.stderr);
    }
}

#[test]
fn the_error_for_a_refused_function_offers_its_calls() {
    V6_12.probe(&["-D", "blk_account_io_start req"]).fails(1, &["[notrace]", "blk_account_io_start%call"]);
    let run = V6_12.probe(&["--strict", "-D", "blk_account_io_start%call req"]);
    assert_eq!(run.ok().matches(" req=%di:x64\n").count(), 4);
}

on_kernels!(only_a_function_that_a_pointer_leads_to_has_its_address_taken: v6_12 V6_12, arm64 ARM64);
fn only_a_function_that_a_pointer_leads_to_has_its_address_taken(kernel: &Kernel) {
    // In turn: in a struct, passed as an argument, an initcall, and in ftrace's table alone.
    let cases = [("tcp_sendmsg", true), ("worker_thread", true), ("init_pipe_fs", true), ("vfs_read", false)];
    for (function, is_taken) in cases {
        let run = kernel.probe(&["-v", "-D", &format!("{function}%call")]);
        assert_eq!(run.stderr.contains("[address-taken]"), is_taken, "{function}: {}", run.stderr);
    }
}

#[test]
fn every_call_of_a_module_leads_to_a_function_of_the_tree() {
    let index = Index::open(V6_12.index_with_modules()).expect("the index opens");
    let lost = "SELECT DISTINCT callee FROM calls WHERE callee NOT NULL AND callee_address ISNULL LIMIT 20";
    assert_eq!(column::<String>(&index, lost), [""; 0]);
    let define = |target: &[&str]| {
        Scratch::new().probedex(&[&["probe", "-k", V6_12.index_with_modules()], target].concat())
    };
    assert!(define(&["-m", "loop", "-D", "kfree%call object"]).ok().contains(" object=%di:x64\n"));
    // Modules call the first, and the second is not exported.
    assert!(define(&["-v", "-D", "blk_execute_rq%call"]).stderr.contains("[called-elsewhere]"));
    assert!(!define(&["-v", "-D", "vfs_write%call"]).stderr.contains("[called-elsewhere]"));
}

/// One boot checks a function that takes no probe, a module's calls of the kernel, and a program's calls.
#[test]
fn calls_record_the_true_arguments_on_6_12() {
    let (scratch, module) = (Scratch::new(), V6_12.module("loop"));
    let mut session = Session::new(&scratch);
    let hits = |hits: &[&str]| Some(hits.iter().map(|&hit| hit.into()).collect());
    session.add(
        &["-k", V6_12.index()],
        "blk_account_io_start%call sector=req->__sector:u bytes=req->__data_len:u disk=req->q->disk->disk_name:string",
        hits(&["sector=24 bytes=4096 disk=\"loop0\"", "sector=32 bytes=4096 disk=\"loop0\""]),
    );
    session.add(
        &["-k", V6_12.index_with_modules(), "-m", "loop"],
        "blk_mq_start_request%call sector=rq->__sector:u",
        hits(&["sector=24", "sector=32"]),
    );
    let mut files = programs(&mut session, &V6_12, &["gcc -O0", "gcc -O2", "clang-19 -O2"]);
    files.push(module.into());
    let setup = "insmod loop.ko*; head -c 1048576 /dev/zero > disk; losetup /dev/loop0 disk";
    let work = "dd if=/dev/zero of=/dev/loop0 bs=4096 seek=3 count=2 oflag=direct conv=notrunc 2> /dev/null
        for program in run-*; do ./$program; done";
    session.run(&V6_12, &files, setup, work, "\\(run-\\|dd-\\)");
}

#[test]
fn calls_record_the_true_arguments_on_arm64() {
    let scratch = Scratch::new();
    let mut session = Session::new(&scratch);
    let files = programs(&mut session, &ARM64, &["aarch64-linux-gnu-gcc -O2"]);
    session.run(&ARM64, &files, "", "for program in run-*; do ./$program; done", "run-");
}

/// Builds `callers.c` with each of `commands`, and adds its probes.
fn programs(session: &mut Session<'_>, kernel: &Kernel, commands: &[&str]) -> Vec<std::path::PathBuf> {
    let build = |command: &&str| {
        let (name, (compiler, level)) =
            (format!("run-{}", command.replace(' ', "")), command.split_once(' ').unwrap());
        let scratch = session.scratch;
        Run::of(
            scratch.command(compiler).args([level, "-g", "-static", "-o", &name]).arg(fixture("callers.c")),
        )
        .ok();
        let (path, installed) = (format!("./{name}"), format!("/in/{name}"));
        session.add_fixture("callers.c", &["-k", kernel.index(), "-x", &path, "--installed-as", &installed]);
        scratch.path(&name)
    };
    commands.iter().map(build).collect()
}
