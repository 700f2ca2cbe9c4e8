use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};

use rand::prelude::*;

use super::Compression::{Gzip, Zstd};
use super::*;

const MIB: usize = 1 << 20;

fn compress(
    format: Compression,
    content: &[u8],
    thread_count: usize,
    write_size: usize,
) -> Vec<u8> {
    rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap().install(|| {
        let mut encoder = Encoder::new(Cursor::new(Vec::new()), format).unwrap();
        for chunk in content.chunks(write_size) {
            encoder.write_all(chunk).and_then(|()| encoder.flush()).unwrap();
        }
        encoder.finish().unwrap().into_inner()
    })
}

fn decompress(archive: &[u8]) -> Result<Vec<u8>, String> {
    let format = Compression::from_signature(archive).unwrap();
    let mut decoder = format.create_decoder(Cursor::new(archive.to_vec())).unwrap();
    let mut content = Vec::new();
    decoder.read_to_end(&mut content).map(|_| content).map_err(|error| error.to_string())
}

/// Generates `len` bytes: digits, then incompressible bytes.
fn generate_content(len: usize) -> Vec<u8> {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let generate = |index| if index < len / 2 { rng.random_range(48..58) } else { rng.random() };
    (0..len).map(generate).collect()
}

/// A writer that cannot seek.
struct Pipe(Vec<u8>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Pipe {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Err(io::ErrorKind::NotSeekable.into())
    }
}

#[test]
fn output_is_one_member_or_frame_for_any_thread_count() {
    for len in [0, 1, MIB, MIB + 1, 4 * MIB, 12 * MIB + 1] {
        let content = generate_content(len);
        let [gzip, zstd] = [Gzip, Zstd].map(|format| compress(format, &content, 1, 1 << 30));
        assert!([Gzip, Zstd].map(|format| compress(format, &content, 3, 999)) == [&*gzip, &*zstd]);
        let mut first_member = Vec::new();
        flate2::read::GzDecoder::new(&gzip[..]).read_to_end(&mut first_member).unwrap();
        assert!(first_member == content && zstd::decode_all(&zstd[..]).unwrap() == content);
        assert_eq!(zstd::zstd_safe::find_frame_compressed_size(&zstd), Ok(zstd.len()));
        assert_eq!(zstd::zstd_safe::get_frame_content_size(&zstd).unwrap(), Some(len as u64));
    }
}

#[test]
fn zstd_on_a_pipe_is_one_frame_with_a_size_up_to_one_block() {
    for (len, expected_size) in [(0, Some(0)), (MIB, Some(MIB as u64)), (3 * MIB, None)] {
        let content = generate_content(len);
        let mut encoder = Encoder::new(Pipe(Vec::new()), Zstd).unwrap();
        encoder.write_all(&content).unwrap();
        let frame = encoder.finish().unwrap().0;
        assert_eq!(zstd::zstd_safe::find_frame_compressed_size(&frame), Ok(frame.len()));
        assert_eq!(zstd::zstd_safe::get_frame_content_size(&frame).unwrap(), expected_size);
        assert!(zstd::decode_all(&frame[..]).unwrap() == content);
    }
}

#[test]
fn decoder_concatenates_members_and_frames() {
    for format in [Gzip, Zstd] {
        let archives = [&b"one\n"[..], b"", b"two\n"].map(|part| compress(format, part, 1, 9));
        assert_eq!(decompress(&archives.concat()).unwrap(), b"one\ntwo\n");
    }
    let skippable_frame = b"\x50\x2a\x4d\x18\x01\0\0\0?";
    let archive = [skippable_frame, &*compress(Zstd, b"one", 1, 9)].concat();
    assert_eq!(decompress(&archive).unwrap(), b"one");
}

#[test]
fn unfinished_output_is_reported_as_truncated() {
    let content = generate_content(16 * MIB);
    for format in [Gzip, Zstd] {
        let mut pipe = Pipe(Vec::new());
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        pool.install(|| Encoder::new(&mut pipe, format)?.write_all(&content)).unwrap();
        assert_eq!(decompress(&pipe.0).err(), Some(format!("the {format} archive is truncated")));
    }
}

#[test]
fn truncation_and_corruption_are_detected_or_harmless() {
    let content = generate_content(300);
    for format in [Gzip, Zstd] {
        let archive = compress(format, &content, 1, 300);
        for offset in 4..archive.len() {
            let expected = format!("the {format} archive is truncated");
            assert_eq!(decompress(&archive[..offset]), Err(expected));
            let mut corrupted = archive.clone();
            corrupted[offset] ^= 0x10;
            match decompress(&corrupted) {
                Ok(decompressed) => assert_eq!(decompressed, content),
                Err(message) => assert!(message.starts_with(&format!("the {format} archive is"))),
            }
        }
    }
}

#[test]
fn decompression_bomb_is_rejected_soon_after_one_gigabyte() {
    let archive = compress(Zstd, &[b'7'; MIB], 1, MIB).repeat(100_000);
    let mut decoder = Zstd.create_decoder(Cursor::new(archive)).unwrap().take(11 << 27);
    let error = io::copy(&mut decoder, &mut io::sink()).unwrap_err();
    assert!(error.to_string().contains("past the limit") && decoder.limit() < 3 << 27);
}
