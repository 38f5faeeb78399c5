//! Types that a spec names and the index need not have, such as the `struct tcp_sock *` of a cast.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{AddressSpace, Type, TypeId, TypeKind};

/// An index numbers its types from 0, and is far too small to get here.
const FIRST_ID: u32 = 1 << 31;

/// All that tells one made type from another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct TypeRecipe {
    pub(crate) kind: TypeKind,
    pub(crate) spelling: String,
    pub(crate) size: u64,
    pub(crate) signed: bool,
    pub(crate) target: Option<TypeId>,
    pub(crate) address_space: Option<AddressSpace>,
}

/// The types that have been made so far. Their ids mean something to one target only.
#[derive(Default)]
pub(crate) struct MadeTypes {
    list: RefCell<Vec<Arc<Type>>>,
    ids: RefCell<HashMap<TypeRecipe, TypeId>>,
}

impl MadeTypes {
    pub(crate) fn get(&self, id: TypeId) -> Option<Arc<Type>> {
        self.list.borrow().get(id.0.checked_sub(FIRST_ID)? as usize).cloned()
    }

    pub(crate) fn make(&self, recipe: TypeRecipe) -> TypeId {
        *self.ids.borrow_mut().entry(recipe).or_insert_with_key(|recipe| {
            let mut list = self.list.borrow_mut();
            let id = TypeId(FIRST_ID + list.len() as u32);
            list.push(Arc::new(Type {
                id,
                kind: recipe.kind,
                name: (recipe.kind != TypeKind::Pointer).then(|| recipe.spelling.clone()),
                spelling: recipe.spelling.clone(),
                size: Some(recipe.size),
                target: recipe.target,
                count: None,
                signed: recipe.signed,
                declared: false,
                units: Vec::new(),
                first_index: None,
                stride: None,
                irregular: None,
                address_space: recipe.address_space,
                file: None,
                line: None,
                unqualified: None,
                record: None,
            }));
            id
        })
    }
}
