//! Indexes that were copied with the `sqlite3` shell, or compressed.

use crate::support::{Run, Scratch, repository, toy_kernel};

fn indexed() -> Scratch {
    let scratch = Scratch::new();
    scratch.probedex(&["index", &toy_kernel(), "-o", "new.db"]).ok();
    scratch
}

#[test]
fn a_copy_that_sqlite3_made_gives_the_same_answers() {
    let scratch = indexed();
    std::fs::copy(repository("fixtures/format-1.db"), scratch.path("old.db")).unwrap();
    let ask = |index| scratch.probedex(&["probe", "-k", index, "-D", "* $params"]);
    // Each way, and whether it keeps the page checksums.
    let ways = [
        ("sqlite3 $original '.backup copy.db'", true),
        ("sqlite3 copy.db \".restore $original\"", true),
        ("sqlite3 $original \"VACUUM INTO 'copy.db'\"", false),
        ("sqlite3 $original .dump | sqlite3 copy.db", false),
    ];
    for (original, version) in [("old.db", 1), ("new.db", 2)] {
        let expected = ask(original).ok();
        for (way, keeps_checksums) in ways {
            scratch.shell(&format!("rm -f copy.db; original={original}; {way}"));
            let (run, has_proof) = (ask("copy.db"), keeps_checksums || version > 1);
            assert_eq!(run.stderr.contains("cannot be noticed"), !has_proof, "{way}: {run:?}");
            assert!(run.ok() == expected, "{original}: {way}");
            let info = scratch.probedex(&["info", "--verify", "--json", "copy.db"]).json();
            assert_eq!((&info["format_version"], &info["verified"]), (&version.into(), &has_proof.into()));
        }
    }
    scratch.shell("sqlite3 new.db .dump | sed s/vfs_read/vfs_reed/ | sqlite3 edited.db");
    ask("edited.db").fails(1, &["edited.db is damaged or was modified"]);
}

#[test]
fn every_subcommand_says_how_to_unpack_a_compressed_index() {
    let scratch = indexed();
    for (packer, file) in
        [("gzip", "k.db.gz"), ("xz", "k.db.xz"), ("zstd", "k.db.zst"), ("pzstd", "k.db.zst")]
    {
        scratch.shell(&format!("rm -f k.db*; {packer} -c new.db > {file}"));
        let attach = format!("attach '{file}' as other");
        let commands: [&[&str]; 8] = [
            &["index", file, "-o", "out.db"],
            &["probe", "-k", file, "-F"],
            &["probe", "-x", file, "-F"],
            &["probe", "-m", file, "-F"],
            &["formats", "-k", file, "-D", "vfs_read"],
            &["info", file],
            &["sql", file, "select 1"],
            &["sql", "new.db", &attach],
        ];
        let mut advice = String::new();
        for command in commands {
            let run = scratch.probedex(command);
            advice = run.stderr.split('`').nth(1).unwrap_or_default().into();
            run.fails(1, &[&format!("{file}: it is a compressed index; unpack it first")]);
        }
        Run::of(scratch.command("sh").args(["-c", &format!("{advice} {file}")])).ok();
        scratch.probedex(&["info", "--verify", "k.db"]).ok();
    }
}
