//! Promoted fields: `item.ID` means `item.Base.ID` if `item` embeds a `Base`, or a pointer to one.

use std::sync::Arc;

use probedex_schema::{Member, TypeId};

/// No real struct embeds this many others, and pointers let a few types embed each other in endless ways.
const MOST_PARTS: usize = 1024;

/// The ways to a field called `name` through the fewest embedded fields of a struct that has `members`. Each way is
/// the names of those fields. Go allows the name only if there is just one.
///
/// `fields_of` gives the members of a struct or of the struct that a pointer leads to, and none for another type.
pub(crate) fn ways_to<E>(
    name: &str,
    members: Arc<[Member]>,
    fields_of: impl Fn(Option<TypeId>) -> Result<Arc<[Member]>, E>,
) -> Result<Vec<Vec<String>>, E> {
    let (mut level, mut parts) = (vec![(Vec::new(), members)], 0);
    while !level.is_empty() && parts < MOST_PARTS {
        let mut next = Vec::new();
        for (way, members) in &level {
            for embedded in members.iter().filter(|member| member.is_embedded == Some(true)) {
                let way = way.iter().cloned().chain(embedded.name.clone()).collect::<Vec<String>>();
                next.push((way, fields_of(embedded.type_id)?));
            }
        }
        let has_it = |members: &[Member]| members.iter().any(|member| member.name.as_deref() == Some(name));
        if next.iter().any(|(_, members)| has_it(members)) {
            return Ok(next.into_iter().filter(|(_, members)| has_it(members)).map(|(way, _)| way).collect());
        }
        parts += next.len();
        level = next;
    }
    Ok(Vec::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each struct is its fields, as a name and the number of the struct that it embeds.
    const STRUCTS: [&[(&str, Option<u32>)]; 4] = [
        &[("Left", Some(1)), ("Right", Some(2))],
        &[("Deep", Some(3)), ("both", None)],
        &[("near", None), ("both", None)],
        &[("near", None), ("far", None), ("Outer", Some(0))],
    ];

    fn fields(id: Option<TypeId>) -> Result<Arc<[Member]>, ()> {
        let member = |&(name, embedded): &(&str, Option<u32>)| Member {
            owner: id.unwrap(),
            position: 0,
            name: Some(name.into()),
            type_id: embedded.map(TypeId),
            bit_offset: Some(0),
            bit_size: None,
            size: None,
            is_embedded: embedded.map(|_| true),
        };
        Ok(STRUCTS[id.unwrap().0 as usize].iter().map(member).collect())
    }

    #[test]
    fn the_shallowest_field_is_meant() {
        let ways = |name| {
            let found = ways_to(name, fields(Some(TypeId(0))).unwrap(), fields).unwrap();
            Vec::from_iter(found.iter().map(|way| way.join(".")))
        };
        assert_eq!(ways("near"), ["Right"]);
        assert_eq!(ways("far"), ["Left.Deep"]);
        assert_eq!(ways("both"), ["Left", "Right"]);
        assert_eq!(ways("none"), [""; 0]);
    }
}
