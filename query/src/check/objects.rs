//! The targets of one build: its vmlinux or program, and whichever modules the subjects lead to.

use std::path::PathBuf;
use std::rc::Rc;

use probedex_schema::{ImageKind, Index, ObjectId};

use super::finding::Detail;
use crate::error::Result;
use crate::target::{Cache, Target};

/// No definition is shown, so a program needs no real path, and none can be unusable.
const ANY_PATH: &str = "/program";

/// A kernel or a program to check against.
#[non_exhaustive]
pub struct Build {
    /// Its index.
    pub index: Index,
    /// The module that specs are about. Without one, a function is looked for in all.
    pub module: Option<String>,
    /// The root of its source tree, for specs that have a pattern.
    pub sources: Option<PathBuf>,
}

impl Build {
    /// The build that `index` was made from.
    pub fn new(index: Index) -> Self {
        Self { index, module: None, sources: None }
    }
}

pub(super) struct Objects<'a> {
    pub(super) index: &'a Index,
    build: &'a Build,
    targets: Cache<Option<String>, Rc<Target<'a>>>,
    has_modules: bool,
}

impl<'a> Objects<'a> {
    pub(super) fn new(build: &'a Build) -> Result<Self> {
        let has_modules = build.index.has_object(ObjectId(1))?;
        Ok(Self { index: &build.index, build, targets: Cache::default(), has_modules })
    }

    /// The module that the specs are about, if the build names one.
    pub(super) fn chosen_module(&self) -> Option<&'a str> {
        self.build.module.as_deref()
    }

    /// The module called `module`, or else the vmlinux or the program.
    pub(super) fn target(&self, module: Option<&str>) -> Result<Rc<Target<'a>>> {
        self.targets.get(module.map(Into::into), || {
            let mut target = match module {
                Some(name) => Target::module(self.index, name)?,
                None => Target::new(self.index)?.with_path(ANY_PATH.into()),
            };
            if let Some(root) = &self.build.sources {
                target = target.with_sources(root.clone());
            }
            Result::Ok(Rc::new(target))
        })
    }

    /// The name of the module `id`, or `None` for the vmlinux.
    pub(super) fn module_name(&self, id: ObjectId) -> Result<Option<String>> {
        Ok(if id == ObjectId(0) { None } else { Some(self.target(None)?.other_object(id)?.name.clone()) })
    }

    pub(super) fn target_of(&self, id: ObjectId) -> Result<Rc<Target<'a>>> {
        self.target(self.module_name(id)?.as_deref())
    }

    /// That no object has `function`.
    pub(super) fn gone(&self, function: &str) -> Detail {
        let lacks_modules = self.index.image().kind == ImageKind::Kernel && !self.has_modules;
        let lacks_inlined = self.target(None).is_ok_and(|main| main.object.is_from_running_kernel());
        Detail::Gone { function: function.into(), likely: Vec::new(), lacks_modules, lacks_inlined }
    }
}
