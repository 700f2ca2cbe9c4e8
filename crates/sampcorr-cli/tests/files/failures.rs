//! Links, full disks, closed pipes, signals and damaged inputs never produce an incorrect file.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::process::{Command, Output, Stdio};

use super::*;

/// Runs the repair in a shell in `directory`, after the commands in `setup`.
fn run_repair_after(setup: &str, directory: &TestDirectory) -> Output {
    run_script(&format!("{setup}; exec \"$0\" {REPAIR_COMMAND} -o out.csv"), directory)
}

/// Runs `script` in `directory`, with the path of the binary as `$0`.
fn run_script(script: &str, directory: &TestDirectory) -> Output {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_sampcorr")]).current_dir(directory.path(""));
    shell.output().unwrap()
}

#[test]
fn output_never_overwrites_the_input() {
    let directory = create_survey_directory(1000);
    symlink("in.csv", directory.path("soft.csv")).unwrap();
    fs::hard_link(directory.path("in.csv"), directory.path("hard.csv")).unwrap();
    let outputs = ["in.csv", "./in.csv", "soft.csv", "hard.csv", "-"];
    let mut commands =
        outputs.map(|output| directory.build_command(&format!("{REPAIR_COMMAND} -o {output}")));
    commands[4].stdout(File::options().append(true).open(directory.path("in.csv")).unwrap());
    let mut redirected = directory.build_command("repair - -c height --shape unimodal -o in.csv");
    redirected.stdin(File::open(directory.path("in.csv")).unwrap());
    for mut command in commands.into_iter().chain([redirected]) {
        let run = command.output().unwrap();
        assert_eq!(run.status.code(), Some(2));
        assert!(String::from_utf8(run.stderr).unwrap().contains("would overwrite the input"));
        assert_eq!(directory.read_text("in.csv"), generate_survey(1000));
    }
}

#[test]
fn output_preserves_permissions_and_symbolic_links() {
    let directory = create_survey_directory(1000);
    let get_mode =
        || fs::metadata(directory.path("real.csv")).unwrap().permissions().mode() & 0o777;
    symlink("real.csv", directory.path("out.csv")).unwrap();
    assert!(run_repair_after("umask 027", &directory).status.success());
    assert_eq!(get_mode(), 0o640);
    fs::set_permissions(directory.path("real.csv"), Permissions::from_mode(0o600)).unwrap();
    assert!(run_repair_after("umask 022", &directory).status.success());
    assert_eq!(get_mode(), 0o600);
    assert!(directory.path("out.csv").is_symlink());
    assert_eq!(list_files(&directory), ["in.csv", "out.csv", "real.csv"]);
}

#[test]
fn named_pipe_is_written_to_and_not_replaced() {
    let directory = create_survey_directory(1000);
    assert!(Command::new("mkfifo").arg(directory.path("pipe")).status().unwrap().success());
    let mut child = directory
        .build_command(&format!("{REPAIR_COMMAND} -o pipe"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    assert_eq!(directory.read("pipe"), directory.run(&format!("{REPAIR_COMMAND} -o -")).stdout);
    assert!(child.wait().unwrap().success());
    assert!(fs::metadata(directory.path("pipe")).unwrap().file_type().is_fifo());
}

/// A limit on the size of files makes a write fail halfway, as a full disk does.
#[test]
fn failed_write_preserves_existing_output() {
    let directory = create_survey_directory(80_000);
    directory.write("out.csv", "old");
    let run = run_repair_after("trap '' XFSZ; ulimit -f 1000", &directory);
    assert_eq!(run.status.code(), Some(2));
    assert!(run.stderr.starts_with(b"error: cannot write out.csv: File too large"));
    assert_eq!((directory.read_text("out.csv"), list_files(&directory).len()), ("old".into(), 2));
}

/// If `SIGXFSZ` is not ignored, the same limit kills the process during a write.
#[cfg(target_os = "linux")]
#[test]
fn killed_process_creates_no_file() {
    let directory = create_survey_directory(80_000);
    assert_eq!(run_repair_after("ulimit -c 0; ulimit -f 1000", &directory).status.code(), None);
    assert_eq!(list_files(&directory), ["in.csv"]);
}

#[test]
fn closed_pipe_exits_without_an_error() {
    let directory = create_survey_directory(80_000);
    let mut command = directory.build_command(&format!("{REPAIR_COMMAND} -o -"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    let run = child.wait_with_output().unwrap();
    assert_eq!((run.status.code(), &run.stderr[..]), (Some(0), &b""[..]));
}

#[cfg(target_os = "linux")]
#[test]
fn full_device_is_an_error() {
    let directory = create_survey_directory(100);
    for name in ["full.csv", "full.csv.gz", "full.csv.zst"] {
        symlink("/dev/full", directory.path(name)).unwrap();
        let run = directory.run(&format!("{REPAIR_COMMAND} -o {name}"));
        assert!(run.status == 2 && run.stderr.contains("No space left"), "{}", run.stderr);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn full_disk_preserves_existing_output() {
    let directory = create_survey_directory(80_000);
    fs::create_dir(directory.path("disk")).unwrap();
    let run_on_small_disk = |script: &str| {
        let mount = "mount -t tmpfs -o size=64k none disk";
        run_script(&format!("unshare -rm sh -c '{mount} && {script}' \"$0\""), &directory)
    };
    if !run_on_small_disk("true").status.success() {
        return common::skip("a small file system cannot be mounted");
    }
    for name in ["a.csv", "a.csv.gz", "a.csv.zst"] {
        let repair = format!("\"$0\" {REPAIR_COMMAND} -o disk/{name}");
        let run = run_on_small_disk(&format!(
            "echo old >disk/{name}; {repair}; echo $?; ls -A disk; cat disk/*"
        ));
        assert_eq!(String::from_utf8(run.stdout).unwrap(), format!("2\n{name}\nold\n"));
        assert!(String::from_utf8(run.stderr).unwrap().contains("No space left"));
    }
    let piped = REPAIR_COMMAND.replace("in.csv", "-");
    let run = run_on_small_disk(&format!("cat in.csv | TMPDIR=disk \"$0\" {piped} -o out.csv"));
    assert!(String::from_utf8(run.stderr).unwrap().contains("set TMPDIR to use another directory"));
    assert_eq!(list_files(&directory), ["disk", "in.csv"]);
}

#[test]
fn kill_during_a_stream_preserves_existing_output() {
    let directory = create_model_directory(80_000);
    directory.write("out.csv.gz", "old");
    let mut command = directory.build_command("apply model.json - -o out.csv.gz");
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    // The input far exceeds the pipe's buffer, so most of it has been processed on return.
    child.stdin.as_ref().unwrap().write_all(&directory.read("in.csv")).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(directory.read("out.csv.gz"), b"old");
    assert!(list_files(&directory).len() == 3 || !cfg!(target_os = "linux"));
}

#[test]
fn damaged_archive_creates_no_file() {
    let directory = create_model_directory(80_000);
    for name in ["in.gz", "in.zst"] {
        let intact = write_compressed(&directory, name, &directory.read("in.csv"));
        let mut bad_checksum = intact.clone();
        bad_checksum[intact.len() - 2] ^= 1;
        // The archive error takes precedence over a malformed row before it.
        let mut malformed_rows = write_compressed(
            &directory,
            name,
            generate_survey(80_000).replacen("003000", "0,3,0,", 1).as_bytes(),
        );
        *malformed_rows.last_mut().unwrap() ^= 1;
        let (half, almost_all) = (&intact[..intact.len() / 2], &intact[..intact.len() - 1]);
        for (archive, expected) in [
            (half, "truncated"),
            (almost_all, "truncated"),
            (&bad_checksum, "damaged"),
            (&malformed_rows, "damaged"),
        ] {
            directory.write(name, archive);
            for job in [REPAIR_COMMAND.replace("in.csv", name), "apply model.json -".into()] {
                let run = directory.run_with_stdin(&format!("{job} -o out.csv"), archive);
                assert!(run.status == 2 && run.stderr.contains(expected), "{}", run.stderr);
                assert!(!directory.path("out.csv").exists());
            }
        }
    }
}
