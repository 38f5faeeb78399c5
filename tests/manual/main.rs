//! Runs the examples in the README and in `docs/`.

mod reasons;
mod shadows;
#[path = "../support/mod.rs"]
mod support;
mod types;
mod views;

use std::path::Path;

use support::{Run, Scratch, repository};

/// The fenced blocks of `language` on a page.
fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(Into::into)
        .collect()
}

fn pages() -> Vec<std::path::PathBuf> {
    let docs = repository("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    docs.chain(["README.md", "ARCHITECTURE.md", "CHANGELOG.md", "bench/README.md"].map(repository)).collect()
}

/// A folder with `fixtures/` in it, as at the root of a clone.
fn checkout() -> Scratch {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(repository("fixtures"), scratch.path("fixtures")).unwrap();
    scratch
}

/// In `expected`, `...` stands for any text.
fn matches(expected: &str, actual: &str) -> bool {
    match expected.split_once("...") {
        None => expected == actual,
        Some((start, rest)) => actual.strip_prefix(start).is_some_and(|after| {
            (0..=after.len()).filter_map(|skipped| after.get(skipped..)).any(|tail| matches(rest, tail))
        }),
    }
}

#[test]
fn every_shell_session_prints_what_it_shows() {
    let mut commands = 0;
    for page in pages() {
        let scratch = checkout();
        for session in blocks(&page, "console") {
            for step in format!("\n{session}").split("\n$ ").skip(1) {
                let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
                let command = command.replace("cargo run --", "probedex");
                let script = format!(
                    "probedex() {{ '{}' \"$@\"; }}; exec 2>&1; {command}",
                    env!("CARGO_BIN_EXE_probedex")
                );
                let actual = Run::of(scratch.command("sh").args(["-c", &script])).ok();
                assert!(
                    matches(expected.trim_end(), actual.trim_end()),
                    "{}: {command}\n{actual}",
                    page.display()
                );
                commands += 1;
            }
        }
    }
    assert!(commands >= 20, "only {commands} commands were found");
}

#[test]
fn every_recipe_gives_its_rows_in_the_stock_shell() {
    let scratch = checkout();
    scratch.shell(
        "cp -rL fixtures/kernel old
         sed -i 's/kmalloc_array/kmalloc_many/' old/mm/slab.c
         sed -i 's/\\*next, \\*prev/*prev, *next/' old/kernel.h
         old/build old.vmlinux && fixtures/kernel/build new.vmlinux",
    );
    scratch.probedex(&["index", "old.vmlinux", "-o", "old.db"]).ok();
    scratch.probedex(&["index", "new.vmlinux", "-o", "new.db"]).ok();
    let recipes = blocks(&repository("docs/sql.md"), "sql");
    assert!(recipes.len() >= 12);
    for recipe in recipes {
        let expected: Vec<&str> = recipe.lines().filter_map(|line| line.strip_prefix("-- ")).collect();
        let rows = Run::of(scratch.command("sqlite3").args(["-readonly", "new.db", &recipe])).ok();
        assert_eq!(rows.lines().collect::<Vec<_>>(), expected, "{recipe}");
        let own = scratch.probedex(&["sql", "new.db", &recipe]).ok();
        assert_eq!(own.replace(',', "|").lines().skip(1).collect::<Vec<_>>(), expected, "{recipe}");
    }
}

#[test]
fn every_view_and_column_is_described() {
    let scratch = checkout();
    scratch.probedex(&["index", "fixtures/vmlinux", "-o", "toy.db"]).ok();
    let query = "SELECT v.name, c.name FROM sqlite_schema v, pragma_table_info(v.name) c WHERE v.type = 'view' AND v.name NOT GLOB '_*'";
    let columns = Run::of(scratch.command("sqlite3").args(["toy.db", query])).ok();
    let page = std::fs::read_to_string(repository("docs/views.md")).unwrap();
    assert!(columns.contains("functions|name"));
    for (view, column) in columns.lines().filter_map(|line| line.split_once('|')) {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{view}` |")));
        assert!(row.is_some_and(|row| row.contains(&format!("`{column}`"))), "{view}.{column}");
    }
}

/// The `#fragment` that leads to each heading of a page, by GitHub's rules.
fn fragments(page: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let fragment = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.chars().filter(|&c| c.is_alphanumeric() || c == '-' || c == '_').collect()
    };
    headings.map(fragment).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut links = 0;
    for page in pages() {
        // Code, such as C++'s `operator[](int)`, can look like a link.
        let prose: String = std::fs::read_to_string(&page).unwrap().split('`').step_by(2).collect();
        for rest in prose.split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || fragments(&target).iter().any(|heading| heading == fragment);
            assert!(target.exists() && (fragment.is_empty() || has_heading()), "{}: {link}", page.display());
            links += 1;
        }
    }
    assert!(links >= 50, "only {links} links were found");
}
