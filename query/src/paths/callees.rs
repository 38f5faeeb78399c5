//! The functions whose paths are followed: those that were asked for, and their callees down to a depth.

use std::collections::VecDeque;
use std::sync::Arc;

use probedex_schema::{Address, Call, CallNode, Instance, Role};

use super::map::Callee;
use crate::error::{Error, Result};
use crate::site::Scope;
use crate::sites::{Finder, nodes_at};
use crate::target::{Target, inline_chain, innermost_at};

/// What a function calls when its stack canary has changed.
const STACK_CHECK_FAILURE: &str = "__stack_chk_fail";

/// A body whose path is followed.
pub(crate) struct Followed {
    pub(crate) scope: Scope,
    pub(super) is_root: bool,
    /// How many levels of calls are shown inside it, at most.
    pub(super) depth_left: u32,
    pub(super) callees: Vec<(Address, Callee)>,
    /// Where it calls [`STACK_CHECK_FAILURE`].
    pub(super) stack_check_failures: Vec<Address>,
}

/// The bodies `roots`, and then the functions that they call directly, down to `depth`. It fails once there are
/// more than `limit`.
pub(crate) fn functions_to_follow(
    finder: Finder<'_>,
    roots: Vec<Scope>,
    depth: u32,
    limit: usize,
) -> Result<Vec<Followed>> {
    let new = |scope, is_root, depth_left| Followed {
        scope,
        is_root,
        depth_left,
        callees: Vec::new(),
        stack_check_failures: Vec::new(),
    };
    let mut functions: Vec<Followed> = roots.into_iter().map(|scope| new(scope, true, depth)).collect();
    let mut pending: VecDeque<usize> = (0..functions.len()).collect();
    while let Some(caller) = pending.pop_front() {
        if functions.len() > limit {
            return Err(Error::TooManySites { sites: functions.len(), limit });
        }
        let (mut callees, mut failures) = (Vec::new(), Vec::new());
        for (call, node) in calls_in(finder.target, &functions[caller].scope.instance)? {
            if node.name.as_deref() == Some(STACK_CHECK_FAILURE) {
                failures.push(call.address);
                continue;
            }
            let Some(scope) = followable(finder, &node)? else { continue };
            let depth = depth_at(finder.target, call.address)? + levels(&scope.instance);
            let Some(depth_left) = functions[caller].depth_left.checked_sub(depth) else { continue };
            let known = functions.iter().position(|other| other.scope.instance.id == scope.instance.id);
            let function = known.unwrap_or(functions.len());
            if known.is_none() {
                functions.push(new(scope, false, depth_left));
            }
            if known.is_none() || functions[function].depth_left < depth_left {
                functions[function].depth_left = depth_left;
                pending.push_back(function);
            }
            callees.push((call.address, Callee { function, depth, is_tail: call.kind.is_tail }));
        }
        (functions[caller].callees, functions[caller].stack_check_failures) = (callees, failures);
    }
    Ok(functions)
}

/// How much deeper than its caller `instance` is shown. GCC's `f.part.0` is only the rest of `f`.
fn levels(instance: &Instance) -> u32 {
    (instance.role != Role::Continuation).into()
}

/// How many calls are inlined in `chain`, which goes from a copy out to its body.
pub(super) fn depth_of(chain: &[Arc<Instance>]) -> u32 {
    chain.iter().filter(|instance| instance.is_inlined()).map(|copy| levels(copy)).sum()
}

/// The innermost copy at `address`, and then those that it is inlined in.
pub(super) fn chain_at(target: &Target<'_>, address: Address) -> Result<Vec<Arc<Instance>>> {
    innermost_at(target, address)?.map_or(Ok(Vec::new()), |innermost| inline_chain(target, &innermost))
}

fn depth_at(target: &Target<'_>, address: Address) -> Result<u32> {
    Ok(depth_of(&chain_at(target, address)?))
}

/// The calls in all the parts of `body`, each with what it calls.
fn calls_in(target: &Target<'_>, body: &Instance) -> Result<Vec<(Call, CallNode)>> {
    let mut calls = Vec::new();
    for range in body.ranges() {
        for caller in nodes_at(target, range.start)? {
            for call in caller.calls() {
                calls.push((call, target.index.call_node(call.callee)?));
            }
        }
    }
    Ok(calls)
}

/// The body of `callee`, if it has lines and its start takes a probe.
fn followable(finder: Finder<'_>, callee: &CallNode) -> Result<Option<Scope>> {
    let target = finder.target;
    let Some(address) = callee.address.filter(|_| callee.object == Some(target.object.id)) else {
        return Ok(None);
    };
    let is_usable =
        |body: &Arc<Instance>| body.body.is_some() && finder.rules.refusal_at_entry(body).is_none();
    let scope = target.function_entered_at(address)?.filter(is_usable).map(|body| target.scope_of(body));
    Ok(scope.transpose()?.filter(|scope| scope.declaration.file.is_some()))
}
