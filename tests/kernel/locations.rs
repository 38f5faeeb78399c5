//! The index keeps a kernel's location expressions whole, and a reader that computes gets their values.

use std::collections::{BTreeMap, HashMap};

use probedex_query::{Options, Request, Spec, Target};
use probedex_schema::{
    Address, AddressOwner, Expr, Index, Instance, Location, LocationId, LocationRange, Machine, NoValue,
    Opaque, Piece, Register,
};
use serde::{Deserialize, Serialize};

use crate::corpus::{Kernel, V6_12, on_all_kernels, on_kernels};
use crate::sample::{Dice, sample, sample_size};
use crate::support::{Run, Scratch, repository};

/// Each location that a variable has, with how many ranges have it.
fn locations_in(index: &Index) -> HashMap<LocationId, (Location, usize)> {
    let mut uses = HashMap::new();
    let count =
        |instance: &Instance| instance.locations().for_each(|at| *uses.entry(at.location).or_insert(0) += 1);
    index.each_instance_with_range(|_| true, count).unwrap();
    uses.into_iter().map(|(id, uses)| (id, (index.location(id).unwrap(), uses))).collect()
}

fn has_part(location: &Location, opaque: Opaque) -> bool {
    match location {
        Location::Pieces(pieces) => pieces.iter().any(|piece| has_part(&piece.location, opaque)),
        Location::ImplicitPointer(pointee) => has_part(&pointee.location, opaque),
        other => *other == Location::Opaque(opaque),
    }
}

on_all_kernels!(nearly_every_location_is_decoded);
/// One that is only known to be `computed` is lost too, and so it counts.
fn nearly_every_location_is_decoded(kernel: &Kernel) {
    let locations = locations_in(&kernel.open());
    let ranges_with = |opaque| -> usize {
        locations.values().filter(|(location, _)| has_part(location, opaque)).map(|(_, uses)| uses).sum()
    };
    let all: usize = locations.values().map(|(_, uses)| uses).sum();
    let [undecoded, computed] = [Opaque::Undecoded, Opaque::Computed].map(ranges_with);
    println!("of {all} ranges, {undecoded} are undecoded and {computed} are only known to be computed");
    assert!(all > 100_000 && (undecoded + computed) * 1000 < all);
}

/// What `tests/tools/judge/gdb_values.py` is asked.
#[derive(Debug, Serialize)]
struct Question {
    function: String,
    variable: String,
    address: u64,
    registers: Vec<u64>,
}

#[derive(Deserialize)]
struct Answer {
    value: u64,
    size: u8,
}

/// The machine of `tests/tools/judge/gdb_stub.py`.
impl Machine for Question {
    fn register(&self, register: Register) -> Result<u64, NoValue> {
        self.registers.get(usize::from(register.0)).copied().ok_or(NoValue::Unknown)
    }

    fn address(&self, address: Address, _: AddressOwner) -> Result<u64, NoValue> {
        Ok(address.0)
    }

    fn per_cpu_address(&self, address: Address, _: AddressOwner) -> Result<u64, NoValue> {
        Ok(address.0)
    }

    fn load(&self, address: u64, size: u8, _: bool) -> Result<u64, NoValue> {
        let byte = |offset| ((u64::from(address.wrapping_add(offset) as u32) * 2_654_435_761) >> 13) & 0xff;
        Ok((0..size.into()).rev().fold(0, |higher, offset| higher << 8 | byte(offset)))
    }
}

/// The value of a variable of `size` bytes at `location`, if that takes arithmetic. gdb could not tell what a
/// register held at the entry, or which CPU runs.
fn computation(location: &Location, size: u8) -> Option<Expr> {
    let expr = match location {
        Location::ComputedValue(expr) => Expr::clone(expr).low_bits(size * 8),
        Location::ComputedMemory(address) => Expr::clone(address).load(size, false),
        Location::Pieces(pieces) => match &pieces[..] {
            [Piece { bits, location }] if *bits >= u64::from(size) * 8 => return computation(location, size),
            _ => return None,
        },
        _ => return None,
    };
    let is_unknown =
        |node: &Expr| matches!(node, Expr::EntryRegister(_) | Expr::AtEntry(_) | Expr::ThisCpu(_));
    (!expr.any(&is_unknown)).then_some(expr)
}

/// Small numbers and those near a sign make comparisons go both ways.
fn registers(dice: &mut Dice) -> Vec<u64> {
    let bytes: Vec<u64> = (0..256).collect();
    let mut register = || {
        let random = (0..8).fold(0, |higher, _| higher << 8 | dice.pick(&bytes));
        *dice.pick(&[random, random, random >> 32, random >> 58, !(random >> 58)])
    };
    (0..32).map(|_| register()).collect()
}

on_kernels!(computed_locations_agree_with_gdb: v6_12 V6_12, arm64 ARM64, #[ignore = "needs PROBEDEX_EXTRA_KERNEL"] extra EXTRA);
fn computed_locations_agree_with_gdb(kernel: &Kernel) {
    let (index, mut dice) = (kernel.open(), Dice::default());
    let mut locations = locations_in(&index);
    locations.retain(|_, (location, _)| computation(location, 1).is_some());
    // gdb takes a while to read each unit, so the sample comes from a few, with each location once.
    let mut units = BTreeMap::<_, BTreeMap<_, (_, LocationRange)>>::new();
    let gather = |instance: &Instance| {
        for range in instance.locations().filter(|range| locations.contains_key(&range.location)) {
            let last = range.end.address.minus(1);
            if range.start.address <= last && instance.ranges().any(|code| code.contains(last)) {
                units
                    .entry(instance.unit())
                    .or_default()
                    .insert(range.location, (instance.declaration, range));
            }
        }
    };
    index.each_instance_with_range(|_| true, gather).unwrap();
    let ranges = sample(units.into_values(), sample_size(40)).into_iter().flat_map(BTreeMap::into_values);
    // gdb is asked by name. Where a macro has declared that several times, it could find another variable.
    let has_own_name = |&(declaration, range): &(_, LocationRange)| {
        let variables = index.variables(&index.declaration(declaration).unwrap()).unwrap();
        variables.iter().filter(|other| other.name == variables[range.variable as usize].name).count() == 1
    };
    let ranges = sample(ranges.filter(has_own_name), sample_size(600));
    let question = |&(declaration, range): &(_, LocationRange)| {
        let function = index.declaration(declaration).unwrap();
        let variable = index.variables(&function).unwrap()[range.variable as usize].name.to_string();
        let address = range.end.address.minus(1).0;
        Question { function: function.name.to_string(), variable, address, registers: registers(&mut dice) }
    };
    let questions: Vec<Question> = ranges.iter().map(question).collect();

    let scratch = Scratch::new();
    scratch.write("questions", serde_json::to_string(&questions).unwrap());
    let mut gdb = scratch.command("gdb-multiarch");
    gdb.args(["-nx", "-batch", "-iex", "set debuginfod enabled off", "-x"]);
    let run = Run::of(gdb.arg(repository("tests/tools/judge/gdb_values.py")).arg(kernel.file("vmlinux")));
    let answers = std::fs::read(scratch.path("answers")).unwrap_or_else(|_| panic!("{}", run.stderr));
    let answers: Vec<Option<Answer>> = serde_json::from_slice(&answers).unwrap();

    let (mut agreed, mut faults) = (0, Vec::new());
    for ((question, answer), (_, range)) in questions.iter().zip(answers).zip(&ranges) {
        let Some(Answer { value, size }) = answer else { continue };
        let Some(expr) = computation(&locations[&range.location].0, size) else { continue };
        match expr.evaluate(question) {
            Ok(own) if own == value.into() => agreed += 1,
            own => faults.push(format!(
                "{}: {own:x?}, and gdb {value:#x}, for {question:x?}",
                expr.text(index.image().arch)
            )),
        }
    }
    println!("gdb gave {} of {} values, and {agreed} agree", agreed + faults.len(), questions.len());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(agreed > 200 && agreed * 4 > questions.len() * 3);
}

#[test]
fn most_inlined_sites_give_all_their_parameters_to_a_reader_that_computes() {
    let index = V6_12.open();
    let target = Target::new(&index).unwrap();
    let mut options = Options::default();
    (options.computes, options.mark_faults, options.max_sites) = (true, true, usize::MAX);
    let probe = Request::new(options).resolve(&target, &Spec::parse("* $params").unwrap()).unwrap();
    let inlined: Vec<_> = probe.sites.iter().filter(|probed| probed.site.is_inlined()).collect();
    let whole = inlined.iter().filter(|probed| probed.omitted.is_empty()).count();
    let mut reasons = BTreeMap::new();
    for omission in inlined.iter().flat_map(|probed| &probed.omitted) {
        *reasons.entry(omission.reason.label()).or_insert(0) += 1;
    }
    println!("{whole} of {} inlined sites give all their parameters; left out: {reasons:?}", inlined.len());
    assert!(inlined.len() > 300_000 && whole * 100 >= inlined.len() * 82);
}
