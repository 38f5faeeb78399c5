//! Format 1 lacks the slots of a library's variables, and does not say which functions share code.

use crate::support::{Run, Scratch, repository};

fn define(args: &[&str]) -> Run {
    let index = repository("fixtures/format-1-library.db").display().to_string();
    Scratch::new().probedex(&[&["probe", "-x", &index], args].concat())
}

#[test]
fn format_1_gives_only_the_variables_that_no_program_can_replace() {
    assert!(define(&["-D", "credit own"]).ok().ends_with("(%pc):s32\n"));
    define(&["-D", "credit exported"]).fails(1, &["index the binary again"]);
}

#[test]
fn format_1_gives_a_folded_function_none_of_the_others_names() {
    assert!(define(&["-D", "credit amount"]).ok().ends_with(" amount=%x0:s32\n"));
    assert_eq!(define(&["-D", "debit $params"]).ok().split_whitespace().count(), 2);
    define(&["-D", "debit amount"]).fails(1, &["index the binary again"]);
}

#[test]
fn format_1_leaves_out_a_deleting_destructor() {
    let answer = define(&["--no-inlines", "--json", "-D", "Item::~Item"]).json();
    assert_eq!(answer["probes"][0]["sites"].as_array().unwrap().len(), 1);
    assert_eq!(answer["probes"][0]["skipped"][0]["reason"], "old-index");
}
