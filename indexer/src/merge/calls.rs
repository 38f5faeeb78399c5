//! Numbering the nodes of the call graph, and tying each call to its callee, in whichever object that is.

use foldhash::HashMap;
use probedex_schema::{Address, CallNodeId};

use crate::draft::{Callee, DraftObject};

/// The most calls that lie between two callers in one run. A search for a function's callers reads all the
/// calls of its runs, and each further run costs a row, so this trades the one against the other.
const LONGEST_GAP: usize = 1024;

/// The function that a node stands for. Objects and their stretches are given by their places.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Stretch {
        object: u32,
        stretch: u32,
    },
    /// An address at which no stretch starts.
    Inside {
        object: u32,
        address: Address,
    },
    /// A function that no object defines, by the first import that names it.
    Import {
        object: u32,
        import: u32,
    },
    /// Whatever an indirect call leads to.
    Computed,
}

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub(crate) subject: Subject,
    pub(crate) is_taken: bool,
    pub(crate) is_exported: bool,
    /// The first and the last node that calls it.
    pub(crate) callers: Option<(CallNodeId, CallNodeId)>,
}

pub(crate) struct CallGraph {
    /// By id. First comes one for each stretch of each object, and these alone make calls.
    pub(crate) nodes: Vec<Node>,
    /// The callee of every call, in the order of their callers and addresses.
    callees: Vec<CallNodeId>,
    /// For each node that makes calls, where those start in `callees`. One more entry gives the end.
    first_calls: Vec<usize>,
}

impl CallGraph {
    /// The callees of the node `id`, in the order of its calls.
    pub(crate) fn callees_of(&self, id: CallNodeId) -> &[CallNodeId] {
        match self.first_calls.get(id.0 as usize..id.0 as usize + 2) {
            Some(&[start, end]) => &self.callees[start..end],
            _ => &[],
        }
    }
}

/// The first node of each function.
struct Functions<'a> {
    objects: &'a [DraftObject],
    nodes: Vec<Node>,
    at_address: HashMap<Address, CallNodeId>,
    others: HashMap<Subject, CallNodeId>,
    /// What each import of each object stands for.
    imports: Vec<Vec<Import>>,
}

#[derive(Clone, Copy)]
enum Import {
    Defined(Address),
    Missing(Subject),
}

impl<'a> Functions<'a> {
    fn of(objects: &'a [DraftObject]) -> Self {
        let (mut nodes, mut at_address) = (Vec::new(), HashMap::default());
        at_address.reserve(objects.iter().map(|object| object.code.len()).sum());
        for (object, draft) in (0..).zip(objects) {
            for (stretch, (code, _)) in (0..).zip(&draft.code[..draft.calls.callers.len()]) {
                at_address.insert(code.address, add_node(&mut nodes, Subject::Stretch { object, stretch }));
            }
        }
        Self { objects, nodes, at_address, others: HashMap::default(), imports: resolve_imports(objects) }
    }

    /// The node of the stretch that starts where `callee`, of the object at `object`, leads.
    fn defined(&self, object: u32, callee: Callee) -> Result<CallNodeId, Subject> {
        let address = match callee {
            Callee::At(address) => address,
            Callee::Imported(import) => match self.imports[object as usize][import as usize] {
                Import::Defined(address) => address,
                Import::Missing(subject) => return Err(subject),
            },
            Callee::Computed => return Err(Subject::Computed),
        };
        self.at_address.get(&address).copied().ok_or(Subject::Inside { object, address })
    }

    fn node_of(&mut self, object: u32, callee: Callee) -> CallNodeId {
        self.defined(object, callee).unwrap_or_else(|subject| {
            *self.others.entry(subject).or_insert_with(|| add_node(&mut self.nodes, subject))
        })
    }

    fn mark_other_ways_in(&mut self) {
        for (object, draft) in (0..).zip(self.objects) {
            for &callee in &draft.calls.taken {
                let node =
                    self.defined(object, callee).map_or_else(|other| self.others.get(&other).copied(), Some);
                if let Some(id) = node {
                    self.nodes[id.0 as usize].is_taken = true;
                }
            }
            for id in draft.calls.exported.iter().filter_map(|address| self.at_address.get(address)) {
                self.nodes[id.0 as usize].is_exported = true;
            }
        }
    }
}

fn add_node(nodes: &mut Vec<Node>, subject: Subject) -> CallNodeId {
    nodes.push(Node { subject, is_taken: false, is_exported: false, callers: None });
    CallNodeId(nodes.len() as u32 - 1)
}

/// A module can link only to what is exported, and the kernel loads no two modules that export one name.
fn resolve_imports(objects: &[DraftObject]) -> Vec<Vec<Import>> {
    let mut by_symbol = HashMap::<&str, Import>::default();
    for draft in objects.iter().filter(|_| objects.len() > 1) {
        let exported: foldhash::HashSet<Address> = draft.calls.exported.iter().copied().collect();
        for symbol in draft.symbols.iter().filter(|symbol| symbol.external) {
            if let Some(address) = symbol.address.filter(|address| exported.contains(address)) {
                by_symbol.entry(&symbol.name).or_insert(Import::Defined(address));
            }
        }
    }
    let mut resolved = Vec::new();
    for (object, draft) in (0..).zip(objects) {
        let imports = (0..).zip(&draft.calls.imports).map(|(import, named)| {
            *by_symbol.entry(&named.symbol).or_insert(Import::Missing(Subject::Import { object, import }))
        });
        resolved.push(imports.collect());
    }
    resolved
}

pub(super) fn number(objects: &[DraftObject]) -> CallGraph {
    let mut functions = Functions::of(objects);
    let (mut callees, mut first_calls) = (Vec::new(), vec![0]);
    for (object, draft) in (0..).zip(objects) {
        for caller in &draft.calls.callers {
            callees.extend(caller.calls.iter().map(|call| functions.node_of(object, call.callee)));
            first_calls.push(callees.len());
        }
    }
    functions.mark_other_ways_in();
    let mut graph = CallGraph { nodes: functions.nodes, callees, first_calls };
    split_into_runs(&mut graph);
    graph
}

/// Gives each node its run of callers. Where a function's next caller is far from its last, the function
/// gets another node, which its calls lead to from there on.
fn split_into_runs(CallGraph { nodes, callees, first_calls }: &mut CallGraph) {
    // For each function, by its first node: its latest node, and where the calls of that one's last caller end.
    let mut latest: Vec<(CallNodeId, usize)> =
        (0..nodes.len() as u32).map(|id| (CallNodeId(id), 0)).collect();
    for (caller, calls) in (0..).map(CallNodeId).zip(first_calls.windows(2)) {
        for callee in &mut callees[calls[0]..calls[1]] {
            let (id, end) = &mut latest[callee.0 as usize];
            let node = nodes[id.0 as usize];
            if node.callers.is_some() && calls[0] > *end + LONGEST_GAP {
                *id = CallNodeId(nodes.len() as u32);
                nodes.push(Node { callers: None, ..node });
            }
            nodes[id.0 as usize].callers.get_or_insert((caller, caller)).1 = caller;
            (*callee, *end) = (*id, calls[1]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_far_caller_starts_a_new_run() {
        // Nodes 0, 1 and 3 call node 0, and node 2 makes many calls of node 1.
        let mut nodes = Vec::new();
        (0..4).for_each(|stretch| _ = add_node(&mut nodes, Subject::Stretch { object: 0, stretch }));
        let many = LONGEST_GAP + 1;
        let callees = [vec![0, 0], vec![1; many], vec![0]].concat().into_iter().map(CallNodeId).collect();
        let mut graph = CallGraph { nodes, callees, first_calls: vec![0, 1, 2, 2 + many, 3 + many] };
        split_into_runs(&mut graph);
        let runs: Vec<_> =
            graph.nodes.iter().map(|node| node.callers.map(|run| (run.0.0, run.1.0))).collect();
        assert_eq!(runs, [Some((0, 1)), Some((2, 2)), None, None, Some((3, 3))]);
        assert_eq!(graph.callees_of(CallNodeId(3)), [CallNodeId(4)]);
        assert!(graph.nodes[4].subject == graph.nodes[0].subject);
    }
}
