//! Whether specs, and the attach points of other tracers' scripts, work on each of several indexes.
//!
//! Each index is first *observed* alone: `specs` and `attach_points` say what a subject comes to there.
//! `new_names` then looks for the functions that are gone, and `changes` compares each observation with the
//! subject's *reference*, which is the first index on which it works.

mod attach_points;
mod changes;
mod finding;
mod new_names;
mod objects;
mod observation;
mod prototypes;
mod script;
mod specs;
mod syscalls;

use self::attach_points::{observe_attach_point, places_for};
use self::changes::verdicts;
pub use self::finding::{Detail, Finding, Places, Status, Verdict};
use self::new_names::{Identities, LostFunction, likely_names};
pub use self::objects::Build;
use self::objects::Objects;
use self::observation::Observation;
pub use self::script::{AttachKind, AttachPoint, Script, UnreadPoint, read_script};
use self::specs::observe_spec;
use crate::error::Result;
use crate::options::Options;
use crate::spec::Spec;

/// Below this many answers, starting threads takes longer than they save.
const ANSWERS_FOR_THREADS: usize = 64;

/// Something to check.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// A spec, as a [`Request`](crate::Request) would answer it. Its function may be in any module.
    Spec(&'a Spec),
    /// A place to which bpftrace or BCC attaches by a symbol's name.
    AttachPoint(&'a AttachPoint),
}

/// For each of `subjects`, its verdict on each of `builds`. Many answers are shared out among threads, each of
/// which needs a build to itself.
pub fn check(subjects: &[Subject<'_>], builds: &mut [Build], options: &Options) -> Result<Vec<Vec<Verdict>>> {
    let options = Options { suggestions: false, ..options.clone() };
    let in_threads = builds.len() > 1 && subjects.len() * builds.len() >= ANSWERS_FOR_THREADS;
    let mut columns = for_each(builds.iter_mut(), in_threads, |build| {
        let objects = Objects::new(build)?;
        let observe = |subject: &Subject<'_>| match subject {
            Subject::Spec(spec) => observe_spec(&objects, spec, &options),
            Subject::AttachPoint(point) => observe_attach_point(&objects, point),
        };
        subjects.iter().map(observe).collect::<Result<Vec<_>>>()
    })?;

    let lost = lost_functions(builds, &columns)?;
    for_each(builds.iter_mut().zip(&mut columns).zip(lost), in_threads, |((build, column), lost)| {
        let objects = Objects::new(build)?;
        for (function, names) in lost.iter().zip(likely_names(&objects, &lost)?) {
            let places = match (subjects[function.row], names.first()) {
                (Subject::AttachPoint(point), Some(name)) => places_for(&objects, point, name)?,
                _ => Places::default(),
            };
            column[function.row].add_likely_names(names, places);
        }
        Ok(())
    })?;

    let mut columns: Vec<_> = columns.into_iter().map(Vec::into_iter).collect();
    Ok(subjects.iter().map(|_| verdicts(columns.iter_mut().filter_map(Iterator::next).collect())).collect())
}

/// For each build, the functions that it lacks, each with what the nearest build that has it knows of it.
fn lost_functions(builds: &[Build], columns: &[Vec<Observation>]) -> Result<Vec<Vec<LostFunction>>> {
    let identities: Vec<Identities<'_>> = builds.iter().map(Identities::new).collect::<Result<_>>()?;
    let of_column = |(own, column): (usize, &Vec<Observation>)| {
        let gone = column.iter().enumerate().filter_map(|(row, seen)| Some((row, seen.gone_function()?)));
        let lost = gone.map(|(row, name)| {
            let has_it = |&other: &usize| columns[other][row].has_function;
            let nearest = (0..own).rev().chain(own + 1..columns.len()).find(has_it);
            let identity = nearest.map(|other| identities[other].of(name)).transpose()?.flatten();
            Ok(LostFunction { row, name: name.into(), identity })
        });
        lost.collect()
    };
    columns.iter().enumerate().map(of_column).collect()
}

/// The result of `work` for each of `items`, in their order.
fn for_each<T: Send, R: Send>(
    items: impl Iterator<Item = T>,
    in_threads: bool,
    work: impl Fn(T) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    use rayon::iter::{IntoParallelIterator, ParallelIterator};
    if in_threads {
        Vec::from_iter(items).into_par_iter().map(work).collect()
    } else {
        items.map(work).collect()
    }
}
