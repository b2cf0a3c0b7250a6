//! Where the user's config, state and home are.

use std::path::PathBuf;

/// `$XDG_CONFIG_HOME/kinflow`, or `~/.config/kinflow`.
pub fn config_folder() -> Option<PathBuf> {
    user_folder("XDG_CONFIG_HOME", ".config")
}

/// `$XDG_STATE_HOME/kinflow`, or `~/.local/state/kinflow`. It may not exist yet.
pub fn state_folder() -> Option<PathBuf> {
    user_folder("XDG_STATE_HOME", ".local/state")
}

/// A relative path would lead into the project, so it counts as unset.
pub fn home_folder() -> Option<PathBuf> {
    std::env::home_dir().filter(|path| path.is_absolute())
}

fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let set = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(set.or_else(|| Some(home_folder()?.join(under_home)))?.join("kinflow"))
}
