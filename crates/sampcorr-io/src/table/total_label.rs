//! Recognition of the words that label a row of totals.

/// Words for a total, in lower case.
const TOTAL_WORDS: &str = "total totals subtotal subtotals sum overall summe zwischensumme gesamt \
    gesamtsumme gesamtergebnis insgesamt totaux somme totale subtotale totaal subtotaal totalt \
    summa suma soma razem ogółem celkem összesen yhteensä toplam jumlah итого итог всего σύνολο \
    合計 合计 總計 总计 総計 小計 小计 합계 총계 소계";

/// Words that only qualify a word for a total, as in `Grand total`.
const QUALIFIERS: &str = "grand sub sous général general geral generale общий genel";

/// How clearly a cell labels its row as a total, in ascending order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TotalLabel {
    Absent,
    /// A word for a total among other words: `North total`, but also `Total cholesterol`.
    Partial,
    /// A word for a total on its own: `Total:`, `Grand total`.
    Complete,
}

impl TotalLabel {
    pub fn from_text(text: &str) -> Self {
        let text = text.to_lowercase();
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
        if !words.clone().any(|word| is_in(TOTAL_WORDS, word)) {
            Self::Absent
        } else if words.clone().all(|word| is_in(TOTAL_WORDS, word) || is_in(QUALIFIERS, word)) {
            Self::Complete
        } else {
            Self::Partial
        }
    }
}
