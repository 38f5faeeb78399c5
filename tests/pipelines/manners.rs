//! Pipes, terminals, help, man pages and completion.

use crate::subjects::{VFS_WRITE, indexed, listing, read, script};
use crate::support::{Run, Scratch, repository};

const PRINTING: [&str; 11] = [
    "probe -k k.db -D vfs_read",
    "probe -k k.db -D vfs_read --json",
    "probe -k k.db -F",
    "probe -k k.db -V vfs_read",
    "sql k.db --format table values(1)",
    "sql k.db --csv values(hex(zeroblob(99999)))",
    "sql k.db --json values(hex(zeroblob(99999)))",
    "info k.db",
    "cache",
    "completions bash",
    "--help",
];

fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let scratch = indexed();
    for arguments in PRINTING {
        let run = Run::of(scratch.probedex_command().args(arguments.split(' ')).stdout(closed_pipe()));
        assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""), "{arguments}");
    }
    let endless = "with recursive n(i) as (values(1) union all select i + 1 from n) select i from n";
    assert_eq!(
        script(&scratch, &format!("ulimit -t 20; probedex sql k.db '{endless}' | head -2")).ok(),
        "i\n1\n"
    );
}

#[test]
fn a_closed_stderr_changes_no_result() {
    let scratch = indexed();
    for (spec, code) in [("kmalloc", 0), ("nothing", 1)] {
        let run = Run::of(
            scratch.probedex_command().args(["probe", "-k", "k.db", "-D", spec]).stderr(closed_pipe()),
        );
        assert_eq!(run.code, Some(code));
    }
}

#[test]
fn results_that_stdout_cannot_take_fail_the_run() {
    let scratch = indexed();
    for arguments in &PRINTING[..PRINTING.len() - 1] {
        let quoted = arguments.replace(' ', "' '");
        script(&scratch, &format!("trap '' XFSZ; ulimit -f 0; probedex '{quoted}' > out"))
            .fails(1, &["stdout"]);
    }
}

#[test]
fn quiet_changes_only_stderr() {
    let scratch = indexed();
    for arguments in ["index vmlinux -o k.db", "probe -k k.db -D kmalloc", "probe -k k.db -D nothing"] {
        let [loud, quiet] = ["", "-q"].map(|flag| script(&scratch, &format!("probedex {arguments} {flag}")));
        assert_ne!(loud.stderr, "");
        assert_eq!((quiet.code, quiet.stdout, quiet.stderr), (loud.code, loud.stdout, String::new()));
    }
}

#[test]
fn omissions_are_summed_up_unless_verbose() {
    let scratch = indexed();
    let [brief, verbose] =
        ["", "-v"].map(|flag| script(&scratch, &format!("probedex probe -k k.db -D '*' {flag}")));
    assert!(brief.stderr.contains("1 blacklist") && !brief.stderr.contains("do_trap"), "{brief:?}");
    assert!(verbose.stderr.contains("left out do_trap"), "{verbose:?}");
    assert_eq!(brief.ok(), verbose.ok());
}

#[test]
fn indexing_prints_one_line_on_stderr_in_a_pipe() {
    let run = indexed().probedex(&["index", "vmlinux", "-o", "k.db"]);
    assert!(run.stderr.starts_with("k.db: ") && run.stderr.lines().count() == 1, "{run:?}");
    assert_eq!(run.ok(), "");
}

fn with_terminal() -> Scratch {
    let scratch = indexed();
    let source = repository("tests/pipelines/on_terminal.c");
    Run::of(scratch.command("cc").arg(source).args(["-lutil", "-o", "on-terminal"])).ok();
    scratch
}

#[test]
fn colour_is_for_terminals_without_no_color() {
    let scratch = with_terminal();
    for arguments in ["probe -k k.db -D nothing", "--help", "--wrong"] {
        for (before, coloured) in [("./on-terminal", true), ("NO_COLOR=1 ./on-terminal", false), ("", false)]
        {
            let run =
                script(&scratch, &format!("unset CLICOLOR; TERM=xterm {before} probedex {arguments} 2>&1"));
            assert_eq!(run.stdout.contains('\x1b'), coloured, "{run:?}");
        }
    }
}

#[test]
fn a_terminal_gets_a_progress_bar_and_tables_and_plain_definitions() {
    let scratch = with_terminal();
    let shown = |arguments| script(&scratch, &format!("TERM=xterm ./on-terminal probedex {arguments}")).ok();
    assert!(shown("index vmlinux -o k.db").contains("indexing vmlinux"));
    assert_eq!(shown("sql k.db 'select 100 a, 2 b'"), "a    b\r\n-    -\r\n100  2\r\n");
    assert_eq!(shown("probe -k k.db -D 'vfs_write count'").replace('\r', ""), VFS_WRITE);
}

#[test]
fn help_opens_with_examples() {
    let scratch = Scratch::new();
    for command in ["", "index", "probe", "sql"] {
        let help = script(&scratch, &format!("probedex {command} --help")).ok();
        assert!(help.starts_with(&format!("Examples:\n  probedex {command}")), "{help}");
    }
}

#[test]
fn each_command_describes_itself_as_the_list_does() {
    let scratch = Scratch::new();
    let help = scratch.probedex(&["--help"]).ok();
    for command in ["index", "probe", "formats", "sql", "info", "cache", "completions", "man"] {
        let listed = help.lines().find_map(|line| line.strip_prefix(&format!("  {command} "))).unwrap();
        assert!(scratch.probedex(&[command, "--help"]).ok().contains(listed.trim()), "{command}");
    }
}

#[test]
fn help_that_cannot_be_written_fails() {
    script(&Scratch::new(), "probedex --help > /dev/full").fails(1, &["cannot write to stdout"]);
}

#[test]
fn the_man_pages_have_every_flag_and_the_examples() {
    let scratch = Scratch::new();
    scratch.probedex(&["man", "share/man1"]).ok();
    assert!(listing(&scratch, "share/man1").contains(&"probedex.1".into()));
    for command in ["index", "probe", "sql", "info", "cache"] {
        let page = read(&scratch, &format!("share/man1/probedex-{command}.1"));
        let page = String::from_utf8(page).unwrap().replace("\\-", "-");
        let help = scratch.probedex(&[command, "--help"]).ok();
        let flags = help.split([' ', '\n', ',', ';']).filter(|word| word.starts_with("--"));
        for flag in flags.map(|flag| flag.trim_end_matches('.')) {
            assert!(page.contains(flag), "{command} lacks {flag}");
        }
        assert_eq!(page.contains(".SH EXAMPLES"), help.starts_with("Examples"), "{command}");
    }
}

/// What bash offers for the last of `words`.
fn offered(scratch: &Scratch, words: &str) -> Vec<String> {
    let text = format!(
        "source <(probedex completions bash); set +e
         COMP_WORDS=(probedex {words}) COMP_TYPE=9; COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
         $(complete -p probedex | sed 's/.*-F //; s/ .*//') probedex \"${{COMP_WORDS[-1]}}\"
         echo \"${{COMPREPLY[@]}}\""
    );
    script(scratch, &text).ok().split_whitespace().map(Into::into).collect()
}

#[test]
fn bash_completes_commands_flags_and_function_names() {
    let scratch = indexed();
    assert_eq!(offered(&scratch, "pro"), ["probe"]);
    assert_eq!(offered(&scratch, "probe --max"), ["--max-probes"]);
    for flags in
        ["-k k.db -D", "--vmlinux k.db -V", "-k k.db -L", "-k k.db", "--vmlinux=k.db -D", "-kk.db -D"]
    {
        assert_eq!(offered(&scratch, &format!("probe {flags} vfs_")), ["vfs_read", "vfs_write"], "{flags}");
    }
    assert_eq!(offered(&scratch, "probe -k k.db -D list_"), ["list_add"]);
    assert_eq!(offered(&scratch, "probe -k k.db -D kmalloc"), ["kmalloc", "kmalloc_array"]);
}

#[test]
fn completion_uses_the_cache_and_never_indexes() {
    let scratch = indexed();
    assert_eq!(offered(&scratch, "probe -k vmlinux -D vfs_w"), [""; 0]);
    scratch.probedex(&["probe", "-k", "vmlinux", "-F"]).ok();
    assert_eq!(offered(&scratch, "probe -k vmlinux -D vfs_w"), ["vfs_write"]);
}

#[test]
fn every_shell_has_a_script() {
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(Scratch::new().probedex(&["completions", shell]).ok().contains("PROBEDEX_COMPLETE"));
    }
}
