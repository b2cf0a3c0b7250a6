//! The replacement of `re.sub`: text with references to groups in it.

use super::{
    Regex, RegexError, Result,
    escape::{Numeric, control_character},
    reader::{Reader, check_group_name, error, group_number},
};

pub struct Template(pub Vec<TemplatePart>);

pub enum TemplatePart {
    Text(String),
    Group(usize),
}

impl Template {
    pub fn new(source: &str, regex: &Regex) -> Result<Self> {
        let (mut reader, mut template) = (Reader::new(source)?, Self(Vec::new()));
        while !reader.rest().is_empty() {
            let (start, token) = (reader.at, reader.token()?);
            match token.chars().nth(1) {
                Some('g') => {
                    if !reader.take('<')? {
                        return error(reader.at, "missing <");
                    }
                    let label = reader.group_label(">")?;
                    let group = group_number(label).map(Ok).unwrap_or_else(|| {
                        check_group_name(label, start + 3)?;
                        regex.group_number(label).ok_or_else(|| RegexError::UnknownGroup(label.into()))
                    })?;
                    template.push_group(group, regex, start + 3)?;
                }
                Some('0'..='9') => match reader.numeric_escape()? {
                    Numeric::Octal(code) => template.push(code.into()),
                    Numeric::Group(group) => template.push_group(group, regex, start + 1)?,
                },
                Some('\\') => template.push('\\'),
                Some(letter) if letter.is_ascii_alphabetic() => match control_character(letter) {
                    Some(c) => template.push(c),
                    None => return error(start, format!("bad escape {token}")),
                },
                _ => token.chars().for_each(|c| template.push(c)),
            }
        }
        Ok(template)
    }

    fn push(&mut self, c: char) {
        match self.0.last_mut() {
            Some(TemplatePart::Text(text)) => text.push(c),
            _ => self.0.push(TemplatePart::Text(c.into())),
        }
    }

    fn push_group(&mut self, group: usize, regex: &Regex, at: usize) -> Result<()> {
        if group > regex.groups.len() {
            return error(at, format!("invalid group reference {group}"));
        }
        self.0.push(TemplatePart::Group(group));
        Ok(())
    }
}
