//! Tells from a column's name whether it holds an e-mail address, a phone or card number, or a national id.

/// Each counts as one word or as neighbouring words: `e_mail`, `nationalId` and `NATIONALID` all match.
const TERMS: &str = "email mail emailaddress emailaddr \
    phone phonenumber phoneno telephone tel mobile mobilenumber mobilephone cellphone homephone workphone fax msisdn \
    card cardnumber cardnum cardno creditcard creditcardnumber debitcard ccnumber ccnum pan cvv cvc \
    ssn socialsecurity socialsecuritynumber nationalid nationalidentity nationalidentifier nationalidentification \
    nationalinsurance nin nino taxid passport aadhaar";

/// The most words that one term is written as.
const LONGEST_RUN: usize = 3;

pub fn is_personal(name: &str) -> bool {
    let words = words(name);
    let mut runs = (1..=LONGEST_RUN)
        .flat_map(|length| words.windows(length))
        .map(<[String]>::concat);
    runs.any(|run| {
        TERMS
            .split(' ')
            .any(|term| run == term || run.strip_suffix('s') == Some(term))
    })
}

/// The runs of letters, in lower case, also split where the case says that a word starts.
fn words(name: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in name.split(|c: char| !c.is_alphabetic()) {
        let letters: Vec<char> = run.chars().collect();
        let is_lower = |at: usize| letters.get(at).is_some_and(|c| c.is_lowercase());
        let starts_word = |at: usize| {
            let plural = letters[at + 1..] == ['s'];
            letters[at].is_uppercase() && (is_lower(at - 1) || (is_lower(at + 1) && !plural))
        };
        let mut start = 0;
        for end in (1..=letters.len()).filter(|&at| at == letters.len() || starts_word(at)) {
            words.push(
                letters[start..end]
                    .iter()
                    .map(char::to_ascii_lowercase)
                    .collect(),
            );
            start = end;
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::is_personal;

    #[test]
    fn whole_words_count_in_any_spelling() {
        let names = "email EMAIL e_mail E-Mail eMail billingEmail2 emails PhoneNumber home_phone card creditCardNo \
            CARD_NUMBER ssn customerSSN SSNHash SSNs national_id NationalID nationalid social_security_number";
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
