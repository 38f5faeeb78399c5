//! The records of the call graph, in which each node gets its name and each call its line.

use probedex_schema::{Address, Call, CallNode, CallNodeId, InstanceId, LineBlock, ObjectId, PackedCalls};

use crate::draft::{DraftCall, DraftObject};
use crate::merge::calls::{Node, Subject};
use crate::merge::{Instances, Merged};

/// The records of `nodes`, which have ids from `first` on.
pub(super) fn records(
    first: u32,
    nodes: &[Node],
    objects: &[DraftObject],
    merged: &Merged,
    instances: &Instances,
) -> Vec<CallNode> {
    let ids = || (first..).map(CallNodeId).zip(nodes);
    let mut calls = Vec::new();
    for (id, node) in ids() {
        if let Subject::Stretch { object, stretch } = node.subject {
            let drafts = &objects[object as usize].calls.callers[stretch as usize].calls;
            let call =
                |(&DraftCall { address, kind, .. }, &callee)| Call { address, callee, kind, line: None };
            calls.extend(drafts.iter().zip(merged.calls.callees_of(id)).map(call));
        }
    }
    let share_a_page = |a: &Call, b: &Call| LineBlock::page_of(a.address) == LineBlock::page_of(b.address);
    calls.chunk_by_mut(share_a_page).for_each(|calls| add_lines(calls, &merged.lines));

    let sees_all_pointers = objects[0].calls.sees_all_pointers;
    let mut later_calls = &calls[..];
    // A name is several pointers away. Following one pointer of all nodes at a time lets the processor wait for
    // many cache misses at once.
    let places: Vec<_> = nodes.iter().map(|node| Place::of(node.subject, objects)).collect();
    let function_ids: Vec<_> = places.iter().map(|place| Some(instances.function_of(place.body?))).collect();
    let functions: Vec<_> = function_ids.iter().map(|&id| Some(&merged.functions[id?.0 as usize])).collect();
    let names: Vec<_> = (places.iter().zip(functions))
        .map(|(place, function)| place.name.or_else(|| Some(&*function?.draft.name)))
        .collect();
    let record = |(((id, node), place), name): (((CallNodeId, &Node), Place<'_>), Option<&str>)| {
        let own = later_calls.split_off(..merged.calls.callees_of(id).len()).unwrap_or_default();
        CallNode {
            id,
            object: place.object,
            name: name.map(Into::into),
            address: place.address,
            address_taken: (node.is_taken || sees_all_pointers).then_some(node.is_taken),
            exported: node.is_exported,
            first_caller: node.callers.map(|run| run.0),
            last_caller: node.callers.map(|run| run.1),
            calls: PackedCalls::new(place.address.unwrap_or_default(), own),
        }
    };
    ids().zip(places).zip(names).map(record).collect()
}

/// Where the subject of a node is, and what names it.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    object: Option<ObjectId>,
    address: Option<Address>,
    /// Its name, unless it goes by that of its `body`.
    name: Option<&'a str>,
    body: Option<InstanceId>,
}

impl<'a> Place<'a> {
    fn of(subject: Subject, objects: &'a [DraftObject]) -> Self {
        let in_code = |object: &'a DraftObject, address: Address, stretch: Option<usize>| Self {
            object: Some(object.record.id),
            address: Some(address),
            name: stretch.and_then(|stretch| object.calls.callers[stretch].name.as_deref()),
            body: stretch.and_then(|stretch| object.code[stretch].0.body),
        };
        match subject {
            Subject::Stretch { object, stretch } => {
                let (object, stretch) = (&objects[object as usize], stretch as usize);
                in_code(object, object.code[stretch].0.address, Some(stretch))
            }
            Subject::Inside { object, address } => {
                let object = &objects[object as usize];
                let before = object.code.partition_point(|(code, _)| code.address <= address).checked_sub(1);
                in_code(
                    object,
                    address,
                    before.filter(|&stretch| object.code[stretch].0.starts_instruction(address)),
                )
            }
            Subject::Import { object, import } => {
                let name = &objects[object as usize].calls.imports[import as usize].name;
                Self { name: Some(name), ..Self::default() }
            }
            Subject::Computed => Self::default(),
        }
    }
}

/// Gives `calls`, which lie in one page and are in address order, their lines. `blocks` are in the order of
/// their pages.
fn add_lines(calls: &mut [Call], blocks: &[LineBlock]) {
    const PAGE_SIZE: usize = LineBlock::PAGE_SIZE as usize;
    let page = LineBlock::page_of(calls[0].address);
    // For each offset in the page, how many calls start before it. Rows are many, and this spares each a search.
    let mut calls_before = [calls.len() as u16; PAGE_SIZE + 1];
    let mut filled = 0;
    for (count, call) in (0..).zip(&*calls) {
        let end = call.address.offset_from(page) as usize + 1;
        calls_before[filled..end].fill(count);
        filled = end;
    }
    let rest = &blocks[blocks.partition_point(|block| block.page() < page)..];
    for block in rest.iter().take_while(|block| block.page() == page) {
        for row in block.rows() {
            let start = row.point.address.offset_from(page) as usize;
            let end = PAGE_SIZE.min(start + row.size as usize);
            for call in &mut calls[calls_before[start].into()..calls_before[end].into()] {
                call.line.get_or_insert((block.file, row.line));
            }
        }
    }
}
