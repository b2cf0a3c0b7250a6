//! The wording of syntax errors.

use rustpython_parser::{ParseError, ParseErrorType, Tok, lexer::LexicalErrorType};

use crate::frontend::{Diagnostic, Source, Span};

pub(in crate::frontend) fn syntax(span: Span, message: &str, help: &str) -> Diagnostic {
    Diagnostic::error("syntax", span, message).with_help(help)
}

/// Other tools take workflows in JavaScript. Help with its first slip would lead to one error after another.
pub(super) fn naming_javascript(error: Diagnostic, text: &str) -> Diagnostic {
    let starts = ["export const ", "export default ", "const ", "let ", "function ", "async function "];
    let has_javascript = text.lines().any(|line| starts.iter().any(|start| line.starts_with(start)));
    if has_javascript && !text.contains("def main") {
        error.with_help("this looks like JavaScript; write the workflow in Python, as `async def main():`")
    } else {
        error
    }
}

pub(super) fn stray_character(stray: char, at: usize) -> Diagnostic {
    let help = match stray {
        '\0' => "save the script as UTF-8; this looks like UTF-16 or a binary file",
        '`' => "a script is plain Python: remove any Markdown fence, and write templates as f\"{x}\"",
        '&' => "write `and`",
        '|' => "write `or`",
        '!' => "write `not`",
        '?' => "write `a if condition else b`",
        '$' => "the script's input is the string `args`",
        '‘' | '’' | '“' | '”' => "write straight quotes: ' or \"",
        _ if stray.is_whitespace() => "replace it with an ordinary space",
        _ => "remove it, or put it in a string or a comment",
    };
    let message = format!("unexpected character `{}` (U+{:04X})", stray.escape_debug(), u32::from(stray));
    syntax(Span::new(at, at + stray.len_utf8()), &message, help)
}

pub(super) fn from_parser(error: &ParseError, source: &Source) -> Diagnostic {
    let text = source.text();
    let start = text.floor_char_boundary(usize::from(error.offset).min(text.trim_end().len()));
    let word = text[start..].split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("");
    let span = Span::new(start, text.ceil_char_boundary(start + word.len().max(1)));
    let (message, help) = match &error.error {
        ParseErrorType::UnrecognizedToken(Tok::Indent, _) => (
            "unexpected indentation".into(),
            "line it up with the statement above, or end that line with `:`",
        ),
        _ if error.error.is_indentation_error() => {
            ("an indented block is missing".into(), "indent the body under its header, or write `pass`")
        }
        ParseErrorType::UnrecognizedToken(token, _) | ParseErrorType::ExtraToken(token) => {
            let line_start = source.line_start(source.line_of(span.start)) as usize;
            unexpected(token, source.slice(span), text[line_start..start].trim())
        }
        ParseErrorType::Lexical(error) => from_grammar_action(error),
        ParseErrorType::Eof | ParseErrorType::InvalidToken => (
            "the script ends in the middle of a statement".into(),
            "finish it; `try` needs `except` or `finally`",
        ),
    };
    syntax(span, &message, help)
}

/// `before` is the part of the line before the token.
fn unexpected(token: &Tok, text: &str, before: &str) -> (String, &'static str) {
    let headers = ["if", "elif", "else", "for", "while", "def", "async", "class", "try", "except", "finally"];
    let first_word = before.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("");
    let is_header = headers.contains(&first_word);
    let help = match token {
        Tok::Newline | Tok::Lbrace if is_header && text != "f" => {
            "end a header with `:`, and indent its body"
        }
        Tok::Newline => "finish the expression, or put brackets around one that spans lines",
        Tok::Dedent => "the block above is incomplete; `try` needs `except` or `finally`",
        Tok::Equal if is_header => "compare with `==`",
        Tok::Greater if before.ends_with('=') => "write a function as `lambda x: ...`",
        Tok::Async if !before.is_empty() => "drop `async`: a lambda may return a call that is not awaited",
        Tok::Comma if first_word == "except" => "put the classes in parentheses: `except (A, B):`",
        Tok::DoubleSlash if before.is_empty() => "a comment begins with `#`",
        _ if matches!(before, "const" | "let" | "var") => "assign without a keyword: `name = value`",
        _ if before == "print" => "write `print(...)`",
        _ if before.is_empty() => "check the statement above for a missing comma, bracket or `except`",
        _ => "check for a missing comma, operator or quote just before it",
    };
    let message = match token {
        Tok::Newline => "the line ends too early".into(),
        Tok::Dedent => "the block ends too early".into(),
        Tok::String { .. } => "unexpected string".into(),
        Tok::Lbrace if text != "{" => "unexpected f-string".into(),
        Tok::Rpar if text != ")" => "this expression ends too early".into(),
        _ => format!("unexpected `{text}`"),
    };
    (message, help)
}

fn from_grammar_action(error: &LexicalErrorType) -> (String, &'static str) {
    let help = match error {
        LexicalErrorType::UnicodeError | LexicalErrorType::StringError => {
            return (
                "this string has an invalid escape".into(),
                "write `\\\\` for a backslash, or use r\"...\"",
            );
        }
        LexicalErrorType::DefaultArgumentError => "put the parameters that have defaults last",
        LexicalErrorType::PositionalArgumentError | LexicalErrorType::UnpackedArgumentError => {
            "put the positional arguments first"
        }
        LexicalErrorType::DuplicateArgumentError(_) | LexicalErrorType::DuplicateKeywordArgumentError(_) => {
            "rename or remove one of the two"
        }
        _ => "rewrite this part as valid Python 3.12",
    };
    (error.to_string(), help)
}
