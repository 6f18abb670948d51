use std::error::Error as _;
use std::{fs, io};

use crate::*;

fn cause(error: &Error) -> io::ErrorKind {
    assert_eq!(error.kind(), ErrorKind::Io);
    error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind()
}

#[test]
fn files_memory_and_streams_agree() {
    let (context, index, options) = (cpu(), trained(100), IndexOptions::new());
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/saved.index");
    for (format, rows) in [(Format::Native, 100), (Format::Faiss, 100), (Format::Model, 0)] {
        let bytes = index.to_bytes(format).unwrap();
        index.save_file(path, format).unwrap();
        assert_eq!(fs::read(path).unwrap(), bytes);
        for loaded in [
            Index::from_bytes(&context, &bytes, &options),
            Index::load_file(&context, path, &options),
            Index::load(&context, &bytes[..], bytes.len() as u64, &options),
        ] {
            let hits = loaded.unwrap().search(&line(1), 3).unwrap();
            assert_eq!(ids(&hits[0]), Vec::from_iter(0..rows.min(3)));
        }
    }
}

#[test]
fn bad_input_and_paths_are_errors() {
    let (context, index, options) = (cpu(), flat(10), IndexOptions::new());
    let bytes = index.to_bytes(Format::Native).unwrap();
    for length in [0, bytes.len() - 1] {
        let loaded = Index::from_bytes(&context, &bytes[..length], &options);
        assert_fails(loaded, ErrorKind::CorruptData, "");
    }
    let absent = concat!(env!("CARGO_TARGET_TMPDIR"), "/absent/index");
    assert_fails(Index::load_file(&context, absent, &options), ErrorKind::Io, "absent");
    assert_invalid(index.save_file("a\0b", Format::Native), "NUL");
}

#[test]
fn the_error_of_a_stream_is_the_source() {
    let index = flat(10);
    let full = index.save(&mut [0u8; 16][..], Format::Native);
    assert_eq!(cause(&full.unwrap_err()), io::ErrorKind::WriteZero);

    let bytes = index.to_bytes(Format::Native).unwrap();
    let short = Index::load(&cpu(), &bytes[..20], bytes.len() as u64, &IndexOptions::new());
    assert_eq!(cause(&short.unwrap_err()), io::ErrorKind::UnexpectedEof);
}
