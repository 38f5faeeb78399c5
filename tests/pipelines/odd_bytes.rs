//! Odd bytes in a name or a path add nothing to a definition, and reach no terminal as control codes.

use crate::subjects::{build_program, indexed, read, script};
use crate::support::{Run, Scratch};

const ODD: [&[u8]; 9] = [b"\n", b" ", b"\r", b"\x1b", b"#", b"\xc2\x9b", b"\xff", b"\x7f", b"\t"];

/// Writes `binary` with `odd` over the middle of the names of functions, variables, types and files.
fn rename(scratch: &Scratch, binary: &[u8], odd: &[u8]) {
    let mut changed = binary.to_vec();
    for name in ["vfs_write", "count\0", "size_t", "file.c", "jiffies", "kmalloc", "-toy", "f_inode"] {
        for at in (0..binary.len()).filter(|&at| binary[at..].starts_with(name.as_bytes())) {
            changed[at + 2..][..odd.len()].copy_from_slice(odd);
        }
    }
    scratch.write("odd", changed);
}

#[track_caller]
fn check_inert(run: &Run) {
    let is_code = |c: char| c.is_control() && c != '\n' && c != '\t';
    assert!(!run.stdout.contains(is_code) && !run.stderr.contains(is_code), "{run:?}");
    assert!(matches!(run.code, Some(0 | 1)), "{run:?}");
}

#[test]
fn odd_names_add_no_line_or_argument() {
    let scratch = indexed();
    build_program(&scratch, "app", "-O2");
    for (flag, binary) in [("-k", "vmlinux"), ("-x", "app")] {
        let shape = |file: &str| {
            let text = scratch.probedex(&["probe", flag, file, "-D", "* $params"]).ok();
            assert!(
                text.bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte) && byte != b'#'),
                "{text}"
            );
            let mut words: Vec<usize> = text.lines().map(|line| line.split(' ').count()).collect();
            words.sort_unstable();
            words
        };
        let expected = shape(binary);
        assert!(!expected.is_empty(), "{binary} has no definition");
        for odd in ODD {
            rename(&scratch, &read(&scratch, binary), odd);
            assert_eq!(shape("odd"), expected, "{odd:?}");
        }
    }
}

#[test]
fn odd_names_reach_no_terminal_in_any_mode() {
    let scratch = indexed();
    let count = |index| scratch.probedex(&["probe", "-k", index, "-F", "*"]).ok().lines().count();
    for odd in ODD {
        rename(&scratch, &read(&scratch, "vmlinux"), odd);
        scratch.probedex(&["index", "odd", "-o", "odd.db"]).ok();
        assert_eq!(count("odd.db"), count("k.db"), "{odd:?}");
        let listed = scratch.probedex(&["probe", "-k", "odd.db", "-F", "*", "--json"]).json();
        assert_eq!(listed["functions"].as_array().map(Vec::len), Some(count("k.db")), "{odd:?}");
        for arguments in [
            "probe -k odd.db -v -D '* $vars'",
            "probe -k odd.db --json -D '* $vars'",
            "probe -k odd.db -D vfs_write",
            "probe -k odd.db -D 'vfs_read count file->f_inode'",
            "probe -k odd.db -V '*' --externs --range",
            "probe -k odd.db -L vfs_read",
            "probe -k odd.db -F '*' --json",
            "probe -k odd.db -F '*'",
            "info odd.db",
            "sql odd.db --format table 'select * from functions'",
            "sql odd.db --csv 'select * from variables'",
            "sql odd.db --json 'select * from members'",
        ] {
            check_inert(&script(&scratch, &format!("probedex {arguments}")));
        }
    }
}

#[test]
fn odd_source_text_reaches_no_terminal() {
    let scratch = Scratch::new();
    scratch.write("a.c", b"int main(void)\n{ /* \x1b]0;title\x07 \xc2\x9b \xff */\n\treturn 0;\n}\n");
    let run =
        script(&scratch, "cc -g a.c -o a; probedex probe -x a -L main; probedex probe -x a -L main --json");
    check_inert(&run);
    assert!(run.ok().contains("title"));
}

#[test]
fn a_path_that_the_kernel_would_split_is_refused() {
    let scratch = Scratch::new();
    build_program(&scratch, "app", "-O2");
    for name in ["a b", "a\\np:x", "a#b", "a\\eb", "a\\xffb", "a\\xc2\\xa0b"] {
        for command in [
            "cp app \"$name\"; probedex probe -x \"$name\" -D vfs_read",
            "probedex probe -x app --installed-as \"/$name\" -D vfs_read",
            "probedex index app --installed-as \"/$name\" -o a.db; probedex probe -x a.db -D vfs_read",
        ] {
            let run = script(&scratch, &format!("name=$'{name}'; {command}"));
            check_inert(&run);
            run.fails(1, &["path"]);
        }
    }
}

#[test]
fn files_may_have_any_name() {
    let scratch = indexed();
    for name in ["a b", "a\\nb", "\\e[31m", "\\xff", ":memory:", "file:a?mode=memory", "%41"] {
        let run = script(
            &scratch,
            &format!(
                "name=$'{name}'; cp vmlinux \"$name.elf\"; probedex index \"$name.elf\" -o \"$name\"; cmp k.db \"$name\"
                 probedex probe -k \"$name\" -D vfs_read; probedex probe -k \"$name.elf\" -D vfs_read
                 probedex info --verify \"$name\"; probedex sql \"$name\" 'select 1'; probedex cache
                 ! probedex info \"$name.gone\""
            ),
        );
        check_inert(&run);
        run.ok();
    }
}
