//! Durations and sizes, as Kubernetes writes them.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(10);
const DAY: Duration = Duration::from_secs(24 * 3600);

pub fn duration(text: &str) -> Result<Duration, String> {
    duration_up_to(DAY, text)
}

/// For spans that no timer has to wait out in one piece.
pub fn long_duration(text: &str) -> Result<Duration, String> {
    duration_up_to(30 * DAY, text)
}

fn duration_up_to(longest: Duration, text: &str) -> Result<Duration, String> {
    let text = text.trim();
    // kube's parser panics on a number too large for a Duration, which takes more digits than this.
    let parsed = (text.len() <= 16).then(|| text.parse::<kube::core::Duration>().ok()).flatten();
    let parsed = parsed.ok_or_else(|| format!("{text:?} is not a duration; give a unit, as in 500ms, 30s or 1h30m"))?;
    if parsed.is_negative() || !(SHORTEST..=longest).contains(&Duration::from(parsed)) {
        return Err(format!("{text} is out of range; it must be from {SHORTEST:?} to {}h", longest.as_secs() / 3600));
    }
    Ok(parsed.into())
}

/// A number of bytes.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Size(pub u64);

impl Size {
    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }

    pub fn parse(text: &str, range: RangeInclusive<Self>) -> Result<Self, String> {
        const BINARY: [(&str, f64); 4] =
            [("Ki", 1024.0), ("Mi", 1048576.0), ("Gi", 1073741824.0), ("Ti", 1099511627776.0)];
        const DECIMAL: [(&str, f64); 6] = [("m", 1e-3), ("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12), ("", 1.0)];
        let text = text.trim();
        let bytes = BINARY.iter().chain(&DECIMAL).find_map(|(unit, factor)| {
            let number: f64 = text.strip_suffix(unit)?.parse().ok()?;
            number.is_finite().then_some(number * factor)
        });
        let size = Self(bytes.ok_or_else(|| format!("{text:?} is not a size such as 64Mi or 64M"))?.ceil() as u64);
        if !range.contains(&size) {
            return Err(format!("{text} is {size}; it must be from {} to {}", range.start(), range.end()));
        }
        Ok(size)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("Gi", 1 << 30), ("Mi", 1 << 20), ("G", 1_000_000_000), ("M", 1_000_000), ("Ki", 1 << 10)];
        match units.iter().find(|(_, factor)| self.0 > 0 && self.0.is_multiple_of(*factor)) {
            Some((unit, factor)) => write!(f, "{}{unit}", self.0 / factor),
            None => write!(f, "{} bytes", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        let read = |text| duration(text).ok().map(|d| d.as_millis());
        for (text, millis) in [("1h30m", 5_400_000), ("1.5s", 1500), (" 500ms ", 500), ("2m", 120_000)] {
            assert_eq!(read(text), Some(millis), "{text}");
        }
        for text in [
            "30",
            "0",
            "0s",
            "-1s",
            "1d",
            "25h",
            "5M",
            "",
            "1e99h",
            "NaNs",
            "999999999999999h",
            "99999999999999999999999h",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn sizes() {
        let read = |text| Size::parse(text, Size::mebibytes(1)..=Size::mebibytes(4096)).ok().map(|size| size.0);
        for (text, bytes) in
            [("64Mi", 64 << 20), ("64M", 64_000_000), ("0.5Gi", 512 << 20), ("64e6", 64_000_000), ("2097152", 2 << 20)]
        {
            assert_eq!(read(text), Some(bytes), "{text}");
        }
        for text in ["64", "64m", "64MB", "64mi", "64 Mi", "-64Mi", "5Gi", "inf", "NaNMi", ""] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
