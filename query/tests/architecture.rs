//! Imports run one way, in this crate and in the command. These tests read the sources, as rustfmt lays them out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The path of a module from the root of its crate.
type Module = Vec<String>;
/// The code of each module, without its comments and its unit tests.
type Sources = BTreeMap<Module, String>;

fn read(folder: &Path, parent: &[String], sources: &mut Sources) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let mut module = parent.to_vec();
        if !["lib", "main", "mod"].contains(&name) {
            module.push(name.into());
        }
        if path.is_dir() {
            read(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") && name != "tests" {
            let text = std::fs::read_to_string(&path).unwrap().replace("#[cfg(test)]\nmod tests;", "");
            // A visibility names a module without importing it.
            let text = text.replace("pub(in crate::", "pub(in ");
            let code = text.lines().take_while(|&line| line != "#[cfg(test)]");
            sources.insert(
                module,
                code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"),
            );
        }
    }
}

fn sources(folder: &str) -> Sources {
    let mut sources = Sources::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &[], &mut sources);
    assert!(sources.len() > 20, "{folder} has too few modules");
    sources
}

/// Every path with a `::` in `code`. `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn paths(code: &str) -> Vec<Vec<&str>> {
    let (mut found, mut groups, mut path) = (Vec::new(), Vec::<Vec<&str>>::new(), Vec::new());
    let mut rest = code;
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        if length == 0 {
            if first == '}' {
                groups.pop();
            }
            rest = &rest[first.len_utf8()..];
            continue;
        }
        path.push(&rest[..length]);
        rest = &rest[length..];
        if let Some(after) = rest.strip_prefix("::{") {
            groups.push(std::mem::take(&mut path));
            rest = after;
        } else if !rest.starts_with("::") || rest.starts_with("::*") || rest.starts_with("::<") {
            found.push([groups.concat(), std::mem::take(&mut path)].concat());
        }
    }
    found.retain(|path| path.len() > 1);
    found
}

/// The module of the crate that `path`, written in `from`, leads into.
fn resolve(sources: &Sources, from: &Module, path: &[&str]) -> Module {
    let mut module = from.clone();
    for &part in path {
        match part {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            child => {
                module.push(child.into());
                if !sources.contains_key(&module) {
                    module.pop();
                    break;
                }
            }
        }
    }
    module
}

/// The imports that are part of a cycle. A folder counts as one module to those outside it, and the items of
/// its `mod.rs` count as another module to those inside.
fn cycles(sources: &Sources) -> Vec<String> {
    let mut imports = BTreeMap::<Module, BTreeSet<Module>>::new();
    for (from, code) in sources {
        for to in paths(code).iter().map(|path| resolve(sources, from, path)).filter(|to| to != from) {
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let side = |module: &Module| module.iter().take(shared + 1).cloned().collect();
            imports.entry(side(from)).or_default().insert(side(&to));
        }
    }
    let mut found = Vec::new();
    for (from, imported) in &imports {
        for to in imported {
            // Only the modules of the folder in which the two meet can close the cycle.
            let folder = &from[..from.len().max(to.len()) - 1];
            let is_beside = |module: &&Module| module.starts_with(folder) && module.len() <= folder.len() + 1;
            let (mut reached, mut pending) = (BTreeSet::new(), vec![to]);
            while let Some(next) = pending.pop() {
                if reached.insert(next) {
                    pending.extend(imports.get(next).into_iter().flatten().filter(is_beside));
                }
            }
            if reached.contains(from) {
                found.push(format!("{} -> {}", from.join("::"), to.join("::")));
            }
        }
    }
    found
}

#[test]
fn a_cycle_is_found_between_siblings_and_with_a_parent() {
    let cases: [([&str; 4], &[&str]); 4] = [
        (["use self::x::X;", "use crate::b::B;", "", ""], &[]),
        (["", "use crate::{b::B};", "", "use crate::a::y::Y;"], &["a -> b", "b -> a"]),
        (["x::run()", "use super::Shared;", "", ""], &["a -> a::x", "a::x -> a"]),
        (["", "use super::y::Y;", "crate::a::x::run()", ""], &["a::x -> a::y", "a::y -> a::x"]),
    ];
    for (codes, expected) in cases {
        let modules = ["a", "a::x", "a::y", "b"].map(|name| name.split("::").map(String::from).collect());
        assert_eq!(cycles(&modules.into_iter().zip(codes.map(String::from)).collect()), expected);
    }
}

#[test]
fn no_modules_import_each_other() {
    for folder in ["src", "../cli"] {
        assert_eq!(cycles(&sources(folder)), [""; 0], "in {folder}");
    }
}

/// A method can be called without an import, so one that is defined away from its type could hide a cycle.
/// The root of a crate is exempt: it joins the modules.
#[test]
fn methods_are_defined_beside_their_type() {
    for (module, code) in sources("src").iter().filter(|(module, _)| !module.is_empty()) {
        for header in code.lines().filter(|line| line.starts_with("impl") && !line.contains(" for ")) {
            let named = header.strip_prefix("impl ").or_else(|| Some(header.split_once("> ")?.1)).unwrap();
            let name = named.split(['<', ' ']).next().unwrap();
            let is_defined = ["struct", "enum"].iter().any(|kind| code.contains(&format!("{kind} {name}")));
            assert!(is_defined, "{} has `{header}`", module.join("::"));
        }
    }
}

#[test]
fn only_the_back_end_and_its_users_depend_on_it() {
    let sources = sources("src");
    for (module, code) in &sources {
        if module.first().is_some_and(|top| top != "backend" && top != "explore" && top != "check") {
            let is_back_end = |path: &Vec<&str>| {
                resolve(&sources, module, path).first().is_some_and(|top| top == "backend")
            };
            assert!(!paths(code).iter().any(is_back_end), "{} uses the back end", module.join("::"));
        }
    }
}
