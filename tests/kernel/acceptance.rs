//! A kernel takes every line that is printed, and would refuse the sites that are left out.

use std::collections::{BTreeMap, HashSet};

use probedex_query::{
    Index, LineRange, Options, Probe, Refusal, Request, SiteReason, Spec, Target, VariableListing,
    list_lines, list_variables,
};

use crate::corpus::{Kernel, NO_LIMIT, V6_12, column, on_all_kernels};
use crate::sample::{sample, sample_size};
use crate::support::Scratch;

fn resolve(target: &Target<'_>, spec: &str) -> Result<Probe, probedex_query::Error> {
    let mut options = Options::default();
    options.max_sites = usize::MAX;
    Request::new(options).resolve(target, &Spec::parse(spec).expect(spec))
}

fn event_of(definition: &str) -> &str {
    definition.split(' ').next().expect("a definition has an event")
}

/// `count` lines or a few more, of which a tenth are sites that share their events.
pub fn sample_lines(definitions: &str, count: usize) -> Vec<String> {
    let mut events = BTreeMap::<&str, Vec<&str>>::new();
    definitions.lines().for_each(|line| events.entry(event_of(line)).or_default().push(line));
    let shared = sample(events.into_values().filter(|lines| lines.len() > 1), count / 30);
    let together = shared.into_iter().flat_map(|lines| sample(lines, 5));
    let mut seen = HashSet::new();
    let lines = sample(definitions.lines(), count).into_iter().chain(together);
    lines.filter(|&line| seen.insert(line)).map(Into::into).collect()
}

on_all_kernels!(takes_a_sample_of_every_site);
fn takes_a_sample_of_every_site(kernel: &Kernel) {
    let count = kernel.lines_to_offer(3000);
    let lines = sample_lines(&kernel.probe(&[NO_LIMIT, "-D", "* $params"]).ok(), count);
    assert!(lines.len() >= count);
    kernel.assert_takes(&lines, &[]);
}

/// Specs for the rest of the language, about a sample of the functions that `-F` offers.
struct Specs<'a> {
    index: &'a Index,
    target: Target<'a>,
    functions: Vec<String>,
}

impl Specs<'_> {
    /// `count` of the `specs` that have an answer. At least `percent` of those that are tried must have one.
    #[track_caller]
    fn answered(&self, specs: impl Iterator<Item = String>, count: usize, percent: usize) -> Vec<String> {
        let count = sample_size(count);
        let tried = sample(specs, count * 100 / percent);
        let found: Vec<String> =
            tried.into_iter().filter(|spec| resolve(&self.target, spec).is_ok()).take(count).collect();
        assert_eq!(found.len(), count, "under {percent}% of the specs have an answer");
        found
    }

    /// Each of `specs` must have an answer, since a listing offered it.
    #[track_caller]
    fn offered(&self, specs: Vec<String>, count: usize) -> Vec<String> {
        let count = sample_size(count);
        let failure = |spec: &String| Some(format!("{spec}: {}\n", resolve(&self.target, spec).err()?));
        assert_eq!(specs.iter().filter_map(failure).collect::<String>(), "");
        assert!(specs.len() >= count, "too little is offered");
        sample(specs, count)
    }

    fn entries(&self) -> Vec<String> {
        self.offered(self.functions.clone(), 100)
    }

    /// About 63% have an answer. A function that returns nothing has none.
    fn returns(&self) -> Vec<String> {
        self.answered(self.functions.iter().map(|name| format!("{name}%return $retval")), 100, 45)
    }

    /// About 20% have an answer, since most offsets are inside an instruction or past the function's end.
    fn offsets(&self) -> Vec<String> {
        let offsets = |name| (1..120).map(move |offset| format!("{name}+{offset} $vars"));
        self.answered(self.functions.iter().flat_map(offsets), 300, 12)
    }

    fn lines(&self) -> Vec<String> {
        let mut places = Vec::new();
        for name in &self.functions {
            let range = LineRange::parse(&format!("{name}:0")).expect(name);
            // Assembly has no lines, and a repeated name needs its file.
            let Ok(listing) = list_lines(&self.target, &range, &Options::default()) else { continue };
            let lines = listing.lines.iter().filter(|line| line.probeable);
            places.extend(lines.map(|line| format!("{name}:{}", line.line - listing.origin)));
        }
        self.offered(places, 400)
    }

    /// What `-V --externs` offers at `places`.
    fn variables(&self, places: &[String]) -> Vec<String> {
        let (mut locals, mut globals, mut listing) = (Vec::new(), Vec::new(), VariableListing::default());
        listing.externs = true;
        for place in places {
            let spec = Spec::parse(place).expect(place);
            let (sites, _) = list_variables(&self.target, &spec, &listing, &Options::default()).expect(place);
            for variable in sites[0].variables.iter().filter(|variable| variable.unavailable.is_none()) {
                let list = if variable.ranges.is_some() { &mut locals } else { &mut globals };
                list.push(format!("{place} {}", variable.name));
            }
        }
        [self.offered(locals, 100), self.offered(sample(globals, sample_size(1000)), 150)].concat()
    }

    /// From 10% to 45% have an answer, depending on the kernel. A struct has none.
    fn globals(&self) -> Vec<String> {
        let names: Vec<String> = column(self.index, "select name from pubnames where kind = 'variable'");
        self.answered(names.iter().map(|name| format!("vfs_read {name}")), 100, 5)
    }

    /// Members of the structs that parameters point to, as they are and as strings.
    /// From 50% to 85% have an answer, depending on the kernel and on which large structs are drawn.
    fn members(&self) -> Vec<String> {
        let of_function = |name: &String| {
            let query = format!(
                "select v.function || ' ' || v.name || '->' || m.name || iif(m.type glob '*char [*[]*', ':string', '')
                 from variables v join types t on t.id = v.type_id join members m on m.parent_id = t.target_id
                 where v.function = '{name}' and v.kind = 'parameter' and t.kind = 'pointer' and m.name != ''"
            );
            column::<String>(self.index, &query)
        };
        self.answered(self.functions.iter().flat_map(of_function), 200, 35)
    }
}

on_all_kernels!(takes_a_sample_of_the_whole_language);
fn takes_a_sample_of_the_whole_language(kernel: &Kernel) {
    let (index, listed) = (kernel.open(), kernel.probe(&["-F", "*"]).ok());
    let functions = sample(listed.lines().map(|name| name.replace('.', "\\.")), sample_size(500));
    let specs = Specs { index: &index, target: Target::new(&index).expect("it is a kernel"), functions };
    let lines = specs.lines();
    let kinds = [
        specs.entries(),
        specs.returns(),
        specs.offsets(),
        specs.variables(&lines[..sample_size(150)]),
        lines.iter().map(|line| format!("{line} $vars")).collect(),
        specs.globals(),
        specs.members(),
    ];
    let scratch = Scratch::new();
    let file = scratch.write("specs", kinds.concat().join("\n")).display().to_string();
    let definitions = kernel.probe(&[NO_LIMIT, "--specs", &file]).ok();
    kernel.assert_takes(&sample(definitions.lines().map(String::from), kernel.lines_to_offer(2000)), &[]);
}

/// 6.12 looks a function up in its BTF. `schedule` is void, and so is the stub, which has no DWARF.
#[test]
fn takes_the_return_register_of_functions_that_return_nothing() {
    let mut lines = Vec::new();
    for function in ["schedule", "__probestub_tcp_probe", "vfs_read"] {
        for argument in ["$retval:x64", "+0($retval):u8"] {
            for flags in [&[][..], &["--fprobe"]] {
                let spec = format!("e{}={function}%return {argument}", lines.len());
                let run = V6_12.probe(&[flags, &["-D", &spec]].concat());
                match flags.is_empty() || function == "vfs_read" {
                    true => lines.push(run.ok().trim().to_owned()),
                    false => run.fails(1, &["known to return a value"]),
                }
            }
        }
    }
    assert!(lines.iter().all(|line| line.contains("$retval")));
    V6_12.assert_takes(&lines, &[]);
}

on_all_kernels!(would_refuse_the_sites_that_are_left_out);
fn would_refuse_the_sites_that_are_left_out(kernel: &Kernel) {
    let index = kernel.open();
    let target = Target::new(&index).expect("it is a kernel");
    let text = target.address_of("_stext").ok().flatten().expect("a kernel has _stext");
    let mut sites = Vec::new();
    for site in resolve(&target, "*").expect("there are sites").skipped {
        match site.reason {
            // These have no code of their own: the address belongs to another function.
            SiteReason::Refused(Refusal::OutsideFunction | Refusal::Overridden) => {}
            SiteReason::Refused(refusal) => {
                sites.push((refusal.label(), site.site.address().offset_from(text)))
            }
            _ => {}
        }
    }
    let sites = sample(sites, kernel.lines_to_offer(1500));
    let definition =
        |(number, (_, offset)): (usize, &(&str, i64))| format!("p:left/site{number} _stext{offset:+}");
    let definitions: Vec<String> = sites.iter().enumerate().map(definition).collect();
    // An index serves every CPU, so a site is rightly left out if one of them has it refused.
    let mut refused = HashSet::new();
    for cpu in kernel.cpus() {
        let rest: Vec<String> = definitions.iter().filter(|&line| !refused.contains(line)).cloned().collect();
        refused.extend(kernel.refusals_on(cpu, &rest, &[]).into_iter().map(|line| line.definition));
    }
    let mut by_reason = BTreeMap::<&str, (usize, usize)>::new();
    for ((reason, _), definition) in sites.iter().zip(&definitions) {
        let (taken, tried) = by_reason.entry(reason).or_default();
        *taken += usize::from(!refused.contains(definition));
        *tried += 1;
    }
    println!("taken and tried, by reason: {by_reason:?}");
    assert!((sites.len() - refused.len()) * 100 < sites.len(), "taken and tried: {by_reason:?}");
}
