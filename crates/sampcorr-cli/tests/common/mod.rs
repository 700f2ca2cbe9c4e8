//! Runs the real binary in a temporary directory.
#![allow(dead_code, reason = "each test binary uses only part of this module")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A temporary directory that is removed when the test ends.
pub struct TestDirectory(tempfile::TempDir);

/// The exit status and output of one run of the command.
pub struct CommandOutput {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl TestDirectory {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn read_text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Builds the command with the space-separated `args`, to run in this directory.
    pub fn build_command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sampcorr"));
        command.args(args.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn run(&self, args: &str) -> CommandOutput {
        self.run_with_stdin(args, b"")
    }

    /// Runs the command with `args`, and pipes `input` to its standard input.
    pub fn run_with_stdin(&self, args: &str, input: &[u8]) -> CommandOutput {
        let mut command = self.build_command(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // The command may exit before it has read all of `input`.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().unwrap()
        });
        CommandOutput {
            status: output.status.code().expect("the command was not killed"),
            stdout: output.stdout,
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Copies a public file such as `data/pima.csv` from `../shared` into a new directory.
    /// If it is absent, calls [`skip_unless_ci`] and returns `None`.
    pub fn with_shared_file(file: &str) -> Option<Self> {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(file);
        let Ok(content) = std::fs::read(&source) else {
            skip_unless_ci(&format!("../shared/{file} is absent"));
            return None;
        };
        let directory = Self::new();
        directory.write(source.file_name().unwrap().to_str().unwrap(), content);
        Some(directory)
    }
}

impl CommandOutput {
    pub fn stdout_text(&self) -> String {
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    pub fn parse_json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {}", self.stderr))
    }
}

/// Skips a test that lacks a tool or a shared file, or fails it under `CI=true`.
pub fn skip_unless_ci(reason: &str) {
    assert!(std::env::var_os("CI").is_none_or(|value| value != "true"), "{reason}, and CI=true");
    skip(reason);
}

/// Prints the `reason` for skipping a test, bypassing the harness's capture of `eprintln!`.
pub fn skip(reason: &str) {
    std::io::stderr().write_all(format!("skipped: {reason}\n").as_bytes()).unwrap();
}
