//! The permissions and the durability of output files.
#![cfg(unix)]

mod common;

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::{Command, Stdio};

use common::{TestDirectory, skip};

const REPAIR: &str = "repair in.csv --shape unimodal";
const UNIFORM: &str = "uniform rolls.txt --input text";
const STREAM: &str = "stream rolls.txt --corrector convolution --n 6 --eps 0.2";

/// Creates a directory with the table `in.csv` and the die rolls `rolls.txt`.
fn create_inputs() -> TestDirectory {
    let directory = TestDirectory::new();
    let heights = (0..2000).map(|row| format!("{}\n", 60 + row % 7 + row / 7 % 7));
    directory.write("in.csv", "height\n".to_owned() + &heights.collect::<String>());
    directory.write("rolls.txt", "3 1 4 1 5 2 6 5 3 5 2 3 4 6 2 6 4 3 3 2\n");
    ["in.csv", "rolls.txt"].iter().for_each(|name| set_mode(&directory, name, 0o644));
    directory
}

/// Runs `script`, in which `sampcorr` is the command, and returns its exit status and standard error.
fn run_shell(directory: &TestDirectory, script: &str) -> (i32, String) {
    let script = format!("umask 022; sampcorr() {{ \"$0\" \"$@\"; }}; {script}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_sampcorr")]).current_dir(directory.path(""));
    let output = shell.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn assert_succeeds(directory: &TestDirectory, script: &str) {
    let (status, stderr) = run_shell(directory, script);
    assert_eq!(status, 0, "{script}: {stderr}");
}

fn get_mode(directory: &TestDirectory, name: &str) -> u32 {
    fs::metadata(directory.path(name)).unwrap().mode() & 0o777
}

fn set_mode(directory: &TestDirectory, name: &str, mode: u32) {
    fs::set_permissions(directory.path(name), Permissions::from_mode(mode)).unwrap();
}

fn count_files(directory: &TestDirectory) -> usize {
    fs::read_dir(directory.path("")).unwrap().count()
}

#[test]
fn new_outputs_are_no_more_readable_than_the_input() {
    for (input_mode, umask, expected) in [
        (0o600, "022", 0o600),
        (0o400, "000", 0o600),
        (0o640, "002", 0o660),
        (0o604, "022", 0o604),
        (0o444, "022", 0o644),
        (0o777, "022", 0o644),
        (0o644, "077", 0o600),
    ] {
        let directory = create_inputs();
        set_mode(&directory, "in.csv", input_mode);
        assert_succeeds(
            &directory,
            &format!(
                "umask {umask}; sampcorr {REPAIR} -o a.csv.gz --plot a.svg --report a.html && \
                 sampcorr fit - --shape unimodal -o a.json < in.csv && \
                 sampcorr sample a.json -n 5 -o a.txt"
            ),
        );
        for name in ["a.csv.gz", "a.svg", "a.html", "a.json", "a.txt"] {
            assert_eq!(get_mode(&directory, name), expected, "{name}: {input_mode:o}, {umask}");
        }
    }
}

#[test]
fn most_restricted_input_limits_the_output() {
    let directory = create_inputs();
    directory.write("other.csv", directory.read("in.csv"));
    set_mode(&directory, "other.csv", 0o640);
    assert_succeeds(&directory, "sampcorr fit in.csv other.csv --shape unimodal -o model.json");
    assert_succeeds(&directory, "sampcorr apply model.json in.csv -o applied.csv");
    assert_succeeds(&directory, "cat other.csv | sampcorr repair - --shape unimodal -o piped.csv");
    let modes = ["model.json", "applied.csv", "piped.csv"].map(|name| get_mode(&directory, name));
    assert_eq!(modes, [0o640, 0o640, 0o644]);
}

#[test]
fn group_permission_does_not_transfer_to_another_group() {
    let directory = create_inputs();
    let other_group = fs::metadata(directory.path("in.csv")).unwrap().gid() + 1;
    if chown(directory.path("in.csv"), None, Some(other_group)).is_err() {
        return skip("changing a file's group needs privileges");
    }
    for (input_mode, expected) in [(0o640, 0o600), (0o604, 0o600), (0o644, 0o644)] {
        set_mode(&directory, "in.csv", input_mode);
        assert_succeeds(&directory, &format!("rm -f out.csv; sampcorr {REPAIR} -o out.csv"));
        assert_eq!(get_mode(&directory, "out.csv"), expected);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn access_control_lists_do_not_widen_access() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    const ACCESS: &str = "system.posix_acl_access";
    // user::rw-, user:12345:r--, group::---, mask::r--, other::---
    let entries =
        [(1, 6, u32::MAX), (2, 4, 12345), (4, 0, u32::MAX), (16, 4, u32::MAX), (32, 0, u32::MAX)];
    let encode = |(tag, bits, id): (u8, u8, u32)| [[tag, 0, bits, 0], id.to_le_bytes()].concat();
    let acl = [vec![2, 0, 0, 0], entries.map(encode).concat()].concat();
    let directory = create_inputs();
    let set_acl =
        |name, attribute| setxattr(directory.path(name), attribute, &acl, XattrFlags::empty());
    let get_acl = |name| {
        let mut buffer = [0; 100];
        getxattr(directory.path(name), ACCESS, &mut buffer).ok().map(|len| buffer[..len].to_vec())
    };
    fs::create_dir(directory.path("team")).unwrap();
    if set_acl("team", "system.posix_acl_default").is_err() {
        return skip("the file system has no access control lists");
    }
    // The directory grants a user access who cannot read the input.
    set_mode(&directory, "in.csv", 0o640);
    assert_succeeds(&directory, &format!("sampcorr {REPAIR} -o team/a.csv"));
    assert_succeeds(&directory, &format!("sampcorr {UNIFORM} -o team/key"));
    assert_eq!(["team/a.csv", "team/key"].map(|name| get_mode(&directory, name)), [0o600; 2]);
    // The input's group bits are then a mask, and its owning group cannot read it.
    set_acl("in.csv", ACCESS).unwrap();
    assert_succeeds(&directory, &format!("sampcorr {REPAIR} -o team/b.csv --plot b.svg"));
    assert_eq!((get_mode(&directory, "b.svg"), get_acl("team/b.csv")), (0o600, Some(acl.clone())));
    set_acl("b.svg", ACCESS).unwrap();
    assert_succeeds(&directory, "sampcorr check in.csv --plot b.svg");
    assert_eq!(get_acl("b.svg"), Some(acl.clone()));
}

#[test]
fn random_output_is_private_even_when_it_replaces_a_file() {
    let directory = create_inputs();
    for command in [UNIFORM, STREAM] {
        assert_succeeds(&directory, &format!("umask 000; rm -f out; sampcorr {command} -o out"));
        assert_eq!(get_mode(&directory, "out"), 0o600);
        set_mode(&directory, "out", 0o666);
        assert_succeeds(&directory, &format!("sampcorr {command} -o out"));
        assert_eq!(get_mode(&directory, "out"), 0o600);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn temporary_files_are_private_while_they_are_written() {
    let directory = create_inputs();
    let mut command =
        directory.build_command("repair - --shape unimodal -o out.csv --report out.html");
    command.env("TMPDIR", directory.path("")).stdin(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // The write returns only after the command has read, and spooled, most of it.
    child.stdin.as_ref().unwrap().write_all(&b"70\n".repeat(4 << 20)).unwrap();
    let descriptors = fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap();
    let files = descriptors.filter_map(|entry| fs::metadata(entry.unwrap().path()).ok());
    let unnamed = files.filter(|file| file.is_file() && file.nlink() == 0);
    let modes: Vec<u32> = unnamed.map(|file| file.mode() & 0o777).collect();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(modes.len() >= 3 && modes.iter().all(|&mode| mode == 0o600), "{modes:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn failed_report_leaves_no_file() {
    let directory = create_inputs();
    let repair = format!("{REPAIR} -o out");
    for command in [
        format!("{repair} --plot out.svg --report /dev/full"),
        format!("{repair} --plot /dev/full --report out.html"),
        format!("{repair} --report - > /dev/full"),
        format!("{repair} --plot out.svg > /dev/full"),
        "fit in.csv --shape unimodal -o out --json > /dev/full".to_owned(),
        format!("{UNIFORM} -o out > /dev/full"),
        format!("{STREAM} -o out > /dev/full"),
    ] {
        let (status, stderr) = run_shell(&directory, &format!("sampcorr {command}"));
        assert!(status == 2 && stderr.contains("No space left"), "{command}: {stderr}");
        assert_eq!(count_files(&directory), 2, "{command}");
    }
}

#[test]
fn report_on_a_closed_pipe_is_an_error_if_it_withholds_a_data_file() {
    let directory = create_inputs();
    let pipe_writer = std::io::pipe().unwrap().1;
    let mut command = directory.build_command(&format!("{REPAIR} -o out.csv --report -"));
    let output = command.stdout(pipe_writer).output().unwrap();
    // Another test's child process may briefly hold the read end open, so the write may succeed.
    assert_eq!(output.status.success(), File::open(directory.path("out.csv")).is_ok());
}

#[cfg(target_os = "linux")]
#[test]
fn replacements_are_synced_before_any_rename_and_the_directory_after() {
    let directory = create_inputs();
    let strace = "strace -y -o trace -e trace=fsync,linkat,rename,renameat,renameat2";
    if run_shell(&directory, &format!("{strace} true")).0 != 0 {
        return common::skip_unless_ci("strace is not available");
    }
    directory.write("out.csv", "old");
    directory.write("out.svg", "old");
    assert_succeeds(&directory, &format!("{strace} \"$0\" {REPAIR} -o out.csv --plot out.svg"));
    let trace = directory.read_text("trace");
    let successful_calls = trace.lines().filter(|line| line.ends_with("= 0"));
    let events = successful_calls.filter_map(|call| match call {
        _ if call.starts_with("fsync") && call.contains("deleted") => Some("sync file"),
        _ if call.starts_with("fsync") => Some("sync directory"),
        _ => ["out.svg", "out.csv"].into_iter().find(|name| call.contains(name)),
    });
    assert_eq!(
        events.collect::<Vec<_>>(),
        ["sync file", "sync file", "out.svg", "sync directory", "out.csv", "sync directory"]
    );
}
