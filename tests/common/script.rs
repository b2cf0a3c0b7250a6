//! Short scripts for tests.

/// A whole script as it is. Anything else becomes the body of `main()`, less its common indent.
pub fn script(text: &str) -> String {
    let lines: Vec<&str> = text.trim_start_matches('\n').trim_end().lines().collect();
    let indents =
        lines.iter().filter(|line| !line.trim().is_empty()).map(|line| line.len() - line.trim_start().len());
    let common = indents.min().unwrap_or(0);
    let (head, indent) = if text.contains("def main") { ("", "") } else { ("async def main():\n", "    ") };
    let body = lines.iter().map(|line| format!("{indent}{}\n", line.get(common..).unwrap_or("")));
    head.to_owned() + &body.collect::<String>()
}
