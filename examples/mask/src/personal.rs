//! Tells from a column's name whether it holds an e-mail address, a phone or card number, or a
//! national id.

/// The terms that mark a column, with spaces between them. A name may have one as one word or as
/// neighbouring words: `e_mail`, `nationalId` and `NATIONALID` all match.
const TERMS: &str = "email mail emailaddress emailaddr \
    phone phonenumber phoneno telephone tel mobile mobilenumber mobilephone cellphone homephone \
    workphone fax msisdn \
    card cardnumber cardnum cardno creditcard creditcardnumber debitcard ccnumber ccnum pan \
    cvv cvc \
    ssn socialsecurity socialsecuritynumber nationalid nationalidentity nationalidentifier \
    nationalidentification nationalinsurance nin nino taxid passport aadhaar";

/// The most words that one term is written as.
const LONGEST_RUN: usize = 3;

pub fn is_personal(name: &str) -> bool {
    let words = words(name);
    for length in 1..=LONGEST_RUN {
        if words.windows(length).any(|run| is_term(&run.concat())) {
            return true;
        }
    }
    false
}

/// Returns whether `text` is one of the terms, or its plural.
fn is_term(text: &str) -> bool {
    let singular = text.strip_suffix('s');
    TERMS
        .split(' ')
        .any(|term| text == term || singular == Some(term))
}

/// Returns the runs of letters in lower case, also split where the case says that a word starts.
fn words(name: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in name.split(|c: char| !c.is_alphabetic()) {
        let letters: Vec<char> = run.chars().collect();
        let mut word = String::new();
        for (at, letter) in letters.iter().enumerate() {
            if at > 0 && starts_word(&letters, at) {
                words.push(std::mem::take(&mut word));
            }
            word.push(letter.to_ascii_lowercase());
        }
        if !word.is_empty() {
            words.push(word);
        }
    }
    words
}

/// Returns whether a letter after the first starts a word, as `E` in `workEmail` and `H` in
/// `SSNHash` do. The `N` in `SSNs` does not.
fn starts_word(letters: &[char], at: usize) -> bool {
    let after = &letters[at + 1..];
    let follows_lower = letters[at - 1].is_lowercase();
    let precedes_lower = after.first().is_some_and(|next| next.is_lowercase());
    let ends_plural = after == ['s'];
    letters[at].is_uppercase() && (follows_lower || (precedes_lower && !ends_plural))
}

#[cfg(test)]
mod tests {
    use super::is_personal;

    #[test]
    fn whole_words_count_in_any_spelling() {
        let names = "email EMAIL e_mail E-Mail eMail billingEmail2 emails PhoneNumber home_phone \
            card creditCardNo CARD_NUMBER ssn customerSSN SSNHash SSNs national_id NationalID \
            nationalid social_security_number";
        for name in names.split(' ') {
            assert!(is_personal(name), "{name}");
        }
    }

    #[test]
    fn parts_of_words_do_not() {
        for name in [
            "discard",
            "cardinality",
            "isDiscarded",
            "microphone",
            "hotel",
            "company",
            "id",
            "national",
            "",
            "_",
        ] {
            assert!(!is_personal(name), "{name}");
        }
    }
}
