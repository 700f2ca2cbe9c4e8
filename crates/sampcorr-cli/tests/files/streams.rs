//! Archives and pipes, and `apply` in one pass.

use std::io::{Read, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use sampcorr_io::input::Input;

use super::*;

fn encode_utf16_le(text: &[u8]) -> Vec<u8> {
    str::from_utf8(text).unwrap().encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn compression_is_detected_by_content_and_selected_by_name() {
    let directory = create_survey_directory(80_000);
    let (input, plain) =
        (directory.read("in.csv"), directory.run(&format!("{REPAIR_COMMAND} -o -")).stdout);
    for (name, signature) in [("a.csv.gz", 0x1F), ("a.CSV.ZST", 0x28)] {
        let archive = [&input[..99_999], &input[99_999..]]
            .map(|part| write_compressed(&directory, name, part));
        directory.write("misnamed.csv", archive.concat());
        let outputs = [("misnamed.csv", 1), ("-", 3)].map(|(input, threads)| {
            let args = format!(
                "{} --threads {threads} -o {name}",
                REPAIR_COMMAND.replace("in.csv", input)
            );
            assert_eq!(directory.run_with_stdin(&args, &archive.concat()).status, 0);
            directory.read(name)
        });
        let mut content = Vec::new();
        Input::open(directory.path(name)).unwrap().read_to_end(&mut content).unwrap();
        assert!(outputs[0] == outputs[1] && outputs[0][0] == signature && content == plain);
    }
}

#[test]
fn pmf_file_may_be_compressed() {
    let directory = TestDirectory::new();
    write_compressed(&directory, "coin.csv.gz", b"face,p\n0,0.5\n1,0.5\n");
    let check = |tosses: &str| {
        directory.run_with_stdin("check - --shape pmf:coin.csv.gz", tosses.as_bytes())
    };
    assert_eq!(["0\n1\n", "0\n1\n1\n"].map(|tosses| check(&tosses.repeat(999)).status), [0, 1]);
}

#[test]
fn apply_streams_the_output_of_repair_without_a_temporary_file() {
    let directory = create_model_directory(200_000);
    let plain = [directory.read("in.csv"), b"Total,,,\r\n".into()].concat();
    directory.write("in.csv", &plain);
    let repaired = directory.run(&format!("{REPAIR_COMMAND} -o -")).stdout;
    assert!(directory.run("apply model.json in.csv --seed 0 -o -").stdout == repaired);
    for (input, expected) in [
        (write_compressed(&directory, "in.gz", &plain), repaired.clone()),
        (write_compressed(&directory, "in.zst", &plain), repaired.clone()),
        (
            write_compressed(&directory, "in.gz", &encode_utf16_le(&plain)),
            encode_utf16_le(&repaired),
        ),
        (encode_utf16_le(&plain), encode_utf16_le(&repaired)),
        (plain, repaired),
    ] {
        let mut command = directory.build_command("apply model.json - --seed 0 -o -");
        command.env("TMPDIR", "absent").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdin, (output_started, output_receiver)) =
            (child.stdin.take().unwrap(), mpsc::channel());
        let writer = std::thread::spawn(move || {
            let (first_half, second_half) = input.split_at(input.len() / 2);
            stdin.write_all(first_half).unwrap();
            let received = output_receiver.recv_timeout(Duration::from_secs(60));
            stdin.write_all(second_half).map(|()| received)
        });
        let mut output = vec![0; expected.len() / 3];
        child.stdout.as_mut().unwrap().read_exact(&mut output).unwrap();
        output_started.send(()).unwrap();
        let run = child.wait_with_output().unwrap();
        assert!(run.status.success() && writer.join().unwrap().unwrap().is_ok());
        assert!([output, run.stdout].concat() == expected);
        assert!(String::from_utf8(run.stderr).unwrap().contains("the last row holds totals"));
    }
}

#[test]
fn single_pass_fails_at_a_cell_that_contradicts_the_head() {
    let directory = create_model_directory(1000);
    let (apply, rows) = ("apply model.json - --force -o out.csv", "a;70\n".repeat(30_000));
    for (text, expected, option) in [
        (format!("id;height\n{rows}b;70,5\n"), "line 30002: 70,5 in column", "--decimal ,"),
        (format!("id;height\n{rows}b;1.070\n"), "line 30002: 1.070 in column", "--decimal ,"),
        (format!("id;height\nb;1,070\n{rows}"), "line 2: 1,070 in column", "--decimal ."),
        (
            format!("height\n{}tall, very\n", rows.replace("a;", "")),
            "line 30002: the cell holds ','",
            "--delimiter ;",
        ),
    ] {
        let run = directory.run_with_stdin(apply, text.as_bytes());
        assert!(run.status == 2 && run.stderr.contains(expected), "{}", run.stderr);
        assert!(run.stderr.contains(&option[..9]) && !directory.path("out.csv").exists());
        assert_eq!(
            directory.run_with_stdin(&format!("{apply} {option}"), text.as_bytes()).status,
            0
        );
        std::fs::remove_file(directory.path("out.csv")).unwrap();
    }
}

#[test]
fn apply_formats_like_repair_when_the_head_has_no_values() {
    let directory = TestDirectory::new();
    let late_rows =
        (0..2000).map(|row| format!("a,{}.50\n", generate_height(row))).collect::<String>();
    directory.write("in.csv", format!("id,height\n{}{late_rows}", "a,\n".repeat(40_000)));
    directory.run(&(REPAIR_COMMAND.replace("repair", "fit") + " -o model.json"));
    let repaired = directory.run(&format!("{REPAIR_COMMAND} --action replace -o -")).stdout_text();
    assert!(!repaired.contains("999") && repaired.matches(".50\n").count() == 2000);
    assert!(
        directory.run("apply model.json in.csv --seed 0 --action replace -o -").stdout_text()
            == repaired
    );
}
