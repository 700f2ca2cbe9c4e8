//! What a column's name or label suggests. It is weak evidence, which the values must support.

/// The lowercase words of a name, split at punctuation, digits and camel case.
pub(super) struct NameWords(Vec<String>);

impl NameWords {
    pub fn new(name: &str) -> Self {
        let mut words = vec![String::new()];
        let mut previous = ' ';
        for character in name.chars() {
            if !character.is_alphabetic() || (character.is_uppercase() && previous.is_lowercase()) {
                words.push(String::new());
            }
            if let Some(word) = words.last_mut().filter(|_| character.is_alphabetic()) {
                word.extend(character.to_lowercase());
            }
            previous = character;
        }
        words.retain(|word| !word.is_empty());
        Self(words)
    }

    /// Whether any word is in the space-separated list `words`.
    pub fn has_word(&self, words: &str) -> bool {
        self.matches_any(words, |word, other| word == other)
    }

    /// Whether any word starts with an item of the space-separated list `prefixes`.
    pub fn has_prefix(&self, prefixes: &str) -> bool {
        self.matches_any(prefixes, |word, prefix| word.starts_with(prefix))
    }

    /// Whether any word starts or ends with an item of the space-separated list `affixes`.
    pub fn has_affix(&self, affixes: &str) -> bool {
        self.matches_any(affixes, |word, affix| word.starts_with(affix) || word.ends_with(affix))
    }

    /// Whether the last word is in the space-separated list `words`.
    pub fn ends_with_word(&self, words: &str) -> bool {
        self.0.last().is_some_and(|last| words.split(' ').any(|word| word == last))
    }

    /// Whether the words include a phrase of the comma-separated list `phrases`.
    pub fn has_phrase(&self, phrases: &str) -> bool {
        let text = format!(" {} ", self.0.join(" "));
        phrases.split(',').any(|phrase| text.contains(&format!(" {} ", phrase.trim())))
    }

    /// Whether the words are exactly a phrase of the comma-separated list `phrases`.
    pub fn is_phrase(&self, phrases: &str) -> bool {
        let text = self.0.join(" ");
        phrases.split(',').any(|phrase| text == phrase.trim())
    }

    fn matches_any(&self, list: &str, matches: impl Fn(&str, &str) -> bool) -> bool {
        self.0.iter().any(|word| list.split(' ').any(|item| matches(word, item)))
    }
}
