//! Links a release build so that it starts sooner, since starting is most of a small query's time.
//!
//! Nothing here changes what the program does. A build for another target, or with a linker of the user's choice,
//! is linked as usual, and so is one with `PROBEDEX_PLAIN_LINK` set.

use std::path::Path;
use std::{env, fs, io};

const PLAIN_LINK: &str = "PROBEDEX_PLAIN_LINK";
/// `scripts/list-start-up-code` writes this. A name that has gone is ignored, so an old list only gains less.
const START_UP_CODE: &str = "cli/start-up-code.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={START_UP_CODE}");
    println!("cargo::rerun-if-env-changed={PLAIN_LINK}");
    let setting = |name| env::var(name).unwrap_or_default();
    let flags = setting("CARGO_ENCODED_RUSTFLAGS");
    let has_own_linker =
        !setting("RUSTC_LINKER").is_empty() || flags.contains("-ld") || flags.contains("linker");
    if setting("PROFILE") != "release"
        || setting("TARGET") != "x86_64-unknown-linux-gnu"
        || has_own_linker
        || !setting(PLAIN_LINK).is_empty()
    {
        return Ok(());
    }
    // Loading libgcc_s takes a twentieth of a small query's time. Only a backtrace needs it, and this archive has the same.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    gather_start_up_code(Path::new(&setting("OUT_DIR")))
}

/// The kernel maps code 64 KiB at a time as it is first run. A small query runs a few functions in nearly every
/// such stretch of the binary, unless they are put side by side.
fn gather_start_up_code(folder: &Path) -> io::Result<()> {
    let names = fs::read_to_string(START_UP_CODE)?;
    let sections: String =
        names.lines().map(|name| format!(".text.{name} .text.unlikely.{name}\n")).collect();
    let script = folder.join("start-up.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.start_up : {{ *({sections}) }} }} INSERT BEFORE .text;\n"),
    )?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
