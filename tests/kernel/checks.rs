//! Kernels confirm what `probedex check` says of the tools in Debian's bpftrace and BCC packages.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;

use crate::corpus::{Kernel, NO_LIMIT, V5_10, V6_12, column, on_all_kernels, tool};
use crate::sample::{sample, sample_size};
use crate::support::{Run, Scratch};

/// The rows of a check, which may fail.
fn check(scratch: &Scratch, args: &[&str]) -> Vec<Value> {
    let run = scratch.probedex(&[&["check", "--json"], args].concat());
    let mut answer: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{}", run.stderr));
    serde_json::from_value(answer["checks"].take()).expect("a list of checks")
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

/// `--script=FILE` for each of Debian's tools.
fn debian_tools() -> Vec<String> {
    let folder = PathBuf::from(Run::of(&mut tool("tracing-tools")).ok().trim());
    let files = folder.read_dir().expect("the folder exists").map(|entry| entry.expect("a file").path());
    let flags: Vec<String> = files.map(|path| format!("--script={}", path.display())).collect();
    assert!(flags.len() > 150, "only {} tools", flags.len());
    flags
}

/// Few of the tools name a clone, a repeated name, init code or an inlined function, so this makes a script that
/// has some of each.
fn rarer_kinds(kernel: &Kernel) -> String {
    let queries = [
        "select name from symbols where name glob '*.isra.0' or name glob '*.constprop.0'",
        "select name from functions group by name having count(distinct address) > 1 and count(distinct file) > 1",
        "select name from functions where name glob '*_init' or name glob 'native_*'",
        "select distinct name from inline_instances where name glob 'tcp_[a-h]*'",
    ];
    let names =
        queries.iter().flat_map(|query| sample(column::<String>(&kernel.open(), query), sample_size(15)));
    names.map(|name| format!("kprobe:{} {{ }}\n", name.split('.').next().unwrap_or_default())).collect()
}

/// What bpftrace asks the kernel for at `point`, if that is a kprobe on one plain name.
fn as_definition(point: &str) -> Option<(char, &str)> {
    let (kind, place) = point.split_once(':')?;
    let command = [("kprobe", 'p'), ("kretprobe", 'r')].into_iter().find(|known| known.0 == kind)?.1;
    (!place.contains(['*', '/', '(', ':'])).then_some((command, place))
}

on_all_kernels!(the_kernel_refuses_just_the_attach_points_that_fail);
fn the_kernel_refuses_just_the_attach_points_that_fail(kernel: &Kernel) {
    let (scratch, tools) = (Scratch::new(), debian_tools());
    scratch.write("rarer.bt", rarer_kinds(kernel));
    let args: Vec<&str> =
        tools.iter().map(String::as_str).chain(["--script=rarer.bt", kernel.index()]).collect();
    let rows = check(&scratch, &args);
    assert!(rows.len() > 300, "only {} attach points", rows.len());

    // For each place, whether it should fail, and why.
    let mut expected = BTreeMap::new();
    for row in rows.iter().filter(|row| row["results"][0]["status"] != "skipped") {
        let (result, place) = (&row["results"][0], as_definition(text(&row["spec"])));
        let kind = result["details"][0]["kind"].as_str().unwrap_or("ok");
        expected.extend(place.map(|place| (place, (result["status"] == "fails", kind))));
        let offered =
            list(&result["details"]).iter().flat_map(|detail| list(&detail["attach_to"]).iter().take(2));
        for place in offered.filter_map(|point| as_definition(text(point))) {
            expected.entry(place).or_insert((false, "offered"));
        }
    }
    let definitions: Vec<String> = expected
        .keys()
        .enumerate()
        .map(|(number, (command, place))| format!("{command}:check/e{number} {place}"))
        .collect();
    let refused: BTreeSet<String> =
        kernel.refusals(&definitions, &[]).into_iter().map(|line| line.definition).collect();
    let verdicts = definitions.iter().zip(expected.values());
    let wrong: Vec<_> = verdicts.filter(|(line, (fails, _))| refused.contains(*line) != *fails).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");

    let mut kinds = BTreeMap::<&str, usize>::new();
    expected.values().for_each(|(_, kind)| *kinds.entry(kind).or_default() += 1);
    println!("{} attach points; confirmed: {kinds:?}", rows.len());
    // Clang makes no clones.
    let due = ["ok", "gone", "inlined", "partly-inlined", "refused", "ambiguous", "offered", "clone"];
    assert!(due[..due.len() - usize::from(kernel.is_extra())].iter().all(|kind| kinds.contains_key(kind)));
}

/// Calls `fsync` three times, which these kernels handle in an inlined copy of `vfs_fsync`.
const COUNT_FSYNCS: &str = "
cd /sys/kernel/tracing
cat /in/definitions >> kprobe_events && echo 1 > events/check/enable || exit
for round in 1 2 3; do dd if=/dev/zero of=/tmp/file count=1 conv=fsync 2> /dev/null; done
echo $(grep -c ' named: ' trace) $(grep -c ' offered: ' trace)
";

#[test]
fn the_calls_that_a_script_misses_are_seen_at_the_places_that_are_offered() {
    let scratch = Scratch::new();
    scratch.write("tool.bt", "kprobe:vfs_fsync { @ = count(); }");
    let result = &check(&scratch, &["--script", "tool.bt", V6_12.index()])[0]["results"][0];
    assert_eq!((text(&result["status"]), text(&result["details"][0]["kind"])), ("misses", "partly-inlined"));
    let offered =
        list(&result["details"][0]["attach_to"]).iter().filter_map(|point| as_definition(text(point)));
    let offered: String = offered.map(|(_, place)| format!("p:check/offered {place}\n")).collect();
    let definitions = scratch.write("definitions", format!("p:check/named vfs_fsync\n{offered}"));
    assert_eq!(
        Run::of(&mut V6_12.guest(&scratch.write("script", COUNT_FSYNCS), &[definitions])).ok(),
        "0 3\n"
    );
}

/// bpftrace lists the functions that take fentry, each with its parameters, from the kernel's own BTF.
const LIST_TYPES: &str = "
bpftrace-0.17/bpftrace -lv 'kfunc:*' | grep -A 12 -F -f names
echo ====
bpftrace-0.17/bpftrace -lv 'struct task_struct'
";

/// The parameters in such a list, as `TYPE NAME`, by function.
fn listed_functions(listing: &str) -> BTreeMap<&str, Vec<&str>> {
    let (mut functions, mut current) = (BTreeMap::<_, Vec<_>>::new(), "");
    for line in listing.lines() {
        if line.starts_with("kfunc:") {
            current = line.rsplit(':').next().unwrap_or(line);
        }
        functions.entry(current).or_default().push(line.trim());
    }
    functions
}

#[test]
fn the_running_kernel_has_the_types_that_a_check_says_it_has_changed_to() {
    let (scratch, indexes) = (Scratch::new(), [V5_10.index(), V6_12.index()]);
    let specs = ["--no-inlines", NO_LIMIT, "vfs_* $params", "try_to_wake_up p->state"];
    let rows = check(&scratch, &[&specs[..], &indexes].concat());
    let details: Vec<&Value> = rows.iter().flat_map(|row| list(&row["results"][1]["details"])).collect();
    let hooks =
        ["vfs_read", "do_int3", "blk_account_io_start", "ttwu_do_wakeup", "tcp_sendpage", "start_kernel"];
    scratch.write("hooks.bt", hooks.map(|name| format!("kfunc:{name} {{ }}\n")).concat());
    let hooked = check(&scratch, &["--script", "hooks.bt", V6_12.index()]);

    let names = scratch.write("names", format!(":vfs_\n{}\n", hooks.join("\n")));
    let bpftrace = PathBuf::from(Run::of(tool("stage-bpftrace").arg("0.17")).ok().trim());
    let output = Run::of(&mut V6_12.guest(&scratch.write("script", LIST_TYPES), &[names, bpftrace])).ok();
    let (functions, task) = output.split_once("====").expect("the guest lists both");
    let functions = listed_functions(functions);
    for (name, row) in hooks.iter().zip(&hooked) {
        assert_eq!(functions.contains_key(name), row["results"][0]["status"] != "fails", "{row}");
    }

    let mut confirmed = BTreeMap::<&str, usize>::new();
    for detail in details {
        let (kind, name) = (text(&detail["kind"]), detail["expression"].as_str().unwrap_or_default());
        let parameters = detail["function"].as_str().and_then(|function| functions.get(function));
        let declared =
            parameters.map(|all| all.iter().find_map(|line| line.strip_suffix(name)?.strip_suffix(' ')));
        let has_member = |member: &str| task.contains(&format!(" {member};"));
        match (kind, declared) {
            ("type-changed", Some(declared)) => assert_eq!(declared, detail["now"].as_str(), "{detail}"),
            ("argument-lost", Some(declared)) if detail["reason"].is_null() => {
                assert_eq!(declared, None, "{detail}")
            }
            ("member-gone", _) => {
                assert!(!has_member("state") && has_member(text(&detail["likely"][0])), "{detail}\n{task}")
            }
            _ => continue,
        }
        *confirmed.entry(kind).or_default() += 1;
    }
    println!("confirmed: {confirmed:?}");
    assert_eq!(confirmed.len(), 3, "{confirmed:?}");
}
