//! SAS transport and `.sas7bdat` files, which are only read.

mod sas7bdat;
mod transport;

use super::cells::encode_missing;
use super::time::TimeScale;
use super::{Kind, Variable};
pub use sas7bdat::read_file as read_sas7bdat_file;
pub use transport::read_file as read_transport_file;

const DATE_FORMATS: &str = "B8601DA DATE DAY DOWNAME E8601DA EURDFDD EURDFDE EURDFDN EURDFDWN \
    EURDFMN EURDFMY EURDFWDX EURDFWKX IS8601DA JULDAY JULIAN MINGUO MONNAME MONTH MONYY NENGO QTR \
    QTRR WEEKDATE WEEKDATX WEEKDAY WEEKU WEEKV WEEKW WORDDATE WORDDATX YEAR YYMON";
/// The date formats whose names may end in a letter that selects the separator.
const SEPARATED_DATE_FORMATS: &str = "DDMMYY MMDDYY MMYY YYMM YYMMDD YYQ YYQR";
const TIMESTAMP_FORMATS: &str = "B8601DN B8601DT B8601DX B8601DZ B8601LX DATEAMPM DATETIME DTDATE \
    DTMONYY DTWKDATX DTYEAR DTYYQC E8601DN E8601DT E8601DX E8601DZ E8601LX EURDFDT IS8601DN \
    IS8601DT IS8601DZ MDYAMPM";
const TIME_FORMATS: &str = "B8601LZ B8601TM B8601TZ E8601LZ E8601TM E8601TZ HHMM HOUR IS8601LZ \
    IS8601TM IS8601TZ MMSS NLTIMAP NLTIME TIME TIMEAMPM TOD";

/// Returns a numeric variable with the display `format`, which has `width` and `decimal_places`.
fn create_numeric_variable(format: &str, width: u16, decimal_places: u16) -> Variable {
    let name = format.trim().trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let name = &name.to_ascii_uppercase();
    let contains = |formats: &str, name: &str| formats.split_whitespace().any(|it| it == name);
    let stem = name.strip_suffix(['B', 'C', 'D', 'N', 'P', 'S']).unwrap_or(name);
    let is_date = contains(DATE_FORMATS, name)
        || contains(SEPARATED_DATE_FORMATS, name)
        || contains(SEPARATED_DATE_FORMATS, stem);
    let (kind, time_scale) = if is_date || name.starts_with("NLDATE") {
        (Kind::Date, TimeScale::DAYS_SINCE_1960)
    } else if contains(TIMESTAMP_FORMATS, name) || name.starts_with("NLDATM") {
        (Kind::Timestamp, TimeScale::SAS_SECONDS)
    } else if contains(TIME_FORMATS, name) {
        (Kind::Time, TimeScale::SECONDS)
    } else {
        (Kind::Number, TimeScale::default())
    };
    let is_fixed = matches!(&**name, "" | "F" | "COMMA" | "DOLLAR") && width > 0;
    let fixed_format = width.try_into().ok().zip(decimal_places.try_into().ok());
    Variable {
        kind,
        time_scale,
        fixed_format: fixed_format.filter(|_| is_fixed),
        ..Variable::default()
    }
}

/// Returns the missing value `.A` to `.Z` for the `tag` `A` to `Z`, or 2 to 27, and otherwise `.`.
fn decode_missing(tag: u8) -> f64 {
    encode_missing(u64::from(match tag {
        b'A'..=b'Z' => tag - b'A' + 1,
        2..=27 => tag - 1,
        _ => 0,
    }))
}
