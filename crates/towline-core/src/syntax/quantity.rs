//! Resource quantities, with the slips that Kubernetes would accept in silence.

use crate::{InputError, quoted};

const UNITS: [(&str, f64); 14] = [
    ("", 1.0),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
    ("Ki", 1024.0),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
];

fn split(text: &str) -> Option<(f64, &str, &str)> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((digits.parse().ok()?, digits, unit))
}

/// The value of any quantity that Kubernetes writes.
pub fn value(text: &str) -> Option<f64> {
    let (number, _, unit) = split(text)?;
    let scale = UNITS.iter().find(|(name, _)| *name == unit);
    scale.map(|(_, scale)| number * scale).or_else(|| text.parse().ok()).filter(|value| *value < 9e18)
}

/// Reads a number of CPUs.
pub fn cpus(text: &str) -> Result<f64, InputError> {
    match (split(text), value(text)) {
        (Some((_, _, "" | "m")), Some(cpus)) => Ok(cpus),
        _ => Err(InputError::expected(text, "a number of CPUs such as 2, 0.5 or 500m")),
    }
}

/// Reads a number of bytes.
pub fn bytes(text: &str) -> Result<f64, InputError> {
    let malformed = || InputError::expected(text, "a size such as 512Mi, 2Gi or 2G");
    let (number, digits, unit) = split(text).ok_or_else(malformed)?;
    let meant =
        |unit: &str, problem: &str| Err(InputError::new(format!("{} {problem}; write {digits}{unit}", quoted(text))));
    match (unit, value(text)) {
        ("m", _) => meant("Mi", "means thousandths of a byte to Kubernetes"),
        ("", _) if number > 0.0 && number < 65_536.0 => meant("Mi", "has no unit, so it means bytes"),
        (_, Some(bytes)) => Ok(bytes),
        (_, None) => {
            let stem = unit.trim().trim_end_matches(['b', 'B']);
            let known = UNITS[2..].iter().find(|(name, _)| name.eq_ignore_ascii_case(stem) && *name != unit);
            known.map_or_else(|| Err(malformed()), |(name, _)| meant(name, "has a unit that Kubernetes does not know"))
        }
    }
}

/// A size for people, rounded up, that `--memory` takes too.
pub fn write_bytes(bytes: u64) -> String {
    match bytes.div_ceil(1 << 20) {
        mebibytes if mebibytes < 1024 => format!("{mebibytes}Mi"),
        mebibytes => format!("{}Gi", (mebibytes as f64 / 102.4).ceil() / 10.0),
    }
}

/// What `REQUEST`, `REQUEST:LIMIT` or `:LIMIT` asks for.
#[derive(Debug, Clone, PartialEq)]
pub struct Bounds {
    /// The amount to reserve.
    pub request: Option<String>,
    /// The most that may be used.
    pub limit: Option<String>,
}

impl Bounds {
    /// Reads bounds of CPUs.
    pub fn of_cpus(text: &str) -> Result<Self, InputError> {
        bounds(text, cpus)
    }

    /// Reads bounds of memory or disk.
    pub fn of_bytes(text: &str) -> Result<Self, InputError> {
        bounds(text, bytes)
    }
}

fn bounds(text: &str, read: fn(&str) -> Result<f64, InputError>) -> Result<Bounds, InputError> {
    let (request, limit) = match text.split_once(':') {
        Some(("", limit)) => (None, Some(limit)),
        Some((request, limit)) => (Some(request), Some(limit)),
        None => (Some(text), None),
    };
    if let (Some(least), Some(most)) = (request.map(read).transpose()?, limit.map(read).transpose()?)
        && least > most
    {
        return Err(InputError::expected(text, "REQUEST:LIMIT with the request at most the limit"));
    }
    Ok(Bounds { request: request.map(str::to_owned), limit: limit.map(str::to_owned) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_of_the_unit_names_the_unit_meant() {
        for (text, meant) in
            [("512m", "512Mi"), ("2GB", "2G"), ("2GiB", "2Gi"), ("1gi", "1Gi"), ("512", "512Mi"), ("4 G", "4G")]
        {
            assert!(bytes(text).unwrap_err().message.ends_with(&format!("write {meant}")), "{text}");
        }
    }

    #[test]
    fn bounds_take_three_forms() {
        assert_eq!(bounds("1", cpus), Ok(Bounds { request: Some("1".into()), limit: None }));
        assert_eq!(bounds(":1Gi", bytes), Ok(Bounds { request: None, limit: Some("1Gi".into()) }));
        assert_eq!(bounds("500m:1", cpus), Ok(Bounds { request: Some("500m".into()), limit: Some("1".into()) }));
        for text in ["", ":", "1:", "2:1", "1:2:3", "-1", "1Gi", "1.2.3", "inf"] {
            assert!(bounds(text, cpus).is_err(), "{text}");
        }
    }
}
