//! The dimensions of an array: how many elements each has, and where they lie.

use gimli::DwLang;
use smallvec::SmallVec;

use super::attribute::At;
use super::entry::Entry;
use crate::limits;

#[derive(Clone, Copy, Default, Hash)]
pub(crate) struct Dimension {
    /// The length, where it is fixed.
    pub(crate) count: Option<u64>,
    /// The index of the first element, unless it is 0.
    pub(crate) first_index: Option<i64>,
    /// The bytes from one element to the next, unless the array is laid out as in C.
    pub(crate) stride: Option<u64>,
    /// Whether these fields cannot tell where an element is.
    pub(crate) is_irregular: bool,
}

pub(crate) type Dimensions = SmallVec<[Dimension; 2]>;

fn is_fortran(language: DwLang) -> bool {
    matches!(
        language,
        gimli::DW_LANG_Fortran77
            | gimli::DW_LANG_Fortran90
            | gimli::DW_LANG_Fortran95
            | gimli::DW_LANG_Fortran03
            | gimli::DW_LANG_Fortran08
            | gimli::DW_LANG_Fortran18
    )
}

/// Whether `entry` has `at`, and it is no constant: the program works it out as it runs.
fn is_variable(entry: Entry<'_>, at: At) -> bool {
    entry.has(at) && entry.number(at).is_none()
}

/// What one child of an array says by itself.
fn dimension(subrange: Entry<'_>, language: Option<DwLang>) -> Dimension {
    let by_default = || language.and_then(DwLang::default_lower_bound).unwrap_or(0) as u64;
    let first = subrange.number(At::LowerBound).unwrap_or_else(by_default) as i64;
    let has_first = !is_variable(subrange, At::LowerBound);
    let by_bounds = || {
        let last = subrange.number(At::UpperBound).filter(|_| has_first)? as i64;
        Some(last.wrapping_sub(first).wrapping_add(1).max(0) as u64)
    };
    Dimension {
        count: subrange.number(At::Count).or_else(by_bounds),
        first_index: Some(first).filter(|&first| first != 0),
        stride: subrange.number(At::ByteStride),
        is_irregular: subrange.tag() != gimli::DW_TAG_subrange_type
            || !has_first
            || is_variable(subrange, At::ByteStride)
            || subrange.has(At::BitStride),
    }
}

/// The dimensions in the order of the source, each by itself. `language` is that of the unit being walked,
/// since the units that dwz shares state none.
pub(crate) fn bounds(array: Entry<'_>, language: Option<DwLang>) -> impl Iterator<Item = Dimension> {
    let is_dimension = |child: &Entry<'_>| {
        matches!(
            child.tag(),
            gimli::DW_TAG_subrange_type | gimli::DW_TAG_generic_subrange | gimli::DW_TAG_enumeration_type
        )
    };
    let language = array.unit.language.or(language);
    array
        .children()
        .filter(is_dimension)
        .take(limits::REFERENCE_CHAIN)
        .map(move |child| dimension(child, language))
}

/// The same, with what follows from the array as a whole. There is at least one.
pub(crate) fn dimensions(
    array: Entry<'_>,
    element_size: Option<u64>,
    language: Option<DwLang>,
) -> Dimensions {
    let mut dimensions: Dimensions = bounds(array, language).collect();
    if dimensions.is_empty() {
        dimensions.push(Dimension::default());
    }
    let is_column_major = match array.number(At::Ordering) {
        Some(order) => order == u64::from(gimli::DW_ORD_col_major.0),
        None => array.unit.language.or(language).is_some_and(is_fortran),
    };
    let has_strides = is_column_major && dimensions.len() > 1
        || array.has(At::ByteStride)
        || dimensions.iter().any(|dimension| dimension.stride.is_some());
    if has_strides {
        let step = if array.has(At::ByteStride) { array.number(At::ByteStride) } else { element_size };
        if is_column_major {
            fill_strides(dimensions.iter_mut(), step);
        } else {
            fill_strides(dimensions.iter_mut().rev(), step);
        }
    }
    // A descriptor says where the elements are, or they are packed into bits, as in clang's vectors of `bool`.
    let unpacked_size =
        || dimensions.iter().try_fold(element_size?, |size, next| size.checked_mul(next.count?));
    let is_irregular = array.has(At::DataLocation)
        || array.has(At::BitStride)
        || array.number(At::ByteSize).is_some_and(|size| Some(size) < unpacked_size());
    dimensions[0].is_irregular |= is_irregular;
    dimensions
}

/// Gives each dimension its stride, from the one whose elements are neighbours, `step` bytes apart.
fn fill_strides<'d>(dimensions: impl Iterator<Item = &'d mut Dimension>, mut step: Option<u64>) {
    for dimension in dimensions {
        dimension.stride = dimension.stride.or(step).filter(|&stride| i64::try_from(stride).is_ok());
        dimension.is_irregular |= dimension.stride.is_none();
        step = dimension.stride.zip(dimension.count).and_then(|(stride, count)| stride.checked_mul(count));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stride_needs_the_lengths_before_it() {
        let mut dimensions =
            [Some(2), None, Some(5)].map(|count| Dimension { count, ..Dimension::default() });
        fill_strides(dimensions.iter_mut(), Some(4));
        let found = dimensions.map(|dimension| (dimension.stride, dimension.is_irregular));
        assert_eq!(found, [(Some(4), false), (Some(8), false), (None, true)]);
    }
}
