//! Tests of Arrow, Parquet and workbooks, with a CSV file of the same values as the reference.

mod arrays;
#[path = "../common/mod.rs"]
mod common;
mod conversion;
mod equivalence;
mod fixtures;
mod invalid_files;
mod parquet_files;
mod unusual_files;

use rand::prelude::*;
use rand_distr::Normal;

use common::{CommandOutput, TestDirectory};

const ACTIONS: [&str; 5] = ["append", "replace", "blank", "drop", "weight"];

/// Generates integers with mean 60: 3% are missing, 5% are the code 120 and 22% are heaped on 5.
fn generate_heights(row_count: usize) -> Vec<Option<f64>> {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let generate_height = |_| {
        let height: f64 = rng.sample(Normal::new(60.0, 6.0).unwrap());
        match rng.random_range(0..100) {
            0..3 => None,
            3..8 => Some(120.0),
            8..30 => Some((height / 5.0).round() * 5.0),
            _ => Some(height.round()),
        }
    };
    (0..row_count).map(generate_height).collect()
}

impl TestDirectory {
    #[track_caller]
    fn run_successfully(&self, args: &str) -> CommandOutput {
        let run = self.run(args);
        assert_eq!(run.status, 0, "{args}: {}", run.stderr);
        run
    }

    /// Asserts that the command exits with 2, prints `expected_message` and writes no file `out*`.
    #[track_caller]
    fn assert_failure(&self, args: &str, expected_message: &str) {
        let run = self.run(args);
        assert!(run.status == 2 && run.stderr.contains(expected_message), "{args}: {}", run.stderr);
        let file_names =
            std::fs::read_dir(self.path(".")).unwrap().map(|file| file.unwrap().file_name());
        assert!(!{ file_names }.any(|name| name.to_string_lossy().starts_with("out")), "{args}");
    }
}
