//! Running the binary in a scratch folder, for every test target.

#![allow(dead_code, reason = "each test target uses its own part")]

pub mod go;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The binary under test: the one that Cargo built, unless `PROBEDEX_BINARY` names another.
pub fn binary() -> PathBuf {
    std::env::var_os("PROBEDEX_BINARY").unwrap_or(env!("CARGO_BIN_EXE_probedex").into()).into()
}

/// The committed toy kernel, built from `fixtures/kernel`.
pub fn toy_kernel() -> String {
    repository("fixtures/vmlinux").display().to_string()
}

/// A finished process.
#[derive(Clone, Debug)]
pub struct Run {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Runs `command` to its end. A missing program fails the test.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            command: format!("{command:?}"),
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Expects success, and returns stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}{}", self.command, self.stdout, self.stderr);
        self.stdout
    }

    /// Expects success, and parses stdout.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).expect("stdout is JSON")
    }

    /// Expects exit `code`, nothing on stdout, and each of `words` on stderr.
    #[track_caller]
    pub fn fails(self, code: i32, words: &[&str]) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(code), ""), "{}\n{}", self.command, self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "{}\nexpected {word:?} in: {}", self.command, self.stderr);
        }
    }
}

/// A folder of its own, with its own cache, that is removed at the end of the test.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().expect("the folder exists").join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().expect("it is in the folder")).expect("the folder is writable");
        std::fs::write(&path, contents).expect("the folder is writable");
        path
    }

    /// A command that runs in the folder, and sees none of the user's cache, servers or colours.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("XDG_CACHE_HOME", self.path("cache"));
        for (variable, _) in std::env::vars_os() {
            if variable.as_encoded_bytes().starts_with(b"DEBUGINFOD_") {
                command.env_remove(variable);
            }
        }
        for variable in ["PROBEDEX_CACHE_MB", "CLICOLOR_FORCE", "NO_COLOR"] {
            command.env_remove(variable);
        }
        command
    }

    pub fn probedex_command(&self) -> Command {
        self.command(binary())
    }

    pub fn probedex(&self, args: &[&str]) -> Run {
        Run::of(self.probedex_command().args(args))
    }

    /// Runs a shell script that has to succeed, and returns its stdout.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        Run::of(self.command("sh").args(["-ec", script])).ok()
    }
}
