//! The variables and files that hold the user's credentials, which confined commands do not get.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::paths::real_path;
use super::{CommandSettings, ToolSettings};
use crate::agent::{config_folder, home_folder, state_folder};

/// A variable holds a credential if one of these is a word of its name.
const SECRET_WORDS: &str = "AUTH AUTHORIZATION BEARER COOKIE CREDS DSN JWT KEY KEYS PASS PAT PW PWD WEBHOOK";
/// These may also end a word, as in `PGPASSWORD`.
const SECRET_ENDINGS: &str = "ACCESSKEY APIKEY AUTHKEY CREDENTIAL CREDENTIALS PASSPHRASE PASSWD PASSWORD PRIVATEKEY SECRET SECRETKEY SECRETS TOKEN";
const SECRET_NAME_STARTS: [&str; 3] = ["BW_SESSION", "OP_SESSION_", "AWS_CONTAINER_CREDENTIALS_"];
/// How the tokens of widely used services begin.
const TOKEN_STARTS: &str = "AKIA ASIA AIza eyJ gho_ ghp_ ghr_ ghs_ ghu_ github_pat_ glpat- hf_ hvs. npm_ pypi- rk_live_ \
    sk- sk_live_ xoxa- xoxb- xoxp-";

/// Under the home folder.
const HOME_PLACES: &str = ".ssh .gnupg .aws .azure .oci .kube .docker/config.json .netrc .authinfo .git-credentials \
    .git-credential-cache .cache/git/credential .npmrc .yarnrc.yml .pypirc .cargo/credentials .cargo/credentials.toml \
    .gem/credentials .m2/settings.xml .m2/settings-security.xml .gradle/gradle.properties .composer/auth.json \
    .nuget/NuGet/NuGet.Config .terraformrc .terraform.d/credentials.tfrc.json .pulumi/credentials.json .vault-token \
    .pgpass .my.cnf .mylogin.cnf .s3cfg .boto .databrickscfg .kaggle .fly/config.yml .password-store \
    .huggingface/token .cache/huggingface/token .cache/huggingface/stored_tokens \
    .claude .claude.json .codex .gemini .copilot .bash_history .zsh_history .Xauthority .mozilla Library/Keychains Library/Cookies";
/// Under `$XDG_CONFIG_HOME` and `~/.config`.
const CONFIG_PLACES: &str = "gh hub glab-cli gcloud doctl heroku op rclone sops/age git/credentials containers/auth.json \
    composer/auth.json pypoetry/auth.toml helm/registry temporalio github-copilot anthropic opencode google-chrome \
    chromium BraveSoftware";
/// Under `$XDG_DATA_HOME` and `~/.local/share`.
const DATA_PLACES: &str = "opencode keyrings kwalletd gem/credentials uv/credentials";
/// Each names a place that stands for one of the above, with the file in it if it has more.
const PLACE_VARIABLES: [(&str, &str); 17] = [
    ("AWS_SHARED_CREDENTIALS_FILE", ""),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", ""),
    ("AZURE_CONFIG_DIR", ""),
    ("CARGO_HOME", "credentials.toml"),
    ("CLAUDE_CONFIG_DIR", ""),
    ("CLOUDSDK_CONFIG", ""),
    ("CODEX_HOME", ""),
    ("DOCKER_CONFIG", "config.json"),
    ("GH_CONFIG_DIR", ""),
    ("GNUPGHOME", ""),
    ("GOOGLE_APPLICATION_CREDENTIALS", ""),
    ("KUBECONFIG", ""),
    ("NETRC", ""),
    ("NPM_CONFIG_USERCONFIG", ""),
    ("SSH_AUTH_SOCK", ""),
    ("XAUTHORITY", ""),
    // The sockets of the desktop, the keyring and the user's service manager.
    ("XDG_RUNTIME_DIR", ""),
];
/// Whoever can connect to one of these can act outside the confinement.
const SERVICE_SOCKETS: &str = "/run/docker.sock /var/run/docker.sock /run/podman /run/containerd /run/dbus/system_bus_socket \
    /run/systemd/private /run/screen /tmp/.X11-unix";
/// A skill's instructions may tell the agent to run its scripts.
const HARMLESS_HOME_PLACES: [&str; 2] = [".claude/skills", ".claude/plugins"];

/// Takes every credential out of a command's environment, but for those that the config passes.
pub(super) fn hide_credential_variables(command: &mut Command, settings: &ToolSettings) {
    hide_variables(command, &settings.commands, |name, value| is_credential(name, value, settings));
}

pub(super) fn is_credential(name: &str, value: &str, settings: &ToolSettings) -> bool {
    // As in `AUTH_ENABLED=false`, whose absence would change what a program does.
    let is_switch = "0 1 true false on off yes no".split(' ').any(|word| value.eq_ignore_ascii_case(word));
    settings.is_secret_variable(name) || has_secret_name(name) && !is_switch || has_secret_form(value)
}

/// The distinctive values of the variables that `is_secret` picks by their name and value.
pub(super) fn values_of(is_secret: impl Fn(&str, &str) -> bool) -> Vec<String> {
    let variables = std::env::vars_os().filter_map(|(name, value)| Some((name, value.into_string().ok()?)));
    let secrets =
        variables.filter(|(name, value)| is_distinctive(value) && is_secret(&name.to_string_lossy(), value));
    secrets.map(|(_, value)| value).collect()
}

/// Takes out each variable that `is_secret` picks by its name and value, and each that contains one.
pub(super) fn hide_variables(
    command: &mut Command,
    settings: &CommandSettings,
    is_secret: impl Fn(&str, &str) -> bool,
) {
    let variables: Vec<_> = (std::env::vars_os())
        .filter(|(name, _)| !settings.pass_variables.iter().any(|passed| name == passed.as_str()))
        .map(|(name, value)| {
            let value = value.to_string_lossy().into_owned();
            (is_secret(&name.to_string_lossy(), &value), name, value)
        })
        .collect();
    let secrets: Vec<_> =
        variables.iter().filter(|(is_secret, _, value)| *is_secret && is_distinctive(value)).collect();
    for (is_secret, name, value) in &variables {
        let is_path = || value.starts_with('/') && std::env::split_paths(value).any(|path| path.exists());
        if !is_secret && (!secrets.iter().any(|(.., secret)| value.contains(secret)) || is_path()) {
            continue;
        }
        // git refuses to start if one of its numbered settings is missing.
        match name.to_string_lossy().trim_end_matches(|last: char| last.is_ascii_digit()) {
            "GIT_CONFIG_KEY_" => command.env(name, "kinflow.hidden"),
            "GIT_CONFIG_VALUE_" => command.env(name, ""),
            _ => command.env_remove(name),
        };
    }
}

/// A short value is a placeholder such as `none`, which would be found in harmless text.
fn is_distinctive(secret: &str) -> bool {
    secret.len() >= 12
}

fn has_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_secret_word = |word: &str| {
        SECRET_WORDS.split(' ').any(|secret| word == secret)
            || SECRET_ENDINGS
                .split(' ')
                .any(|ending| word.trim_end_matches(char::is_numeric).ends_with(ending))
    };
    let is_exempt = name == "PWD" || name.starts_with("GIT_CONFIG_KEY_");
    !is_exempt
        && (name.split(|character: char| !character.is_alphanumeric()).any(is_secret_word)
            || SECRET_NAME_STARTS.iter().any(|start| name.starts_with(start)))
}

fn has_secret_form(value: &str) -> bool {
    let is_token = value.len() >= 20
        && !value.contains(' ')
        && value.contains(|character: char| character.is_ascii_digit())
        && TOKEN_STARTS.split(' ').any(|start| value.starts_with(start));
    let has_login_in_address = value.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(login, _)| login.contains(':') || login.len() >= 20)
    });
    let lowered = value.to_ascii_lowercase();
    is_token
        || has_login_in_address
        || ["private key-----", "authorization:", "password=", "accountkey="]
            .iter()
            .any(|mark| lowered.contains(mark))
}

/// What a confined command finds empty, and what it is shown inside those folders all the same.
/// The paths are free of symlinks, and may not exist.
pub(super) struct HiddenPlaces {
    pub hidden: Vec<PathBuf>,
    pub passed: Vec<PathBuf>,
}

impl HiddenPlaces {
    pub fn of(settings: &ToolSettings) -> Self {
        let home = settings.home.as_deref();
        let mut hidden = home.map(in_home).unwrap_or_default();
        // kinflow's own: endpoints and headers, launch records, decisions and the Viewer's credential.
        hidden.extend(config_folder().into_iter().chain(state_folder()).chain(settings.secret_paths.clone()));
        let passed_variables = &settings.commands.pass_variables;
        let mut passed = Vec::new();
        for (variable, file) in PLACE_VARIABLES {
            let list =
                if passed_variables.iter().any(|name| name == variable) { &mut passed } else { &mut hidden };
            list.extend(
                paths_in_variable(variable).into_iter().map(|place| place.join(file).components().collect()),
            );
        }
        hidden.extend(SERVICE_SOCKETS.split(' ').map(PathBuf::from));
        let user = rustix::process::getuid().as_raw();
        hidden.push(format!("/run/user/{user}").into());
        // Keys sent to a pane would answer kinflow's own questions.
        let tmux_folders = paths_in_variable("TMUX_TMPDIR").into_iter().chain(["/tmp".into()]);
        hidden.extend(tmux_folders.map(|folder| folder.join(format!("tmux-{user}"))));

        let named = settings.commands.pass_files.iter().map(|file| file.strip_prefix("~").unwrap_or(file));
        for file in named.chain(HARMLESS_HOME_PLACES.map(Path::new)) {
            passed.extend(if file.is_absolute() {
                Some(file.to_owned())
            } else {
                home.map(|home| home.join(file))
            });
        }
        let existing = |paths: Vec<PathBuf>| {
            paths.iter().filter(|path| path.exists()).map(|path| real_path(path)).collect()
        };
        Self { hidden: existing(hidden), passed: existing(passed) }
    }
}

/// The places that file tools do not read. There are none unless the workspace holds the home folder.
pub(super) fn credentials_under(root: &Path) -> &'static [PathBuf] {
    static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| home_folder().map(|home| real_path(&home)));
    static PLACES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let places = HOME.iter().flat_map(|home| in_home(home)).chain(config_folder()).chain(state_folder());
        places.map(|place| real_path(&place)).collect()
    });
    if HOME.as_ref().is_some_and(|home| home.starts_with(root)) { &PLACES } else { &[] }
}

/// Refuses a path of the workspace that lies in one of [`credentials_under`] its root.
pub(super) fn refuse_credentials(root: &Path, relative: &Path) -> io::Result<()> {
    let is_inside = |place: &PathBuf| place.strip_prefix(root).is_ok_and(|place| relative.starts_with(place));
    match credentials_under(root).iter().any(is_inside) {
        true => Err(io::Error::other("it holds the user's credentials, which agents do not get")),
        false => Ok(()),
    }
}

/// The well-known places of credentials in a home folder.
fn in_home(home: &Path) -> Vec<PathBuf> {
    let with_variable = |variable, usual| paths_in_variable(variable).into_iter().chain([home.join(usual)]);
    let folders = (with_variable("XDG_CONFIG_HOME", ".config").map(|folder| (folder, CONFIG_PLACES)))
        .chain(with_variable("XDG_DATA_HOME", ".local/share").map(|folder| (folder, DATA_PLACES)))
        .chain([(home.to_owned(), HOME_PLACES)]);
    folders.flat_map(|(folder, places)| places.split(' ').map(move |place| folder.join(place))).collect()
}

pub(super) fn paths_in_variable(name: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(name).unwrap_or_default();
    std::env::split_paths(&value).filter(|path| path.is_absolute()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_known_by_their_name_or_their_form() {
        let secret = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID PGPASSWORD MYSQL_PWD npm_config__authToken \
            SENTRY_DSN SSH_AUTH_SOCK STRIPE_KEY DB_PASS SLACK_WEBHOOK_URL CARGO_REGISTRY_TOKEN OP_SESSION_work TOKEN2";
        let harmless = "PATH PWD OLDPWD HOME GIT_AUTHOR_NAME GIT_CONFIG_KEY_0 TOKENIZERS_PARALLELISM MAX_TOKENS GOPRIVATE \
            KEYBOARD XDG_SESSION_TYPE CARGO_HOME";
        assert_eq!(secret.split(' ').find(|name| !has_secret_name(name)), None);
        assert_eq!(harmless.split(' ').find(|name| has_secret_name(name)), None);
        for value in ["postgres://me:dummy@db/app", "ghp_0000dummy0000dummy0000", "Server=a;Password=dummy"] {
            assert!(has_secret_form(value), "{value}");
        }
        for value in ["https://example.com:8080/a@b", "ssh://git@example.com/a", "sk-SK", "/usr/bin:/bin"] {
            assert!(!has_secret_form(value), "{value}");
        }
    }
}
