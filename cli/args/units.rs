//! Numbers with a unit, such as `500ms` and `16M`.

use std::time::Duration;

/// The number in `text`, times the factor of its unit.
fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    Some(number.trim_end().parse::<f64>().ok()? * factor).filter(|&value| value > 0.0)
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds =
        scaled(text, &[("", 1.0), ("ms", 0.001), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0)]);
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a time such as 5, 1.5s, 200ms, 10m or 1h")
}

/// A number of bytes.
pub fn size(text: &str) -> Result<u64, &'static str> {
    const KIB: f64 = 1024.0;
    let bytes = scaled(text, &[("K", KIB), ("M", KIB * KIB), ("G", KIB * KIB * KIB)]);
    bytes
        .map(|bytes| bytes as u64)
        .filter(|bytes| (1..=1 << 32).contains(bytes))
        .ok_or("expected a size such as 512K or 16M, up to 4G")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_in_seconds_unless_it_says_otherwise() {
        let found = ["2", "1.5s", " 200 ms", "1m", "0", "-1", "1y", "inf", ""]
            .map(|text| Some(duration(text).ok()?.as_millis()));
        assert_eq!(found, [Some(2000), Some(1500), Some(200), Some(60000), None, None, None, None, None]);
    }

    #[test]
    fn a_size_needs_its_unit() {
        assert_eq!(
            ["8k", "1.5M", "8", "5G"].map(|text| size(text).ok()),
            [Some(8192), Some(3 << 19), None, None]
        );
    }
}
