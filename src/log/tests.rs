//! What a log's file does with large texts, secrets, damage and events from a newer clk.

use std::borrow::Cow;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::codec::{self, Redact};
use super::store::{self, FORMAT_VERSION, ReadError, Store};
use super::tables;
use crate::events::{Draft, Envelope, Event, Party, REDACTION_MARK, Role, Seq, Time};

fn redact() -> Redact {
    Arc::new(|text| Cow::Owned(text.replace("hunter2", REDACTION_MARK)))
}

fn envelope(seq: u64, event: Event) -> Envelope {
    Draft::new(Party::Owner, event).seal(Seq(seq), Time(300), Party::Conductor)
}

fn said(seq: u64, text: &str) -> Envelope {
    envelope(seq, Event::OwnerSaid { text: text.into() })
}

/// Writes a log, lets `tamper` at its file, and reads it.
fn read_after(
    events: &[Envelope],
    tamper: impl FnOnce(&Path),
) -> (Vec<Envelope>, Result<(), ReadError>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run/events.redb");
    drop(Store::create(&path, events, redact()).unwrap());
    tamper(&path);
    let mut read = Vec::new();
    let result = store::read(&path, |envelope| read.push(envelope.clone()));
    (read, result)
}

fn rewrite(path: &Path, change: impl FnOnce(&redb::WriteTransaction)) {
    let db = redb::Database::open(path).unwrap();
    let transaction = db.begin_write().unwrap();
    change(&transaction);
    transaction.commit().unwrap();
}

fn three() -> [Envelope; 3] {
    [
        said(1, "first words"),
        said(2, "second words"),
        said(3, "third words"),
    ]
}

#[track_caller]
fn assert_damaged((read, result): (Vec<Envelope>, Result<(), ReadError>), intact: usize) {
    assert!(
        matches!(result, Err(ReadError::Damaged { readable, .. }) if readable.0 == intact as u64),
        "{result:?}"
    );
    assert_eq!(read, three()[..intact]);
}

#[test]
fn a_long_log_is_read_in_order_and_exactly_up_to_its_damage() {
    let events: Vec<_> = (1..=5000).map(|seq| said(seq, "words")).collect();
    assert_eq!(read_after(&events, |_| {}).0, events);
    let (read, result) = read_after(&events, |path| {
        rewrite(path, |transaction| {
            transaction
                .open_table(tables::EVENTS)
                .unwrap()
                .remove(3000)
                .unwrap();
        })
    });
    assert_eq!(read, events[..2999]);
    assert!(matches!(
        result,
        Err(ReadError::Damaged {
            readable: Seq(2999),
            ..
        })
    ));
}

#[test]
fn a_large_text_is_stored_once() {
    let text = "long ".repeat(100);
    let events = [said(1, &text), said(2, &text)];
    let (read, result) = read_after(&events, |path| {
        rewrite(path, |transaction| {
            let payloads =
                transaction.open_table(redb::TableDefinition::<&[u8; 16], &[u8]>::new("payloads"));
            assert_eq!(
                redb::ReadableTableMetadata::len(&payloads.unwrap()).unwrap(),
                1
            );
        })
    });
    assert_eq!(read, events);
    result.unwrap();
}

#[test]
fn secrets_never_reach_the_file() {
    let events = |secret: &str| {
        let role = Role {
            prompt: secret.into(),
            ..Role::default()
        }
        .into();
        [
            said(1, secret),
            said(2, &secret.repeat(40)),
            envelope(3, Event::RoleCast { by: None, role }),
        ]
    };
    let (read, _) = read_after(&events("hunter2"), |path| {
        assert_eq!(
            memchr::memmem::find(&fs::read(path).unwrap(), b"hunter2"),
            None
        );
    });
    assert_eq!(read, events(REDACTION_MARK));
}

#[test]
fn a_flipped_byte_is_damage_and_what_came_before_is_readable() {
    let flip = |path: &Path| {
        let mut bytes = fs::read(path).unwrap();
        let places: Vec<_> = memchr::memmem::find_iter(&bytes, b"third words").collect();
        for at in places {
            bytes[at] ^= 1;
        }
        fs::write(path, bytes).unwrap();
    };
    assert_damaged(read_after(&three(), flip), 2);
}

#[test]
fn a_shortened_log_does_not_pass_for_a_short_one() {
    for length in [0, 100, 5000] {
        let cut = |path: &Path| {
            fs::File::options()
                .write(true)
                .open(path)
                .unwrap()
                .set_len(length)
                .unwrap()
        };
        assert_damaged(read_after(&three(), cut), 0);
    }
    for lost in [2, 3] {
        let remove = |transaction: &redb::WriteTransaction| {
            transaction
                .open_table(redb::TableDefinition::<u64, &[u8]>::new("events"))
                .unwrap()
                .remove(lost)
                .unwrap();
        };
        assert_damaged(
            read_after(&three(), |path| rewrite(path, remove)),
            lost as usize - 1,
        );
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let (read, result) = read_after(&three(), |path| {
        rewrite(path, |transaction| {
            let mut meta = transaction
                .open_table(redb::TableDefinition::<&str, u64>::new("meta"))
                .unwrap();
            meta.insert("format_version", FORMAT_VERSION + 1).unwrap();
        })
    });
    assert!(read.is_empty());
    assert!(
        result
            .unwrap_err()
            .to_string()
            .contains(&format!("is in log format {}", FORMAT_VERSION + 1))
    );
}

/// Replaces the second of three records with `envelope`, under a correct checksum.
fn read_with_second(envelope: Vec<u8>) -> (Vec<Envelope>, Result<(), ReadError>) {
    read_after(&three(), |path| {
        rewrite(path, |transaction| {
            let mut events = transaction.open_table(tables::EVENTS).unwrap();
            events.insert(2, &*tables::add_checksum(&envelope)).unwrap();
        });
    })
}

fn encoded(envelope: &Envelope) -> Vec<u8> {
    codec::encode(envelope, &redact()).unwrap().envelope
}

#[test]
fn an_event_of_a_newer_clk_is_not_called_damage() {
    let mut unknown_kind = encoded(&three()[1]);
    let at = memchr::memmem::find(&unknown_kind, b"_said").unwrap();
    unknown_kind[at..at + 5].copy_from_slice(b"_sang");
    let mut newer_body = encoded(&three()[1]);
    newer_body[0] += 1;
    for record in [unknown_kind, newer_body] {
        let (read, result) = read_with_second(record);
        assert_eq!(read, three()[..1]);
        assert!(matches!(result, Err(ReadError::Newer { .. })), "{result:?}");
    }
}

#[test]
fn a_lost_blob_is_damage() {
    let (read, result) = read_with_second(encoded(&said(2, &"long ".repeat(100))));
    assert_damaged((read, result), 1);
}

#[test]
fn a_field_that_this_clk_does_not_know_is_passed_over() {
    let newer = serde_json::json!({ "owner_said": { "mood": [1, "calm"], "text": "hello" } });
    let body = codec::to_body(&newer).unwrap();
    let event: Event = codec::from_body(&body).unwrap();
    assert_eq!(event, said(1, "hello").event);
}
