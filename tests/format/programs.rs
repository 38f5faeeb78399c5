//! `fixtures/format-1-program.db` is a static program with a function `twice`, as the first release indexed it.

use crate::support::{Scratch, repository};

#[test]
fn format_1_vouches_for_no_return_probe_in_a_program() {
    let (scratch, index) = (Scratch::new(), repository("fixtures/format-1-program.db").display().to_string());
    let define = |args: &[&str]| scratch.probedex(&[&["probe", "-x", &index], args].concat());
    define(&["-D", "twice%return"]).fails(1, &["old-index"]);
    assert_eq!(
        define(&["--uretprobe", "-D", "twice%return $retval"]).ok(),
        "r:probe_app/twice__return /opt/example/app:0x1000 arg1=$retval:s32\n"
    );
}
