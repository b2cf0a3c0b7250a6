use super::{Context, Rule};
use crate::frontend::commands::{MAX_COMMANDS, Refusal};

pub static RULE: Rule = Rule {
    code: "computed-command",
    summary: "a command for `shell` that the script's text does not show",
    explanation: "An error anywhere. The approval lists every command that a script can run, and no answer or input may\n\
        become shell code. So a string for bash must be a literal, or a parameter of `main` as it was given.\n\
        Either may pass through variables, lists, loops and helpers, but nothing may be added to it. The same\n\
        holds after a shell's `-c`, and for a parameter that a called workflow runs. A list goes to no shell:\n\
        its first item must be a literal, and the others may be any strings.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    return await shell(f"git log --oneline -- {args}")
"#;

const MENDED: &str = r#"async def main():
    return await shell(["git", "log", "--oneline", "--", args])
"#;

const PASS_AS_ARGUMENT: &str = "for a pipe, keep the script literal and pass the value after it: \
    `[\"bash\", \"-c\", 'grep -r \"$1\" . | head', \"bash\", value]`";

fn check(context: &mut Context<'_>) {
    for name in context.sites.handed_on.iter().filter(|name| name.text == "shell") {
        let help = "call it where its command can be seen, as in `lambda file: shell([\"pytest\", file])`";
        context.report(true, name.span, "`shell` can only be called, not handed on".into(), help);
    }
    for (span, refusal) in &context.commands.refused {
        let (message, help) = match refusal {
            Refusal::Computed => (
                "a command for bash must be a literal, or a parameter of `main` as it was given".to_owned(),
                format!("write a list, which no shell reads: `shell([\"git\", \"log\", path])`; {PASS_AS_ARGUMENT}"),
            ),
            Refusal::Program => (
                "the first item of a command must be a literal".to_owned(),
                "name the program, as in `[\"pytest\", *files]`; take a whole command as a string parameter of `main`"
                    .to_owned(),
            ),
            Refusal::Script => (
                "the script after a shell's `-c` must be a literal, or a parameter of `main` as it was given".to_owned(),
                PASS_AS_ARGUMENT.to_owned(),
            ),
            Refusal::Parameter { workflow, name } => (
                format!("`{workflow}` runs its parameter `{name}` as a command, so it cannot be computed"),
                format!("write `{name}=` with a literal, or with a parameter of this script's `main`"),
            ),
            Refusal::TooMany => (
                format!("the script can run more than {MAX_COMMANDS} different commands"),
                "write one list, with variables for the arguments that differ".to_owned(),
            ),
        };
        context.report(true, *span, message, help);
    }
}
