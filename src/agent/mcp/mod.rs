//! The MCP servers whose tools agents may use. Nothing is read or started until a tool is named.

mod config;
#[cfg(feature = "network")]
mod connection;
mod names;
mod project;
#[cfg(feature = "network")]
mod tool;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use futures::future::{join_all, try_join_all};
use tokio::sync::OnceCell;

#[cfg(feature = "network")]
use self::connection::Connection;
use self::names::{ToolPattern, server_name};
use self::project::UnreadableProjectFile;
#[cfg(not(feature = "network"))]
use self::without_network::Connection;
use super::Profile;
use super::tools::{Tool, ToolContext, ToolSettings};

pub use config::McpServerConfig;
#[cfg(feature = "network")]
pub use names::split_tool_name;
pub use project::ProjectServers;

/// The servers of one run or one chat. Clones share the connections, which end with the last clone.
#[derive(Clone, Default)]
pub struct McpServers(Option<Arc<Registry>>);

struct Registry {
    sources: Arc<Sources>,
    servers: OnceLock<Servers>,
}

struct Sources {
    configured: BTreeMap<String, McpServerConfig>,
    workspace: PathBuf,
    state_folder: Option<PathBuf>,
}

#[derive(Default)]
struct Servers {
    by_name: BTreeMap<String, Server>,
    unreadable: Option<UnreadableProjectFile>,
}

struct Server {
    name: String,
    is_of_project: bool,
    definition: Result<McpServerConfig, McpError>,
    /// A failure is kept too, or each agent of a fan-out would wait for the same one.
    connection: OnceCell<Result<Arc<Connection>, McpError>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum McpError {
    #[error(
        "there is no MCP server `{server}`: add [mcp.{server}] to your config{}",
        listed("; there are", known)
    )]
    UnknownServer { server: String, known: Vec<String> },
    #[error("the MCP server `{server}` has no tool `{tool}`{}", listed("; it has", known))]
    UnknownTool { server: String, tool: String, known: Vec<String> },
    #[error(
        "the MCP server `{server}` is in this project's .mcp.json, which you have not trusted as it is now: \
         read it with `kinflow trust`"
    )]
    Untrusted { server: String },
    #[error("there is no MCP server `{server}` in your config, and kinflow {cause}")]
    ProjectFile { server: String, cause: UnreadableProjectFile },
    #[error("the MCP server `{server}` did not start: {cause}")]
    NotStarted { server: String, cause: String },
}

fn listed(opening: &str, names: &[String]) -> String {
    const MOST_LISTED: usize = 40;
    let more = if names.len() > MOST_LISTED { " and more" } else { "" };
    match names {
        [] => String::new(),
        _ => format!("{opening} {}{more}", names[..names.len().min(MOST_LISTED)].join(", ")),
    }
}

/// A server as `kinflow list` shows it.
pub struct ServerListing {
    pub name: String,
    /// From `.mcp.json`, and not from the user's config.
    pub is_of_project: bool,
    /// Its program or host, or why it cannot be used.
    pub summary: Result<String, McpError>,
}

/// A server as `kinflow doctor` finds it.
pub struct ServerHealth {
    pub name: String,
    /// Such as `13 tools, 6 read-only`.
    pub result: Result<String, McpError>,
}

impl McpServers {
    /// Trust in a project's `.mcp.json` is kept in `state_folder`.
    pub fn new(
        configured: BTreeMap<String, McpServerConfig>,
        workspace: &Path,
        state_folder: Option<PathBuf>,
    ) -> Self {
        Self::from_sources(Arc::new(Sources { configured, workspace: workspace.to_owned(), state_folder }))
    }

    /// The same definitions, with no server started.
    pub fn for_run(&self) -> Self {
        self.0.as_ref().map_or_else(Self::default, |registry| Self::from_sources(registry.sources.clone()))
    }

    fn from_sources(sources: Arc<Sources>) -> Self {
        Self(Some(Arc::new(Registry { sources, servers: OnceLock::new() })))
    }

    /// Starts the servers behind these tool names, side by side. Names of other tools are skipped.
    ///
    /// What a call names must exist. Shared profiles often name servers that the user does not
    /// have, so there that is no error: [`Self::tools_for`] gives a notice.
    pub async fn start<'a>(
        &self,
        named_by_calls: impl IntoIterator<Item = &'a str>,
        named_by_profiles: impl IntoIterator<Item = &'a str>,
        settings: &ToolSettings,
    ) -> Result<(), McpError> {
        let required: Vec<_> = named_by_calls.into_iter().filter_map(ToolPattern::parse).collect();
        let mut wanted = required.clone();
        wanted.extend(named_by_profiles.into_iter().filter_map(ToolPattern::parse));
        if wanted.is_empty() {
            return Ok(());
        }
        required.iter().try_for_each(|pattern| self.check_server(pattern))?;
        let connections = self.connect(&wanted, settings).await?;
        required.iter().try_for_each(|pattern| check_tool(pattern, &connections))
    }

    /// The tools that a profile names, from servers that start now if they have not yet.
    pub async fn tools_for(
        &self,
        profile: &Profile,
        context: &ToolContext,
    ) -> Result<Vec<Arc<dyn Tool>>, McpError> {
        let patterns =
            |names: &[String]| Vec::from_iter(names.iter().filter_map(|name| ToolPattern::parse(name)));
        let allowed = patterns(profile.tools.as_deref().unwrap_or_default());
        if allowed.is_empty() {
            return Ok(Vec::new());
        }
        let denied = patterns(&profile.denied_tools);
        let connections = self.connect(&allowed, context.settings()).await?;
        for pattern in &allowed {
            context.record_setup(&format!("mcp:{}", pattern.server));
            if let Err(error) = self.check_server(pattern).and_then(|()| check_tool(pattern, &connections)) {
                context.record_notice(format!(
                    "agents of the profile `{}` go without some tools: {error}",
                    profile.name
                ));
            }
        }
        let is_granted = |server: &str, tool: &str| {
            let covers = |pattern: &ToolPattern| pattern.covers(server, tool);
            allowed.iter().any(covers) && !denied.iter().any(covers)
        };
        Ok(connections.iter().flat_map(|connection| connection.tools(&is_granted)).collect())
    }

    /// Ends the servers that were started, and waits until their processes are gone.
    pub async fn shut_down(&self) {
        let Some(servers) = self.0.as_ref().and_then(|registry| registry.servers.get()) else { return };
        let started = servers.by_name.values().filter_map(|server| server.connection.get()?.as_ref().ok());
        join_all(started.map(|connection| connection.close())).await;
    }

    /// Changes when a server that this name covers is added, removed, trusted or defined otherwise.
    pub fn definition_digest(&self, server: &str) -> String {
        let pattern = ToolPattern::whole_server(server);
        let named = self.servers().by_name.values().filter(|each| pattern.covers_server(&each.name));
        let usable: Vec<_> =
            named.filter_map(|each| Some((&each.name, &each.definition.as_ref().ok()?.transport))).collect();
        super::tools::footprint::digest(serde_json::to_vec(&usable).unwrap_or_default())
    }

    /// The values that definitions give as variables and headers, which may be keys.
    pub fn secrets(&self) -> Vec<String> {
        let definitions =
            self.servers().by_name.values().filter_map(|server| server.definition.as_ref().ok());
        definitions.flat_map(McpServerConfig::given_values).cloned().collect()
    }

    /// Every server, without starting any. A `.mcp.json` that cannot be read is listed by that name.
    pub fn list(&self) -> Vec<ServerListing> {
        let servers = self.servers();
        let listing = |server: &Server| ServerListing {
            name: server.name.clone(),
            is_of_project: server.is_of_project,
            summary: server.definition.as_ref().map(McpServerConfig::summary).map_err(Clone::clone),
        };
        let unreadable = servers.unreadable.iter().map(|cause| {
            let server = project::FILE_NAME.to_owned();
            let summary = Err(McpError::NotStarted { server: server.clone(), cause: cause.to_string() });
            ServerListing { name: server, is_of_project: true, summary }
        });
        servers.by_name.values().map(listing).chain(unreadable).collect()
    }

    /// Starts each server, asks for its tools, and ends it.
    pub async fn examine(&self, settings: &ToolSettings) -> Vec<ServerHealth> {
        let fresh = &self.for_run();
        let examine = async |ServerListing { name, summary, .. }| {
            let result = match (summary, fresh.servers().by_name.get(&name)) {
                (Ok(_), Some(server)) => fresh.open(server, settings).await.map(|open| open.describe_tools()),
                (summary, _) => summary,
            };
            ServerHealth { name, result }
        };
        let health = join_all(fresh.list().into_iter().map(examine)).await;
        fresh.shut_down().await;
        health
    }

    fn servers(&self) -> &Servers {
        static NONE: Servers = Servers { by_name: BTreeMap::new(), unreadable: None };
        self.0.as_ref().map_or(&NONE, |registry| registry.servers.get_or_init(|| registry.sources.load()))
    }

    fn check_server(&self, pattern: &ToolPattern) -> Result<(), McpError> {
        let (servers, server) = (self.servers(), pattern.server.clone());
        let mut named = servers.by_name.values().filter(|each| pattern.covers_server(&each.name)).peekable();
        match (named.peek(), &servers.unreadable) {
            (Some(_), _) => {
                named.try_for_each(|each| each.definition.as_ref().map(drop).map_err(Clone::clone))
            }
            (None, Some(cause)) => Err(McpError::ProjectFile { server, cause: cause.clone() }),
            (None, None) => {
                Err(McpError::UnknownServer { server, known: servers.by_name.keys().cloned().collect() })
            }
        }
    }

    /// The servers that the patterns name and the user has allowed.
    async fn connect(
        &self,
        patterns: &[ToolPattern],
        settings: &ToolSettings,
    ) -> Result<Vec<Arc<Connection>>, McpError> {
        let named = self.servers().by_name.values().filter(|server| {
            !matches!(server.definition, Err(McpError::Untrusted { .. }))
                && patterns.iter().any(|pattern| pattern.covers_server(&server.name))
        });
        let opening: Vec<_> = named.map(|server| self.open(server, settings)).collect();
        try_join_all(opening).await
    }

    async fn open(&self, server: &Server, settings: &ToolSettings) -> Result<Arc<Connection>, McpError> {
        let workspace = self.0.as_ref().map_or(Path::new("/"), |registry| &registry.sources.workspace);
        let open = || async {
            let definition = server.definition.as_ref().map_err(Clone::clone)?;
            let opened = Box::pin(Connection::open(&server.name, definition, workspace, settings)).await;
            opened.map(Arc::new).map_err(|cause| McpError::NotStarted { server: server.name.clone(), cause })
        };
        server.connection.get_or_init(open).await.clone()
    }
}

fn check_tool(pattern: &ToolPattern, connections: &[Arc<Connection>]) -> Result<(), McpError> {
    let connection = connections.iter().find(|connection| pattern.covers_server(&connection.server));
    let (Some(tool), Some(connection)) = (pattern.exact_tool(), connection) else { return Ok(()) };
    let (server, known) = (connection.server.clone(), connection.tool_names());
    match known.iter().any(|name| pattern.covers(&server, name)) {
        true => Ok(()),
        false => Err(McpError::UnknownTool { server, tool: tool.to_owned(), known }),
    }
}

impl Sources {
    /// The user's own definition goes before the project's, so a project cannot take over a name.
    fn load(&self) -> Servers {
        let mut servers = Servers::default();
        let mut add = |name: String, is_of_project, definition| {
            let server =
                Server { name: name.clone(), is_of_project, definition, connection: OnceCell::new() };
            servers.by_name.entry(name).or_insert(server);
        };
        for (name, definition) in &self.configured {
            add(server_name(name), false, Ok(definition.clone()));
        }
        match ProjectServers::read(&self.workspace) {
            Ok(None) => {}
            Ok(Some(project)) => {
                let is_trusted = self.state_folder.as_ref().is_some_and(|state| project.is_trusted(state));
                for (name, definition) in project.servers {
                    let server = server_name(&name);
                    let definition = match is_trusted {
                        true => definition.map_err(|cause| McpError::NotStarted { server, cause }),
                        false => Err(McpError::Untrusted { server }),
                    };
                    add(server_name(&name), true, definition);
                }
            }
            Err(unreadable) => servers.unreadable = Some(unreadable),
        }
        servers
    }
}

/// Definitions may hold keys.
impl fmt::Debug for McpServers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("McpServers").finish_non_exhaustive()
    }
}

#[cfg(not(feature = "network"))]
mod without_network {
    use super::{Arc, McpServerConfig, Path, Tool, ToolSettings};

    /// No value of it is ever made.
    pub(super) struct Connection {
        pub server: String,
        never: std::convert::Infallible,
    }

    impl Connection {
        pub async fn open(_: &str, _: &McpServerConfig, _: &Path, _: &ToolSettings) -> Result<Self, String> {
            Err("this build has no `network` feature".to_owned())
        }

        pub fn tools(&self, _: &dyn Fn(&str, &str) -> bool) -> Vec<Arc<dyn Tool>> {
            match self.never {}
        }

        pub fn tool_names(&self) -> Vec<String> {
            match self.never {}
        }

        pub fn describe_tools(&self) -> String {
            match self.never {}
        }

        pub async fn close(&self) {}
    }
}
