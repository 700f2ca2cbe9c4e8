//! End-to-end tests of `sampcorr uniform` and `sampcorr entropy`.

mod common;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use common::{CommandOutput, TestDirectory, skip_unless_ci};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sampcorr::extract::{Die, Extractor, Input, Method};
use sampcorr_io::output::Output;

const MIB: usize = 1 << 20;
const METHODS: [&str; 3] = ["auto", "von-neumann", "toeplitz --min-entropy 0.6 --seed-file seed"];

/// Generates `len` bytes of packed bits, each of which is 1 with probability 5/8.
fn generate_noise(seed: u64, len: usize) -> Vec<u8> {
    let [a, b, c] = [0, 1, 2].map(|stream| generate_bytes(3 * seed + stream + 100, len));
    a.into_iter().zip(b).zip(c).map(|((a, b), c)| a | b & c).collect()
}

fn generate_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    ChaCha8Rng::seed_from_u64(seed).fill(&mut bytes[..]);
    bytes
}

fn generate_rolls(count: usize) -> Vec<String> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    (0..count).map(|_| rng.random_range(1..=7).min(6).to_string()).collect()
}

fn create_scratch(name: &str, content: impl AsRef<[u8]>) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write(name, content);
    directory
}

#[track_caller]
fn assert_fails(run: &CommandOutput, status: i32, cause: &str) {
    assert!(run.status == status && run.stderr.contains(cause), "{}: {}", run.status, run.stderr);
}

/// Tests the file `name` with `ent` and `rngtest`.
fn assert_passes_statistical_tests(directory: &TestDirectory, name: &str) {
    let run_tool = |program: &str, args: &[&str]| {
        Command::new(program).args(args).stdin(File::open(directory.path(name)).unwrap()).output()
    };
    let (Ok(ent), Ok(rngtest)) = (run_tool("ent", &["-t"]), run_tool("rngtest", &[])) else {
        return skip_unless_ci("ent or rngtest is not installed");
    };
    let ent = String::from_utf8(ent.stdout).unwrap();
    let chi_square: f64 = ent.lines().nth(1).unwrap().split(',').nth(3).unwrap().parse().unwrap();
    // The 0.1% and 99.9% quantiles at 255 degrees of freedom.
    assert!((190.9..330.5).contains(&chi_square), "{name}: chi-square {chi_square}");
    let rngtest = String::from_utf8(rngtest.stderr).unwrap();
    let parse_count = |label: &str| -> f64 {
        rngtest.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    let (failed, passed) = (parse_count("140-2 failures:"), parse_count("140-2 successes:"));
    let expected = (failed + passed) / 1000.0;
    assert!(failed <= 1.0 + expected + 3.0 * expected.sqrt(), "{name}: {failed} blocks fail");
}

#[test]
fn real_noise_is_accepted_with_high_yield() {
    let files = [
        ("ringOsc-nist.bin", "bytes", 0.619, 0.85, true),
        ("infnoise_raw_1MB.bin", "bits", 0.882, 0.85, true),
        ("biased-random-bits.bin", "bytes", 0.141, 0.93, false),
        ("normal.bin", "bytes", 6.37, 0.93, false),
        ("truerand_8bit.bin", "bytes", 8.0, 0.93, false),
        ("dice_d6_skew.txt", "text", 2.56, 0.93, false),
        ("dice_d20_crystal.txt", "text", 4.24, 0.90, false),
    ];
    for (name, format, entropy, min_yield, has_memory) in files {
        let Some(directory) = TestDirectory::with_shared_file(&format!("noise/{name}")) else {
            return;
        };
        let report =
            directory.run(&format!("uniform {name} --input {format} -o out --json")).parse_json();
        let get = |key: &str| report[key].as_f64().unwrap();
        assert_eq!(get("bits_out"), 8.0 * directory.read("out").len() as f64);
        assert!(get("bits_out") >= min_yield * entropy * get("symbols_in"), "{name}: {report}");
        assert!((get("entropy") / entropy - 1.0).abs() < 0.01, "{name}: {report}");
        assert!(
            (0.1 * entropy..entropy).contains(&get("min_entropy_estimate")),
            "{name}: {report}"
        );
        assert_eq!(get("order") > 0.0, has_memory, "{name}");
        assert_passes_statistical_tests(&directory, "out");
        let run =
            directory.run(&format!("uniform {name} --input {format} -o vn --method von-neumann"));
        assert_eq!((run.status, directory.path("vn").exists()), (has_memory.into(), !has_memory));
    }
}

#[test]
fn output_is_uniform_and_identical_on_a_pipe_and_at_every_simd_level() {
    let directory = create_scratch("in", generate_noise(1, 2 * MIB + 300_001));
    directory.write("seed", generate_bytes(2, 4096));
    for method in METHODS {
        let options = format!("--input bits --json --method {method}");
        let report = directory.run(&format!("uniform in -o out {options}")).parse_json();
        assert!(method.starts_with(report["method"].as_str().unwrap()));
        assert_eq!((&report["symbols_in"], &report["order"]), (&19_177_224.into(), &0.into()));
        assert_passes_statistical_tests(&directory, "out");
        let piped =
            directory.run_with_stdin(&format!("uniform - -o - {options}"), &directory.read("in"));
        assert!(piped.stdout == directory.read("out"));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&piped.stderr).unwrap(), report);
        for level in ["baseline", "avx2"] {
            let mut command = directory.build_command(&format!("uniform in {options}"));
            assert!(command.env("SAMPCORR_SIMD", level).output().unwrap().stdout == piped.stdout);
        }
    }
}

#[test]
fn count_depends_on_every_block_of_a_file_or_a_finite_pipe() {
    let noise = generate_noise(2, 3 * MIB + 1);
    let directory = create_scratch("seed", generate_bytes(2, 4096));
    for method in METHODS {
        let (options, mut keys) =
            (format!("--input bits --count 32 --method {method}"), BTreeSet::new());
        for offset in [0, 2 * MIB - 1, 3 * MIB] {
            let mut changed = noise.clone();
            changed[offset] ^= 1;
            directory.write("in", changed);
            keys.insert(directory.run(&format!("uniform in {options}")).stdout);
        }
        assert!(keys.len() == 3 && keys.iter().all(|key| key.len() == 32), "{method}");
        let from_file = directory.run(&format!("uniform in {options}"));
        let from_pipe =
            directory.run_with_stdin(&format!("uniform - {options}"), &directory.read("in"));
        assert_eq!((from_pipe.stdout, from_pipe.stderr), (from_file.stdout, from_file.stderr));
    }
}

#[test]
fn count_matches_the_library() {
    let directory = create_scratch("in", generate_noise(3, 20_001));
    let create_extractor = || {
        let mut extractor = Extractor::new(Input::Bits, Method::Auto);
        extractor.push(&directory.read("in")).map(|()| extractor).unwrap()
    };
    let key = create_extractor().finish_bytes(32).unwrap().0;
    assert_eq!(directory.run("uniform in --input bits --count 32").stdout, key);
    let rolls = create_extractor().finish_rolls(Die::up_to(6).unwrap(), 50).unwrap().0;
    let expected: String = rolls.iter().map(|&roll| format!("{}\n", roll as i64 - 3)).collect();
    assert_eq!(
        directory.run("uniform in --input bits --count 50 --range -3..3").stdout_text(),
        expected
    );
}

#[test]
fn count_stops_reading_an_endless_pipe_and_reports_it() {
    let directory = TestDirectory::new();
    let mut command = directory
        .build_command("uniform - --input bits --method von-neumann --count 32 -o key --json");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    assert!((0..100).any(|seed| stdin.write_all(&generate_bytes(seed, MIB)).is_err()));
    let report = child.wait_with_output().unwrap().stdout;
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    // On a loaded machine, the limit on waiting time may come before the limit of 64 blocks.
    let sample_count = report["symbols_in"].as_u64().unwrap() as usize;
    assert!((8 * MIB..=64 * 8 * MIB).contains(&sample_count), "{report}");
    assert!(report["unchecked"].to_string().contains("the rest of the pipe"));
    assert_eq!(directory.read("key").len(), 32);
}

fn build_npy(descriptor: &str, element_count: usize, data: &[u8]) -> Vec<u8> {
    let header = format!(
        "{{'descr': '{descriptor}', 'fortran_order': False, 'shape': ({element_count},), }}"
    );
    [b"\x93NUMPY\x01\0\x76\0", format!("{header:<117}\n").as_bytes(), data].concat()
}

fn build_wav(channel_count: u8, sample_bits: u8, data: &[u8]) -> Vec<u8> {
    let format = [1, 0, channel_count, 0, 64, 31, 0, 0, 64, 31, 0, 0, 1, 0, sample_bits, 0];
    let len = (data.len() as u32).to_le_bytes();
    [&b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0"[..], &format, b"data", &len, data].concat()
}

#[test]
fn npy_and_wav_headers_are_skipped_or_rejected_with_their_type() {
    let samples = generate_bytes(4, 5000);
    let directory = TestDirectory::new();
    for format in ["bytes", "bits"] {
        let command = format!("uniform - --input {format} --count 32");
        let expected = directory.run_with_stdin(&command, &samples).stdout;
        assert_eq!(expected.len(), 32);
        for input in [build_npy("|u1", 5000, &samples), build_wav(1, 8, &samples)] {
            assert_eq!(directory.run_with_stdin(&command, &input).stdout, expected);
        }
    }
    for (input, cause) in [
        (build_npy("<i2", 2500, &samples), "elements of type int16; use --input s16le"),
        (build_npy("<f8", 625, &samples), "elements of type float64"),
        (build_npy("|b1", 4, &[0, 1, 1, 0]), "not packed bits; use --input bytes"),
        (build_npy("|u1", 5001, &samples), "declares 5001 bytes of data, but the file has fewer"),
        (build_npy("|u1", 4999, &samples), "declares 4999 bytes of data, but the file has more"),
        (build_wav(1, 16, &samples), "holds 16-bit integer samples; use --input wav"),
        (build_wav(2, 8, &samples), "holds 2 channels"),
        (build_wav(1, 8, &samples)[..30].to_vec(), "the WAV header is truncated"),
    ] {
        assert_fails(&directory.run_with_stdin("uniform - --input bits -o out", &input), 2, cause);
        assert!(!directory.path("out").exists());
    }
}

#[test]
fn wide_samples_give_the_output_of_their_values_as_text() {
    let numbers: Vec<i16> =
        generate_bytes(5, 20_001).iter().map(|&byte| 200 * (i16::from(byte) - 128)).collect();
    let text: String = numbers.iter().map(|number| format!("{number}\n")).collect();
    let encode = |encode_sample: fn(i16) -> Vec<u8>| -> Vec<u8> {
        numbers.iter().copied().flat_map(encode_sample).collect()
    };
    let signed = encode(|number| number.to_le_bytes().into());
    let stereo = encode(|number| [[0; 3], [0, number as u8, (number >> 8) as u8]].concat());
    let directory = create_scratch("seed", generate_bytes(2, 8192));
    let run = |options: &str, input: &[u8]| {
        directory.run_with_stdin(&format!("uniform - --input {options}"), input)
    };
    let expected = run("text", text.as_bytes()).stdout;
    assert!(expected.len() > 18_000);
    for (options, input) in [
        ("s16le", signed.clone()),
        ("u16le", encode(|number| (number ^ i16::MIN).to_le_bytes().into())),
        ("s16le", build_npy("<i2", numbers.len(), &signed)),
        ("wav", build_wav(1, 16, &signed)),
        ("wav --channel 2", build_wav(2, 24, &stereo)),
    ] {
        assert!(run(options, &input).stdout == expected, "{options}");
    }
    let toeplitz = "--method toeplitz --min-entropy 7 --seed-file seed";
    let hashed = run(&format!("text --alphabet -32768..32767 {toeplitz}"), text.as_bytes()).stdout;
    assert!(hashed.len() > 17_000 && run(&format!("s16le {toeplitz}"), &signed).stdout == hashed);
    assert!(run(&format!("wav {toeplitz}"), &build_wav(1, 16, &signed)).stdout == hashed);
    assert_fails(&run("wav", &build_wav(2, 24, &stereo)), 2, "has 2 channels; choose one");
    assert_fails(&run("wav --channel 0", &build_wav(2, 24, &stereo)), 2, "has 2 channels");
    assert_fails(&run("wav", &signed), 2, "has no WAV header");
    assert_fails(&run("s16le", &signed[1..]), 2, "ends within a 16-bit sample");
}

#[test]
fn digits_and_flips_give_the_output_of_separated_numbers() {
    let (directory, rolls) = (TestDirectory::new(), generate_rolls(3000));
    let run = |format: &str, text: &str| {
        directory.run_with_stdin(&format!("uniform - --input {format}"), text.as_bytes())
    };
    let lines: Vec<String> = rolls.chunks(50).map(<[String]>::concat).collect();
    let expected = run("text", &rolls.join(" ")).stdout;
    assert!(expected.len() > 900);
    for text in
        [rolls.concat(), format!("\u{feff}# die 2\r\n{}", lines.join("\r\n")), rolls.join(" ")]
    {
        assert!(run("digits", &text).stdout == expected);
    }
    let to_flips = |[tails, heads]: [&str; 2]| -> String {
        rolls.iter().map(|roll| if roll == "6" { heads } else { tails }).collect()
    };
    let expected = run("text", &to_flips(["0 ", "1 "])).stdout;
    assert!(expected.len() > 250 && run("digits", &to_flips(["T", "h"])).stdout == expected);
    assert_fails(&run("digits", "123\r\n45H"), 2, "line 2: unexpected 'H'");
}

#[test]
fn wrong_input_format_is_named() {
    let (joined, spaced) =
        (include_bytes!("cases/dice_run_together.txt"), generate_rolls(30).join(" "));
    let d20: String =
        generate_bytes(1, 100).iter().map(|byte| format!("{} ", byte % 20 + 1)).collect();
    let (directory, bytes) = (TestDirectory::new(), generate_bytes(6, 100_000));
    for (format, input, expected) in [
        ("text", &joined[..], "digits"),
        ("bytes", joined, "digits"),
        ("text", b"HTTHHHTHTTTH\n", "digits"),
        ("bytes", spaced.as_bytes(), "text"),
        ("bits", spaced.as_bytes(), "text"),
        ("s16le", d20.as_bytes(), "text"),
        ("digits", d20.as_bytes(), "text"),
        ("text", &bytes, "bytes"),
        ("text", &build_wav(1, 8, &bytes), "wav"),
    ] {
        for command in ["uniform", "entropy"] {
            let run = directory.run_with_stdin(&format!("{command} - --input {format}"), input);
            assert_fails(&run, 2, &format!("; use --input {expected}"));
        }
    }
    let run = |options: &str, input: &[u8]| {
        directory.run_with_stdin(&format!("uniform - -o out --json --input {options}"), input)
    };
    assert_fails(&run("text --alphabet 1..6", joined), 2, "use --input digits");
    assert_eq!(run("digits", joined).parse_json()["symbols_in"], 120);
    assert_eq!(
        run("text --alphabet 1111111111..6666666666", joined).parse_json()["symbols_in"],
        12
    );
    let unpacked: Vec<u8> = bytes.iter().map(|byte| byte & 1).collect();
    assert_fails(&run("bits", &unpacked), 1, "use --input bytes");
    let wide: Vec<u8> =
        bytes.as_chunks().0.iter().flat_map(|&[low, high]| [low, high % 16]).collect();
    assert_fails(&run("bytes", &wide), 2, "use --input s16le");
}

#[test]
fn hex_and_phrases_encode_the_same_bytes() {
    let directory = create_scratch("rolls", generate_rolls(200).concat());
    let run = |options: &str| directory.run(&format!("uniform rolls --input digits {options}"));
    let hex: String = run("").stdout.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(run("--output-format hex").stdout_text(), hex + "\n");
    for (options, count, word_count) in [("", 32, 24), ("--count 16", 16, 12)] {
        let phrase = run(&format!("--output-format bip39 {options}")).stdout_text();
        let (entropy, len) = bip39::Mnemonic::parse_normalized(&phrase).unwrap().to_entropy_array();
        assert_eq!(phrase.trim_end().split(' ').count(), word_count);
        assert_eq!(entropy[..len], run(&format!("--count {count}")).stdout);
    }
}

#[test]
fn estimate_of_missing_rolls_suffices() {
    let (directory, rolls) =
        (create_scratch("seed", generate_bytes(2, 8192)), generate_rolls(3000));
    for (len, options) in [
        (20, "--output-format bip39"),
        (100, "--count 32"),
        (50, "--count 20 --range 1..7776"),
        (300, "--count 32 --method von-neumann"),
        (50, "--count 32 --method toeplitz --min-entropy 1.5 --seed-file seed"),
    ] {
        let run = |len: usize| {
            directory.run_with_stdin(
                &format!("uniform - --input digits {options}"),
                rolls[..len].concat().as_bytes(),
            )
        };
        let refusal = run(len);
        assert_fails(&refusal, 1, "more samples are needed");
        assert!(refusal.stdout.is_empty());
        let missing: usize = refusal.stderr.rsplit(' ').nth(4).unwrap().parse().unwrap();
        assert_eq!(
            (run((len + missing) * 2 / 3).status, run(len + missing).status),
            (1, 0),
            "{options}"
        );
    }
}

#[test]
fn report_leads_with_its_assumption() {
    let directory = create_scratch("rolls", generate_rolls(100).concat());
    directory.write("noise", generate_noise(1, 10_000));
    let short = directory.run("uniform rolls --input digits -o out").stdout_text();
    assert!(short.starts_with("assuming that the samples are independent, wrote "), "{short}");
    assert!(short.contains("too few samples to tell") && !short.contains("none found"), "{short}");
    let long = directory.run("uniform noise --input bits -o out").stdout_text();
    // The bits are 1 with probability 5/8, so their min-entropy is 0.678.
    assert!(
        long.contains("none found") && long.contains("(Shannon); min-entropy about 0.6"),
        "{long}"
    );
    let repeated = include_bytes!("cases/dice_repeated.txt");
    assert_fails(&directory.run_with_stdin("uniform - --input text", repeated), 1, "the source ");
}

#[test]
fn toeplitz_takes_its_bound_from_the_entropy_command() {
    let directory = create_scratch("in", generate_noise(1, 10_000));
    directory.write("seed", generate_bytes(2, 20_000));
    let report = directory.run("entropy in --input bits --json").parse_json();
    let estimators = report["estimators"].as_array().unwrap();
    let lowest = estimators.iter().map(|row| row["samples"].as_f64().unwrap()).fold(1.0, f64::min);
    assert_eq!((estimators.len(), &report["min_entropy"]), (10, &lowest.into()));
    assert!((0.3..0.678).contains(&lowest), "{report}");
    let text = directory.run("entropy in --input bits").stdout_text();
    assert!(text.starts_with(&format!("min-entropy: {lowest:.6} bits a sample")), "{text}");
    let command = "--input bits --method toeplitz --seed-file seed --min-entropy";
    let estimated = directory.run(&format!("uniform in {command} auto"));
    assert!(estimated.stderr.contains("as estimated by SP 800-90B"), "{}", estimated.stderr);
    assert!(estimated.stdout == directory.run(&format!("uniform in {command} {lowest}")).stdout);
    let constant = directory.run_with_stdin(&format!("uniform - {command} auto"), &[0; 100]);
    assert_fails(&constant, 1, "min-entropy of 0");
    assert_fails(&directory.run("entropy - --input bits"), 2, "no samples");
}

#[test]
fn von_neumann_outputs_the_first_bit_of_each_unequal_pair() {
    let directory = TestDirectory::new();
    let command = "uniform - --method von-neumann --input";
    let run = directory
        .run_with_stdin(&format!("{command} bits"), &[0b0110_1010, 0b0011_0101, 0b1001_1100]);
    assert_eq!(run.stdout, [0b0111_0010]);
    let invalid =
        directory.run_with_stdin(&format!("{command} text --alphabet 0..1"), b"0 1\n1 2\n");
    assert_fails(&invalid, 2, "line 2: 2 is outside 0..1");
}

#[test]
fn output_does_not_depend_on_text_separators() {
    let (directory, rolls) = (TestDirectory::new(), generate_rolls(600));
    let command = "uniform - --input text --range -3..6";
    let plain = directory.run_with_stdin(command, rolls.join("\n").as_bytes());
    let mut counts = [0; 10];
    plain
        .stdout_text()
        .lines()
        .for_each(|line| counts[(line.parse::<i64>().unwrap() + 3) as usize] += 1);
    assert!(counts.iter().all(|count| (20..70).contains(count)), "{counts:?}");
    assert!(plain.stderr.contains("too short to show"), "{}", plain.stderr);
    for separator in [" ", ", ", ";", "\r\n\r\n", "\t# a comment, 9\r"] {
        let text = format!("\u{feff}# my die\n{}{separator}", rolls.join(separator));
        assert_eq!(directory.run_with_stdin(command, text.as_bytes()).stdout, plain.stdout);
    }
}

#[test]
fn text_is_decompressed_by_signature_and_binary_input_by_extension() {
    let gzip_signature = [0x1f, 0x8b, 8];
    let directory =
        create_scratch("noise", [&gzip_signature[..], &generate_noise(1, 50_000)].concat());
    directory.write("rolls", format!("My rolls\n\nroll\n{}", generate_rolls(500).join("\n")));
    for (name, format) in [("noise", "bits"), ("rolls", "text")] {
        let plain = directory.run(&format!("uniform {name} --input {format}"));
        assert!(plain.status == 0 && plain.stdout.len() > 100, "{}", plain.stderr);
        for archive in [format!("{name}.gz"), format!("{name}.zst")] {
            let mut output = Output::create(directory.path(&archive), &[]).unwrap();
            output.write_all(&directory.read(name)).unwrap();
            output.commit().unwrap();
            let (command, compressed) =
                (format!("uniform {archive} --input {format}"), directory.read(&archive));
            assert!(directory.run(&command).stdout == plain.stdout);
            if format == "text" {
                assert_eq!(
                    directory.run_with_stdin("uniform - --input text", &compressed).stdout,
                    plain.stdout
                );
            }
            directory.write(&archive, &compressed[..compressed.len() - 9]);
            assert_fails(&directory.run(&format!("{command} -o out")), 2, &archive);
            assert!(!directory.path("out").exists());
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn full_device_is_an_error_and_kill_leaves_no_file() {
    let directory = create_scratch("rolls", generate_rolls(500).join("\n"));
    for command in
        ["uniform rolls --input text", "stream rolls --corrector von-neumann --n 6 --eps 0.2"]
    {
        assert_fails(
            &directory.run(&format!("{command} -o /dev/full")),
            2,
            "cannot write /dev/full",
        );
    }
    let mut command = directory.build_command("uniform - --input bits -o out");
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    // The pipe buffer is small, so most of this has been extracted when the write returns.
    child.stdin.as_mut().unwrap().write_all(&generate_noise(1, 16 * MIB)).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(std::fs::read_dir(directory.path("")).unwrap().count(), 1);
}

#[test]
fn full_64_bit_ranges_are_covered() {
    let directory = create_scratch("in", generate_noise(3, 1000));
    for (start, end) in [(0, i128::from(u64::MAX)), (i64::MIN.into(), i64::MAX.into())] {
        let text =
            directory.run(&format!("uniform in --input bits --range {start}..{end}")).stdout_text();
        let offsets: Vec<i128> =
            text.lines().map(|line| line.parse::<i128>().unwrap() - start).collect();
        assert!(offsets.iter().all(|offset| (0..1 << 64).contains(offset)));
        assert!((35..85).contains(&offsets.iter().filter(|&&offset| offset >= 1 << 63).count()));
    }
}

#[test]
fn late_fault_leaves_no_file_and_only_checked_output_on_a_pipe() {
    let healthy = generate_noise(4, 3 * MIB - 5);
    let directory = create_scratch("in", [&healthy[..], &[0xff; MIB]].concat());
    directory.write("old", "keep me");
    for options in ["-o new", "-o old", "-o new --count 32", "--count 32"] {
        let run = directory.run(&format!("uniform in --input bits {options}"));
        assert_fails(&run, 1, "stuck at 1");
        assert!(run.stdout.is_empty());
    }
    assert!(!directory.path("new").exists() && directory.read("old") == b"keep me");
    let piped = directory.run("uniform in --input bits");
    assert_fails(&piped, 1, "from the first 16,777,216 samples");
    assert!(
        piped.stdout
            == directory.run_with_stdin("uniform - --input bits", &healthy[..2 * MIB]).stdout
    );
}

#[test]
fn short_input_is_refused() {
    let directory = create_scratch("rolls", generate_rolls(50).join(" "));
    let run = directory.run("uniform rolls --input text --count 32");
    assert_fails(&run, 1, "bytes of the 32 requested");
    assert!(run.stdout.is_empty());
    assert_fails(
        &directory.run_with_stdin("uniform - --input text -o key", b"1 2"),
        1,
        "too short",
    );
    assert_fails(
        &directory.run_with_stdin("uniform - --input text -o key", b"# none\n"),
        2,
        "no samples",
    );
    assert!(!directory.path("key").exists());
}

#[test]
fn explicit_order_is_used_and_checked() {
    let mut state = 0;
    let markov_chain = generate_noise(5, 200_000).into_iter().map(|byte| {
        state ^= u8::from(byte & 7 == 7);
        state
    });
    let directory = create_scratch("in", markov_chain.collect::<Vec<_>>());
    let run =
        |order| directory.run(&format!("uniform in --input bytes -o out --json --order {order}"));
    assert_eq!(run(5).parse_json()["order"], 5);
    assert_fails(&run(0), 1, "memory of order 1");
    assert_fails(&run(0), 1, "; omit --order");
    assert_fails(&run(40), 2, "the highest is 16");
}

#[test]
fn usage_errors_name_their_cause() {
    let directory = create_scratch("in", generate_noise(6, 1000));
    directory.write("seed", [1; 8]);
    directory.write("typo", "1 2\n3 x\n");
    let toeplitz = "in --input bits --method toeplitz";
    let cases = [
        ("missing --input bits", "cannot read missing"),
        (". --input bits", "cannot read ."),
        ("typo --input text", "typo: line 2: \"x\" is not"),
        ("in --input bits --channel 1", "--channel is for --input wav"),
        ("in --input bits --output-format hex --range 1..6", "cannot be used with --range"),
        ("in --input bits --output-format bip39 --count 12", "16, 20, 24, 28 or 32 bytes"),
        ("in --input bits -o in", "would overwrite the input"),
        ("in --input bits --range 6..1", "must be below"),
        ("in --input bits --range 1-6", "as in 1..6"),
        ("in --input bits --min-entropy 0.5", "--min-entropy is for --method toeplitz"),
        ("in --input bits --method von-neumann --order 2", "--order is for --method auto"),
        ("in --input bytes --alphabet 0..1", "in: sample 1 is"),
        (toeplitz, "needs --min-entropy and --seed-file"),
        (&format!("{toeplitz} --min-entropy 2 --seed-file seed"), "at most 1, not 2"),
        (&format!("{toeplitz} --min-entropy 0.5 --seed-file seed"), "8 bytes, but 3056 are"),
        (&format!("{toeplitz} --min-entropy 0.5 --seed-file ./in"), "cannot be the same file"),
    ];
    for (args, cause) in cases {
        assert_fails(&directory.run(&format!("uniform {args}")), 2, cause);
    }
    assert_eq!(directory.read("in"), generate_noise(6, 1000));
}

#[cfg(unix)]
#[test]
fn device_requires_a_count_and_supplies_full_blocks() {
    let directory = TestDirectory::new();
    let command = "uniform /dev/urandom --input bytes -o out --json";
    assert_fails(&directory.run(command), 2, "--count");
    for (count, block_count) in [(32, 1), (1_234_567, 2)] {
        let report = directory.run(&format!("{command} --count {count}")).parse_json();
        assert_eq!(report["symbols_in"], block_count * MIB);
        assert_eq!(directory.read("out").len(), count);
    }
}

#[test]
fn slow_pipe_yields_output_early_and_closed_output_ends_the_run() {
    let directory = TestDirectory::new();
    let mut command = directory.build_command("uniform - --input bits");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(&generate_noise(7, 20_000)).unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 5000]).unwrap();
    // The command may exit before it has read all of this.
    let _ = stdin.write_all(&generate_noise(8, 4 * MIB));
    assert!(child.wait().unwrap().success());
}
