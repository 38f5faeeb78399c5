//! The flags of `probedex trace` that ask something about every spec: `--if`, `--count-by`, `--hist`, `--latency`
//! and `--stack`. Each expression becomes one more argument of each spec.

use anyhow::Result;
use probedex_query::Spec;
use probedex_trace::{Key, Measure, Roles, Table};

use super::action::{SpecArg, Summing};
use super::flags::QuestionFlags;
use crate::errors::UserText;

/// What an event has apart from its values.
const BUILT_IN: [(&str, Key); 4] =
    [("$pid", Key::Pid), ("$cpu", Key::Cpu), ("$function", Key::Function), ("$caller", Key::Caller)];

pub struct Questions {
    condition: Option<UserText>,
    columns: Vec<UserText>,
    is_timed: bool,
    pub needs_stacks: bool,
    pub summing: Option<Summing>,
}

impl Questions {
    pub fn new(flags: QuestionFlags) -> Result<Self> {
        let (mut columns, mut table, mut key_texts) = (Vec::new(), Table::default(), Vec::new());
        let mut key_of = |text: &str| match BUILT_IN.iter().find(|(name, _)| *name == text.trim()) {
            Some(&(_, key)) => key,
            None => {
                columns.push(UserText::argument(text));
                Key::Column(columns.len() - 1)
            }
        };
        for list in &flags.count_by {
            for span in UserText::argument(list).parse(Spec::split_list)? {
                table.keys.push(key_of(&list[span.clone()]));
                key_texts.push(list[span].to_owned());
            }
        }
        table.measure = flags.hist.map(|text| Measure::Value(key_of(&text)));
        if flags.latency {
            table.measure = Some(Measure::Latency);
            if !table.keys.contains(&Key::Function) {
                table.keys.insert(0, Key::Function);
                key_texts.insert(0, "$function".into());
            }
        }
        table.by_stack = flags.stack;
        Ok(Self {
            condition: flags.condition.map(UserText::argument),
            columns,
            is_timed: flags.latency,
            needs_stacks: flags.stack || table.keys.contains(&Key::Caller),
            summing: (table.measure.is_some() || !table.keys.is_empty())
                .then_some(Summing { table, key_texts }),
        })
    }

    /// Adds the expressions to a spec, and says which of its arguments they are.
    pub fn ask(&self, SpecArg { text, spec, .. }: &mut SpecArg) -> Result<Roles> {
        if self.is_timed {
            text.parse(|_| spec.time_calls())?;
        } else if self.needs_stacks {
            spec.pair_returns();
        }
        let mut add = |expression: &UserText| expression.parse(|expression| spec.add_argument(expression));
        let mut roles = Roles::default();
        roles.condition = self.condition.as_ref().map(&mut add).transpose()?;
        roles.columns = self.columns.iter().map(add).collect::<Result<_>>()?;
        text.text = spec.text().into();
        Ok(roles)
    }
}
