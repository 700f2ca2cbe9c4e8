//! Files of many chunks, with more distinct values than a tally's capacity.

use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rand::prelude::*;
use sampcorr::repair::Tally;
use sampcorr_io::input::Input;
use sampcorr_job::{Action, BinRefiner};

use super::rewriting::{create_repair, create_sentinel_options, repair_table, write_table};
use super::*;

fn run_on_threads<T: Send>(threads: usize, job: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(job)
}

/// Columns `id`, `g` and `x`, where `x` is continuous but for a repeated 0.3 and the code 99.
fn generate_continuous_table(rows: usize, groups: usize) -> (Table, Vec<f64>) {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let value = |row| match row % 101 {
        0 => 0.3,
        1 => 99.0,
        _ => rng.random(),
    };
    let values: Vec<f64> = (0..rows).map(value).collect();
    let lines = values.iter().enumerate().map(|(row, x)| format!("{row},g{},{x}\n", row % groups));
    (open_table("id,g,x\n".to_owned() + &lines.collect::<String>()).unwrap(), values)
}

#[test]
fn refinement_finds_repeated_value_within_bin() {
    let (table, values) = generate_continuous_table(400_000, 1);
    let read = AtomicU64::new(0);
    let indices = ColumnIndices { columns: vec![0, 2], ..ColumnIndices::default() };
    let mut histograms = TableHistograms::from_table(&table, &indices, &|bytes| {
        _ = read.fetch_add(bytes, Ordering::Relaxed)
    })
    .unwrap();
    assert_eq!(Some(read.into_inner()), table.size());
    let bins = |histograms: &TableHistograms| histograms.columns[1].groups[0].tally.bins();
    assert_eq!(bins(&histograms), values.iter().copied().collect::<Tally>().bins());

    let exact = |histograms: &TableHistograms| {
        bins(histograms).iter().find(|bin| (bin.low, bin.high) == (0.3, 0.3)).map(|bin| bin.count)
    };
    assert_eq!(exact(&histograms), None);
    let refiner =
        BinRefiner::new(&histograms, &[vec![], vec![vec![0.299..=0.3, 0.3..=0.301]]]).unwrap();
    refiner.refine_histograms(
        &mut histograms,
        &refiner.count_table(&table, &indices, &|_| ()).unwrap(),
    );
    assert_eq!(exact(&histograms), Some(400_000_u64.div_ceil(101)));
    assert_eq!(bins(&histograms).iter().map(|bin| bin.count).sum::<u64>(), 400_000);
}

#[test]
fn pooled_group_tallies_are_independent_of_thread_count() {
    let (table, values) = generate_continuous_table(700_000, 40);
    let run = || {
        let histograms = count_columns(&table, "x by:g").unwrap();
        let bins: Vec<_> =
            histograms.columns[0].groups.iter().map(|group| group.tally.bins()).collect();
        let (output, changes) =
            repair_table(&table, "x by:g", &create_sentinel_options(), Action::Replace);
        (bins, output, changes.iter().map(|changes| changes.added.bins()).collect::<Vec<_>>())
    };
    let (one, three) = (run_on_threads(1, run), run_on_threads(3, run));
    assert!(one == three);

    // Forty groups of 2^14 bins would exceed the budget of 2^19.
    let mut first: Tally = values.iter().copied().step_by(40).collect();
    first.shrink_to(1 << 13);
    assert_eq!(one.0[0], first.bins());
    let output = String::from_utf8(one.1).unwrap();
    let new = output.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse::<f64>());
    assert!(new.zip(values).all(|(new, old)| if old == 99.0 {
        new.unwrap() < 1.1
    } else {
        new == Ok(old)
    }));
}

#[test]
fn earliest_error_is_reported() {
    let rows = "1,a\n".repeat(200_000);
    let table = open_table(format!("x,y\n{rows}2,b,c\n{rows}3,b,c\n{rows}4,\"")).unwrap();
    let message = run_on_threads(4, || count_columns(&table, "x").err().unwrap().to_string());
    assert!(message.contains("line 200002: the row has 3 cells"), "{message}");
}

#[test]
fn input_over_limit_is_rejected() {
    let message = |text: String, roles| {
        count_columns(&open_table(text).unwrap(), roles).err().unwrap().to_string()
    };
    let unclosed = format!("x,y\n1,a\n2,a\n3,\"{}", "4,b\n".repeat(6_000_000));
    assert!(message(unclosed, "x").contains("line 4: a quote opens here and is not closed"));
    let wide = open_table("1,".repeat(1_000_000) + "1\n").err().unwrap().to_string();
    assert!(wide.contains("more columns than the limit"));
    let endless = Input::from_reader("pipe", std::io::repeat(b'7')).unwrap();
    let long = Table::new(endless, &Hints::default()).err().unwrap().to_string();
    assert!(long.contains("line 1: the row is longer than the limit"));
    let rows: String = (0..210_000).map(|row| format!("{row},1\n")).collect();
    assert!(message(format!("g,x\n{rows}"), "x by:g").contains("more than 200000 groups"));
}

/// Repairs a file, which `modify` changes between the passes.
fn repair_after_change(modify: fn(&Path, &File)) -> Result<Vec<u8>, Error> {
    let file = create_file("x\n1\n99\n");
    let table = Table::open(file.path(), &Hints::default()).unwrap();
    let mut repair = create_repair(&table, "x", &create_sentinel_options(), Action::Replace);
    // File timestamps may have a resolution of a few milliseconds.
    std::thread::sleep(Duration::from_millis(20));
    modify(file.path(), file.as_file());
    write_table(&table, "x", &mut repair)
}

#[test]
fn file_modified_between_passes_is_rejected() {
    let changes: [fn(&Path, &File); _] = [
        |_, mut file| file.write_all(b"3\n").unwrap(),
        |_, file| file.set_len(4).unwrap(),
        |path, _| fs::write(path, "x\n2\n99\n").unwrap(),
        |path, _| fs::write(path, "x\n2\n\"9\n").unwrap(),
        #[cfg(unix)]
        |path, file| {
            let time = file.metadata().unwrap().modified().unwrap();
            fs::write(path, "x\n2\n99\n").and_then(|()| file.set_modified(time)).unwrap();
        },
    ];
    for change in changes {
        assert!(repair_after_change(change).unwrap_err().to_string().contains("changed while"));
    }
}

#[cfg(unix)]
#[test]
fn file_replaced_between_passes_is_read_from_original() {
    let replace = |path: &Path, _: &File| _ = create_file("x\n2\n99\n").persist(path).unwrap();
    assert_eq!(repair_after_change(replace).unwrap(), b"x\n1\n1\n");
}
