//! A further metric that a loop's changes must keep within a bound.

use crate::pattern::regex;

/// `COMMAND <= NUMBER`, or `COMMAND >= NUMBER`.
#[derive(Debug, PartialEq)]
pub struct Limit<'a> {
    pub command: &'a str,
    is_upper: bool,
    bound: f64,
}

impl<'a> Limit<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let parts = regex!(r"(?s)^\s*(\S.*?)\s*([<>])=\s*(\S+)\s*$").captures(text)?;
        let bound: f64 = parts[3].parse().ok()?;
        bound.is_finite().then_some(Self {
            command: parts.get(1)?.as_str(),
            is_upper: &parts[2] == "<",
            bound,
        })
    }

    pub fn allows(&self, value: f64) -> bool {
        if self.is_upper {
            value <= self.bound
        } else {
            value >= self.bound
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_comparison_is_the_bound() {
        let limit = Limit::parse("awk '$1 >= 2' data <= 1e3 ").unwrap();
        assert_eq!(limit.command, "awk '$1 >= 2' data");
        assert!(limit.allows(1000.0) && !limit.allows(1000.5));
        assert!(!Limit::parse("score>=-1").unwrap().allows(-2.0));
        for bad in ["size", "size < 3", "<= 3", "size <= NaN", "size <= 3 MB"] {
            assert_eq!(Limit::parse(bad), None, "{bad}");
        }
    }
}
