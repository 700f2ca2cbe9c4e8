use super::*;

const BLOCK_BYTES: usize = 1 << 20;

/// An extraction of 32 bytes from packed bits, which reads from a xorshift generator.
struct Harness {
    extraction: Extraction,
    state: u64,
}

impl Harness {
    fn new(source_kind: SourceKind) -> Self {
        let settings = Settings {
            input: InputFormat::Bits,
            channel: None,
            output_format: OutputFormat::Bytes,
            method: Method::VonNeumann,
            range: None,
            count: Some(32),
            order: None,
            alphabet: None,
            min_entropy: None,
            security: None,
            block: None,
        };
        let extraction = Extraction::new("noise", source_kind, settings, None::<fn(u64) -> _>);
        Self { extraction: extraction.unwrap(), state: 1 }
    }

    /// Pushes `len` bytes and then waits for `seconds`. Returns the bytes used, once complete.
    fn push_and_wait(&mut self, len: usize, seconds: u64) -> Option<usize> {
        let words = (0..len / 8).map(|_| {
            self.state ^= self.state >> 12;
            self.state ^= self.state << 25;
            self.state ^= self.state >> 27;
            self.state.wrapping_mul(0x2545_f491_4f6c_dd1d).to_le_bytes()
        });
        self.extraction.push(words.collect::<Vec<_>>().as_flattened()).unwrap();
        for wait in [Duration::ZERO, Duration::from_secs(seconds)] {
            self.extraction.record_wait(wait);
            self.extraction.pause();
            self.extraction.drain(&mut |_| Ok(())).unwrap();
        }
        self.extraction.is_complete().then(|| self.extraction.progress().1 as usize / 8)
    }
}

#[test]
fn slow_endless_source_supplies_at_least_one_full_block() {
    for source_kind in [SourceKind::Pipe, SourceKind::Device] {
        let mut harness = Harness::new(source_kind);
        assert_eq!(harness.push_and_wait(BLOCK_BYTES / 2, 100), None);
        assert_eq!(harness.push_and_wait(BLOCK_BYTES, 100), Some(BLOCK_BYTES));
    }
}

#[test]
fn pipe_is_read_until_the_wait_limit_and_a_file_to_its_end() {
    for (source_kind, expected) in
        [(SourceKind::Pipe, Some(2 * BLOCK_BYTES)), (SourceKind::Finite, None)]
    {
        let mut harness = Harness::new(source_kind);
        assert_eq!(harness.push_and_wait(0, 100), None);
        assert_eq!(harness.push_and_wait(7 * BLOCK_BYTES / 2, 9), None);
        assert_eq!(harness.push_and_wait(0, 2), expected);
    }
}

#[test]
fn fast_pipe_is_read_until_the_block_limit() {
    let mut harness = Harness::new(SourceKind::Pipe);
    let used_bytes = (0..100).find_map(|_| harness.push_and_wait(3 * BLOCK_BYTES, 0));
    assert_eq!(used_bytes, Some(64 * BLOCK_BYTES));
}
