//! Times the repair of a column in memory, on one thread: `bench-repair JOB INPUT`.
//!
//! INPUT holds the column as little-endian `f64` values.

use std::error::Error;

use sampcorr::repair::{Correction, Diagnosis, Model, Options, Tally, find_ranges_to_refine};
use sampcorr::shape::Shape;
use sampcorr_bench::{read_floats, time_call};

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [job, input] = &args[..] else {
        return Err("usage: bench-repair check|repair|apply|copy|sample INPUT".into());
    };
    let (values, options) = (read_floats(input)?, Options::new(Shape::Unimodal));
    let diagnosis = diagnose_column(&values, &options);
    let model = Model::new("x", None, &options, vec![Correction::new(None, &diagnosis)?]);
    let (plan, sampler) = (model.plan(&model.groups()[0], 0), model.sampler(None, 0)?);
    let seconds = match job.as_str() {
        "check" => time_call(|| diagnose_column(&values, &options).findings()),
        "repair" => {
            time_call(|| diagnose_column(&values, &options).plan().map(|plan| plan.apply(&values)))
        }
        "apply" => time_call(|| plan.apply(&values)),
        "copy" => {
            let mut options = options;
            options.fix.clear();
            let identity_plan = diagnose_column(&values, &options).plan()?;
            time_call(|| identity_plan.apply(&values))
        }
        "sample" => time_call(|| sampler.draw(values.len())),
        _ => return Err(format!("unknown job {job:?}").into()),
    };
    println!("{seconds:e}");
    Ok(())
}

fn diagnose_column(values: &[f64], options: &Options) -> Diagnosis {
    let mut tally = Tally::new();
    tally.add_all(values);
    for range in find_ranges_to_refine(&tally, options) {
        let mut range_tally = Tally::new();
        range_tally.add_within(values, &range);
        tally.refine(&range_tally.bins());
    }
    Diagnosis::new(&tally, options).expect("the generated column can be diagnosed")
}
