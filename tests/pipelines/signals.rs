//! A signal leaves no partial file, and what SIGKILL leaves is counted and removed.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use crate::subjects::{build_program, listing, read};
use crate::support::{Scratch, binary};

/// A folder with `app`, which has no DWARF, and its index as `out/app.db`.
fn prepared() -> Scratch {
    let scratch = Scratch::new();
    build_program(&scratch, "app", "-O2 -Wl,--build-id");
    scratch.shell("strip --strip-debug app; mkdir out tmp");
    scratch.probedex(&["index", "app", "-o", "out/app.db"]).ok();
    scratch
}

/// A run that is in the middle of indexing, and stays there: it waits for a debuginfod server of the
/// test's own, which does not answer.
struct Stalled {
    child: Child,
    connection: TcpStream,
}

impl Stalled {
    /// `settings` are arguments for `env`.
    fn start(scratch: &Scratch, settings: &[&str], arguments: &str) -> Self {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut command = scratch.command("env");
        command.arg("--default-signal").args(settings).arg(binary()).args(arguments.split(' '));
        command.env("DEBUGINFOD_URLS", format!("http://{}", server.local_addr().unwrap()));
        command.env("TMPDIR", scratch.path("tmp")).env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        server.set_nonblocking(true).unwrap();
        loop {
            if let Ok((connection, _)) = server.accept() {
                return Self { child, connection };
            }
            assert_eq!(child.try_wait().unwrap(), None, "`{arguments}` ended without asking the server");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    fn send(&self, scratch: &Scratch, signal: i32) {
        scratch.shell(&format!("kill -{signal} {}", self.child.id()));
    }

    #[track_caller]
    fn end_with(mut self, scratch: &Scratch, signal: i32) {
        self.send(scratch, signal);
        assert_eq!(self.child.wait().unwrap().signal(), Some(signal));
    }
}

fn partial_files(scratch: &Scratch, folder: &str) -> usize {
    listing(scratch, folder).iter().filter(|name| name.starts_with(".probedex-partial-")).count()
}

/// Each place where an index is made: the folder, and the arguments.
const INDEXINGS: [(&str, &str); 3] = [
    ("out", "index app -o out/app.db"),
    ("cache/probedex", "probe -x app -D vfs_read"),
    ("tmp", "index app -o /dev/stdout"),
];

#[test]
fn a_signal_while_indexing_leaves_nothing_and_ends_the_run() {
    let scratch = prepared();
    let old = read(&scratch, "out/app.db");
    for (folder, arguments) in INDEXINGS {
        for signal in [1, 2, 15] {
            let before = listing(&scratch, folder);
            let run = Stalled::start(&scratch, &[], arguments);
            assert_ne!(partial_files(&scratch, folder), 0, "{arguments}");
            run.end_with(&scratch, signal);
            assert_eq!(listing(&scratch, folder), before, "{arguments}, signal {signal}");
        }
    }
    assert!(read(&scratch, "out/app.db") == old);
}

#[test]
fn a_run_under_nohup_outlives_a_hangup() {
    let scratch = prepared();
    let run = Stalled::start(&scratch, &["--ignore-signal=HUP"], "index app -o out/new.db");
    run.send(&scratch, 1);
    let Stalled { mut child, connection } = run;
    drop(connection);
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert!(read(&scratch, "out/new.db") == read(&scratch, "out/app.db"));
}

#[test]
fn the_next_run_removes_what_a_killed_one_left_and_not_what_a_live_one_has() {
    let scratch = prepared();
    for (folder, arguments) in INDEXINGS {
        let killed = Stalled::start(&scratch, &[], arguments);
        let of_one_run = partial_files(&scratch, folder);
        killed.end_with(&scratch, 9);
        assert_eq!(partial_files(&scratch, folder), of_one_run);

        let live = Stalled::start(&scratch, &[], arguments);
        scratch.probedex(&["cache", "clear"]).ok();
        scratch.probedex(&["index", "app", "-o", &format!("{folder}/other.db")]).ok();
        assert_eq!(partial_files(&scratch, folder), of_one_run, "{arguments}");
        live.end_with(&scratch, 15);
        assert_eq!(partial_files(&scratch, folder), 0, "{arguments}");
    }
}
