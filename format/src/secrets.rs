//! Keeps passwords out of the command lines in a profile, which gets sent to other people.
//!
//! The user has seen the command that they typed, so only what looks like a secret is masked in it. They have
//! not seen the commands of its children, so those keep only what is known to be harmless:
//!
//! ```text
//! typed:  fetch --token abc https://me:pw@host/x -n 4     fetch --token *** https://***@host/x -n 4
//! child:  mysql -phunter2 --host=db schema.sql mydb       mysql -p*** --host=*** schema.sql ***
//! ```

const MASK: &str = "***";

/// A name is a secret's if one of its parts ends like this, as `--apikey` and `PGPASSWORD` do.
const SECRET_ENDINGS: [&str; 9] =
    ["password", "passwd", "passphrase", "token", "key", "secret", "secrets", "credential", "credentials"];
/// These count only as a whole part, so that `--bypass` and `--author` are no secrets.
const SECRET_PARTS: [&str; 6] = ["pass", "pw", "pwd", "auth", "authorization", "bearer"];
/// Common tools take a credential joined to these options: `mysql -phunter2`, `curl -ume:pw`, `redis-cli -apw`.
const CREDENTIAL_OPTIONS: [char; 5] = ['p', 'u', 'w', 'a', 'k'];
/// What is this short after one dash, such as `-np`, is a name with no room for a value.
const SHORT_NAME: usize = 3;

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut parts = name.split(|letter: char| !letter.is_ascii_alphabetic());
    parts.any(|part| SECRET_PARTS.contains(&part) || SECRET_ENDINGS.iter().any(|end| part.ends_with(end)))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

/// Whether the word after this one is a secret, as after `--password` or a header's `Authorization:`.
fn announces_a_secret(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'']);
    let name = word.strip_prefix('-').or_else(|| word.strip_suffix(':'));
    name.is_some_and(|name| is_name(name) && names_a_secret(name)) || ["Bearer", "Basic"].contains(&word)
}

/// Whether the word after this one may be `name:password`.
fn announces_a_login(word: &str) -> bool {
    ["-u", "--user", "--proxy-user"].contains(&word)
}

/// The command that the user typed, less the secrets in it.
pub fn mask_typed(words: &[String]) -> Vec<String> {
    let mut masked = Vec::new();
    let mut previous = "";
    for word in words {
        masked.push(match word.split_once('=') {
            _ if announces_a_secret(previous) => MASK.to_owned(),
            // One argument, whose value may hold spaces.
            Some((name, _)) if name.starts_with('-') && is_name(name) && names_a_secret(name) => {
                format!("{name}={MASK}")
            }
            _ => mask_script(previous, word),
        });
        previous = word;
    }
    masked
}

/// An argument may be a whole script, as that of `sh -c` is, so it is masked word by word.
fn mask_script<'a>(mut previous: &'a str, script: &'a str) -> String {
    let mut masked = String::new();
    // Set while the words belong to a quoted secret.
    let mut open_quote = None;
    for spaced in script.split_inclusive(char::is_whitespace) {
        let word = spaced.trim_end();
        if let Some(quote) = open_quote {
            if word.contains(quote) {
                open_quote = None;
                masked += &spaced[word.len()..];
            }
            continue;
        }
        if word.is_empty() {
            masked += spaced;
            continue;
        }
        let shown = mask_word(previous, word);
        masked += &shown;
        if let Some(hidden) = shown.strip_suffix(MASK).and_then(|kept| word.strip_prefix(kept)) {
            open_quote = ['"', '\''].into_iter().find(|&quote| is_left_open(hidden, quote));
        }
        if open_quote.is_none() {
            masked += &spaced[word.len()..];
        }
        previous = word;
    }
    masked
}

fn is_left_open(text: &str, quote: char) -> bool {
    text.starts_with(quote) && text.matches(quote).count() == 1
}

fn mask_word(previous: &str, word: &str) -> String {
    if announces_a_secret(previous) {
        return MASK.to_owned();
    }
    if let Some((user, _)) = word.split_once(':').filter(|_| announces_a_login(previous)) {
        return format!("{user}:{MASK}");
    }
    mask_settings(&mask_url(word))
}

/// `scheme://me:pw@host` becomes `scheme://***@host`. A careless password may hold `@` or `/`.
fn mask_url(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let Some((login, place)) = rest.rsplit_once('@') else { return word.to_owned() };
    let is_path = login.split_once('/').is_some_and(|(authority, _)| !authority.contains([':', '@']));
    if is_path { word.to_owned() } else { format!("{scheme}://{MASK}@{place}") }
}

/// Masks each `name=value` that names a secret: an option, a variable, or a part of a query.
fn mask_settings(word: &str) -> String {
    const SEPARATORS: [char; 2] = ['&', '?'];
    let mut masked = String::new();
    for separated in word.split_inclusive(SEPARATORS) {
        let setting = separated.trim_end_matches(SEPARATORS);
        let mut signs = setting.match_indices('=').map(|(at, _)| at);
        let last_name = |sign: usize| setting[..sign].rsplit(['=', '/', ',', ';']).next().unwrap_or_default();
        match signs.find(|&sign| names_a_secret(last_name(sign))) {
            // Outside a query the value runs to the end, whatever it holds.
            Some(sign) if !word.contains("://") => return format!("{masked}{}={MASK}", &setting[..sign]),
            Some(sign) => masked += &format!("{}={MASK}{}", &setting[..sign], &separated[setting.len()..]),
            None => masked += separated,
        }
    }
    masked
}

/// Stands for a word of the typed command in the settings, which are too small for the words themselves.
pub fn fingerprint(word: &str) -> u32 {
    crate::checksum(word.as_bytes())
}

/// A child's command, with only the program, the names of options, and the words that `is_harmless` knows.
pub fn mask_child(words: &[String], is_harmless: impl Fn(&str) -> bool) -> Vec<String> {
    let mask_argument = |previous: &str, word: &str| match word.split_once('=') {
        _ if announces_a_secret(previous) => MASK.to_owned(),
        _ if is_harmless(word) => word.to_owned(),
        Some((name, value)) if is_name(name) && is_whole_name(name) => {
            let is_shown = !names_a_secret(name) && is_harmless(value);
            format!("{name}={}", if is_shown { value } else { MASK })
        }
        _ if word.starts_with('-') && is_whole_name(word) => word.to_owned(),
        _ => match word.strip_prefix('-').and_then(|rest| rest.chars().next()) {
            Some(option) if option.is_ascii_alphabetic() => format!("-{option}{MASK}"),
            _ => MASK.to_owned(),
        },
    };
    let program = words.first().map(|program| mask_script("", program));
    let arguments = words.windows(2).map(|pair| mask_argument(&pair[0], &pair[1]));
    program.into_iter().chain(arguments).collect()
}

/// Whether this is the name of an option or a variable, with no value joined to it.
fn is_whole_name(word: &str) -> bool {
    if let Some(long) = word.strip_prefix("--") {
        return long.is_empty() || is_name(long);
    }
    let Some(name) = word.strip_prefix('-') else {
        // Base64 also ends in `=`, but has letters of both cases.
        return word == word.to_ascii_uppercase() || word == word.to_ascii_lowercase();
    };
    let is_plain_word = name.chars().all(|letter| letter.is_ascii_lowercase() || "-_".contains(letter));
    name.len() <= SHORT_NAME || is_plain_word && !name.starts_with(CREDENTIAL_OPTIONS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split('|').map(str::to_owned).collect()
    }

    #[test]
    fn a_typed_command_loses_its_secrets() {
        let cases = [
            ("app|--password|hunter2|-n|4", "app|--password|***|-n|4"),
            ("app|--api-key=a b|--dbPassword=x|-token|-x", "app|--api-key=***|--dbPassword=***|-token|***"),
            (
                "env|AWS_SECRET_ACCESS_KEY=a&b|PGPASSWORD=x|app",
                "env|AWS_SECRET_ACCESS_KEY=***|PGPASSWORD=***|app",
            ),
            ("git|https://me:p@s/s@host/repo", "git|https://***@host/repo"),
            ("git|--url=https://abc@host/repo", "git|--url=https://***@host/repo"),
            ("get|https://host/x?a=1&access_token=abc&b=2", "get|https://host/x?a=1&access_token=***&b=2"),
            ("curl|-u|me:pw|-H|Authorization: Bearer abc", "curl|-u|me:***|-H|Authorization: *** ***"),
            ("sh|-c|app --secret 'two words' -n 4", "sh|-c|app --secret *** -n 4"),
            ("sh|-c|TOKEN=\"a b c\" app\n--key  k", "sh|-c|TOKEN=*** app\n--key  ***"),
            ("app|--env=TOKEN=abc", "app|--env=TOKEN=***"),
        ];
        for (typed, masked) in cases {
            assert_eq!(mask_typed(&words(typed)), words(masked));
        }
    }

    #[test]
    fn a_typed_command_with_no_secret_stays_as_it_is() {
        for typed in [
            "mpirun|-np|4|-x|OMP_NUM_THREADS=2|lmp|-in|in.melt|-var|x|3",
            "app|--bypass|cache|--tokens|100|--author=me|--keyframes|3|",
            "python3|-u|run.py|https://host/@scope/name|/data/keys/a=b",
            "sh|-c|for i in 1 2; do  echo \"it's $i\"; done",
        ] {
            assert_eq!(mask_typed(&words(typed)), words(typed));
        }
    }

    #[test]
    fn a_child_keeps_its_program_its_options_and_what_is_known_to_be_harmless() {
        let is_harmless = |word: &str| word == "in.dat";
        let cases = [
            ("mysql|-phunter2|-pletmein|--host=db|in.dat|mydb", "mysql|-p***|-p***|--host=***|in.dat|***"),
            (
                "app|-np|4|-input|in.dat|--out=in.dat|-O2|--|-",
                "app|-np|***|-input|in.dat|--out=in.dat|-O2|--|-",
            ),
            ("app|--password|in.dat|--token|-abc|--key=in.dat", "app|--password|***|--token|***|--key=***"),
            ("env|HOME=/x|aHVudGVyMg==|-Dpw=x|-12345", "env|HOME=***|***|-Dpw=***|***"),
            ("sh|-c|curl -u me:pw host|--not a name", "sh|-c|***|***"),
        ];
        for (child, masked) in cases {
            assert_eq!(mask_child(&words(child), is_harmless), words(masked));
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_words_can_be_masked(words in proptest::collection::vec("(--key|://|[-=@:'\"&? \né]|pw|a){0,8}", 0..4)) {
            assert_eq!(mask_typed(&words).len(), words.len());
            assert_eq!(mask_child(&words, |_| false).len(), words.len());
        }
    }
}
