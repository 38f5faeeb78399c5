//! The names of Go's functions, such as `net/http.(*Server).Serve` and `main.Max[go.shape.int].func1`.

use std::borrow::Cow;
use std::collections::BTreeSet;

use probedex_schema::{Declaration, ImageKind, Language, NameClues, NameUses};

use crate::error::{Error, Result};
use crate::spec::Glob;
use crate::target::{Target, glob_matches};

/// Go compiles a generic function once for all the type arguments that have one underlying type. It calls that
/// a shape.
const SHAPE: &str = "go.shape.";

/// Whether `function` is written in Go. Format 1 does not say, but no other language's names have a dot.
pub(crate) fn is_go(function: &Declaration) -> bool {
    function.language == Some(Language::Go)
        || function.scope.is_none() && function.linkage_name.is_none() && function.name.contains('.')
}

/// Whether some of `target` is written in Go.
pub(crate) fn is_go_program(target: &Target<'_>) -> Result<bool> {
    Ok(target.kind() == ImageKind::Program && !target.index.symbols_named("runtime.main")?.is_empty())
}

/// Whether `name`, which could be a file's for its dot or its slash, means a function.
pub(crate) fn means_function(target: &Target<'_>, name: &str) -> Result<bool> {
    let last = name.rsplit('/').next().unwrap_or(name);
    Ok(!name.ends_with(".go") && is_go_program(target)? && target.index.files_named(last)?.is_empty())
}

/// Splits `name` into what comes before its type arguments, those, and what comes after them.
fn split_type_arguments(name: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = name.split_once('[')?;
    let (arguments, after) = rest.rsplit_once(']')?;
    Some((before, arguments, after))
}

/// `name` without its type arguments.
fn plain(name: &str) -> String {
    split_type_arguments(name).map_or(name.to_owned(), |(before, _, after)| [before, after].concat())
}

/// The path of the package that `name` is in. Go escapes each dot in the last part of a path.
pub(crate) fn package_of(name: &str) -> &str {
    let plain = name.split(['[', '(']).next().unwrap_or(name);
    let last = plain.rfind('/').unwrap_or(0);
    &name[..plain[last..].find('.').map_or(plain.len(), |dot| last + dot)]
}

/// Whether other packages can name the function `name`.
pub(crate) fn is_exported(name: &str) -> bool {
    plain(name).rsplit('.').next().is_some_and(|own| own.starts_with(char::is_uppercase))
}

/// Whether `name` is that of the code which the instances of a generic function share.
pub(crate) fn is_shaped(name: &str) -> bool {
    name.contains(SHAPE)
}

/// Whether the function `name` is written inside another: `main.f.func1`, `main.f.gowrap2` or `main.f-range1`.
pub(crate) fn is_closure(name: &str) -> bool {
    let is_numbered = |part: &str| {
        let kind = part.trim_end_matches(|c: char| c.is_ascii_digit());
        kind.len() < part.len() && ["func", "gowrap", "deferwrap", "range"].contains(&kind)
    };
    name[package_of(name).len()..].split(['.', '-']).skip(2).any(is_numbered)
}

/// Whether `line` of the source can start the function `name`.
pub(crate) fn is_declared_by(name: &str, line: &str) -> bool {
    if is_closure(name) {
        return line.contains("func(");
    }
    let plain = plain(name);
    let own = plain.rsplit('.').next().unwrap_or_default();
    line.starts_with("func ") && ["(", "["].iter().any(|opening| line.contains(&format!(" {own}{opening}")))
}

/// `go.shape.int,go.shape.string` as `int,string`. Before Go 1.20 each shape also ends in its place, as `_0`.
fn without_shapes(arguments: &str) -> String {
    let mut shapes = arguments.split(SHAPE);
    let first = shapes.next().unwrap_or_default().to_owned();
    (0..).zip(shapes).fold(first, |text, (place, shape)| {
        let (own, comma) = shape.strip_suffix(',').map_or((shape, ""), |own| (own, ","));
        text + own.strip_suffix(&format!("_{place}")).unwrap_or(own) + comma
    })
}

/// `name`, and for an instance of a generic function also the forms `F[int]`, `F[...]` and `F`.
fn spellings(name: &str) -> Vec<Cow<'_, str>> {
    let mut all = vec![name.into()];
    if let Some((before, arguments, after)) = split_type_arguments(name) {
        let brackets = [format!("[{}]", without_shapes(arguments)), "[...]".into(), String::new()];
        all.extend(brackets.map(|brackets| format!("{before}{brackets}{after}").into()));
    }
    all
}

/// The shorter forms of `name`: with only the end of its package's path or with none, with a plain dot for
/// `%2e`, and with `T.Method` for `(*T).Method`.
fn short_spellings(name: &str) -> Vec<String> {
    let package = package_of(name);
    let (path, own) = (package.replace("%2e", ".") + ".", name.get(package.len() + 1..).unwrap_or_default());
    let starts =
        [0].into_iter().chain(path.match_indices('/').map(|(slash, _)| slash + 1)).chain([path.len()]);
    let without_pointer = own.strip_prefix("(*").and_then(|method| method.rsplit_once(")."));
    let without_pointer = without_pointer.map(|(receiver, method)| format!("{receiver}.{method}"));
    let mut all = Vec::new();
    for start in starts {
        for own in std::iter::once(own).chain(without_pointer.as_deref()) {
            all.extend(spellings(&[&path[start..], own].concat()).into_iter().map(Cow::into_owned));
        }
    }
    all
}

/// What someone may type for the function `name`: its short forms, and its last word alone.
pub(crate) fn likely_spellings(name: &str) -> Vec<String> {
    let mut all = short_spellings(name);
    all.push(plain(name).rsplit('.').next().unwrap_or_default().into());
    all
}

/// Keeps those of `names` that `wanted`, a short form of them all, means.
///
/// `sync.Mutex.Lock` is not in `internal/sync`. And `Scale.Apply` is not the wrapper `(*Scale).Apply`, which would
/// count a call through an interface twice.
fn keep_nearest(wanted: &str, names: &mut Vec<(String, NameUses)>) -> Result<()> {
    let is_in_named_package = |name: &str| wanted.starts_with(&(package_of(name).replace("%2e", ".") + "."));
    if names.iter().any(|(name, _)| is_in_named_package(name)) {
        names.retain(|(name, _)| is_in_named_package(name));
    }
    let all: BTreeSet<String> = names.iter().map(|(name, _)| plain(name)).collect();
    let is_wrapper =
        |name: &str| name.contains("(*") && all.contains(&name.replacen("(*", "", 1).replacen(").", ".", 1));
    names.retain(|(name, _)| !is_wrapper(&plain(name)));
    if names.iter().any(|(name, _)| package_of(name) != package_of(&names[0].0)) {
        let choices: BTreeSet<String> = names.iter().map(|(name, _)| plain(name)).collect();
        return Err(Error::AmbiguousPackage { name: wanted.into(), choices: choices.into_iter().collect() });
    }
    Ok(())
}

/// The names of the functions that `wanted` means in a Go program, in order. A short form counts only if no
/// name matches in full.
pub(crate) fn functions_meant(target: &Target<'_>, wanted: &Glob) -> Result<Vec<(String, NameUses)>> {
    // Each form of a name has only words that the name itself has.
    let words = wanted.clues().needle.split(|c: char| !c.is_alphanumeric());
    let clues =
        NameClues { needle: words.max_by_key(|word| word.len()).unwrap_or_default(), ..Default::default() };
    let (mut full, mut short) = (Vec::new(), Vec::new());
    target.index.each_function_name(target.object.id, clues, |name, uses| {
        if spellings(name).iter().any(|form| glob_matches(wanted, form)) {
            full.push((name.to_owned(), uses));
        } else if full.is_empty() && short_spellings(name).iter().any(|form| wanted.matches(form)) {
            short.push((name.to_owned(), uses));
        }
    })?;
    if let Some(wanted) = wanted.as_literal().filter(|_| full.is_empty()) {
        keep_nearest(wanted, &mut short)?;
    }
    let mut names = if full.is_empty() { short } else { full };
    // `F[int]` only passes its call on to `F[go.shape.int]`, and both would be one event.
    if wanted.as_literal().is_some() && names.iter().any(|(name, _)| is_shaped(name)) {
        names.retain(|(name, _)| is_shaped(name));
    }
    names.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(names)
}

/// The paths of the packages that end in the folders `end`, as far as they have functions.
pub(crate) fn packages_called(target: &Target<'_>, end: &str) -> Result<BTreeSet<String>> {
    let (needle, mut paths) = (format!("/{end}."), BTreeSet::new());
    target.index.each_function_name(
        target.object.id,
        NameClues { needle: &needle, ..Default::default() },
        |name, _| {
            if package_of(name).ends_with(needle.trim_end_matches('.')) {
                paths.insert(package_of(name).to_owned());
            }
        },
    )?;
    Ok(paths)
}

/// `name` with words for the signs that tell its type arguments apart, for the name of an event.
pub(crate) fn in_words(name: &str) -> String {
    let name = name.replace("%2e", ".");
    let Some((before, arguments, after)) = split_type_arguments(&name) else { return name };
    format!("{before} {} {after}", without_shapes(arguments).replace("[]", " slice ").replace('*', " ptr "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_ends_at_the_first_dot_after_its_last_slash() {
        for (name, package) in [
            ("main.main.func1", "main"),
            ("github.com/a/b.(*T).M", "github.com/a/b"),
            ("gopkg.in/yaml%2ev3.Marshal", "gopkg.in/yaml%2ev3"),
            ("slices.Sort[[]net/http.Header]", "slices"),
            ("aeshashbody", "aeshashbody"),
        ] {
            assert_eq!(package_of(name), package);
        }
    }

    #[test]
    fn a_generic_function_goes_by_its_arguments_or_by_none() {
        let forms = ["m.(*S[int,[]uint8]).Push", "m.(*S[...]).Push", "m.(*S).Push"];
        assert_eq!(spellings("m.(*S[go.shape.int,go.shape.[]uint8]).Push")[1..], forms);
        assert_eq!(spellings("m.(*S[go.shape.int_0,go.shape.[]uint8_1]).Push")[1..], forms);
    }

    #[test]
    fn a_short_form_drops_folders_and_the_pointer() {
        let forms = [
            "gopkg.in/yaml.v3.(*T).M",
            "gopkg.in/yaml.v3.T.M",
            "yaml.v3.(*T).M",
            "yaml.v3.T.M",
            "(*T).M",
            "T.M",
        ];
        assert_eq!(short_spellings("gopkg.in/yaml%2ev3.(*T).M"), forms);
    }

    #[test]
    fn only_a_numbered_part_after_the_function_makes_a_closure() {
        for name in ["main.f.func1", "main.(*T).M.func2.1", "main.f-range1", "a.b/c.F[go.shape.int].gowrap1"]
        {
            assert!(is_closure(name), "{name}");
        }
        for name in ["main.func1", "main.init.0", "main.T.function", "main.T.M-fm"] {
            assert!(!is_closure(name), "{name}");
        }
    }
}
