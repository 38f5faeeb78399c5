//! The functions that a path means. rustc names a method after its `impl` block, in one of these ways:
//!
//! | Name | What it is |
//! |---|---|
//! | `<shop::Box<T> as shop::Shape>::area<u8>` | A method of a trait |
//! | `shop::<impl core::Shape for shop::Till>::area` | The same, if the block is in another module |
//! | `<shop::Till>::open`, `core::<impl [T]>::len` | A method of the type itself |
//! | `shop::Shape::twice<shop::Till>` | A method whose body is in the trait |

use probedex_schema::Declaration;

use super::paths::{is_end_of, is_type, name_and_arguments, split};
use crate::error::Result;
use crate::target::Target;

/// The type and any trait of the `impl` block that `segment` stands for.
fn impl_block(segment: &str) -> Option<(&str, Option<&str>)> {
    let inner = segment.strip_prefix('<')?.strip_suffix('>')?;
    match inner.strip_prefix("impl ") {
        Some(header) => match split(header, " for ")[..] {
            [of_trait, own] => Some((own, Some(of_trait))),
            _ => Some((header, None)),
        },
        None => match split(inner, " as ")[..] {
            [own, of_trait] => Some((own, Some(of_trait))),
            _ => Some((inner, None)),
        },
    }
}

/// The segments of `path`. `a::<impl B>::c` has three, though `a::<B>::c` has two.
fn segments(path: &str) -> Vec<&str> {
    let parts = |segment| match str::split_once(segment, "::<impl ") {
        Some((module, _)) if !module.contains('<') => vec![module, &segment[module.len() + 2..]],
        _ => vec![segment],
    };
    split(path, "::").into_iter().flat_map(parts).collect()
}

/// Whether `wanted` is a way to write `actual`, which is the whole name of a function. `receiver` is the type of its
/// `self`, which is the only place where a generic `impl` block's type is spelled with its real arguments.
fn is_meant(wanted: &str, actual: &str, receiver: Option<&str>) -> bool {
    let (wanted, actual) = (segments(wanted), segments(actual));
    let block = actual.iter().enumerate().rev().find_map(|(at, segment)| Some((at, impl_block(segment)?)));
    let (outer, method) = actual.split_at(block.map_or(actual.len() - 1, |(at, _)| at + 1));
    let (scope, generics) = (outer.join("::"), name_and_arguments(actual[actual.len() - 1]).1);
    let (mut types, of_trait) = match block {
        Some((_, (own, of_trait))) => (vec![own], of_trait),
        None => (
            Vec::new(),
            Some(scope.as_str()).filter(|_| outer.last().is_some_and(|last| is_capitalized(last))),
        ),
    };
    // The receiver can also be a wrapper of the type, such as `Pin<&mut Self>`.
    let is_own = |receiver: &&str| match types.first() {
        Some(own) if own.contains("::") => name_and_arguments(own).0 == name_and_arguments(receiver).0,
        Some(own) => is_capitalized(own) && generics.contains(receiver),
        None => of_trait.is_some() && generics.first() == Some(receiver),
    };
    let receiver = receiver.map(|name| name.strip_prefix("&mut ").or(name.strip_prefix('&')).unwrap_or(name));
    let receiver = receiver.filter(is_own);
    types.extend(receiver);

    let ends_with_method = |owner: &str| is_end_of(&wanted, &[&segments(owner), method].concat());
    let Some((own, wanted_trait)) = impl_block(wanted[0]) else {
        return is_end_of(&wanted, &actual) || types.into_iter().chain(of_trait).any(ends_with_method);
    };
    // The body in a trait has `Self` as its first generic argument.
    if block.is_none() {
        types.extend(if wanted_trait.is_some() { generics.first().copied() } else { Some(scope.as_str()) });
    }
    wanted.len() == method.len() + 1
        && is_end_of(&wanted[1..], method)
        && types.iter().any(|actual| is_type(own, actual))
        && wanted_trait.is_none_or(|wanted| of_trait.is_some_and(|actual| is_type(wanted, actual)))
}

fn is_capitalized(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}

/// `function` without its generic arguments, and then without as many of its modules as it takes to have at most
/// `limit` bytes. The method and its type are kept. C++ names are enough alike for this to serve them too.
pub(crate) fn shortened(function: &str, limit: usize) -> String {
    fn last_name(path: &str) -> &str {
        segments(path).pop().map_or(path, |last| name_and_arguments(last).0)
    }
    let bare = |segment| match impl_block(segment) {
        Some((own, Some(of_trait))) => format!("{} as {}", last_name(own), last_name(of_trait)),
        Some((own, None)) => last_name(own).into(),
        None => last_name(segment).into(),
    };
    let names: Vec<String> = segments(function).into_iter().map(bare).collect();
    // A closure says little without the function that it is in.
    let kept = 2 + names.iter().rev().take_while(|name| name.starts_with('{')).count();
    let fits = |first: &usize| names[*first..].iter().map(|name| name.len() + 1).sum::<usize>() <= limit;
    let last_start = names.len().saturating_sub(kept);
    names[(0..last_start).find(fits).unwrap_or(last_start)..].join("::")
}

/// The functions of `target` that `path` means in Rust.
pub(crate) fn functions_meant(target: &Target<'_>, path: &str) -> Result<Vec<Declaration>> {
    let last = segments(path).pop().filter(|_| path.contains(['<', ':']));
    let Some((name, _)) = last.map(name_and_arguments) else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    for function in target.index.declarations_with_generics(name)? {
        if function.object != target.object.id || !is_rust(target, &function)? {
            continue;
        }
        let variables = target.variables(&function)?;
        let receiver = variables.first().filter(|first| first.parameter && first.name == "self");
        let receiver = receiver.map(|receiver| target.type_name(receiver.type_id)).transpose()?;
        if is_meant(path, &function.qualified_name(), receiver.as_deref()) {
            found.push(function);
        }
    }
    Ok(found)
}

/// Of a function that has nothing but a symbol, only the name of an `impl` block tells.
fn is_rust(target: &Target<'_>, function: &Declaration) -> Result<bool> {
    Ok(match function.file {
        Some(file) => target.file(file)?.name.ends_with(".rs"),
        None => function
            .scope
            .as_deref()
            .is_some_and(|scope| scope.starts_with('<') || scope.contains("::<impl ")),
    })
}

#[cfg(test)]
mod tests {
    use super::is_meant;

    #[test]
    fn a_method_goes_by_its_type_or_its_trait_or_both() {
        // The function, the type of its `self`, the paths that mean it, and some that do not.
        let cases: [(_, _, &[&str], &[&str]); 8] = [
            (
                "<shop::Till as core::fmt::Display>::fmt",
                Some("&shop::Till"),
                &[
                    "<Till as Display>::fmt",
                    "<shop::Till as fmt::Display>::fmt",
                    "Display::fmt",
                    "<Till>::fmt",
                ],
                &["<Till as Debug>::fmt", "<Bill as Display>::fmt", "core::Till::fmt"],
            ),
            (
                "<shop::Box<T> as shop::Shape>::area<u8>",
                Some("&shop::Box<u8>"),
                &["<Box<u8> as Shape>::area", "<Box<T> as Shape>::area", "Box::<u8>::area", "Box::area"],
                &["Box<u16>::area", "u8::area"],
            ),
            (
                "shop::Shape::twice<shop::Till>",
                Some("&shop::Till"),
                &["<Till as Shape>::twice", "Till::twice", "Shape::twice"],
                &["<Bill as Shape>::twice", "<Till as Size>::twice"],
            ),
            (
                "shop::Till::add<shop::Coin>",
                Some("&mut shop::Till"),
                &["<Till>::add", "add::<Coin>"],
                &["Coin::add"],
            ),
            (
                "shop::melt<shop::Coin>",
                None,
                &["melt::<Coin>", "shop::melt<Coin>"],
                &["Coin::melt", "melt::<u8>"],
            ),
            (
                "alloc::boxed::convert::<impl core::convert::From<&str> for alloc::boxed::Box<str>>::from",
                None,
                &["<Box<str> as From<&str>>::from", "Box::from", "From::from"],
                &["<Box<str> as From<char>>::from"],
            ),
            (
                "<shop::Wait as core::future::Future>::poll",
                Some("core::pin::Pin<&mut shop::Wait>"),
                &["Wait::poll"],
                &["Pin::poll"],
            ),
            (
                "<shop::Till>::sum::<u8>::{{closure}}::{closure#1}<u8>",
                None,
                &["Till::sum::{closure#0}::{closure#1}"],
                &["Till::sum::{closure#0}::{closure#0}", "Till::sum"],
            ),
        ];
        for (function, receiver, meant, others) in cases {
            meant.iter().for_each(|path| assert!(is_meant(path, function, receiver), "{path} is {function}"));
            others
                .iter()
                .for_each(|path| assert!(!is_meant(path, function, receiver), "{path} is not {function}"));
        }
    }
}
