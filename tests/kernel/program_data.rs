//! A program's and a library's globals have their true values on every kernel.

use std::path::PathBuf;

use crate::corpus::{Kernel, on_all_kernels};
use crate::expectations::{Session, fixture};
use crate::support::Scratch;

on_all_kernels!(globals_have_their_true_values);
fn globals_have_their_true_values(kernel: &Kernel) {
    let scratch = Scratch::new();
    let (compiler, loader) = if kernel.is_arm64() {
        ("aarch64-linux-gnu-gcc", "ld-linux-aarch64.so.1")
    } else {
        ("gcc", "ld-linux-x86-64.so.2")
    };
    let (library, user) = (fixture("library.c"), fixture("user.c"));
    let (library, user) = (library.display(), user.display());
    // Each program has a library of its own, so that each probe gets the hits of one run.
    let system_files = scratch.shell(&format!(
        "mkdir sys; cp /usr/include/x86_64-linux-gnu/sys/sdt*.h sys
         build() {{
             name=$1; shift
             {compiler} -g -O2 -I. -shared -fPIC '{library}' -o lib$name.so
             {compiler} -g -O2 \"$@\" '{user}' -L. -l$name -Wl,-rpath,/in,--dynamic-linker,/in/{loader} -o run-$name
         }}
         build moved -fPIE -pie
         build fixed -fno-pic -no-pie
         {compiler} -print-file-name=libc.so.6; {compiler} -print-file-name={loader}"
    ));
    let mut files: Vec<PathBuf> = system_files.lines().map(Into::into).collect();
    let mut session = Session::new(&scratch);
    for name in ["moved", "fixed"] {
        for (source, file) in [("library.c", format!("lib{name}.so")), ("user.c", format!("run-{name}"))] {
            let (path, installed) = (format!("./{file}"), format!("/in/{file}"));
            let target = ["-x", &path, "--installed-as", &installed];
            session.add_fixture(source, &target);
            if source == "user.c" {
                let request = format!("finish raw=@+{:#x}:s64", offset_from_image(&scratch, &file, "total"));
                session.add(&target, &request, Some(vec!["raw=1234".into()]));
            }
            files.push(scratch.path(&file));
        }
    }
    session.run(kernel, &files, "", "./run-moved; ./run-fixed", "run-");
}

/// What `@+OFFSET` takes for `symbol`, in a file whose code is mapped along with its header.
fn offset_from_image(scratch: &Scratch, file: &str, symbol: &str) -> u64 {
    let numbers = scratch.shell(&format!(
        "readelf -lW {file} | awk '$1 == \"LOAD\" {{ print $3; exit }}'
         readelf -sW {file} | awk '$8 == \"{symbol}\" {{ print $2; exit }}'"
    ));
    let number = |line: &str| u64::from_str_radix(line.trim_start_matches("0x"), 16).unwrap();
    let numbers: Vec<u64> = numbers.lines().map(number).collect();
    numbers[1] - numbers[0]
}
