//! The tables and bar charts that sum up a trace.

use std::io::Write;

use anyhow::Result;
use probedex_query::Datum;
use probedex_trace::{Bucket, Group, Histogram, Measure};
use serde::Serialize;

use super::stacks::{StackJson, write_stack};
use crate::output::json;
use crate::output::terminal::{counted, printable};
use crate::render::datum::DatumJson;

const BAR_WIDTH: u64 = 40;

/// The groups of a finished trace, with the names of their keys.
pub struct Report<'a> {
    pub names: &'a [String],
    pub measure: Option<Measure>,
    pub groups: &'a [Group],
}

#[derive(Serialize)]
struct GroupJson<'a> {
    #[serde(serialize_with = "as_map")]
    values: Vec<(&'a String, DatumJson<'a>)>,
    hits: u64,
    #[serde(flatten)]
    stack: Option<StackJson<'a>>,
    #[serde(flatten)]
    histogram: Option<HistogramJson>,
}

fn as_map<S: serde::Serializer>(pairs: &[(&String, DatumJson<'_>)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

#[derive(Serialize)]
struct HistogramJson {
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<&'static str>,
    min: i128,
    max: i128,
    sum: i128,
    buckets: Vec<BucketJson>,
}

#[derive(Serialize)]
struct BucketJson {
    from: i128,
    to: i128,
    hits: u64,
}

impl Report<'_> {
    fn is_latency(&self) -> bool {
        self.measure == Some(Measure::Latency)
    }

    /// One object for each group.
    pub fn write_json(&self, out: &mut dyn Write) -> Result<()> {
        for Group { keys, stack, hits, histogram, .. } in self.groups {
            let bucket = |Bucket { from, to, hits }| BucketJson { from, to, hits };
            let histogram = histogram.extremes().map(|(min, max)| HistogramJson {
                unit: self.is_latency().then_some("ns"),
                min,
                max,
                sum: histogram.sum(),
                buckets: histogram.buckets().into_iter().map(bucket).collect(),
            });
            let values = self.names.iter().zip(keys.iter().map(DatumJson)).collect();
            json(
                out,
                &GroupJson { values, hits: *hits, stack: stack.as_deref().map(StackJson::new), histogram },
            )?;
        }
        Ok(())
    }

    pub fn write_text(&self, out: &mut dyn Write) -> Result<()> {
        if self.measure.is_none() {
            return self.write_counts(out);
        }
        for (position, Group { keys, stack, hits, histogram, .. }) in self.groups.iter().enumerate() {
            let pair = |(name, key): (&String, &Datum)| format!("{}={key}", printable(name));
            let title = self.names.iter().zip(keys).map(pair).collect::<Vec<_>>().join(" ");
            let (gap, colon) =
                (if position > 0 { "\n" } else { "" }, if title.is_empty() { "" } else { ": " });
            writeln!(out, "{gap}{title}{colon}{}", self.statistics(*hits, histogram))?;
            stack.iter().try_for_each(|stack| write_stack(out, stack))?;
            self.write_bars(out, histogram)?;
        }
        Ok(())
    }

    fn write_counts(&self, out: &mut dyn Write) -> Result<()> {
        /// A longer cell sticks out, so that one long string does not widen every row.
        const WIDEST: usize = 48;
        let heading = self.names.iter().map(|name| printable(name).into_owned()).collect();
        let cells = self.groups.iter().map(|group| group.keys.iter().map(Datum::to_string).collect());
        let rows: Vec<Vec<String>> = std::iter::once(heading).chain(cells).collect();
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count().min(WIDEST)).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.names.len()).map(width).collect();
        for (row, group) in rows.iter().zip(std::iter::once(None).chain(self.groups.iter().map(Some))) {
            let hits = group.map_or("hits".into(), |group| group.hits.to_string());
            let cells: String =
                row.iter().zip(&widths).map(|(cell, &width)| format!("  {cell:width$}")).collect();
            writeln!(out, "{hits:>10}{}", cells.trim_end())?;
            group
                .and_then(|group| group.stack.as_ref())
                .iter()
                .try_for_each(|stack| write_stack(out, stack))?;
        }
        Ok(())
    }

    fn amount(&self, number: i128) -> String {
        if self.is_latency() { time(number) } else { number.to_string() }
    }

    fn statistics(&self, hits: u64, histogram: &Histogram) -> String {
        let (min, max) = histogram.extremes().unwrap_or_default();
        let [min, mean, max] =
            [min, histogram.sum() / i128::from(hits.max(1)), max].map(|number| self.amount(number));
        format!(
            "{}, min {min}, mean {mean}, max {max}",
            counted(hits, if self.is_latency() { "call" } else { "hit" })
        )
    }

    fn write_bars(&self, out: &mut dyn Write, histogram: &Histogram) -> Result<()> {
        let buckets = histogram.buckets();
        let ends: Vec<_> =
            buckets.iter().map(|bucket| [bucket.from, bucket.to].map(|end| self.amount(end))).collect();
        let width = ends.iter().flatten().map(String::len).max().unwrap_or(0);
        let most = buckets.iter().map(|bucket| bucket.hits).max().unwrap_or(1);
        for (Bucket { hits, .. }, [from, to]) in buckets.iter().zip(ends) {
            let bar = "#".repeat((u128::from(*hits) * u128::from(BAR_WIDTH)).div_ceil(most.into()) as usize);
            writeln!(out, "  {from:>width$} .. {to:>width$} {hits:>10} |{bar}")?;
        }
        Ok(())
    }
}

/// A number of nanoseconds to three digits, such as `4.10 us`.
fn time(nanoseconds: i128) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    let Some((scale, unit)) = units.into_iter().find(|(scale, _)| nanoseconds as f64 >= scale * 0.9995)
    else {
        return format!("{nanoseconds} ns");
    };
    let value = nanoseconds as f64 / scale;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_three_digits() {
        let texts = [0, 999, 4096, 65_535, 999_999, 268_435_456, 7_200_000_000_000].map(time);
        assert_eq!(texts, ["0 ns", "999 ns", "4.10 us", "65.5 us", "1.00 ms", "268 ms", "7200 s"]);
    }
}
