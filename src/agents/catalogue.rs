//! The prices and limits of well-known models, from a table that `scripts/update-catalogue` makes.

use super::prices::per_million;
use crate::events::Price;

const TABLE: &str = include_str!("catalogue.tsv");

/// What a vendor publishes of one model.
pub struct Listing {
    pub price: Price,
    pub context_tokens: u64,
    pub max_output_tokens: u64,
    /// Whether it thinks before it answers, which counts against the output cap.
    pub reasons: bool,
}

/// Only a date may follow a listed name: `gpt-5-pro` costs twelve times what `gpt-5` does.
pub fn find(model: &str) -> Option<Listing> {
    let rows = || TABLE.lines().filter_map(|row| row.split_once('\t'));
    let exact = rows().find(|(name, _)| *name == model);
    let dated = || rows().find(|(name, _)| is_dated_release(model, name));
    let (_, facts) = exact.or_else(dated)?;
    parse(facts)
}

fn parse(facts: &str) -> Option<Listing> {
    let [input, cached, output, context, cap, reasons] = Vec::from_iter(facts.split('\t'))[..]
    else {
        return None;
    };
    Some(Listing {
        price: per_million([
            input.parse().ok()?,
            cached.parse().ok()?,
            output.parse().ok()?,
        ]),
        context_tokens: context.parse().ok()?,
        max_output_tokens: cap.parse().ok()?,
        reasons: reasons.parse().ok()?,
    })
}

fn is_dated_release(model: &str, name: &str) -> bool {
    model
        .strip_prefix(name)
        .and_then(|rest| rest.strip_prefix('-'))
        .is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_can_be_read_and_none_is_free() {
        let rows: Vec<_> = TABLE.lines().filter(|row| !row.starts_with('#')).collect();
        assert!(rows.len() > 50);
        for row in rows {
            let (name, _) = row.split_once('\t').unwrap();
            assert!(
                find(name).is_some_and(|model| model.price.output.0 > 0),
                "{row}"
            );
        }
    }
}
