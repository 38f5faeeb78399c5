//! Building Go programs with either of the two releases that are tested.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use super::{Run, Scratch, repository};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Go {
    Debian,
    /// The one that `tests/tools/newest-go` installs.
    Newest,
}

impl Go {
    pub const BOTH: [Self; 2] = [Self::Debian, Self::Newest];

    /// The `go` command. All tests share its cache, since a release can take a minute to compile its library.
    pub fn command(self, scratch: &Scratch) -> Command {
        let mut go = scratch.command(match self {
            Self::Debian => "go".into(),
            Self::Newest => {
                Run::of(&mut Command::new(repository("tests/tools/newest-go"))).ok().trim().to_owned()
            }
        });
        go.env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache"))
            .env("GOPATH", scratch.path("go"));
        go.envs([("CGO_ENABLED", "0"), ("GOPROXY", "off"), ("GOTOOLCHAIN", "local"), ("GOFLAGS", "")])
            .env_remove("GOROOT");
        go
    }

    /// Builds `source`, a file or a package, as `output` in `scratch`. `arch` is a value of `GOARCH`.
    pub fn build(
        self,
        scratch: &Scratch,
        source: impl AsRef<OsStr>,
        arch: &str,
        flags: &[&str],
        output: &str,
    ) {
        Run::of(
            self.command(scratch).env("GOARCH", arch).args(["build", "-o", output]).args(flags).arg(source),
        )
        .ok();
    }
}
