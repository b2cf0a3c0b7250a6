//! Reading a bash command far enough to know every program that it starts.

use std::iter::Peekable;
use std::str::Chars;

/// Redirections that write no file.
const HARMLESS_REDIRECTIONS: [&str; 6] =
    [">&1", ">&2", ">/dev/null", "> /dev/null", "</dev/null", "< /dev/null"];
const KEYWORDS: &str =
    "case coproc do done elif else esac fi for function if in select then time until while";

/// The words of each command in a line such as `git log -3 | head && ls 2>&1`.
///
/// None if bash could do more with it than start those programs: it has a substitution, a variable,
/// a redirection to a file, an assignment, a subshell, a loop or a background job.
pub(super) fn plain_commands(line: &str) -> Option<Vec<Vec<String>>> {
    let (mut commands, mut words) = (Vec::new(), Vec::new());
    let mut characters = line.chars().peekable();
    while let Some(&next) = characters.peek() {
        match next {
            ' ' | '\t' => drop(characters.next()),
            ';' | '\n' | '|' | '&' => {
                characters.next();
                if next == '&' {
                    characters.next_if_eq(&'&')?;
                }
                commands.push(std::mem::take(&mut words));
            }
            '<' | '>' => skip_harmless_redirection(&mut characters)?,
            '#' => return None,
            _ => {
                let word = read_word(&mut characters)?;
                let is_stream_number = matches!(word.as_str(), "1" | "2") && characters.peek() == Some(&'>');
                if !is_stream_number {
                    words.push(word);
                }
            }
        }
    }
    commands.push(words);
    commands.retain(|words| !words.is_empty());
    (!commands.is_empty() && commands.iter().all(|words| is_plain(words))).then_some(commands)
}

fn is_plain(words: &[String]) -> bool {
    // These run a substitution in an array's index even if it is quoted: `test -v 'a[$(b)]'`.
    let reads_variables = "declare export let local printf read readonly test typeset unset wait"
        .split(' ')
        .any(|name| name == words[0]);
    is_program_name(&words[0]) && !(reads_variables && words.iter().any(|word| word.contains(['$', '`'])))
}

fn ends_word(character: char) -> bool {
    " \t\n;|&<>".contains(character)
}

fn skip_harmless_redirection(characters: &mut Peekable<Chars<'_>>) -> Option<()> {
    *characters = HARMLESS_REDIRECTIONS.iter().find_map(|redirection| {
        let mut rest = characters.clone();
        let matches = redirection.chars().all(|expected| rest.next() == Some(expected));
        (matches && rest.peek().is_none_or(|&next| ends_word(next))).then_some(rest)
    })?;
    Some(())
}

fn read_word(characters: &mut Peekable<Chars<'_>>) -> Option<String> {
    let (mut word, mut quote) = (String::new(), None);
    while let Some(character) = characters.next_if(|&next| quote.is_some() || !ends_word(next)) {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => word.push(character),
            (_, '$' | '`') | (None, '(' | ')') => return None,
            (_, '\\') => match characters.next()? {
                '\n' => return None,
                escaped if quote.is_none() || "$`\"\\".contains(escaped) => word.push(escaped),
                other => word.extend(['\\', other]),
            },
            (None, '\'' | '"') => quote = Some(character),
            _ => word.push(character),
        }
    }
    quote.is_none().then_some(word)
}

fn is_program_name(word: &str) -> bool {
    !word.is_empty()
        && word.chars().all(|character| character.is_alphanumeric() || "_-./+".contains(character))
        && !KEYWORDS.split(' ').any(|keyword| keyword == word)
}

/// Whether a profile's pattern, such as `git log *` or `git log:*`, covers a command's words.
/// A `*` stands for any text, and one that is the last word for no more words too.
pub(super) fn matches_pattern(pattern: &str, words: &[String]) -> bool {
    let pattern = pattern.strip_suffix(":*").map_or_else(|| pattern.to_owned(), |start| format!("{start} *"));
    // No argument can hold a NUL, so a space inside quotes does not pass for the end of a word.
    let Some(pattern) = shlex::split(&pattern).map(|words| words.join("\0")) else { return false };
    let command = words.join("\0");
    matches_wildcards(&pattern, &command)
        || pattern.strip_suffix("\0*").is_some_and(|start| matches_wildcards(start, &command))
}

fn matches_wildcards(pattern: &str, text: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_program_of_a_plain_line_is_found() {
        for (line, expected) in [
            ("git log -3", "git,log,-3"),
            ("a 'b; c' \"d $ e\"x", ""),
            ("a 'b; $(c)' \"d\\\"\"x e\\ f", "a,b; $(c),d\"x,e f"),
            ("a;b&&c || d|e\nf;", "a b c d e f"),
            ("cargo test 2>&1 >/dev/null | tail -n 2", "cargo,test tail,-n,2"),
        ] {
            let commands = plain_commands(line).unwrap_or_default();
            assert_eq!(commands.iter().map(|words| words.join(",")).collect::<Vec<_>>().join(" "), expected);
        }
    }

    #[test]
    fn a_line_that_can_do_more_is_not_plain() {
        let lines = "a $(b)¦a `b`¦a \"$(b)\"¦a $B¦a > b¦a >/dev/nullx¦a >&1x¦a <(b)¦a <<E¦a & b¦a |& b¦(a)¦{ a; }¦\
            test -v 'a[$(b)]'¦B=1 a¦! a¦if a; then b; fi¦a 'b¦a # '\nb #'¦a\\\nb¦*¦a $'\\''; b #'¦¦;";
        for line in lines.split('¦') {
            assert_eq!(plain_commands(line), None, "{line}");
        }
    }

    #[test]
    fn patterns_match_whole_words() {
        let matches = |pattern, line| matches_pattern(pattern, &plain_commands(line).unwrap()[0]);
        for pattern in ["git log *", "git log:*"] {
            assert!(matches(pattern, "git log") && matches(pattern, "git  'log' -p a"));
            assert!(
                !matches(pattern, "git logs") && !matches(pattern, "git 'log x'") && !matches(pattern, "git")
            );
        }
        assert!(matches("npm test", "npm test") && !matches("npm test", "npm test x"));
        assert!(matches("git * main", "git diff -p main") && !matches("git * main", "git main"));
        assert!(matches("npm run test*", "npm run test:unit"));
    }
}
