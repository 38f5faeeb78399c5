//! `probedex man`.

use std::path::Path;

use anyhow::{Context, Result};
use clap_mangen::roff::{Roff, roman};

use crate::args;

pub fn write_pages(folder: &Path) -> Result<()> {
    let mut root = args::clap_command().disable_help_subcommand(true);
    root.build();
    let write = |command: &clap::Command| {
        let (page, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
        page.render(&mut text)?;
        // clap_mangen leaves out the examples, which are the text before the help.
        if let Some(examples) = command.get_before_help() {
            let mut section = Roff::new();
            section.control("SH", ["EXAMPLES"]).control("nf", []);
            for line in examples.to_string().lines().skip(1) {
                section.text([roman(line.trim())]);
            }
            text.extend(section.control("fi", []).to_roff().bytes());
        }
        std::fs::write(folder.join(page.get_filename()), text)
    };
    std::fs::create_dir_all(folder)
        .and_then(|()| root.get_subcommands().chain([&root]).try_for_each(write))
        .with_context(|| format!("cannot write to {}", folder.display()))
}
