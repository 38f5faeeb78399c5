//! The attach points of a BCC tool in Python.
//!
//! A tool that has to run on several kernels asks which functions there are, and attaches to those:
//!
//! ```text
//! if BPF.get_kprobe_functions(b"__foo"):
//!     name = "__foo"
//! else:
//!     name = "foo"
//! b.attach_kprobe(event=name, fn_name="count")
//! ```
//!
//! So this follows such tests, and the names that are put in variables. Any other test is taken to go both ways.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::c_hooks;
use super::comments::without_comments;
use super::point::{AttachKind, AttachPoint, Condition, Name, Read, Script, UnreadPoint};
use super::python_tokens::Token::{self, Text, Word};
use super::python_tokens::{Statement, split_at, statements};
use crate::spec::c_number;

/// The most values that are followed for one variable, and the most tests in one chain of `elif`.
const BRANCHES: usize = 32;

/// An `if`, `elif`, `else`, `try` or `except` whose statements are being read.
struct Branch {
    line: usize,
    indent: usize,
    /// What has to hold for its statements to run.
    conditions: Vec<Condition>,
    /// The same for the `elif` or `else` after it.
    otherwise: Vec<Condition>,
    /// How many points the script had before it.
    first_point: usize,
    /// For an `except`, the positions of the points of its `try`.
    tried: Range<usize>,
}

/// A value that a variable may have.
#[derive(Clone)]
struct Value {
    /// `None` if it is worked out at run time.
    name: Option<Name>,
    conditions: Vec<Condition>,
    /// The lines of the branches in which it was assigned, the outermost first.
    branches: Vec<usize>,
}

#[derive(Default)]
struct Reader<'t> {
    open: Vec<Branch>,
    variables: HashMap<&'t str, Vec<Value>>,
    /// The symbols that the tool asks for.
    tested: HashSet<String>,
}

/// If `tokens` are `x.method(ARGUMENTS) REST`, the arguments and the rest.
fn call_of<'s, 't>(tokens: &'s [Token<'t>], method: &str) -> Option<(&'s [Token<'t>], &'s [Token<'t>])> {
    let start = tokens.iter().position(|token| *token == Word("("))?;
    let (callee, rest) = (&tokens[..start], &tokens[start + 1..]);
    let is_path = callee.iter().skip(1).step_by(2).all(|token| *token == Word("."));
    let arguments = split_at(rest, "")[0];
    (is_path && callee.last() == Some(&Word(method)))
        .then(|| (arguments, rest.get(arguments.len() + 1..).unwrap_or_default()))
}

impl<'t> Reader<'t> {
    fn conditions(&self) -> Vec<Condition> {
        self.open.iter().flat_map(|branch| &branch.conditions).cloned().collect()
    }

    /// The values that the expression `tokens` may have.
    fn values(&self, tokens: &[Token<'t>]) -> Vec<Value> {
        let only = |name| vec![Value { name, conditions: Vec::new(), branches: Vec::new() }];
        let syscall = call_of(tokens, "get_syscall_fnname").or(call_of(tokens, "get_syscall_prefix"));
        match (tokens, syscall) {
            ([Text(name, _)], _) => only(Some(Name::Symbol(name.clone()))),
            ([Word("None")], _) => Vec::new(),
            ([Word(variable)], _) => self.variables.get(variable).cloned().unwrap_or_else(|| only(None)),
            (_, Some(([Text(call, _)], []) | ([], [.., Word("+"), Text(call, _)]))) => {
                only(Some(Name::Syscall(call.clone())))
            }
            _ => only(None),
        }
    }

    /// What the test `tokens` says of the kernel, if it asks for a symbol.
    fn condition(&self, tokens: &[Token<'t>]) -> Option<Condition> {
        let (is_negated, tokens) =
            if let [Word("not"), rest @ ..] = tokens { (true, rest) } else { (false, tokens) };
        let (argument, exists) = match (call_of(tokens, "get_kprobe_functions"), call_of(tokens, "ksymname"))
        {
            (Some((argument, [])), _) => (argument, true),
            (_, Some((argument, [Word("!="), Word("-"), Word("1")] | [Word(">=" | ">"), Word("0")]))) => {
                (argument, true)
            }
            (_, Some((argument, [Word("=="), Word("-"), Word("1")] | [Word("<"), Word("0")]))) => {
                (argument, false)
            }
            _ => return None,
        };
        let [Value { name: Some(name), .. }] = &self.values(argument)[..] else { return None };
        // `get_kprobe_functions` takes an expression.
        let is_plain = name.text().chars().all(|character| character.is_alphanumeric() || character == '_');
        Some(Condition {
            name: if is_plain { name.clone() } else { Name::regex(name.text())? },
            exists: exists != is_negated,
        })
    }

    /// Closes the branches that end before `statement`, and opens the one that it starts. It returns the tokens
    /// that are left, such as `b` in `if a: b`.
    fn enter<'s>(&mut self, statement: &'s Statement<'t>, points: &[AttachPoint]) -> &'s [Token<'t>] {
        let mut previous = None;
        while let Some(closed) = self.open.pop_if(|branch| branch.indent >= statement.indent) {
            previous = Some(closed).filter(|closed| closed.indent == statement.indent);
        }
        let head = split_at(&statement.tokens, ":")[0];
        let mut tried = 0..0;
        let (earlier, test) = match head {
            [Word("if" | "try"), test @ ..] => (Vec::new(), test),
            [Word("elif" | "else"), test @ ..] => {
                (previous.map(|branch| branch.otherwise).unwrap_or_default(), test)
            }
            // It runs if the first attempt to attach in its `try` fails.
            [Word("except"), ..] => {
                tried = previous.map_or(0..0, |branch| branch.first_point..points.len());
                let failed = |first: &AttachPoint| Condition { name: first.name.clone(), exists: false };
                (Vec::from_iter(points[tried.clone()].first().map(failed)), &[][..])
            }
            _ => return &statement.tokens,
        };
        let (mut conditions, mut otherwise) = (earlier.clone(), earlier);
        if let Some(condition) = self.condition(test).filter(|_| otherwise.len() < BRANCHES) {
            self.tested.insert(condition.name.text().into());
            otherwise.push(Condition { exists: !condition.exists, ..condition.clone() });
            conditions.push(condition);
        }
        self.open.push(Branch {
            line: statement.line,
            indent: statement.indent,
            conditions,
            otherwise,
            first_point: points.len(),
            tried,
        });
        statement.tokens.get(head.len() + 1..).unwrap_or_default()
    }

    fn assign(&mut self, variable: &'t str, mut values: Vec<Value>) {
        let (conditions, branches) =
            (self.conditions(), Vec::from_iter(self.open.iter().map(|branch| branch.line)));
        for value in &mut values {
            value.conditions.extend(conditions.iter().cloned());
            value.branches = branches.clone();
        }
        let known = self.variables.entry(variable).or_default();
        // This assignment runs whenever one in the same branch did, or in a branch inside it.
        known.retain(|earlier| !earlier.branches.starts_with(&branches));
        // A default that is replaced on one condition is left for when that does not hold.
        if let (Some([condition]), Some((_, outer))) =
            (self.open.last().map(|branch| &branch.conditions[..]), branches.split_last())
        {
            let opposite = Condition { exists: !condition.exists, ..condition.clone() };
            let defaults = known.iter_mut().filter(|earlier| outer.starts_with(&earlier.branches));
            defaults.for_each(|default| default.conditions.push(opposite.clone()));
        }
        known.extend(values);
        known.truncate(BRANCHES);
    }

    /// Where an `except` attaches, the tool expects the points of its `try` to be missing on some kernels.
    fn excuse_tried_points(&mut self, points: &mut [AttachPoint]) {
        for branch in &mut self.open {
            let tried = &mut points[std::mem::take(&mut branch.tried)];
            let Some(name) = tried.first().map(|first| first.name.clone()) else { continue };
            tried
                .iter_mut()
                .for_each(|point| point.conditions.push(Condition { name: name.clone(), exists: true }));
        }
    }

    /// Adds the points of one call of `attach_kprobe` or `attach_kretprobe`.
    fn attach(
        &self,
        kind: AttachKind,
        line: usize,
        arguments: &[Token<'t>],
        handlers: &HashMap<&str, BTreeSet<Read>>,
        script: &mut Script,
    ) {
        let arguments = split_at(arguments, ",");
        let named =
            |wanted| arguments.iter().find_map(|argument| argument.strip_prefix(&[Word(wanted), Word("=")]));
        let (event, is_regex) = named("event_re")
            .map_or((named("event").unwrap_or(arguments[0]), false), |pattern| (pattern, true));
        let offset = match named("event_off") {
            None => Some(0),
            Some([Word(number)]) => c_number(number),
            Some(_) => None,
        };
        let reads = match named("fn_name") {
            Some([Text(handler, _)]) if kind == AttachKind::Kprobe => handlers.get(handler.as_str()),
            _ => None,
        };
        for Value { name, mut conditions, .. } in self.values(event) {
            let name = name.and_then(|name| if is_regex { Name::regex(name.text()) } else { Some(name) });
            let Some((name, offset)) = name.zip(offset) else {
                script.unread.push(UnreadPoint { line, text: event.iter().map(Token::to_string).collect() });
                continue;
            };
            conditions.extend(self.conditions());
            // The symbol of a system call takes the registers, from which BCC gets the call's own arguments.
            let reads = reads.filter(|_| !matches!(name, Name::Syscall(_))).cloned().unwrap_or_default();
            script.points.push(AttachPoint {
                conditions,
                offset,
                reads,
                ..AttachPoint::new(kind, line, name)
            });
        }
    }
}

/// The C that is in the strings of `statements`, with each string on its own line of the source.
fn embedded_code(statements: &[Statement<'_>]) -> String {
    let (mut code, mut current_line) = (String::new(), 1);
    for token in statements.iter().flat_map(|statement| &statement.tokens) {
        if let Text(text, line) = token {
            code += &"\n".repeat(line.saturating_sub(current_line));
            code += &if text.contains('\n') { without_comments(text) } else { text.clone() };
            code.push(' ');
            current_line = line + text.matches('\n').count();
        }
    }
    code
}

pub(super) fn read(source: &str, script: &mut Script) {
    let statements = statements(source);
    let code = embedded_code(&statements);
    c_hooks::read(&code, script);
    let hooks = script.points.len();
    let (handlers, mut reader) = (c_hooks::handlers(&code), Reader::default());
    for statement in &statements {
        let tokens = reader.enter(statement, &script.points);
        match tokens {
            [Word(variable), Word("="), value @ ..] => reader.assign(variable, reader.values(value)),
            [Word("for"), Word(variable), Word("in"), Word("[" | "("), items @ ..] => {
                let items = split_at(items, ",").into_iter().filter(|item| !item.is_empty());
                reader.assign(variable, items.flat_map(|item| reader.values(item)).collect());
            }
            [Word("for"), Word(variable), ..] | [Word(variable), Word("+="), ..] => {
                reader.assign(variable, reader.values(&[]))
            }
            _ => {}
        }
        for (position, call) in tokens.windows(3).enumerate() {
            let kind = match call {
                [Word("."), Word("attach_kprobe"), Word("(")] => AttachKind::Kprobe,
                [Word("."), Word("attach_kretprobe"), Word("(")] => AttachKind::Kretprobe,
                _ => continue,
            };
            reader.excuse_tried_points(&mut script.points);
            reader.attach(kind, statement.line, &tokens[position + 3..], &handlers, script);
        }
    }
    // A tool that asks for a function compiles the C that hooks it only where it exists.
    for hook in script.points[..hooks].iter_mut().filter(|hook| reader.tested.contains(hook.name.text())) {
        hook.conditions.push(Condition { name: hook.name.clone(), exists: true });
    }
}
