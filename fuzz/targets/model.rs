//! A model that loads can be saved again, applied and sampled, and produces only finite numbers.
#![no_main]

use sampcorr::repair::{BatchChanges, Model, TableModel};

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(model) = TableModel::from_json(json) else { return };
    let saved = model.to_json();
    assert_eq!(TableModel::from_json(saved.as_bytes()).unwrap().to_json(), saved);
    model.columns().iter().for_each(check_column);
});

fn check_column(model: &Model) {
    let saved = model.to_json();
    // The numbers in the file are the boundaries of its rules.
    let tokens = saved.split(|c: char| c.is_whitespace() || "[],:".contains(c));
    let mut values: Vec<f64> = tokens.filter_map(|token| token.parse().ok()).take(200).collect();
    values.retain(|value| value.is_finite());
    values.extend([f64::MIN, -0.0, 0.5, f64::MAX]);
    values.sort_by(f64::total_cmp);
    values.dedup();
    for group in model.groups() {
        let plan = model.plan(group, model.seed());
        assert!(plan.apply(&values).iter().all(|value| value.is_finite() || plan.may_blank()));
        BatchChanges::default().reject_rows(&values, |_| &plan, |index| index as u64);
        for &value in &values {
            let rule = plan.get_rule(value);
            assert!((0.0..f64::INFINITY).contains(&rule.weight()));
            assert!((0.0..=1.0).contains(&rule.contamination_probability()));
        }
        let table: Vec<(f64, u64)> = values.iter().map(|&value| (value, 7)).collect();
        let total = plan.redistribute(&table).iter().map(|entry| entry.1).sum::<u64>();
        assert!(total == 7 * values.len() as u64 || plan.may_blank());
        group.compute_corrected_distribution();
        group.recount_findings(group.observed());
    }
    if let Ok(sampler) = model.sampler(None, 0) {
        let mut draws = [0.0; 32];
        sampler.fill(0, &mut draws);
        assert!(draws.iter().all(|value| value.is_finite()));
    }
}
