//! Decoding a long log on several threads. Named fields cost more to decode than a fold does to
//! apply them.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use anyhow::Result;
use redb::{ReadTransaction, ReadableTable};

use super::codec;
use super::tables::{self, BlobReader, EVENTS};
use crate::events::{Envelope, Seq, blobs};

const CHUNK_EVENTS: u64 = 256;
const THREADS: u64 = 2;
/// A shorter stretch is not worth a thread.
const MIN_CHUNKS: u64 = 16;
/// Of one thread: the chunk that is being visited, and the one that waits.
const CHUNKS_IN_USE: usize = 2;

/// Visits whole chunks of the events after `seen`, in order, and returns the last that it visited.
///
/// It stops before any chunk with a fault. Whoever reads on from there finds that, and says what it is.
pub fn visit_chunks(
    transaction: &ReadTransaction,
    seen: Seq,
    length: u64,
    visit: &mut dyn FnMut(&Envelope),
) -> Seq {
    let chunks = length.saturating_sub(seen.0) / CHUNK_EVENTS;
    if chunks < MIN_CHUNKS {
        return seen;
    }
    let range_of = |chunk: u64| {
        let first = seen.0 + 1 + chunk * CHUNK_EVENTS;
        first..first + CHUNK_EVENTS
    };
    thread::scope(|scope| {
        let mut receivers = Vec::new();
        for own in 0..THREADS {
            let (sender, receiver) = mpsc::sync_channel(1);
            let ranges = (own..chunks).step_by(THREADS as usize).map(range_of);
            scope.spawn(move || decode_each(transaction, ranges, &sender));
            receivers.push(receiver);
        }
        let mut last = seen;
        for chunk in receivers
            .iter()
            .cycle()
            .map_while(|receiver| receiver.recv().ok())
        {
            last = Seq(last.0 + CHUNK_EVENTS);
            chunk.iter().for_each(&mut *visit);
        }
        last
    })
}

fn decode_each(
    transaction: &ReadTransaction,
    ranges: impl Iterator<Item = Range<u64>>,
    sender: &SyncSender<Arc<Vec<Envelope>>>,
) -> Result<()> {
    let blob_reader = Rc::new(BlobReader::new(transaction)?);
    let events = transaction.open_table(EVENTS)?;
    // Freeing memory that another thread has allocated is slow, so each chunk is dropped here.
    let mut lent = VecDeque::new();
    for range in ranges {
        let mut chunk = Vec::new();
        for row in events.range(range.clone())? {
            let (_, record) = row?;
            let bytes = tables::strip_checksum(record.value())?;
            chunk.push(blobs::with_lookup(blob_reader.clone(), || {
                codec::decode(bytes)
            })?);
        }
        let is_whole = chunk.iter().map(|envelope| envelope.seq.0).eq(range);
        let chunk = Arc::new(chunk);
        if !is_whole || sender.send(chunk.clone()).is_err() {
            break;
        }
        lent.push_front(chunk);
        lent.truncate(CHUNKS_IN_USE);
    }
    Ok(())
}
