//! `--mark-faults` shows each read that failed, and no other.

use crate::corpus::{Kernel, on_all_kernels};
use crate::support::{Run, Scratch};

on_all_kernels!(a_read_through_a_null_pointer_is_marked);
/// Only files that are not pipes are written to, and their `i_pipe` is null.
fn a_read_through_a_null_pointer_is_marked(kernel: &Kernel) {
    let scratch = Scratch::new();
    let specs = [
        "marks:good=vfs_write good=file->f_inode->i_size",
        "marks:bad=vfs_write bad=file->f_inode->i_pipe->ring_size",
        // The string that follows is what the kernel shows in a mark whose inner read has faulted.
        "marks:deep=vfs_write deep=file->f_inode->i_pipe->bufs->len file->f_path.dentry->d_name.name:string",
    ];
    let definitions = kernel.probe(&["--mark-faults", "-D", specs[0], "-D", specs[1], "-D", specs[2]]).ok();
    let script = "set -e
        cd /sys/kernel/tracing
        while read -r line; do echo \"$line\" >> dynamic_events; done < /in/definitions
        echo 1 > events/marks/enable
        for text in one two three; do echo $text > /tmp/file; done
        echo 0 > tracing_on
        tr -c ' -~' . < trace";
    let files = [scratch.write("definitions", &definitions)];
    let trace = Run::of(&mut kernel.guest(&scratch.write("script", script), &files)).ok();
    let count = |text: &str| trace.matches(text).count();
    let hits = count(" good=");
    assert!(hits >= 3 && count(" name=\"file\"") == 3, "{definitions}{trace}");
    assert_eq!(
        [count(" bad_fault=(fault)"), count(" deep_fault_1=(fault)")],
        [hits; 2],
        "{definitions}{trace}"
    );
    let good =
        [" good_fault", " good_fault_1", " bad_fault_1", " bad_fault_2", " deep_fault_2", " name_fault"];
    for mark in good {
        assert_eq!(count(&format!("{mark}=\"")), hits, "{mark} in {definitions}{trace}");
    }
}
