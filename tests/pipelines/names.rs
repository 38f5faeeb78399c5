//! Globs on a program whose function names fill many rows of the index.

use probedex_query::{Filter, FunctionListing, Index, Target, list_functions};

use crate::support::Scratch;

#[test]
fn a_glob_finds_every_name_wherever_the_rows_end() {
    let scratch = Scratch::new();
    let mut names: Vec<String> =
        (0..1500u32).map(|n| format!("f{}_{}", n * 7919 % 10_007, "x".repeat(n as usize % 90))).collect();
    let source: String = names.iter().map(|name| format!("void {name}(void) {{}}\n")).collect();
    scratch.write("many.c", source);
    scratch.shell("cc -g -shared -nostdlib many.c -o many.so");
    scratch.probedex(&["index", "many.so", "-o", "many.db"]).ok();
    let index = Index::open(scratch.path("many.db")).unwrap();
    let target = Target::new(&index).unwrap();
    let listed = |glob: String| {
        let (mut listing, mut found) = (FunctionListing::default(), Vec::<String>::new());
        listing.filter = Some(Filter::parse(&glob).unwrap());
        list_functions(&target, &listing, |name| found.push(name.into())).unwrap();
        found
    };
    names.sort();
    let those =
        |wanted: &dyn Fn(&str) -> bool| names.iter().filter(|n| wanted(n)).cloned().collect::<Vec<_>>();
    let mut parts: Vec<&str> = names.iter().flat_map(|name| [&name[..1], &name[..3], name]).collect();
    parts.extend(["a", "f0_y", "g"]);
    parts.sort_unstable();
    parts.dedup();
    for part in parts {
        assert_eq!(listed(format!("{part}*")), those(&|name| name.starts_with(part)), "{part}*");
    }
    assert_eq!(listed("*7_xx*".into()), those(&|name| name.contains("7_xx")));
}
