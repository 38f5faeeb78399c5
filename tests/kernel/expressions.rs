//! C expressions lead where gdb says, and record the true values.

use std::collections::HashSet;

use probedex_query::{Element, Options, Request, Spec, Target};
use serde::Deserialize;

use crate::corpus::{Kernel, NEWEST, V6_12, column, on_all_kernels, on_debian_x86_kernels, tool};
use crate::expectations::Session;
use crate::sample::sample_size;
use crate::support::{Run, Scratch};
use crate::traces::build;

/// A path as gdb evaluates it. `tests/tools/judge/gdb_casts.py` describes the fields.
#[derive(Debug, Deserialize)]
struct Path {
    expression: String,
    structs: Vec<String>,
    offsets: Vec<i64>,
    bit_offset: i64,
    bits: i64,
}

on_debian_x86_kernels!(casts_lead_where_gdb_says);
fn casts_lead_where_gdb_says(kernel: &Kernel) {
    let (index, count) = (kernel.open(), sample_size(200));
    let target = Target::new(&index).expect("it is a kernel");
    // gdb sees a sample of the units, and takes any definition of a name that has several.
    let shared = "select name from types where kind in ('struct', 'union', 'typedef') group by name having count(*) > 1";
    let shared: HashSet<String> = column::<Option<String>>(&index, shared).into_iter().flatten().collect();
    let lines =
        Run::of(tool("dwarf-judge").args(["casts", &kernel.file("vmlinux"), "-n", &(2 * count).to_string()]))
            .ok();
    let paths = lines.lines().map(|line| serde_json::from_str::<Path>(line).expect(line));
    let paths: Vec<Path> =
        paths.filter(|path| !path.structs.iter().any(|tag| shared.contains(tag))).take(count).collect();
    assert_eq!(paths.len(), count);
    for path in &paths {
        let spec = format!("vfs_read+0 {}:x", path.expression.replace("START", "(void *)file"));
        let probe = Request::new(Options::default()).resolve(&target, &Spec::parse(&spec).expect(&spec));
        let probe = probe.unwrap_or_else(|error| panic!("{spec}: {error}"));
        let argument = &probe.sites[0].definition.arguments[0];
        let mut offsets: Vec<i64> = argument.fetch.reads().iter().map(|read| read.offset).collect();
        let last = 8 * offsets.pop().expect("it reads memory");
        let (bit_offset, bits) = match argument.fetch_type.element {
            Element::Bitfield { width, offset, .. } => (last + i64::from(offset), width.into()),
            whole => (last, 8 * whole.size(8) as i64),
        };
        assert!(argument.fetch.to_string().contains("(%di)"), "{spec}: {}", argument.fetch);
        assert_eq!((&offsets, bit_offset, bits), (&path.offsets, path.bit_offset, path.bits), "{spec}");
    }
    let long = paths.iter().filter(|path| !path.offsets.is_empty()).count();
    println!("{count} paths agree with gdb, and {long} of them have several casts");
}

on_all_kernels!(every_form_records_the_true_value);
fn every_form_records_the_true_value(kernel: &Kernel) {
    let scratch = Scratch::new();
    let (mut session, target) = (Session::new(&scratch), ["-k", kernel.index()]);
    session.add_fixture("expressions.c", &target);
    if std::ptr::eq(kernel, &NEWEST) {
        // The program's name and umask. The guest has one CPU, and the file is the only one open on its mount.
        let mount = "container_of(file->f_path.mnt, struct mount, mnt)";
        for (arguments, hit) in [
            ("current->comm:string current->fs->umask", r#"comm="expressions" umask=23"#),
            ("(task_struct)$current->fs->umask", "umask=23"),
            ("cpu_number runqueues.curr->comm:string", r#"cpu_number=0 comm="expressions""#),
            (
                "a=this_cpu_read(current_task)->fs->umask b=this_cpu_ptr(&runqueues)->curr->fs->umask",
                "a=23 b=23",
            ),
            ("(task_struct)this_cpu_read(@current_task)->fs->umask", "umask=23"),
            (&format!("this_cpu_ptr({mount}->mnt_pcp)->mnt_writers"), "mnt_writers=1"),
            (&format!("this_cpu_read({mount}->mnt_pcp->mnt_writers)"), "mnt_writers=1"),
        ] {
            session.add(&target, &format!("vfs_write {arguments}"), Some(vec![hit.into()]));
        }
    }
    let setup = "mkdir /own; mount -t tmpfs own /own";
    session.run(kernel, &[build(kernel, &scratch, "expressions")], setup, "./expressions", "expressions");
}

#[test]
fn an_older_kernel_says_what_it_lacks() {
    V6_12.probe(&["-D", "vfs_write current->pid"]).fails(1, &["this kernel lacks $current"]);
    V6_12.probe(&["-D", "vfs_write runqueues.nr_running"]).fails(1, &["per-CPU"]);
}

#[test]
fn an_ambiguous_type_is_an_error() {
    let index = V6_12.open();
    let both = "select name from types where kind = 'typedef' and name in (select name from types where kind = 'struct')";
    let name = &column::<String>(&index, both)[0];
    V6_12
        .probe(&["-D", &format!("vfs_write ({name})file->x")])
        .fails(1, &["both a typedef and the tag", "^^"]);
    // The 8250 driver and Xen each define this one.
    V6_12.probe(&["-D", "vfs_write sizeof(struct irq_info)"]).fails(1, &["several definitions", "^^"]);
}
