//! The backlog's log: one redb file, with an event as JSON in each record.
//!
//! Many commands write to it, each for a moment. So it is opened for each append.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use redb::{ReadableDatabase, ReadableTable};

use super::store::{builder, open_for_reading, when_free, without_panic};
use super::tables::{self, EVENTS, FORMAT_KEY, LENGTH_KEY, META};
use crate::events::backlog::Entry;

const FORMAT_VERSION: u64 = 1;

/// The entries that follow the first `seen`. A file that does not exist has none.
pub fn read_after(path: &Path, seen: u64) -> Result<Vec<Entry>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    without_panic(|| {
        let db = when_free(|| open_for_reading(path))?;
        let transaction = db.begin_read()?;
        let format = tables::read_meta(&transaction, FORMAT_KEY)?;
        ensure!(
            format <= FORMAT_VERSION,
            "it is in format {format}, of a newer clk"
        );
        let mut entries = Vec::new();
        for row in transaction.open_table(EVENTS)?.range(seen + 1..)? {
            let (number, record) = row?;
            let json = tables::strip_checksum(record.value())?;
            let unknown = || format!("event {} is not one that this clk knows", number.value());
            entries.push(serde_json::from_slice(json).with_context(unknown)?);
        }
        let length = tables::read_meta(&transaction, LENGTH_KEY)?;
        ensure!(
            length == seen + entries.len() as u64,
            "it should hold {length} events"
        );
        Ok(entries)
    })
}

/// Appends to a log of `length` entries, all or none, and returns them as they were stored. The
/// caller is the only writer.
pub fn append(
    path: &Path,
    length: u64,
    entries: &[Entry],
    redact: impl Fn(&str) -> Cow<'_, str>,
) -> Result<Vec<Entry>> {
    // A new log takes its name only once it is whole.
    let file = if path.exists() {
        path.to_owned()
    } else {
        path.with_extension("new")
    };
    if file != path {
        fs::File::create(&file)?;
    }
    let db = when_free(|| builder().create(&file))?;
    let transaction = db.begin_write()?;
    let mut stored = Vec::new();
    {
        let mut events = transaction.open_table(EVENTS)?;
        for (number, entry) in (length + 1..).zip(entries) {
            let json = serde_json::to_string(entry)?;
            let json = redact(&json);
            stored.push(serde_json::from_str(&json)?);
            let replaced = events
                .insert(number, &*tables::add_checksum(json.as_bytes()))?
                .is_some();
            ensure!(!replaced, "event {number} is already in the log");
        }
        let mut meta = transaction.open_table(META)?;
        meta.insert(FORMAT_KEY, FORMAT_VERSION)?;
        meta.insert(LENGTH_KEY, length + entries.len() as u64)?;
    }
    transaction.commit()?;
    drop(db);
    if file != path {
        fs::rename(&file, path)?;
        fs::File::open(path.parent().context("a log needs a folder")?)?.sync_all()?;
    }
    Ok(stored)
}
