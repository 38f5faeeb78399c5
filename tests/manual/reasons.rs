//! `docs/reasons.md` has one row for each reason in the source, and no others.

use probedex_schema::Refusal;

use crate::support::repository;

/// The labels in the `label` function of a source file. These enums carry data, so they have no list of variants.
fn labels_in(file: &str) -> Vec<String> {
    let source = std::fs::read_to_string(repository(file)).expect(file);
    let function = source.split_once("pub fn label(").expect("it has a label function").1;
    let body = function.split_once("\n    }").expect("the function ends").0;
    body.split('"').skip(1).step_by(2).map(Into::into).collect()
}

/// Compares `labels` with the rows of a section of the page.
#[track_caller]
fn check_section(heading: &str, mut labels: Vec<String>) {
    let page = std::fs::read_to_string(repository("docs/reasons.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).expect(heading);
    let mut described = Vec::new();
    for row in section.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<&str> = row.trim_matches('|').split('|').map(str::trim).collect();
        assert!(cells.len() == 3 && !cells.contains(&""), "a row is a label, a meaning and a remedy: {row}");
        described.push(cells[0].trim_matches('`'));
    }
    described.sort_unstable();
    labels.sort_unstable();
    labels.dedup();
    assert!(labels.len() >= 30, "only these labels were found: {labels:?}");
    assert_eq!(described, labels);
}

#[test]
fn every_reason_for_a_site_has_a_row() {
    let mut labels = labels_in("query/src/reason/site.rs");
    labels.extend(Refusal::ALL.iter().map(|refusal| refusal.label().into()));
    check_section("Sites", labels);
}

#[test]
fn every_reason_for_a_value_has_a_row() {
    check_section("Values", labels_in("query/src/reason/value.rs"));
}
