//! A router on a mock model in a scratch workspace. It never reads this process's environment.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::agent::tools::{Media, MediaType, Tool, ToolContext, ToolError, ToolOutput, Workspace};
use crate::agent::*;
use crate::mock_model::{MockModel, Response, Seen};

pub const KEY: &str = "sk-dummy-0123456789";

pub struct Bench {
    pub model: MockModel,
    pub router: Router,
    settings: ModelSettings,
    pub control: Control,
    pub log: Arc<Log>,
    pub folder: tempfile::TempDir,
}

#[derive(Default)]
pub struct Log(pub Mutex<Vec<String>>, pub PromptForecast);

impl Supervisor for Log {
    fn report(&self, progress: Progress<'_>) {
        self.0.lock().unwrap().push(format!("{progress:?}"));
    }

    fn forecast(&self) -> Option<&PromptForecast> {
        Some(&self.1)
    }
}

impl Log {
    pub fn text(&self) -> String {
        self.0.lock().unwrap().join("\n")
    }
}

/// The endpoints of [`settings`], one for each wire.
pub const WIRES: [&str; 3] = ["openai", "responses", "anthropic"];

pub fn settings(wire: &str, base_url: String) -> ModelSettings {
    let endpoint = EndpointConfig {
        wire: (wire == "responses").then_some(Wire::Responses),
        key_variable: Some("MOCK_API_KEY".to_owned()),
        retry_delay: Some(Duration::from_millis(4)),
        ..EndpointConfig::default()
    };
    ModelSettings {
        model: Some(format!("{wire}:qwen-high")),
        base_url: Some(base_url),
        endpoints: [(wire.to_owned(), endpoint)].into(),
        ..ModelSettings::default()
    }
}

pub fn router(settings: ModelSettings) -> Router {
    let router = Router::from_settings(settings, &|name| name.ends_with("_API_KEY").then(|| KEY.to_owned()));
    router.unwrap().with_extra_tools(Arc::new(|_, _, _| vec![Arc::new(Probe::default())]))
}

impl Bench {
    pub fn new(wire: &str, respond: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let (model, folder, log) =
            (MockModel::start(respond), tempfile::tempdir().unwrap(), Arc::new(Log::default()));
        let control = Control {
            cancel: Default::default(),
            workspace: Arc::new(Workspace::new(folder.path(), None)),
            settings: Arc::default(),
            supervisor: log.clone(),
        };
        let settings = settings(wire, model.base_url(wire));
        Self { router: router(settings.clone()), settings, model, control, log, folder }
    }

    /// With a new router, which has learned nothing.
    pub fn with(mut self, adjust: impl FnOnce(&mut ModelSettings)) -> Self {
        adjust(&mut self.settings);
        Self { router: router(self.settings.clone()), ..self }
    }

    /// With these lines under `[endpoints.NAME]`.
    pub fn with_endpoint(self, lines: &str) -> Self {
        self.with(|settings| {
            for endpoint in settings.endpoints.values_mut() {
                let given: EndpointConfig = toml::from_str(lines).unwrap();
                let key_variable = endpoint.key_variable.take().filter(|_| given.key_command.is_none());
                *endpoint = EndpointConfig {
                    wire: endpoint.wire,
                    retry_delay: endpoint.retry_delay,
                    key_variable,
                    ..given
                };
            }
        })
    }

    pub fn with_model(self, name: &str) -> Self {
        self.with(|settings| {
            settings.model = settings.endpoints.keys().next().map(|provider| format!("{provider}:{name}"))
        })
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.model.seen().into_iter().map(|seen| seen.body).collect()
    }

    pub async fn run(&self, request: Request) -> Outcome {
        self.router.run(&request, &self.control).await
    }

    pub async fn reply(&self, prompt: &str) -> Reply {
        self.run(request(prompt, |_| {})).await.reply
    }

    pub async fn shaped(&self, schema: Value) -> Outcome {
        self.run(request("task", |setup| setup.schema = Some(Arc::new(schema.try_into().unwrap())))).await
    }

    /// Runs agents with the prompts 0, 1, …, six at a time, and stops at a fatal fault as a run does.
    pub async fn fan_out(&self, count: usize) -> Result<Vec<Reply>, String> {
        let agents = (0..count).map(|index| async move { (index, self.reply(&index.to_string()).await) });
        let (mut finishing, mut replies) =
            (stream::iter(agents).buffer_unordered(6), vec![Reply::Cancelled; count]);
        while let Some((index, reply)) = finishing.next().await {
            match reply {
                Reply::Fatal(message) => return Err(message),
                reply => replies[index] = reply,
            }
        }
        Ok(replies)
    }
}

/// A request for a profile whose only tool is [`Probe`].
pub fn request(prompt: &str, adjust: impl FnOnce(&mut Setup)) -> Request {
    let profile = Profile {
        tools: Some(vec!["probe".to_owned()]),
        max_turns: 20,
        ..Profile::new("test", "Be a test.")
    };
    let mut setup = Setup::new(Arc::new(profile));
    adjust(&mut setup);
    Request::new(prompt.to_owned(), "agent#0".to_owned(), Arc::new(setup))
}

pub fn text(text: &str) -> Reply {
    Reply::Text(text.to_owned())
}

/// A stream of these events.
pub fn events(events: &[Value]) -> Response {
    Response::raw(
        200,
        "text/event-stream",
        events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>(),
    )
}

#[track_caller]
pub fn failure(reply: Reply) -> String {
    match reply {
        Reply::Failed(text) => text,
        other => panic!("expected a failure, got {other:?}"),
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// A tool that does as its arguments say.
pub struct Probe(tokio::sync::Barrier);

impl Default for Probe {
    fn default() -> Self {
        Self(tokio::sync::Barrier::new(2))
    }
}

impl Tool for Probe {
    fn name(&self) -> &str {
        "probe"
    }

    fn description(&self) -> String {
        "Says, fails, panics, hangs, or meets another call.".to_owned()
    }

    fn schema(&self) -> Value {
        json!({"type": "object"})
    }

    fn runs_together(&self) -> bool {
        true
    }

    fn run<'a>(
        &'a self,
        arguments: Value,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<ToolOutput, ToolError>> {
        Box::pin(async move {
            match arguments["do"].as_str() {
                Some("fail") => return Err(ToolError::new("it broke")),
                Some("panic") => panic!("a planted panic"),
                Some("meet") => _ = self.0.wait().await,
                Some("look") => {
                    let media = vec![Media { media_type: MediaType::Png, base64: "AAAA".into() }];
                    return Ok(ToolOutput { text: "[a picture]".to_owned(), media });
                }
                Some("open_pdf") => {
                    let media = vec![Media { media_type: MediaType::Pdf, base64: "BBBB".into() }];
                    return Ok(ToolOutput { text: "[a PDF]".to_owned(), media });
                }
                Some("cancel") => {
                    context.cancel().cancel();
                    return Err(ToolError::new("cancelled"));
                }
                _ => {}
            }
            Ok(arguments["say"].as_str().unwrap_or_default().to_owned().into())
        })
    }
}

/// Takes out the cache marks, which the model does not see.
pub fn remove_marks(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| name != "cache_control" && name != "prompt_cache_breakpoint");
            fields.values_mut().for_each(remove_marks);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_marks),
        _ => {}
    }
}
