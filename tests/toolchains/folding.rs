//! Functions that share one body keep their own names, and the answer says who shares it.

use serde_json::json;

use crate::expectations::{Build, built};
use crate::support::{Run, Scratch};

fn probe(scratch: &Scratch, args: &[&str]) -> Run {
    scratch.probedex(&[&["probe", "-x", "app"], args].concat())
}

/// The functions that share the code of each site of `spec`.
fn sharers(scratch: &Scratch, spec: &str) -> serde_json::Value {
    let answer = probe(scratch, &["--json", "--no-inlines", "-D", spec]).json();
    answer["probes"][0]["sites"].as_array().unwrap().iter().map(|site| site["shared_with"].clone()).collect()
}

fn folded_by(command: &str) {
    let scratch = built(&format!("{command} -g -O2 twins.c -o app"));
    Build::native(&scratch, true).check(&["twins.c"]);
    for (function, other) in
        [("credit", "debit"), ("debit", "credit"), ("raise_by", "lower_by"), ("lower_by", "raise_by")]
    {
        assert_eq!(sharers(&scratch, function), json!([[other]]), "{function}");
        probe(&scratch, &["--strict", "-D", function]).fails(1, &["shares its code", other]);
    }
    assert_eq!(sharers(&scratch, "[cd][re][eb]*it").as_array().unwrap().len(), 1, "one call is one hit");
    for alias in ["single", "nickname"] {
        assert_eq!(sharers(&scratch, alias), json!([[]]));
        probe(&scratch, &["--strict", "-D", alias]).ok();
    }
}

cases! {
    by_gcc: folded_by("gcc");
    by_gold: folded_by("gcc -fno-ipa-icf -ffunction-sections -fuse-ld=gold -Wl,--icf=all");
    // clang may change how a static function is called, so only an external one keeps its parameters.
    by_lld: folded_by("clang-19 -Dstatic= -ffunction-sections -fuse-ld=lld-19 -Wl,--icf=all");
}

#[test]
fn parameters_that_are_passed_differently_are_left_out() {
    let scratch = Scratch::new();
    scratch.write(
        "app.c",
        "__attribute__((noinline)) long kept(long a, long b) { return a * 9; }
         __attribute__((noinline)) long folded(double x, long y) { return y * 9; }
         int main(int count, char **words) { return kept(count, 1) + folded(2, count); }",
    );
    scratch.shell("clang-19 -g -O2 -ffunction-sections -fuse-ld=lld-19 -Wl,--icf=all app.c -o app");
    probe(&scratch, &["-D", "folded y"]).fails(1, &["folded into another"]);
    probe(&scratch, &["-D", "folded a"]).fails(1, &["no variable of that name"]);
}

#[test]
fn by_rustc() {
    let scratch = Scratch::new();
    scratch.write(
        "app.rs",
        "#[inline(never)] pub fn credit(amount: u32) -> u32 { amount.wrapping_mul(31) ^ 5 }
         #[inline(never)] pub fn debit(fee: i32) -> i32 { fee.wrapping_mul(31) ^ 5 }
         #[inline(never)] #[no_mangle] pub fn raise(steps: u64) -> u64 { steps.wrapping_mul(77) ^ 3 }
         #[inline(never)] #[no_mangle] pub fn lower(rungs: u64) -> u64 { rungs.wrapping_mul(77) ^ 3 }",
    );
    scratch.shell("rustc -g -O --crate-type=dylib -C prefer-dynamic app.rs -o app");
    for pair in [[("app::credit", "amount"), ("app::debit", "fee")], [("raise", "steps"), ("lower", "rungs")]]
    {
        let mut recorded = 0;
        for [(function, own), (other, _)] in [pair, [pair[1], pair[0]]] {
            let shared = sharers(&scratch, function);
            assert!(shared[0][0].as_str().unwrap().ends_with(other), "{function}: {shared}");
            let definition = probe(&scratch, &["-D", &format!("{function} $params")]).ok();
            let arguments: Vec<&str> = definition.split_whitespace().skip(2).collect();
            assert!(arguments.iter().all(|argument| argument.starts_with(own)), "{definition}");
            recorded += arguments.len();
        }
        assert_eq!(recorded, 1, "rustc describes one of the two");
    }
}

#[test]
fn a_line_of_a_function_that_the_linker_folded_is_in_that_function() {
    let scratch = Scratch::new();
    let function = |name: &str, parameter: &str| {
        format!(
            "__attribute__((noinline)) int {name}(int {parameter}) {{\nsink = {parameter};\nreturn sink;\n}}\n"
        )
    };
    let main = "int main(int count, char **words) { return first(count) + second(count); }";
    scratch.write(
        "app.c",
        format!("volatile int sink;\n{}{}{main}", function("first", "a"), function("second", "b")),
    );
    scratch.shell("gcc -g -O2 -fno-ipa-icf -ffunction-sections -fuse-ld=gold -Wl,--icf=all app.c -o app");
    for (line, event, parameter, other) in [(3, "first", "a", "second"), (7, "second", "b", "first")] {
        let definition = probe(&scratch, &["-D", &format!("app.c:{line} $params")]).ok();
        assert!(definition.starts_with(&format!("p:probe_app/{event} ")), "{definition}");
        assert!(definition.ends_with(&format!(" {parameter}=%di:s32\n")), "{definition}");
        assert_eq!(sharers(&scratch, &format!("app.c:{line}")), json!([[other]]));
    }
}
