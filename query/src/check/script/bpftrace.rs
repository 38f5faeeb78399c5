//! The attach points of a bpftrace program, whose clauses are `POINT, POINT… /PREDICATE/ { ACTION }`.

use std::collections::BTreeSet;

use foldhash::HashMap;
use regex_lite::{Captures, Regex};

use super::comments::{LineEnds, blank, regex, without_comments};
use super::point::{AttachKind, AttachPoint, Name, Read, Script, UnreadPoint};
use crate::spec::c_number;

/// How many other names of one function are kept as fallbacks.
const FALLBACKS: usize = 8;

/// A clause, or anything else that ends in braces, such as a struct.
struct Clause<'t> {
    /// Where `head` starts in the program.
    start: usize,
    /// What comes before the braces.
    head: &'t str,
    /// The same with the action.
    whole: &'t str,
}

fn clauses(program: &str) -> Vec<Clause<'_>> {
    let (mut found, mut start, mut opening, mut depth) = (Vec::new(), 0, None, 0usize);
    for brace in regex(r#""(?:[^"\\\n]|\\.)*"|[{}]"#).find_iter(program) {
        match brace.as_str() {
            "{" => (opening, depth) = (opening.or(Some(brace.start())), depth + 1),
            "}" if depth > 1 => depth -= 1,
            "}" => {
                let head = &program[start..opening.take().unwrap_or(start)];
                found.push(Clause { start, head, whole: &program[start..brace.end()] });
                (start, depth) = (brace.end(), 0);
            }
            _ => {}
        }
    }
    found.push(Clause {
        start,
        head: &program[start..opening.unwrap_or(program.len())],
        whole: &program[start..],
    });
    found
}

/// `[MODULE:]FUNCTION[+OFFSET]`. It gives `None` for an address, and for a parameter such as `$1`.
fn parse_point(kind: AttachKind, line: usize, text: &str) -> Option<AttachPoint> {
    let text = text.replace('"', "");
    let (text, offset) =
        text.split_once('+').map_or(Some((&*text, 0)), |(name, offset)| Some((name, c_number(offset)?)))?;
    let (module, function) =
        text.rsplit_once(':').map_or((None, text), |(module, function)| (Some(module), function));
    if function.is_empty() || text.contains('$') || function.starts_with(|first: char| first.is_ascii_digit())
    {
        return None;
    }
    let module = module
        .filter(|module| !module.is_empty())
        .map_or(Some(None), |module| Name::glob(module).map(Some))?;
    Some(AttachPoint { module, offset, ..AttachPoint::new(kind, line, Name::glob(function)?) })
}

/// The values that `clause` reads at a point of `kind`.
fn reads(values: &Regex, clause: &str, kind: AttachKind) -> BTreeSet<Read> {
    let read = |found: Captures<'_>| match (found.get(1), found.get(2)) {
        (Some(position), _) => {
            position.as_str().parse().ok().filter(|_| kind == AttachKind::Kprobe).map(Read::Position)
        }
        (_, Some(name)) => (!kind.is_kprobe()).then(|| Read::Named(name.as_str().into())),
        _ => (kind.is_return() && &found[0] == "retval").then_some(Read::Result),
    };
    values.captures_iter(clause).filter_map(read).collect()
}

/// A tool that has to run on several kernels lists each name that a function has had in one clause, as in
/// `kprobe:foo, kprobe:__foo, kprobe:foo.isra.*`, and bpftrace skips those that are missing.
fn add_fallbacks(points: &mut [AttachPoint]) {
    let function = |point: &AttachPoint| {
        (
            point.kind.label(),
            point.name.text().split('.').next().unwrap_or_default().trim_matches('_').to_owned(),
        )
    };
    let mut names = HashMap::<_, Vec<Name>>::default();
    points.iter().for_each(|point| names.entry(function(point)).or_default().push(point.name.clone()));
    for point in points {
        point.fallbacks = names[&function(point)]
            .iter()
            .take(FALLBACKS)
            .filter(|&name| *name != point.name)
            .cloned()
            .collect();
    }
}

pub(super) fn read(text: &str, script: &mut Script) {
    let directive = regex(r"(?m)^[ \t]*#(?:\\\n|.)*");
    let program =
        directive.replace_all(&without_comments(text), |found: &Captures<'_>| blank(&found[0])).into_owned();
    let (lines, words) = (LineEnds::of(&program), regex(r"[^\s,;]+"));
    let values = regex(r#""(?:[^"\\\n]|\\.)*"|[$@.>]\w+|\barg(\d+)\b|\bargs(?:->|\.)(\w+)|\bretval\b"#);
    for Clause { start, head, whole } in clauses(&program) {
        let (mut points, mut reads_by_kind) = (Vec::new(), HashMap::default());
        for word in words.find_iter(head).take_while(|word| !word.as_str().starts_with('/')) {
            let Some((provider, rest)) = word.as_str().split_once(':') else { continue };
            let Some(kind) = AttachKind::named(provider) else { continue };
            // The predicate need not be set off by a space.
            let (line, place) = (lines.line_at(start + word.start()), rest.split('/').next().unwrap_or(rest));
            match parse_point(kind, line, place) {
                Some(point) => {
                    let reads =
                        reads_by_kind.entry(kind.label()).or_insert_with(|| reads(&values, whole, kind));
                    // Inside a function, the registers need not hold its arguments.
                    points.push(AttachPoint {
                        reads: if point.offset == 0 { reads.clone() } else { BTreeSet::new() },
                        ..point
                    });
                }
                None => script.unread.push(UnreadPoint { line, text: format!("{provider}:{place}") }),
            }
            if place != rest {
                break;
            }
        }
        add_fallbacks(&mut points);
        script.points.extend(points);
    }
}
