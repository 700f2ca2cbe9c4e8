//! Times compression or decompression alone, which is a lower bound for any job on an archive.
//!
//! `bench-files decompress ARCHIVE` or `bench-files compress FILE ARCHIVE`.

use std::io::{self, BufReader, Write};

use sampcorr_bench::time_call;
use sampcorr_io::input::Input;
use sampcorr_io::output::Output;

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let seconds = match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["decompress", archive] => time_call(|| {
            let mut input = BufReader::with_capacity(1 << 18, Input::open(archive).unwrap());
            io::copy(&mut input, &mut io::sink()).unwrap()
        }),
        ["compress", file, archive] => {
            let content = std::fs::read(file).unwrap();
            time_call(|| {
                let mut output = Output::create(archive, &[]).unwrap();
                output.write_all(&content).unwrap();
                output.commit().unwrap();
            })
        }
        _ => panic!("usage: bench-files decompress ARCHIVE, or bench-files compress FILE ARCHIVE"),
    };
    println!("{seconds}");
}
