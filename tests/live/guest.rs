//! Preparing each kernel's files, booting it once, and what its session printed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::thread::JoinHandle;

use crate::support::{Run, repository};
use crate::{boot, formats};

/// A kernel with the files that its guest gets.
pub struct Kernel {
    pub version: &'static str,
    corpus: PathBuf,
    folder: PathBuf,
}

/// The kernels, indexed.
pub static KERNELS: LazyLock<[Kernel; 4]> =
    LazyLock::new(|| ["5.10", "6.1", "6.12", "newest"].map(Kernel::prepare));

/// The steps of each kernel's session, by version and name.
static SESSIONS: LazyLock<HashMap<&str, HashMap<String, Run>>> = LazyLock::new(|| {
    let guests = KERNELS.each_ref().map(|kernel| std::thread::spawn(|| (kernel.version, kernel.boot())));
    guests.map(JoinHandle::join).into_iter().map(|session| session.expect("the guest finishes")).collect()
});

fn binary() -> PathBuf {
    let named = std::env::var_os("PROBEDEX_BINARY").map(|path| Path::new(&path).canonicalize());
    named.map_or(env!("CARGO_BIN_EXE_probedex").into(), |path| path.expect("PROBEDEX_BINARY exists"))
}

const PREPARE: &str = r#"
mkdir modules
cp "$CORPUS/modules-debug/drivers/net/dummy.ko" modules
xz -dcf "$CORPUS"/modules/drivers/net/dummy.ko* > dummy.ko
"$PROBEDEX" index "$CORPUS/vmlinux" --modules modules -o kernel.db
"$PROBEDEX" index modules/dummy.ko -o dummy.db

build() { cc -O2 -g -static "$SOURCE" "$@"; }
build -DROUND=7 -Wl,--build-id -o traced
build -DROUND=8 -Wl,--build-id -o traced-other
build -DROUND=7 -Wl,--build-id=none -o anonymous
cc -O2 -static "$(dirname "$SOURCE")/hold.c" -o hold
objcopy --only-keep-debug traced traced.debug
"$PROBEDEX" index traced --installed-as /in/traced -o traced.db
"$PROBEDEX" index anonymous --installed-as /in/anonymous -o anonymous.db
strip traced

cp "$(dirname "$SOURCE")/trace/workload.c" "$(dirname "$SOURCE")/trace/steps.sh" .
cc -O2 -g -static -pthread -fomit-frame-pointer workload.c -o workload
cc -O2 -g -static-pie -pthread -fno-omit-frame-pointer -fno-optimize-sibling-calls workload.c -o workload-frames
for program in workload workload-frames; do "$PROBEDEX" index $program --installed-as /in/$program -o $program.db; done

strip -o probedex "$PROBEDEX"
# A binary that was named has to run with no library at all.
[ -z "${PROBEDEX_BINARY:-}" ] || ! readelf -l probedex | grep INTERP
"#;

impl Kernel {
    fn prepare(version: &'static str) -> Self {
        let corpus = Run::of(Command::new(repository("tests/tools/corpus")).arg(version)).ok().trim().into();
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("live-{version}"));
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).expect("the target folder is writable");
        let kernel = Self { version, corpus, folder };
        let mut shell = kernel.command("sh");
        shell.args(["-ec", PREPARE]).env("CORPUS", &kernel.corpus).env("PROBEDEX", binary());
        Run::of(shell.env("SOURCE", repository("tests/live/traced.c"))).ok();
        kernel
    }

    /// Whether it has what came after 6.1: fprobes, `char`, `%pd`.
    pub fn is_recent(&self) -> bool {
        !matches!(self.version, "5.10" | "6.1")
    }

    /// Whether it has histograms and synthetic events, which Debian's 5.10 is built without.
    pub fn has_histograms(&self) -> bool {
        self.version != "5.10"
    }

    pub fn other(&self) -> &'static Self {
        KERNELS.iter().find(|other| other.version != self.version).expect("there are several")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).expect("the target folder is writable");
    }

    /// A command on this machine, in the kernel's folder.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env_remove("DEBUGINFOD_URLS");
        command
    }

    /// Runs a subcommand on this machine, with the kernel's index.
    pub fn offline(&self, subcommand: &str, args: &[&str]) -> Run {
        Run::of(self.command(binary()).args([subcommand, "-k", "kernel.db"]).args(args))
    }

    /// The build ID of one of the kernel's files, as readelf gives it.
    pub fn build_id(&self, name: &str) -> String {
        let path = if name == "vmlinux" { self.corpus.join(name) } else { self.path(name) };
        let notes = Run::of(self.command("readelf").arg("-n").arg(path)).stdout;
        notes.split("Build ID: ").nth(1).and_then(|rest| rest.lines().next()).expect("it has one").into()
    }

    /// What a step of `session.sh` did.
    pub fn step(&self, name: &str) -> Run {
        SESSIONS[self.version][name].clone()
    }

    fn boot(&self) -> HashMap<String, Run> {
        let functions = self.offline("probe", &["-F", "tcp_*"]).ok();
        let many = functions.lines().enumerate().map(|(number, name)| format!("many:e{number}={name}\n"));
        self.write("many.specs", many.collect::<String>());
        self.write("sample.definitions", formats::sample(self, &[]));
        for (theirs, ours) in [("kernel.db", "other.db"), ("dummy.db", "other-dummy.db")] {
            std::fs::hard_link(self.other().path(theirs), self.path(ours)).expect("both are in one folder");
        }
        let files = "probedex kernel.db other.db other-dummy.db dummy.ko many.specs sample.definitions \
                     traced traced.db traced-other traced.debug anonymous anonymous.db hold \
                     steps.sh workload.c workload workload.db workload-frames workload-frames.db";
        let mut guest = self.command(repository("tests/tools/vm-run"));
        guest
            .arg(self.corpus.join("vmlinuz"))
            .arg(repository("tests/live/session.sh"))
            .args(files.split(' '));
        // The second processor stays offline but for one step.
        guest.env("VM_CPUS", "2").env("VM_APPEND", format!("maxcpus=1 {}", boot::parameters(self)));
        let transcript = Run::of(guest.env("VM_TIMEOUT", "900")).ok();
        self.write("transcript", &transcript);
        steps(&transcript, self.version)
    }
}

fn steps(transcript: &str, version: &str) -> HashMap<String, Run> {
    let step = |record: &str| {
        let [name, code, stdout, stderr] = record.split('\x1f').collect::<Vec<_>>()[..] else {
            panic!("not a step: {record}")
        };
        let command = format!("step {name} on {version}");
        (name.into(), Run { command, code: code.parse().ok(), stdout: stdout.into(), stderr: stderr.into() })
    };
    transcript.split('\x1e').skip(1).map(step).collect()
}

/// The fields of each record of `event` that a task called `task` caused, in the text of a trace.
pub fn records<'a>(trace: &'a str, task: &str, event: &str) -> Vec<&'a str> {
    let (task, event) = (format!("{task}-"), format!(": {event}: ("));
    let own = trace.lines().filter(|line| line.trim_start().starts_with(&task));
    own.filter_map(|line| Some(line.split_once(&event)?.1.split_once(')')?.1.trim())).collect()
}
