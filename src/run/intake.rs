//! Turns the interpreter's calls into the engine's: resolves their options, and hashes them.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::artifacts::Artifacts;
use super::call::{Call, SharedOptions, Tree};
use super::journal::Hash;
use super::{Execution, RunSettings};
use crate::agent::tools::FILE_TOOLS;
use crate::agent::{Profile, Request, Schema, Setup};
use crate::exec::{self, CallKind, CallOptions, Command, OutputCheck};

/// The stages of a pipeline take turns, so more than the latest options are worth keeping.
const RECENT_OPTIONS: usize = 8;

pub struct Intake<'a> {
    settings: &'a RunSettings,
    phase: Option<String>,
    recent: Vec<Arc<SharedOptions>>,
    schemas: HashMap<String, Result<Arc<Schema>, String>>,
    profile_digests: HashMap<String, [u8; 32]>,
    /// What the user should know of the profiles that were used for the first time.
    pub notices: Vec<String>,
}

impl<'a> Intake<'a> {
    pub fn new(settings: &'a RunSettings) -> Self {
        let (phase, recent, schemas, profile_digests, notices) = Default::default();
        Self { settings, phase, recent, schemas, profile_digests, notices }
    }

    pub fn enter_phase(&mut self, title: &str) {
        self.phase = Some(super::state::shortened(title).to_owned());
        self.recent.clear();
    }

    pub fn take(&mut self, call: exec::Call, artifacts: &mut Artifacts) -> Call {
        let exec::Call { id, path, kind, prompt, label, line, options, .. } = call;
        let shared = self.shared(options, kind == CallKind::Agent);
        let mut hasher = Sha256::new_with_prefix(shared.digest);
        match &kind {
            CallKind::Agent => {}
            CallKind::Command(Command::Bash(_)) => hash_field(&mut hasher, "command", "bash"),
            CallKind::Command(Command::Program(_)) => hash_field(&mut hasher, "command", "program"),
            CallKind::Question { choices } => hash_field(&mut hasher, "choices", &json!(choices).to_string()),
            CallKind::Approval { .. } => hash_field(&mut hasher, "approval", ""),
        }
        artifacts.hash_prompt(&prompt, &mut hasher);
        let mut hash = Hash::default();
        // The lengths match, so this cannot fail.
        let _ = hex::encode_to_slice(first_half(hasher), &mut hash);
        let request = Request { label, ..Request::new(prompt, path, shared.setup.clone()) };
        Call { id, line, kind, request, hash, shared, miss: None, is_noted: false }
    }

    fn shared(&mut self, options: Arc<CallOptions>, is_agent: bool) -> Arc<SharedOptions> {
        let is_same = |shared: &&Arc<SharedOptions>| {
            shared.is_agent == is_agent
                && (Arc::ptr_eq(&shared.options, &options) || shared.options == options)
        };
        if let Some(shared) = self.recent.iter().rev().find(is_same) {
            return shared.clone();
        }
        if self.recent.len() == RECENT_OPTIONS {
            self.recent.remove(0);
        }
        let shared = Arc::new(self.resolve(options, is_agent));
        self.recent.push(shared.clone());
        shared
    }

    fn resolve(&mut self, options: Arc<CallOptions>, is_agent: bool) -> SharedOptions {
        let mut hasher = Sha256::new();
        let setup = is_agent.then(|| self.agent_setup(&options, &mut hasher)).transpose();
        let refusal = setup.as_ref().err().cloned();
        let mut setup = setup.ok().flatten().unwrap_or_else(|| Setup::new(Arc::new(Profile::new("", ""))));
        setup.timeout = options.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let tree = match &options.worktree {
            Some(name) => Tree::Named(name.clone()),
            None if options.isolated || setup.profile.is_isolated => Tree::Own,
            None => Tree::None,
        };

        // Only what is set goes in, so that a new option leaves the keys of stored answers as they are.
        options.hashed().iter().for_each(|(name, value)| hash_field(&mut hasher, name, value));
        match &tree {
            Tree::None => {}
            Tree::Own => hash_field(&mut hasher, "isolation", ""),
            Tree::Named(name) => hash_field(&mut hasher, "worktree", name),
        }
        if options.policy.retry.is_some() {
            self.fit_to_node(&options, &mut setup);
            if !options.policy.read_only {
                hash_field(&mut hasher, "access", "workspace_write");
            }
        }
        SharedOptions {
            is_agent,
            phase: options.phase.clone().or_else(|| self.phase.clone()),
            tree,
            thread: options.thread.clone(),
            refusal,
            setup: Arc::new(setup),
            digest: first_half(hasher),
            options,
        }
    }

    fn agent_setup(&mut self, options: &CallOptions, hasher: &mut Sha256) -> Result<Setup, String> {
        let mut profile = self.settings.profiles.get(options.profile.as_deref())?;
        let schema = options.schema.as_deref().map(|json| self.schema(json)).transpose()?;
        hasher.update(self.profile_digests.entry(profile.name.clone()).or_insert_with(|| {
            self.notices.extend_from_slice(&profile.notes);
            profile.digest()
        }));
        hasher.update(schema.as_ref().map_or([0; 32], |schema| schema.digest()));
        // The keys of stored answers have this byte.
        hasher.update([0]);
        hasher.update(options.model.as_deref().unwrap_or_default());

        if let Some(tools) = &options.tools {
            profile = Arc::new(profile.with_tools(tools).map_err(|unknown| unknown.to_string())?);
        }
        let effort = options.effort.as_deref().map(str::parse).transpose()?;
        Ok(Setup {
            model: options.model.clone(),
            schema,
            effort,
            tools: options.tools.clone(),
            ..Setup::new(profile)
        })
    }

    /// Applies what the run's settings and a node's policy say. None of it is in the hash.
    fn fit_to_node(&mut self, options: &CallOptions, setup: &mut Setup) {
        let (settings, policy) = (self.settings, &options.policy);
        setup.timeout.get_or_insert(settings.node_timeout);
        setup.model.take_if(|_| settings.overrides_runtimes);
        if policy.read_only {
            let mut profile = Profile { name: "read_only".into(), ..(*setup.profile).clone() };
            profile.denied_tools.extend(FILE_TOOLS.map(String::from));
            setup.profile = Arc::new(profile);
        }
        let simulated_schema = match (&settings.execution, &policy.rehearsal_schema) {
            // That made-up answers never end a loop says nothing about the package.
            (Execution::Rehearsal { .. }, Some(schema)) => schema,
            // The simulator answers in JSON only to a schema.
            (execution, _) if !execution.is_real() && policy.output == Some(OutputCheck::Json) => {
                r#"{"type":["object","array"]}"#
            }
            _ => return,
        };
        setup.schema = self.schema(simulated_schema).ok();
    }

    fn schema(&mut self, json: &str) -> Result<Arc<Schema>, String> {
        if let Some(known) = self.schemas.get(json) {
            return known.clone();
        }
        let compiled = Schema::compile(json).map(Arc::new);
        self.schemas.insert(json.to_owned(), compiled.clone());
        compiled
    }
}

/// No text holds the byte that parts them, so no two lists of fields hash alike.
fn hash_field(hasher: &mut Sha256, name: &str, value: &str) {
    for part in [&[0xfe], name.as_bytes(), &[0xfe], value.as_bytes(), &[0xfe]] {
        hasher.update(part);
    }
}

/// With sixteen bytes before it, a short prompt still fits one block of SHA-256.
fn first_half(hasher: Sha256) -> [u8; 16] {
    let digest = hasher.finalize();
    std::array::from_fn(|index| digest[index])
}
