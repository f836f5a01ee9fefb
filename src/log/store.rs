//! A run's log file: appending to it, and reading it in whichever format it is.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, mem, thread};

use anyhow::{Context, Result, anyhow, ensure};
use redb::{
    ConcurrencyMode, Database, DatabaseError, ReadOnlyDatabase, ReadOnlyTable, ReadTransaction,
    ReadableDatabase, ReadableTable,
};

use super::codec::{self, Redact};
use super::tables::{self, BLOBS, BlobReader, EVENTS, FORMAT_KEY, LENGTH_KEY, META};
use super::{read_ahead, v1};
use crate::events::{Digest, Envelope, Seq, blobs};
use crate::faults;

/// The format that clk writes. It is raised only if the tables or the envelope change.
pub const FORMAT_VERSION: u64 = 2;

const CACHE_BYTES: usize = 1 << 20;

/// Why a log could not be read to its end. The events before the fault have been visited.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{} was written by a newer clk: {reason:#}", path.display())]
    Newer {
        path: PathBuf,
        reason: anyhow::Error,
    },
    #[error("{} is damaged; its first {readable} events are readable: {reason:#}", path.display())]
    Damaged {
        path: PathBuf,
        readable: Seq,
        reason: anyhow::Error,
    },
}

/// The one writer's handle on a log, which is always in today's format. Other processes can read
/// beside it.
pub struct Store {
    db: Database,
    path: PathBuf,
    redact: Redact,
}

/// An event that is ready to be committed.
pub struct Record {
    /// As every later reader will see it, its secrets gone.
    pub envelope: Envelope,
    bytes: Vec<u8>,
    blobs: BTreeMap<Digest, Arc<[u8]>>,
}

impl Store {
    /// Makes a log that appears with its first events or not at all.
    pub fn create(path: &Path, first: &[Envelope], redact: Redact) -> Result<Self> {
        let store = Self::create_unpublished(path, redact)?;
        store.append(first)?;
        store.publish()
    }

    /// Opens a log to append to it. One in format 1 is converted first, and the old file is kept.
    pub fn open(path: &Path, redact: Redact) -> Result<Self> {
        // Even opening a file for writing changes it, so an old one is only read if it can be.
        if let Ok(Ok(db)) = without_panic(|| Ok(builder().open_read_only(path)))
            && format_of(path, &db)? == v1::FORMAT_VERSION
        {
            return Self::convert(path, &db, redact);
        }
        let db = without_panic(|| Ok(when_free(|| builder().open(path))?))
            .map_err(|reason| damaged(path, Seq(0), reason))?;
        if format_of(path, &db)? == v1::FORMAT_VERSION {
            return Self::convert(path, &db, redact);
        }
        let path = path.to_owned();
        Ok(Self { db, path, redact })
    }

    pub fn prepare(&self, envelope: &Envelope) -> Result<Record> {
        let encoded = codec::encode(envelope, &self.redact)?;
        let as_read =
            blobs::with_lookup(encoded.blobs.clone(), || codec::decode(&encoded.envelope));
        Ok(Record {
            envelope: as_read?,
            bytes: tables::add_checksum(&encoded.envelope),
            blobs: encoded.blobs.take(),
        })
    }

    /// Appends with one sync, and returns the envelopes as they were stored.
    pub fn commit(&self, records: Vec<Record>) -> Result<Vec<Envelope>> {
        let transaction = self.db.begin_write()?;
        {
            let mut events = transaction.open_table(EVENTS)?;
            let mut blobs = transaction.open_table(BLOBS)?;
            for record in &records {
                let seq = record.envelope.seq;
                let replaced = events.insert(seq.0, &*record.bytes)?.is_some();
                ensure!(!replaced, "event {seq} is already in the log");
                for (digest, blob) in &record.blobs {
                    tables::write_blob(&transaction, &mut blobs, *digest, blob)?;
                }
            }
            let mut meta = transaction.open_table(META)?;
            meta.insert(FORMAT_KEY, FORMAT_VERSION)?;
            if let Some(last) = records.last() {
                meta.insert(LENGTH_KEY, last.envelope.seq.0)?;
            }
        }
        transaction.commit()?;
        Ok(records.into_iter().map(|record| record.envelope).collect())
    }

    /// Visits every event, in order.
    pub fn read(&self, visit: impl FnMut(&Envelope)) -> Result<(), ReadError> {
        scan(&self.path, &self.db, Seq(0), visit)
    }

    /// Visits these events, which an earlier reading has found whole, until `visit` fails.
    pub fn read_these(
        &self,
        wanted: &[Seq],
        mut visit: impl FnMut(Envelope) -> Result<()>,
    ) -> Result<()> {
        let picker = EventPicker::new(&self.db.begin_read()?)?;
        for &seq in wanted {
            let envelope = picker.get(seq)?;
            visit(envelope.with_context(|| format!("event {seq} is missing"))?)?;
        }
        Ok(())
    }

    fn append(&self, envelopes: &[Envelope]) -> Result<()> {
        let records = envelopes.iter().map(|envelope| self.prepare(envelope));
        self.commit(records.collect::<Result<_>>()?)?;
        Ok(())
    }

    fn create_unpublished(path: &Path, redact: Redact) -> Result<Self> {
        fs::create_dir_all(path.parent().context("a log needs a folder")?)?;
        let file = unpublished(path);
        // This also empties what a crash may have left there.
        fs::File::create(&file)?;
        let db = builder().create(&file)?;
        let path = path.to_owned();
        Ok(Self { db, path, redact })
    }

    fn publish(self) -> Result<Self> {
        fs::rename(unpublished(&self.path), &self.path)?;
        for folder in self.path.ancestors().skip(1).take(2) {
            fs::File::open(folder)?.sync_all()?;
        }
        Ok(self)
    }

    /// At every moment `path` holds a whole log: first the old one, and then the new.
    fn convert(path: &Path, old: &impl ReadableDatabase, redact: Redact) -> Result<Self> {
        const EVENTS_PER_COMMIT: usize = 4096;
        let cannot = || format!("cannot convert {} to format 2", path.display());
        let store = Self::create_unpublished(path, redact).with_context(cannot)?;
        let mut batch = Vec::new();
        let mut written = Ok(());
        scan(path, old, Seq(0), |envelope| {
            batch.push(envelope.clone());
            if batch.len() == EVENTS_PER_COMMIT && written.is_ok() {
                written = store.append(&mem::take(&mut batch));
            }
        })?;
        let finish = || {
            written?;
            store.append(&batch)?;
            faults::point("log converted")?;
            keep_copy(path, &path.with_extension("format-1.redb"))?;
            faults::point("old log kept")?;
            store.publish()
        };
        finish().with_context(cannot)
    }
}

/// Where a log is made, before it takes its name.
fn unpublished(path: &Path) -> PathBuf {
    path.with_extension("new")
}

fn keep_copy(file: &Path, copy: &Path) -> io::Result<()> {
    fs::copy(file, copy)?;
    fs::File::open(copy)?.sync_all()
}

/// Visits every event of a log that may be live, crashed or damaged; on damage, those before it.
pub fn read(path: &Path, visit: impl FnMut(&Envelope)) -> Result<(), ReadError> {
    read_after(path, Seq(0), visit)
}

/// The same, for the events that follow `seen`.
pub fn read_after(path: &Path, seen: Seq, visit: impl FnMut(&Envelope)) -> Result<(), ReadError> {
    let db = without_panic(|| Ok(when_free(|| open_for_reading(path))?))
        .map_err(|reason| damaged(path, Seq(0), reason))?;
    scan(path, &db, seen, visit)
}

/// One event, without reading the others. `None` if the log has no such event.
pub fn read_one(path: &Path, seq: Seq) -> Result<Option<Envelope>, ReadError> {
    let broken = |reason| damaged(path, Seq(0), reason);
    let db = without_panic(|| Ok(when_free(|| open_for_reading(path))?)).map_err(broken)?;
    if format_of(path, &db)? == v1::FORMAT_VERSION {
        // Its converter needs all that came before an event.
        let mut found = None;
        let scanned = scan(path, &db, Seq(0), |envelope| {
            if envelope.seq == seq {
                found = Some(envelope.clone());
            }
        });
        return if found.is_some() {
            Ok(found)
        } else {
            scanned.map(|()| None)
        };
    }
    let read = || EventPicker::new(&db.begin_read()?)?.get(seq);
    without_panic(read).map_err(|reason| broken(reason.context(format!("event {seq}"))))
}

/// Reads single events of a log in today's format.
struct EventPicker {
    events: ReadOnlyTable<u64, &'static [u8]>,
    blob_reader: Rc<BlobReader>,
}

impl EventPicker {
    fn new(transaction: &ReadTransaction) -> Result<Self> {
        Ok(Self {
            events: transaction.open_table(EVENTS)?,
            blob_reader: Rc::new(BlobReader::new(transaction)?),
        })
    }

    fn get(&self, seq: Seq) -> Result<Option<Envelope>> {
        let Some(record) = self.events.get(seq.0)? else {
            return Ok(None);
        };
        let bytes = tables::strip_checksum(record.value())?;
        blobs::with_lookup(self.blob_reader.clone(), || codec::decode(bytes)).map(Some)
    }
}

pub(super) fn open_for_reading(path: &Path) -> Result<ReadOnlyDatabase, DatabaseError> {
    match builder().open_read_only(path) {
        // After a crash, a writer must open the file once before a reader can.
        Err(DatabaseError::RepairAborted) => {
            drop(builder().open(path)?);
            builder().open_read_only(path)
        }
        opened => opened,
    }
}

pub(super) fn builder() -> redb::Builder {
    let mut builder = Database::builder();
    builder.set_concurrency_mode(ConcurrencyMode::SingleWriter);
    builder.set_cache_size(CACHE_BYTES);
    builder
}

/// Waits for another process that is repairing the file after a crash.
pub(super) fn when_free<T>(
    open: impl Fn() -> Result<T, DatabaseError>,
) -> Result<T, DatabaseError> {
    const TRIES: u32 = 250;
    const PAUSE: Duration = Duration::from_millis(20);
    for _ in 0..TRIES {
        match open() {
            Err(DatabaseError::DatabaseAlreadyOpen) => thread::sleep(PAUSE),
            result => return result,
        }
    }
    open()
}

/// redb asserts its invariants, which a damaged file can break.
pub(super) fn without_panic<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(anyhow!("the file's structure is broken")))
}

fn damaged(path: &Path, readable: Seq, reason: anyhow::Error) -> ReadError {
    let path = path.to_owned();
    ReadError::Damaged {
        path,
        readable,
        reason,
    }
}

fn newer(path: &Path, reason: anyhow::Error) -> ReadError {
    let path = path.to_owned();
    ReadError::Newer { path, reason }
}

/// A format that this clk can read.
fn format_of(path: &Path, db: &impl ReadableDatabase) -> Result<u64, ReadError> {
    let format = without_panic(|| tables::read_meta(&db.begin_read()?, FORMAT_KEY))
        .map_err(|reason| damaged(path, Seq(0), reason))?;
    if format > FORMAT_VERSION {
        let reason = anyhow!(
            "it is in log format {format}, and this clk reads up to format {FORMAT_VERSION}"
        );
        return Err(newer(path, reason));
    }
    Ok(format)
}

/// Marks the error of a record that is intact, and that this clk still cannot read.
#[derive(Debug, thiserror::Error)]
#[error("event {0} is not one that this clk knows")]
struct UnknownEvent(Seq);

fn scan(
    path: &Path,
    db: &impl ReadableDatabase,
    seen: Seq,
    mut visit: impl FnMut(&Envelope),
) -> Result<(), ReadError> {
    let format = format_of(path, db)?;
    let mut readable = seen;
    let scanned = without_panic(|| {
        scan_records(&db.begin_read()?, format, seen, &mut |envelope| {
            readable = envelope.seq;
            visit(envelope);
        })
    });
    scanned.map_err(|reason| {
        if reason.is::<UnknownEvent>() {
            newer(path, reason)
        } else {
            damaged(path, readable, reason)
        }
    })
}

fn scan_records(
    transaction: &ReadTransaction,
    format: u64,
    seen: Seq,
    visit: &mut dyn FnMut(&Envelope),
) -> Result<()> {
    let blob_reader = Rc::new(BlobReader::new(transaction)?);
    let mut converter = (format == v1::FORMAT_VERSION).then(v1::Converter::default);
    let length = tables::read_meta(transaction, LENGTH_KEY);
    // A client may ask for what follows an event that is yet to come.
    let seen = length
        .as_ref()
        .map_or(seen, |length| seen.min(Seq(*length)));
    // The converter needs all that came before an event.
    let mut last = match (&converter, &length) {
        (Some(_), _) => Seq(0),
        (None, Ok(length)) => read_ahead::visit_chunks(transaction, seen, *length, visit),
        (None, Err(_)) => seen,
    };
    for row in transaction.open_table(EVENTS)?.range(last.next().0..)? {
        let seq = last.next();
        let (_, record) = row?;
        let bytes =
            tables::strip_checksum(record.value()).with_context(|| format!("event {seq}"))?;
        let decoded = blobs::with_lookup(blob_reader.clone(), || match &mut converter {
            Some(converter) => converter.convert(bytes),
            None => codec::decode(bytes),
        });
        let envelope = match decoded {
            Ok(envelope) => envelope,
            Err(error) if blob_reader.has_failed() || converter.is_some() => {
                return Err(error.context(format!("event {seq}")));
            }
            Err(error) => return Err(error.context(UnknownEvent(seq))),
        };
        ensure!(envelope.seq == seq, "event {seq} is missing");
        if seq > seen {
            visit(&envelope);
        }
        last = seq;
    }
    let length = length?;
    ensure!(length == last.0, "it should hold {length} events");
    Ok(())
}
