//! Makes text from a guest, a bundle or a registry safe to show.

const MAX_SHOWN_CHARS: usize = 2000;

/// Returns the text as one line of bounded length, with its control characters escaped.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for (index, character) in text.trim().chars().enumerate() {
        if index == MAX_SHOWN_CHARS {
            shown.push_str("...");
            break;
        }
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
