//! Currency symbols before or after a number, and units of measurement after it.

use std::sync::LazyLock;

use foldhash::HashSet;

/// Currency symbols that may touch the digits. One that ends with another comes before it.
const CURRENCY_SIGNS: &str = "US$ HK$ NZ$ MX$ NT$ R$ A$ C$ S$ $ € £ ¥ ₹ ₩ ₽ ₺ ₪ ₫ ₱ ₦ ₴ ฿ 円 元 원";

/// The euro, pound and yen signs in Windows-1252.
const LEGACY_CURRENCY_SIGNS: [&[u8]; 3] = [b"\x80", b"\xA3", b"\xA5"];

/// Currency symbols that need a space, without which they would be part of an identifier.
const CURRENCY_CODES: &str = "USD EUR GBP JPY CHF CAD AUD NZD CNY INR BRL MXN ZAR SEK NOK DKK PLN \
    CZK kr. kr zł Kč Ft Rs. Rs Rp";

/// Units in lower case, except those such as `ns` and `nm` that also abbreviate a missing value.
const UNIT_NAMES: &str = "% ‰ $ € £ ¥ ° °c °f degc degf deg degree degrees celsius k rad \
    µm μm um mm cm dm m km in inch inches ft feet yd mi mile miles meter meters metre metres \
    ha acre acres sqft sqm ng µg μg ug mcg mg g kg t lb lbs oz gram grams ton tons tonne tonnes \
    µl μl ul ml cc cl dl l gal µs μs ms s sec second seconds min minute minutes \
    h hr hrs hour hours d day days week weeks month months y yr yrs year years \
    hz khz mhz ghz rpm bpm mph kph mpg knots n kn pa hpa kpa mpa bar mbar dbar atm psi mmhg \
    j kj mj cal kcal w kw mw gw hp wh kwh mwh gwh v mv kv a ma mah ohm db lux \
    mol mmol µmol μmol umol nmol meq iu u ppm ppb psu ntu percent pct count counts points \
    kb mb gb tb bytes usd eur gbp chf jpy dollars euro euros jahre tage ans jours años";

/// The one-letter units that may touch the digits. With another, as in `12A` or `5k`, the cell is
/// more likely a code or an abbreviated number.
const UNSPACED_LETTERS: &[u8] = b"gmlsh";

/// What may separate a symbol from its number.
const SPACES: [&[u8]; 5] = [b" ", "\u{A0}".as_bytes(), "\u{202F}".as_bytes(), b"\xA0", b""];

const MAX_SYMBOL_LEN: usize = 15;

/// Each currency symbol, and whether it needs a space.
static CURRENCIES: LazyLock<Vec<(&[u8], bool)>> = LazyLock::new(|| {
    let signs = CURRENCY_SIGNS.split(' ').map(str::as_bytes).chain(LEGACY_CURRENCY_SIGNS);
    let codes = CURRENCY_CODES.split(' ').map(|code| (code.as_bytes(), true));
    signs.map(|sign| (sign, false)).chain(codes).collect()
});

/// Whether `name`, which is in lower case and in UTF-8 or Latin-1, is a unit such as `kg`.
pub fn is_unit_name(name: &[u8]) -> bool {
    static NAMES: LazyLock<HashSet<Vec<u8>>> = LazyLock::new(|| {
        let to_latin1 = |name: &str| name.chars().map(|it| u8::try_from(it).ok()).collect();
        let encodings = UNIT_NAMES.split(' ').flat_map(|name| [Some(name.into()), to_latin1(name)]);
        encodings.flatten().collect()
    });
    NAMES.contains(name)
}

/// A short byte string that needs no allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Symbol {
    bytes: [u8; MAX_SYMBOL_LEN],
    len: u8,
}

impl Symbol {
    fn new(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; MAX_SYMBOL_LEN];
        bytes.get_mut(..text.len())?.copy_from_slice(text);
        Some(Self { bytes, len: text.len() as u8 })
    }

    fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// A currency or a unit of measurement. The spellings `lb`, `lbs` and `LB` are one unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit {
    name: Symbol,
    pub is_currency: bool,
}

impl Unit {
    /// Parses a unit of measurement or a quotient of such units, as are `kg` and `kg/m²`.
    fn parse_measure(text: &[u8]) -> Option<Self> {
        let mut name = Symbol::new(text)?;
        name.bytes.make_ascii_lowercase();
        if let [singular @ .., b's'] = name.as_bytes()
            && singular.len() > 1
            && is_unit_name(singular)
        {
            name = Symbol::new(singular)?;
        }
        let is_factor = |factor: &[u8]| {
            let exponents = ["", "2", "3", "²", "³"].iter();
            exponents.filter_map(|it| factor.strip_suffix(it.as_bytes())).any(is_unit_name)
        };
        let is_unit = name.as_bytes().trim_prefix(b"/").split(|&byte| byte == b'/').all(is_factor);
        is_unit.then_some(Self { name, is_currency: false })
    }

    /// Whether `suffix`, which follows a number, is this unit in its most common spelling.
    #[inline]
    pub fn matches_suffix(&self, suffix: &[u8]) -> bool {
        let name = self.name.as_bytes();
        !self.is_currency
            && (suffix.strip_prefix(b" ") == Some(name) || suffix == name && name == b"%")
    }
}

/// The spelling of a unit, and its position relative to the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnitAffix {
    pub unit: Unit,
    spelling: Symbol,
    space: &'static [u8],
    is_suffix: bool,
}

impl UnitAffix {
    /// Removes a unit from either end of `text`, and returns it with the remainder.
    pub fn strip(text: &[u8]) -> Option<(Self, &[u8])> {
        Self::strip_currency(text).or_else(|| Self::strip_measure(text))
    }

    fn strip_currency(text: &[u8]) -> Option<(Self, &[u8])> {
        [false, true].into_iter().find_map(|is_suffix| {
            let strip = |text, affix: &[u8]| match is_suffix {
                true => <[u8]>::strip_suffix(text, affix),
                false => <[u8]>::strip_prefix(text, affix),
            };
            let get_outer_byte =
                |text: &[u8]| if is_suffix { text.last() } else { text.first() }.copied();
            let outer_byte = get_outer_byte(text).filter(|byte| !byte.is_ascii_digit())?;
            let mut symbols =
                CURRENCIES.iter().filter(|it| get_outer_byte(it.0) == Some(outer_byte));
            symbols.find_map(|&(symbol, needs_space)| {
                let rest = strip(text, symbol)?;
                let (space, rest) =
                    SPACES.into_iter().find_map(|space| Some((space, strip(rest, space)?)))?;
                let spelling = Symbol::new(symbol)?;
                let unit = Unit { name: spelling, is_currency: true };
                let affix = Self { unit, spelling, space, is_suffix };
                (!needs_space || !space.is_empty()).then_some((affix, rest))
            })
        })
    }

    fn strip_measure(text: &[u8]) -> Option<(Self, &[u8])> {
        let ends = text.len().saturating_sub(MAX_SYMBOL_LEN + 3).max(1)..text.len();
        let is_number_end =
            |&end: &usize| text[end - 1].is_ascii_digit() && !text[end].is_ascii_digit();
        ends.filter(is_number_end).find_map(|end| {
            let (number, suffix) = text.split_at(end);
            let (space, symbol) =
                SPACES.into_iter().find_map(|space| Some((space, suffix.strip_prefix(space)?)))?;
            let is_code = matches!(suffix, [it] if it.is_ascii_alphabetic() && !UNSPACED_LETTERS.contains(it));
            let unit = Unit::parse_measure(symbol).filter(|_| !is_code)?;
            Some((Self { unit, spelling: Symbol::new(symbol)?, space, is_suffix: true }, number))
        })
    }

    /// Attaches the unit to the number in `output[start..]`.
    pub fn attach(self, start: usize, output: &mut Vec<u8>) {
        let symbol = self.spelling.as_bytes();
        if self.is_suffix {
            output.extend(self.space.iter().chain(symbol));
        } else {
            output.splice(start..start, symbol.iter().chain(self.space).copied());
        }
    }
}
