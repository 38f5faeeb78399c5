//! Whole command lines, and the actions and targets that docs/ says they mean.

use super::action::{Action, DefinitionFormat, Root, SpecArg, TargetArg};
use super::command_line::{CommandLine, target_of_unfinished};
use crate::errors::Usage;

fn words(line: &str) -> impl Iterator<Item = std::ffi::OsString> {
    std::iter::once("probedex").chain(line.split(' ')).map(Into::into)
}

fn try_action(line: &str) -> anyhow::Result<Action> {
    CommandLine::parse(words(line)).unwrap().into_action()
}

fn action(line: &str) -> Action {
    try_action(line).unwrap_or_else(|error| panic!("{line}: {error}"))
}

fn name(target: &TargetArg) -> String {
    match target {
        TargetArg::Kernel => "kernel".into(),
        TargetArg::Module(name) => format!("module {}", name.display()),
        TargetArg::Program(path) => format!("program {}", path.display()),
    }
}

/// Each question of the command line with its target, as `QUESTION in TARGET, …`.
fn questions(line: &str) -> String {
    let of_specs =
        |specs: Vec<SpecArg>| specs.into_iter().map(|spec| (spec.text.text, spec.target)).collect();
    let pairs: Vec<(String, TargetArg)> = match action(line) {
        Action::Define(define) => of_specs(define.probes.specs),
        Action::Add(add) => of_specs(add.probes.specs),
        Action::PredictFormats(formats) => of_specs(formats.probes.specs),
        Action::Variables(variables) => of_specs(variables.places),
        Action::Lines(lines) => {
            lines.ranges.into_iter().map(|range| (range.text.text, range.target)).collect()
        }
        Action::Functions(all) => all.listings.into_iter().map(|(target, _)| ("-F".into(), target)).collect(),
        Action::List(list) => list.targets.into_iter().map(|target| ("-l".into(), target)).collect(),
        _ => panic!("{line} has no target"),
    };
    pairs.iter().map(|(text, target)| format!("{text} in {}", name(target))).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_command_line_gives_its_action() {
    macro_rules! check {
        ($($line:literal => $pattern:pat $(if $condition:expr)?,)*) => {
            $(assert!(matches!(action($line), $pattern $(if $condition)?), "{}", $line);)*
        };
    }
    check! {
        "index app -o app.db --strict" => Action::Index(index) if index.options.require_all_modules,
        "probe -D f" => Action::Define(define) if define.format.is_none() && !define.probes.options.at_boot,
        "probe -D f --bootconfig" => Action::Define(define)
            if define.format == Some(DefinitionFormat::Bootconfig) && define.probes.options.at_boot,
        "probe -D f --format tracefs" => Action::Define(define) if !define.probes.options.at_boot,
        "probe -D f --max-probes 3 --max-probes 5" => Action::Define(define) if define.probes.options.max_sites == 5,
        "probe -D f --target-ns 7" => Action::Define(define)
            if matches!(&define.probes.inputs.root, Root::Namespace(root) if root == "/proc/7/root"),
        "probe -k old -k new -D f" => Action::Define(define) if define.probes.inputs.kernel == Some("new".into()),
        "probe f" => Action::Add(add) if add.probes.options.clash_proof && !add.dry_run && !add.renumber,
        "probe -nf -a f" => Action::Add(add) if add.dry_run && add.renumber,
        "probe -d a -d b" => Action::Delete(delete) if delete.filter.matches_any(&["b"]),
        "probe --list --json" => Action::List(list) if list.filter.matches_any(&["any"]) && list.destination.json,
        "probe -V f --externs" => Action::Variables(variables) if variables.listing.externs,
        "probe -L f:2-4" => Action::Lines(_),
        "trace --path f" => Action::Trace(trace) if trace.probes.options.max_sites == 2000,
        "trace --path f --max-probes 128" => Action::Trace(trace) if trace.probes.options.max_sites == 128,
        "formats sched:* -o out" => Action::ReadFormats(_),
        "formats -D f -o out" => Action::PredictFormats(_),
        "sql app.db -" => Action::Sql(sql) if sql.query.is_none(),
        "info app.db --verify" => Action::Info(info) if info.verify,
        "cache" => Action::ListCache { json: false },
        "cache clear" => Action::ClearCache,
    }
}

#[test]
fn a_function_is_listed_if_it_passes_both_kinds_of_filter() {
    for (flags, listed) in [
        ("-F", "ab ac b"),
        ("-F --no-demangle", "_a ab ac b"),
        ("-F _*", "_a"),
        ("-F ab -F b", "ab b"),
        ("-F --filter *a", "_a"),
        ("-F a* --filter *b", "ab"),
    ] {
        let Action::Functions(functions) = action(&format!("probe {flags}")) else { panic!("{flags}") };
        let [(_, listing)] = &functions.listings[..] else { panic!("{flags}") };
        let passes = |name: &&str| listing.filter.as_ref().is_none_or(|filter| filter.matches_any(&[name]));
        assert_eq!(["_a", "ab", "ac", "b"].into_iter().filter(passes).collect::<Vec<_>>().join(" "), listed);
    }
}

#[test]
fn each_question_goes_to_the_target_before_it() {
    for (line, expected) in [
        ("probe -D a", "a in kernel"),
        (
            "probe -D a -m veth -D b -x app -D c -D d",
            "a in kernel, b in module veth, c in program app, d in program app",
        ),
        ("probe -x app -a a -m veth b count", "a in program app, b count in module veth"),
        ("probe f -8(%bp) -n", "f -8(%bp) in kernel"),
        ("probe -x app -D %sdt_p:m@/lib/other", "%sdt_p:m@/lib/other in program /lib/other"),
        ("probe -k a -D f -k a", "f in kernel"),
        ("formats -o out -D a -m veth -D b", "a in kernel, b in module veth"),
        ("probe -L main -x app", "main in program app"),
        ("probe -V a -V b -m veth", "a in module veth, b in module veth"),
        ("probe -V a -x app -V b", "a in kernel, b in program app"),
        ("probe -x app -F a -m veth -F -x app -F b", "-F in program app, -F in module veth"),
        ("probe -x app -m veth -l", "-l in module veth, -l in program app"),
    ] {
        assert_eq!(questions(line), expected, "{line}");
    }
}

#[test]
fn a_file_can_lead_the_words_or_hold_the_specs() {
    let folder = tempfile::tempdir().unwrap();
    let [app, module, specs] = ["app", "veth.ko", "specs"].map(|name| {
        let path = folder.path().join(name);
        std::fs::write(&path, "a\nb\n").unwrap();
        path.display().to_string()
    });
    for (line, expected) in [
        (format!("probe {app} main argc"), format!("main argc in program {app}")),
        (format!("probe {module} xmit"), format!("xmit in module {module}")),
        (format!("probe --specs {specs} -x app -D c"), "a in kernel, b in kernel, c in program app".into()),
    ] {
        assert_eq!(questions(&line), expected, "{line}");
    }
}

#[test]
fn flags_that_contradict_each_other_are_wrong_usage() {
    for (line, expected) in [
        ("probe --json", "say what to do"),
        ("probe -D f -V f", "--definition cannot be used with switch --vars"),
        ("probe -D f count", "'count' is left over"),
        ("probe -L f --bootconfig", "go with -D"),
        ("probe -D f -x app", "the last one has none"),
        ("probe -x one -L f -x two", "the last one has none"),
        ("probe -k one -D f -k two -D g", "-k names two"),
        ("probe --installed-as /app -x one -D f -x two -D g", "-x names several"),
    ] {
        let Err(error) = try_action(line) else { panic!("{line} was accepted") };
        assert!(error.is::<Usage>() && error.to_string().contains(expected), "{line}: {error}");
    }
}

#[test]
fn completion_uses_the_target_so_far() {
    for (line, expected) in [
        ("probe -D", "kernel"),
        ("probe -m one -m two -D", "module two"),
        ("probe -x / -D", "program /"),
        ("probe -x /no/such/program -D", "kernel"),
    ] {
        assert_eq!(name(&target_of_unfinished(words(line)).0), expected, "{line}");
    }
}
