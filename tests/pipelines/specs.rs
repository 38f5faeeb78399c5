//! Files of specs.

use crate::hostile::{TOY_KERNEL, Workshop, ask};
use crate::subjects::{VFS_WRITE, indexed, script, with_stdin};

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let scratch = indexed();
    let expected = format!("{VFS_WRITE}p:probe/vfs_read vfs_read+0\n");
    let wide = || "\u{feff}vfs_write count # caf\u{e9}\r\nvfs_read\r\n".encode_utf16();
    let little_endian: Vec<u8> = wide().flat_map(u16::to_le_bytes).collect();
    let big_endian: Vec<u8> = wide().flat_map(u16::to_be_bytes).collect();
    let files: [&[u8]; 9] = [
        &little_endian,
        &big_endian,
        b"vfs_write count\nvfs_read\n",
        b"vfs_write count\nvfs_read",
        b"\xef\xbb\xbfvfs_write count\r\nvfs_read\r\n",
        b"vfs_write count # why\rvfs_read\r",
        b"\n \t\n  vfs_write \t count  \n\n\tvfs_read\xc2\xa0\n\n",
        b"\xef\xbb\xbf# caf\xe9\nvfs_write count # why\n  #vfs_read pos\nvfs_read\n",
        b"\xef\xbb\xbfvfs_write count\r\n\xef\xbb\xbfvfs_read\r\n",
    ];
    for file in files {
        scratch.write("specs", file);
        assert_eq!(scratch.probedex(&["probe", "-k", "k.db", "--specs", "specs"]).ok(), expected);
        for flag in ["--specs", "-D"] {
            assert_eq!(with_stdin(&scratch, &["probe", "-k", "k.db", flag, "-"], file).ok(), expected);
        }
    }
}

#[test]
fn a_thousand_specs_come_out_in_order() {
    let scratch = indexed();
    scratch.write("specs", (0..1000).map(|n| format!("e{n}=vfs_write count\n")).collect::<String>());
    let expected: String = (0..1000).map(|n| VFS_WRITE.replace("/vfs_write", &format!("/e{n}"))).collect();
    assert_eq!(scratch.probedex(&["probe", "-k", "k.db", "--specs", "specs"]).ok(), expected);
}

#[test]
fn errors_name_each_line_and_nothing_is_printed() {
    let scratch = indexed();
    for (text, code) in [
        ("# one\r\nvfs_read\r\nvfs_wirte\r\n\r\nvfs_read cuont\r\n", 1),
        ("\n\nvfs_read+x\nvfs_read\nvfs_read a->\n", 2),
    ] {
        scratch.write("specs", text);
        scratch
            .probedex(&["probe", "-k", "k.db", "--specs", "specs"])
            .fails(code, &["specs, line 3", "specs, line 5"]);
    }
}

#[test]
fn a_file_that_is_not_one_of_specs_is_refused() {
    let scratch = indexed();
    scratch.write("empty", "# nothing\n");
    scratch.write("wide", b"v\0f\0s\0");
    for (file, words) in [
        ("empty", "no spec"),
        ("wide", "byte-order mark"),
        ("vmlinux", "UTF-8"),
        ("gone", "cannot read"),
        (".", "cannot read"),
    ] {
        scratch.probedex(&["probe", "-k", "k.db", "--specs", file]).fails(1, &[file, words]);
    }
}

#[test]
fn a_file_of_nothing_but_mistakes_gives_a_readable_report() {
    let run = script(&indexed(), "seq -f 'f+x%g' 5000 | probedex probe -k k.db --specs -");
    assert!(run.stderr.lines().count() < 200);
    run.fails(2, &["stdin, line 1:", "4980 more"]);
}

/// Numbers at the edges of their types, in every place that takes one.
#[test]
fn extreme_numbers_in_a_spec_are_answered_or_refused() {
    let index = Workshop::new().index(TOY_KERNEL).unwrap();
    let target = probedex_query::Target::new(&index).unwrap();
    let shapes = "vfs_read+N|vfs_read:N|vfs_read:N+N|file.c:N|file.c:1-N|N|vfs_read pos[N]|vfs_read pos[-N]|\
                  vfs_read file[N].f_name[N]|vfs_read +N(-N(%di))|vfs_read @jiffies+N|vfs_read @N|vfs_read \\-N|\
                  __kmalloc heap[N]|vfs_read file[-N].f_inode[N].dirty";
    for shape in shapes.split('|') {
        for number in [31, 32, 60, 63, 64].into_iter().flat_map(|bits| [(1u128 << bits) - 1, 1 << bits]) {
            ask(&target, &shape.replace('N', &format!("{number:#x}")));
        }
    }
    assert_eq!(ask(&target, "vfs_read pos[0xffffffffffffffff]"), None);
    assert_eq!(ask(&target, "vfs_read pos[0x20000000]"), None, "the kernel keeps 32 bits of an offset");
    assert_eq!(ask(&target, "vfs_read pos[-1]").unwrap(), ["p:probe/vfs_read vfs_read+0 pos=-8(%cx):s64"]);
}
