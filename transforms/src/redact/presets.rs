//! Finds personal data in free text. Each search reads a byte a bounded number of times, and where
//! the text is unclear it errs toward hiding.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;

type Finds = Vec<Range<usize>>;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    Email,
    Card,
    Phone,
}

impl Preset {
    pub fn find(self, text: &str, finds: &mut Finds) {
        match self {
            Self::Email => emails(text, finds),
            Self::Card => cards(text, finds),
            Self::Phone => phones(text, finds),
        }
    }
}

fn emails(text: &str, finds: &mut Finds) {
    for (at, _) in text.match_indices('@') {
        let start = text[..at]
            .trim_end_matches(|c: char| is_letter_or_digit(c) || "._%+-'&=#$!~^".contains(c))
            .len();
        let after = &text[at + 1..];
        let rest = after
            .trim_start_matches(|c: char| is_letter_or_digit(c) || matches!(c, '.' | '-' | '_'));
        let domain = after[..after.len() - rest.len()].trim_end_matches(['.', '-', '_']);
        if start < at && domain.contains('.') {
            finds.push(start..at + 1 + domain.len());
        }
    }
}

/// Combining accents count, or an address would be cut in two at one.
fn is_letter_or_digit(c: char) -> bool {
    c.is_alphanumeric() || ('\u{300}'..='\u{36f}').contains(&c)
}

/// The runs of digits in a text.
fn groups(text: &str) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    for (at, _) in text
        .bytes()
        .enumerate()
        .filter(|(_, byte)| byte.is_ascii_digit())
    {
        match groups.last_mut() {
            Some(group) if group.end == at => group.end += 1,
            _ => groups.push(at..at + 1),
        }
    }
    groups
}

/// Any neighbouring groups with 13 to 19 digits that pass Luhn's check, so that an expiry date or
/// a second card beside a card does not hide it.
fn cards(text: &str, finds: &mut Finds) {
    let groups = groups(text);
    for (index, first) in groups.iter().enumerate() {
        let (mut digits, mut end) = (0, first.start);
        for group in &groups[index..] {
            digits += group.len();
            if digits > 19
                || !matches!(
                    &text[end..group.start],
                    "" | " " | "-" | "." | "  " | " - " | "\u{a0}"
                )
            {
                break;
            }
            end = group.end;
            if digits >= 13 && passes_luhn(&text[first.start..end]) {
                finds.push(first.start..end);
            }
        }
    }
}

fn passes_luhn(text: &str) -> bool {
    let digits = text
        .bytes()
        .rev()
        .filter(u8::is_ascii_digit)
        .map(|byte| u32::from(byte - b'0'));
    let terms = digits.enumerate().map(|(index, digit)| {
        if index % 2 == 0 {
            digit
        } else {
            digit * 2 % 10 + digit / 5
        }
    });
    terms.sum::<u32>().is_multiple_of(10)
}

fn phones(text: &str, finds: &mut Finds) {
    let groups = groups(text);
    let is_gap = |gap: &str| gap.len() <= 3 && gap.chars().all(|c| " -.()\u{a0}".contains(c));
    for mut run in groups.chunk_by(|left, right| is_gap(&text[left.end..right.start])) {
        while let Some(rest) = after_date(text, run) {
            run = rest;
        }
        let (Some(first), Some(last)) = (run.first(), run.last()) else {
            continue;
        };
        let before = &text[..first.start];
        let lead = ["+(", "(+", "+", "("]
            .into_iter()
            .find(|lead| before.ends_with(lead))
            .unwrap_or_default();
        let digits: usize = run.iter().map(Range::len).sum();
        let is_phone = match run {
            [_] if digits > 15 => false,
            [exchange, line] if (exchange.len(), line.len()) == (3, 4) => true,
            _ => digits >= if lead.contains('+') { 7 } else { 9 },
        };
        if is_phone {
            // An opening bracket belongs to the number only if it closes inside it.
            let owns_lead = lead != "(" || text[first.start..last.end].contains(')');
            finds.push(first.start - if owns_lead { lead.len() } else { 0 }..last.end);
        }
    }
}

/// The groups after a leading `YYYY-MM-DD` of the 20th or 21st century.
fn after_date<'a>(text: &str, run: &'a [Range<usize>]) -> Option<&'a [Range<usize>]> {
    let ([year, _, day], rest) = run.split_first_chunk()?;
    let date = &text[year.start..day.end];
    let is_date = (date.starts_with("19") || date.starts_with("20"))
        && crate::calendar::parse(crate::calendar::DATE, date).is_some();
    is_date.then_some(rest)
}
