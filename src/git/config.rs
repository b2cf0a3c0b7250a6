//! The settings that make git start other programs. An agent cannot change a setting, but it can
//! change a script that the setting names, or a module that the named program loads.

use std::path::Path;

/// Programs that run nothing from the checkout. They need the user's credentials, which a confined
/// command lacks.
const SELF_CONTAINED_FILTERS: [&str; 2] = ["git-lfs", "git-crypt"];

/// Of git's settings, those that [`ProgramSettings::parse`] needs.
pub(super) const PATTERN: &str = concat!(
    r"^(filter\..*\.(clean|smudge|process)|lfs\.extension\..*|lfs\.customtransfer\..*\.path",
    r"|core\.(sshcommand|askpass|gitproxy|alternaterefscommand)|credential\.(.*\.)?helper",
    r"|remote\..*\.uploadpack)$"
);

#[derive(Debug, Default)]
pub(super) struct ProgramSettings {
    /// The names of the filters that may run an agent's code.
    pub doubtful_filters: Vec<String>,
    /// The keys of the other settings that name a file in the checkout. They are switched off.
    pub scripts_in_checkout: Vec<String>,
}

impl ProgramSettings {
    /// `listing` is the output of `git config -z --get-regexp`.
    pub fn parse(listing: &[u8], checkout: &Path) -> Self {
        let mut settings = Self::default();
        let listing = String::from_utf8_lossy(listing);
        for (key, command) in listing.split('\0').filter_map(|setting| setting.split_once('\n')) {
            let filter = key.strip_prefix("filter.").and_then(|rest| rest.rsplit_once('.'));
            match filter {
                Some((name, _)) if !is_self_contained(command, checkout) => {
                    settings.doubtful_filters.push(name.to_owned());
                }
                None if key.starts_with("lfs.extension.") => settings.doubtful_filters.push("lfs".to_owned()),
                None if names_a_file_in(command, checkout) => {
                    settings.scripts_in_checkout.push(key.to_owned())
                }
                _ => {}
            }
        }
        settings.doubtful_filters.sort();
        settings.doubtful_filters.dedup();
        settings
    }
}

fn is_self_contained(command: &str, checkout: &Path) -> bool {
    let is_one_command = !command.contains([';', '&', '|', '`', '$', '\n', '<', '>']);
    let Some(program) = shlex::Shlex::new(command).next() else { return command.is_empty() };
    let path = Path::new(&program);
    let is_outside = !program.contains('/') || path.is_absolute() && !path.starts_with(checkout);
    is_one_command && is_outside && SELF_CONTAINED_FILTERS.iter().any(|name| path.ends_with(name))
}

/// A key or a list of passwords, which follows one of these options, is not run.
fn names_a_file_in(command: &str, checkout: &Path) -> bool {
    let mut words = shlex::Shlex::new(command.trim_start_matches('!'));
    while let Some(word) = words.next() {
        let file = checkout.join(word.trim_start_matches("$PWD/"));
        if matches!(&*word, "-i" | "--file") {
            words.next();
        } else if file.starts_with(checkout) && file.is_file() {
            return true;
        }
    }
    false
}
