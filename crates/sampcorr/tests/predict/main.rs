//! Conditional imputation and the predictor test, on simulated tables whose truth is known.

mod evidence;
mod imputation;
mod predictors;
mod simulate;
