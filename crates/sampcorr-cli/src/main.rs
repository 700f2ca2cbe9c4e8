//! The `sampcorr` binary.

fn main() -> std::process::ExitCode {
    sampcorr_cli::run(std::env::args_os()).into()
}
