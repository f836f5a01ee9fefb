//! The tables of a log's file, and the two things that every format keeps in them in the same way:
//! checksummed records and compressed blobs.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use fastcdc::v2020::FastCDC;
use redb::{
    ReadOnlyTable, ReadTransaction, ReadableTable, Table, TableDefinition, WriteTransaction,
};

use super::compression::FOR_BLOBS;
use crate::events::Digest;
use crate::events::blobs::BlobLookup;

/// Records, by sequence number.
pub const EVENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("events");
/// Large texts and files, by hash.
pub const BLOBS: TableDefinition<&[u8; 16], &[u8]> = TableDefinition::new("payloads");
/// For each blob that is stored in chunks, the hashes of those, which are blobs themselves.
pub const CHUNKED: TableDefinition<&[u8; 16], &[u8]> = TableDefinition::new("chunked");
pub const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
pub const FORMAT_KEY: &str = "format_version";
/// Kept apart from the events, so that a log that lost its tail cannot pass for a shorter one.
pub const LENGTH_KEY: &str = "length";

pub fn read_meta(transaction: &ReadTransaction, key: &str) -> Result<u64> {
    let meta = transaction.open_table(META)?;
    let value = meta.get(key)?;
    Ok(value
        .with_context(|| format!("it states no {key}"))?
        .value())
}

/// A record is a CRC-32 and then an envelope.
pub fn add_checksum(envelope: &[u8]) -> Vec<u8> {
    let checksum = crc32fast::hash(envelope).to_le_bytes();
    [&checksum, envelope].concat()
}

/// The envelope in a record, if it is intact.
pub fn strip_checksum(record: &[u8]) -> Result<&[u8]> {
    let (checksum, envelope) = record
        .split_first_chunk()
        .context("the record is cut short")?;
    ensure!(
        u32::from_le_bytes(*checksum) == crc32fast::hash(envelope),
        "its checksum does not match"
    );
    Ok(envelope)
}

/// Stores a blob, unless the log has it. A large one is cut where its content says, so that two
/// versions of a file share all the chunks that an edit has not touched.
pub fn write_blob(
    transaction: &WriteTransaction,
    blobs: &mut Table<&[u8; 16], &[u8]>,
    digest: Digest,
    blob: &[u8],
) -> Result<()> {
    const CHUNK_BYTES: usize = 16 << 10;
    let mut write_whole = |digest: Digest, bytes: &[u8]| -> Result<()> {
        if blobs.get(&digest.0)?.is_none() {
            blobs.insert(&digest.0, &*FOR_BLOBS.compress(bytes))?;
        }
        Ok(())
    };
    if blob.len() <= 16 * CHUNK_BYTES {
        return write_whole(digest, blob);
    }
    let mut chunked = transaction.open_table(CHUNKED)?;
    if chunked.get(&digest.0)?.is_some() {
        return Ok(());
    }
    let mut hashes = Vec::new();
    for chunk in FastCDC::new(blob, CHUNK_BYTES / 4, CHUNK_BYTES, CHUNK_BYTES * 4) {
        let bytes = &blob[chunk.offset..chunk.offset + chunk.length];
        let hash = Digest::of(bytes);
        write_whole(hash, bytes)?;
        hashes.extend(hash.0);
    }
    chunked.insert(&digest.0, &*hashes)?;
    Ok(())
}

/// Reads a log's blobs, and checks each against its hash.
pub struct BlobReader {
    table: ReadOnlyTable<&'static [u8; 16], &'static [u8]>,
    /// `None` if the log has no large blob.
    chunked: Option<ReadOnlyTable<&'static [u8; 16], &'static [u8]>>,
    /// Events that name the same blob are mostly close together.
    recent: RefCell<BTreeMap<Digest, Arc<[u8]>>>,
    recent_bytes: Cell<usize>,
    has_failed: Cell<bool>,
}

impl BlobReader {
    const MAX_RECENT_BYTES: usize = 1 << 20;

    pub fn new(transaction: &ReadTransaction) -> Result<Self> {
        Ok(Self {
            table: transaction.open_table(BLOBS)?,
            chunked: transaction.open_table(CHUNKED).ok(),
            recent: RefCell::default(),
            recent_bytes: Cell::default(),
            has_failed: Cell::default(),
        })
    }

    /// Whether a blob was asked for that is missing or damaged.
    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    fn read(&self, digest: Digest) -> Option<Arc<[u8]>> {
        let blob = self
            .read_whole(&digest.0)
            .or_else(|| self.read_chunks(&digest.0))?;
        (Digest::of(&blob) == digest).then(|| blob.into())
    }

    fn read_whole(&self, hash: &[u8; 16]) -> Option<Vec<u8>> {
        FOR_BLOBS.decompress(self.table.get(hash).ok()??.value())
    }

    fn read_chunks(&self, hash: &[u8; 16]) -> Option<Vec<u8>> {
        let hashes = self.chunked.as_ref()?.get(hash).ok()??;
        let mut blob = Vec::new();
        for hash in hashes.value().as_chunks().0 {
            blob.extend(self.read_whole(hash)?);
        }
        Some(blob)
    }

    fn remember(&self, digest: Digest, blob: &Arc<[u8]>) {
        let mut recent = self.recent.borrow_mut();
        if self.recent_bytes.get() > Self::MAX_RECENT_BYTES {
            recent.clear();
            self.recent_bytes.set(0);
        }
        self.recent_bytes.update(|bytes| bytes + blob.len());
        recent.insert(digest, blob.clone());
    }
}

impl BlobLookup for BlobReader {
    fn find(&self, digest: Digest) -> Option<Arc<[u8]>> {
        if let Some(blob) = self.recent.borrow().get(&digest) {
            return Some(blob.clone());
        }
        let blob = self.read(digest);
        match &blob {
            Some(blob) => self.remember(digest, blob),
            None => self.has_failed.set(true),
        }
        blob
    }
}
