//! Tests of shape names, probability tables and serialization.

use sampcorr::shape::{Optimality, PmfTable, Shape, ShapeError};

use crate::generators::{build_bins, build_unit_bins};
use crate::reference::assert_close;

#[test]
fn shape_names_parse_case_insensitively() {
    for shape in Shape::NAMED {
        assert_eq!(shape.to_string().to_uppercase().parse(), Ok(shape));
    }
    assert_eq!("log_concave".parse(), Ok(Shape::LogConcave));
    let message = "bimodal".parse::<Shape>().unwrap_err().to_string();
    assert!(
        message.contains("\"bimodal\"") && message.contains("convex, log-concave"),
        "{message}"
    );
}

#[test]
fn table_is_sorted_merged_and_normalized() {
    let table = PmfTable::new([(1.0, 2.0), (0.0, 3.0), (1.0, 2.0), (-0.0, 1.0)]).unwrap();
    let (values, probabilities): (Vec<f64>, Vec<f64>) = table.entries().iter().copied().unzip();
    assert_close(&[values, probabilities].concat(), &[0.0, 1.0, 0.5, 0.5], 1e-15);
    let thirds = PmfTable::new([(1.0, 0.333), (2.0, 0.333), (3.0, 0.333)]).unwrap();
    assert_eq!(thirds.entries()[0], (1.0, 1.0 / 3.0));
}

#[test]
fn invalid_entry_error_reports_value_and_weight() {
    for weight in [f64::NAN, -0.5, f64::INFINITY] {
        let message = PmfTable::new([(1.0, 1.0), (7.5, weight)]).unwrap_err().to_string();
        assert!(message.contains(&format!("7.5 has weight {weight}")), "{message}");
    }
    assert_eq!(PmfTable::new([(1.0, 0.0)]), Err(ShapeError::NoWeight));
}

#[test]
fn table_probabilities_are_summed_per_bin() {
    let shape = Shape::Pmf(PmfTable::new((0..10).map(|value| (f64::from(value), 1.0))).unwrap());
    let bins = build_bins([(2.0, 1.0), (0.5, 1.0), (0.5, 1.0), (5.0, 5.0)]);
    assert_close(&shape.fit(&bins, &[]), &[2.0, 1.0, 0.0, 5.0], 1e-12);

    let disjoint = Shape::Pmf(PmfTable::new([(50.0, 1.0)]).unwrap());
    assert_eq!(disjoint.fit(&build_unit_bins(&[1.0, 1.0]), &[]), [0.0, 0.0]);
    assert_eq!(disjoint.nearest(&build_unit_bins(&[1.0, 1.0])).distance, 1.0);
}

#[test]
fn optimality_serializes_to_json() {
    let json =
        serde_json::to_string(&[Optimality::Exact, Optimality::Within(0.5), Optimality::Local]);
    assert_eq!(json.unwrap(), r#"["exact",{"within":0.5},"local"]"#);
}
