//! The list of the built-in tools, and their definitions as models see them.

use std::marker::PhantomData;
use std::sync::{Arc, LazyLock, OnceLock};

use futures::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Tool, ToolContext, ToolError, ToolOutput, ToolSpec, builtin, parse_arguments};

/// A built-in tool, declared as the type of its arguments. Models read the doc comments: the
/// type's is the tool's description, and the fields' go into its schema.
pub(super) trait Builtin: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const RUNS_TOGETHER: bool;

    /// `String`, or [`ToolOutput`] for a tool that can give pictures.
    type Output: Into<ToolOutput> + Send;

    fn run(self, context: &ToolContext) -> impl Future<Output = Result<Self::Output, ToolError>> + Send;
}

struct Registered<T> {
    spec: OnceLock<Arc<ToolSpec>>,
    arguments: PhantomData<fn() -> T>,
}

fn register<T: Builtin>() -> Arc<dyn Tool> {
    Arc::new(Registered::<T> { spec: OnceLock::new(), arguments: PhantomData })
}

fn spec_of<T: Builtin>() -> ToolSpec {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(simplify)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    let description = schema.remove("description").unwrap_or_default();
    ToolSpec {
        name: T::NAME.to_owned(),
        description: description.as_str().unwrap_or_default().to_owned(),
        schema: schema.to_value(),
    }
}

/// Leaves the plain subset of JSON Schema that every model server takes.
fn simplify(schema: &mut Schema) {
    for keyword in ["title", "format", "minimum", "default", "additionalProperties"] {
        schema.remove(keyword);
    }
    if let Some(first) = schema.get("type").and_then(|types| types.get(0)).cloned() {
        schema.insert("type".to_owned(), first);
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

impl<T: Builtin> Tool for Registered<T> {
    fn name(&self) -> &str {
        T::NAME
    }

    fn description(&self) -> String {
        self.spec().description.clone()
    }

    fn schema(&self) -> Value {
        self.spec().schema.clone()
    }

    fn spec(&self) -> Arc<ToolSpec> {
        self.spec.get_or_init(|| Arc::new(spec_of::<T>())).clone()
    }

    fn runs_together(&self) -> bool {
        T::RUNS_TOGETHER
    }

    fn run<'a>(
        &'a self,
        arguments: Value,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<ToolOutput, ToolError>> {
        Box::pin(async move {
            let call = parse_arguments::<T>(arguments)?.run(context);
            let output: ToolOutput = tokio::select! {
                biased;
                () = context.cancel().cancelled() => return Err(ToolError::new("cancelled")),
                result = call => result?.into(),
            };
            context.note_tool_result(T::NAME, &output.text);
            Ok(output)
        })
    }
}

/// Every built-in tool, in the order that models see them.
pub fn builtin_tools() -> &'static [Arc<dyn Tool>] {
    static TOOLS: LazyLock<Vec<Arc<dyn Tool>>> = LazyLock::new(|| {
        vec![
            register::<builtin::ReadFile>(),
            register::<builtin::Glob>(),
            register::<builtin::Grep>(),
            register::<builtin::Ls>(),
            register::<builtin::SearchWorkspace>(),
            register::<builtin::Git>(),
            register::<builtin::WriteFile>(),
            register::<builtin::EditFile>(),
            register::<builtin::Shell>(),
            register::<builtin::ShellOutput>(),
            register::<builtin::ShellKill>(),
            register::<builtin::RunCode>(),
            register::<builtin::Todos>(),
            register::<builtin::Skill>(),
            register::<builtin::WritePlan>(),
            #[cfg(feature = "network")]
            register::<super::web::WebFetch>(),
            #[cfg(feature = "network")]
            register::<super::web::WebSearch>(),
            #[cfg(feature = "network")]
            register::<super::web::WebContext>(),
            #[cfg(feature = "network")]
            register::<super::web::CiteCheck>(),
        ]
    });
    &TOOLS
}
