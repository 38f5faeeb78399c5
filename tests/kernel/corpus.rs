//! Debian's kernels, their indexes, and guests that run them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use probedex_query::Index;

use crate::sample::sample_size;
use crate::support::{Run, Scratch, repository};

/// The CPU models of QEMU that a guest gets unless it asks for another.
pub const X86_CPU: &str = "qemu64";
pub const ARM64_CPU: &str = "cortex-a72";
/// It has atomic instructions and pointer authentication.
pub const NEWER_ARM64_CPU: &str = "max,pauth-impdef=on";

pub static V5_10: Kernel = Kernel::new("5.10");
pub static V6_1: Kernel = Kernel::new("6.1");
pub static V6_12: Kernel = Kernel::new("6.12");
pub static NEWEST: Kernel = Kernel::new("newest");
pub static ARM64: Kernel = Kernel::new("linux-image-cloud-arm64-dbg");
/// The kernel in the folder that `PROBEDEX_EXTRA_KERNEL` names, such as `tests/tools/build-clang-kernel`
/// makes. Its tests are called `extra`, and run only with `--ignored`.
pub static EXTRA: Kernel = Kernel::new("extra");

/// Makes a module with one test for each kernel, which passes it to the function of the same name.
macro_rules! on_kernels {
    ($check:ident: $($(#[$attribute:meta])* $test:ident $kernel:ident),+) => {
        mod $check {
            $(#[test]
            $(#[$attribute])*
            fn $test() {
                super::$check(&crate::corpus::$kernel);
            })+
        }
    };
}
/// For what depends on Debian's configuration or on GCC. More kernels may follow a comma.
macro_rules! on_debian_x86_kernels {
    ($check:ident $($more:tt)*) => {
        crate::corpus::on_kernels!($check: v5_10 V5_10, v6_1 V6_1, v6_12 V6_12, newest NEWEST $($more)*);
    };
}
macro_rules! on_x86_kernels {
    ($check:ident $($more:tt)*) => {
        crate::corpus::on_debian_x86_kernels!($check, #[ignore = "needs PROBEDEX_EXTRA_KERNEL"] extra EXTRA $($more)*);
    };
}
macro_rules! on_all_kernels {
    ($check:ident) => { crate::corpus::on_x86_kernels!($check, arm64 ARM64); };
}
pub(crate) use {on_all_kernels, on_debian_x86_kernels, on_kernels, on_x86_kernels};

/// More sites than any spec has.
pub const NO_LIMIT: &str = "--max-probes=9999999";

/// A script of `tests/tools`.
pub fn tool(name: &str) -> Command {
    let mut command = Command::new(repository("tests/tools").join(name));
    command.env("VM_TIMEOUT", "1200");
    command
}

/// Each part is made when a test first asks for it, and then shared.
pub struct Kernel {
    name: &'static str,
    folder: OnceLock<PathBuf>,
    index: OnceLock<String>,
    index_with_modules: OnceLock<String>,
}

impl Kernel {
    const fn new(name: &'static str) -> Self {
        Self { name, folder: OnceLock::new(), index: OnceLock::new(), index_with_modules: OnceLock::new() }
    }

    /// `vmlinux`, `vmlinuz`, or a path under `modules` or `modules-debug`.
    pub fn file(&self, name: &str) -> String {
        let folder = self.folder.get_or_init(|| {
            if self.is_extra() {
                let folder = std::env::var_os("PROBEDEX_EXTRA_KERNEL").expect("PROBEDEX_EXTRA_KERNEL is set");
                std::fs::canonicalize(folder).expect("PROBEDEX_EXTRA_KERNEL names a folder")
            } else {
                Run::of(tool("corpus").arg(self.name)).ok().trim().into()
            }
        });
        folder.join(name).display().to_string()
    }

    pub fn is_extra(&self) -> bool {
        self.name == EXTRA.name
    }

    /// Fewer than it has that take a probe.
    pub fn fewest_functions(&self) -> usize {
        if self.is_extra() { 10_000 } else { 30_000 }
    }

    /// How many lines to offer it, where a quick run offers most kernels `usual`. 5.10 searches all
    /// its symbols for each line, which takes three times as long.
    pub fn lines_to_offer(&self, usual: usize) -> usize {
        sample_size(if self.name == V5_10.name { usual / 3 } else { usual })
    }

    pub fn is_arm64(&self) -> bool {
        self.name.contains("arm64")
    }

    /// The loadable file of the module `name`, compressed or not.
    pub fn module(&self, name: &str) -> String {
        let pattern = format!("{}.ko*", name.replace('_', "[-_]"));
        let found = Run::of(Command::new("find").args([&self.file("modules/"), "-name", &pattern])).ok();
        assert_eq!(found.lines().count(), 1, "files of {name}: {found}");
        found.trim().into()
    }

    pub fn index(&self) -> &str {
        self.index.get_or_init(|| self.make_index("vmlinux", &[]))
    }

    pub fn index_with_modules(&self) -> &str {
        // The stripped files have the code, and the debug files are found from them by build ID.
        let options = ["--strict", "--modules", &self.file("modules"), "--symfs", &self.file("root")];
        self.index_with_modules.get_or_init(|| self.make_index("tree", &options))
    }

    fn make_index(&self, kind: &str, options: &[&str]) -> String {
        let path = format!("{}/{}-{kind}.db", env!("CARGO_TARGET_TMPDIR"), self.name);
        // One from an earlier run may have another format.
        std::fs::write(&path, "").expect("the folder is writable");
        Scratch::new().probedex(&[&["index", &self.file("vmlinux"), "-o", &path], options].concat()).ok();
        path
    }

    pub fn open(&self) -> Index {
        Index::open(self.index()).expect("the index opens")
    }

    pub fn probe(&self, args: &[&str]) -> Run {
        Scratch::new().probedex(&[&["probe", "-k", self.index()], args].concat())
    }

    /// Loads `modules`, offers each of `definitions`, and returns those refused, each with the reason.
    pub fn refusals(&self, definitions: &[String], modules: &[String]) -> Vec<Refused> {
        self.refusals_on(self.cpus()[0], definitions, modules)
    }

    /// The CPU models of QEMU for which it patches its code in ways that decide what it refuses.
    pub fn cpus(&self) -> &'static [&'static str] {
        if self.is_arm64() { &[ARM64_CPU, "cortex-a57", NEWER_ARM64_CPU] } else { &[X86_CPU] }
    }

    pub fn refusals_on(&self, cpu: &str, definitions: &[String], modules: &[String]) -> Vec<Refused> {
        let scratch = Scratch::new();
        let file = scratch.write("definitions", definitions.join("\n") + "\n");
        let run = Run::of(
            tool("kernel-accepts").env("VM_CPU", cpu).arg(self.file("vmlinuz")).arg(file).args(modules),
        );
        let refusals =
            run.stdout.lines().filter_map(|line| line.strip_prefix("refused\t")?.rsplit_once('\t'));
        let refusals: Vec<Refused> = refusals
            .map(|(reason, line)| Refused { reason: reason.into(), definition: line.into() })
            .collect();
        let total = format!("accepted {} of {}\n", definitions.len() - refusals.len(), definitions.len());
        assert!(run.stdout.ends_with(&total), "{}{}", run.stdout, run.stderr);
        refusals
    }

    #[track_caller]
    pub fn assert_takes(&self, definitions: &[String], modules: &[String]) {
        let refusals = self.refusals(definitions, modules);
        let lines = refusals.iter().map(|refused| format!("{}: {}\n", refused.definition, refused.reason));
        assert!(refusals.is_empty(), "{} refuses:\n{}", self.name, lines.collect::<String>());
        println!("{} takes all {} lines", self.name, definitions.len());
    }

    /// A command that runs `script` in a guest, with `files` in its working folder.
    pub fn guest(&self, script: &Path, files: &[PathBuf]) -> Command {
        let mut command = tool("vm-run");
        command.arg(self.file("vmlinuz")).arg(script).args(files);
        command
    }
}

pub struct Refused {
    pub definition: String,
    pub reason: String,
}

/// The first column of each row of `query`.
pub fn column<T: rusqlite::types::FromSql>(index: &Index, query: &str) -> Vec<T> {
    let mut statement =
        index.connection().expect("the index is whole").prepare(query).expect("the query is valid");
    statement.query_map([], |row| row.get(0)).and_then(Iterator::collect).expect("the query runs")
}
