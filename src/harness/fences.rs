//! Fenced code blocks in Markdown.

/// Each closed block's info string (such as `python`) and body.
///
/// A fence counts only at the start of a line, and a block that is opened inside another is kept
/// whole, since a prompt in a script often shows a fence of its own.
pub fn fenced_blocks(text: &str) -> Vec<(&str, &str)> {
    struct Open<'a> {
        ticks: usize,
        info: &'a str,
        start: usize,
        nested: usize,
    }
    let (mut blocks, mut open, mut offset) = (Vec::new(), None::<Open<'_>>, 0);
    for line in text.split_inclusive('\n') {
        let after_ticks = line.trim_start_matches('`');
        let (ticks, info) = (line.len() - after_ticks.len(), after_ticks.trim());
        match &mut open {
            None if ticks >= 3 => open = Some(Open { ticks, info, start: offset + line.len(), nested: 0 }),
            Some(block) if ticks >= block.ticks => {
                if info.starts_with(char::is_alphabetic) {
                    block.nested += 1;
                } else if block.nested > 0 {
                    block.nested -= 1;
                } else if info.is_empty() {
                    blocks.push((block.info, &text[block.start..offset]));
                    open = None;
                }
            }
            _ => {}
        }
        offset += line.len();
    }
    blocks
}
