//! Every kind of question, with the checks that hold for any answer.

use probedex_query::{
    Decoder, Definition, FunctionListing, Index, LineRange, Objects, Options, Request, Spec, Target,
    VariableListing, availability_hint, frames_of, limits, list_functions, list_lines, list_variables,
};

/// For the toy kernel's sources, however they are built.
const QUESTIONS: &[&str] = &[
    "* $params",
    "vfs_write file->f_inode->dirty file->f_name:string file->f_high pos[1] jiffies open_files.next->prev",
    "vfs_read:5 $vars",
    "kmalloc",
    "alloc_file%return $retval->f_list.next",
    "s_next@slab.c position used heap[3]",
    "file.c:20 entry->next",
    "list_add:2",
    "vfs_write+9 count buf:string",
    "vfs_read",
    "alloc_file;*used* $vars",
    "vfs_wirte",
    "alloc_file+4 inode->i_inode process_counts",
    "slab.c:8-20",
    "%*:*",
    "alloc_file:8 flags",
];

/// Asks every `stride`th question, and returns the definitions of each, or `None` for an error.
pub fn ask_all(index: &Index, first: usize, stride: usize) -> Vec<Option<Vec<String>>> {
    let _ = index.counts();
    let target = Target::new(index).ok();
    if let Some(target) = &target {
        let _ = list_functions(target, &FunctionListing::default(), |_| {});
        decode_a_log(index);
    }
    QUESTIONS.iter().skip(first % stride).step_by(stride).map(|text| ask(target.as_ref()?, text)).collect()
}

struct OnlyKernel<'a>(&'a Index);

impl<'a> Objects<'a> for OnlyKernel<'a> {
    fn named(&self) -> Vec<Target<'a>> {
        Target::new(self.0).into_iter().collect()
    }

    fn module(&self, _: &str) -> Option<Target<'a>> {
        None
    }
}

fn decode_a_log(index: &Index) {
    let _ = Decoder::new(&OnlyKernel(index)).decode(include_bytes!("../../../fixtures/oops/toy.log"), true);
}

/// Asks `text` as `-L`, `-V` and `-D` do, and returns its definitions.
pub fn ask(target: &Target<'_>, text: &str) -> Option<Vec<String>> {
    let options = Options::default();
    match LineRange::parse(text) {
        Ok(range) => drop(list_lines(target, &range, &options)),
        Err(error) => assert!(text.get(error.span).is_some(), "a span lies outside {text:?}"),
    }
    let spec = Spec::parse(text)
        .map_err(|error| assert!(text.get(error.span).is_some(), "a span lies outside {text:?}"))
        .ok()?;
    if spec.first_argument().is_none() {
        let mut listing = VariableListing::default();
        listing.externs = true;
        let _ = list_variables(target, &spec, &listing, &options);
    }
    let probe = Request::new(options).resolve(target, &spec).map_err(|error| error.to_string()).ok()?;
    for probed in probe.sites.iter().take(3) {
        let _ = (frames_of(target, &probed.site), target.label(probed.site.address()));
        for omission in &probed.omitted {
            let _ = (omission.reason.to_string(), availability_hint(target, &probed.site, &omission.reason));
        }
    }
    Some(probe.sites.iter().map(|site| checked(&site.definition)).collect())
}

/// No name can add a line, a word or a comment to a definition.
fn checked(definition: &Definition) -> String {
    let line = definition.to_string();
    let is_sound = line.len() <= limits::LINE_LENGTH
        && !line.contains(|c: char| c.is_control() || c == '#')
        && line.split_ascii_whitespace().count() == 2 + definition.arguments.len();
    assert!(is_sound, "the kernel would misread {line:?}");
    line
}
