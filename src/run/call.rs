//! A call on its way through a run, and the work that calls with equal options share.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use super::Package;
use super::artifacts::Artifacts;
use super::journal::Hash;
use super::replay::IN_WORKTREE;
use crate::agent::{Outcome, Profile, Profiles, Request, Schema, Setup};
use crate::exec::{AgentCall, AgentOptions, CallId};

const LONGEST_DEFAULT_LABEL: usize = 60;

pub struct Call {
    pub id: CallId,
    pub line: u32,
    pub request: Request,
    pub hash: Hash,
    pub shared: Arc<Shared>,
    /// Set on the live calls of a resumed run.
    pub miss: Option<Box<Miss>>,
    /// Whether the journal says that it is queued.
    pub is_noted: bool,
}

/// A live call that has ended, however it ended.
pub struct FinishedCall {
    pub call: Call,
    /// Its usage and transcript have been reported.
    pub outcome: Outcome,
    pub started_ms: u64,
    pub has_transcript: bool,
    /// A cap kept it from spawning a subagent, so its answer is not the one that it would give.
    pub was_held_back: bool,
    /// Where its work is kept, for the end of its prose.
    pub note: Option<String>,
}

/// What is left of a call once a recorded answer is its own. A wide resume holds many at once.
pub struct Claimant {
    pub id: CallId,
    pub shared: Arc<Shared>,
    /// The label if it has one, and else the prompt.
    name: String,
    is_labelled: bool,
}

impl From<Call> for Claimant {
    fn from(Call { id, shared, request, .. }: Call) -> Self {
        Self {
            id,
            shared,
            is_labelled: request.label.is_some(),
            name: request.label.unwrap_or(request.prompt),
        }
    }
}

impl Claimant {
    pub fn given_label(&self) -> Option<&str> {
        self.is_labelled.then_some(&self.name)
    }

    pub fn label(&self) -> &str {
        label_of(self.given_label(), &self.name)
    }
}

/// Why a call was not replayed.
pub struct Miss {
    pub reason: Cow<'static, str>,
    /// The position of the entry under its own key that could not serve.
    pub reruns: Option<usize>,
}

/// What consecutive calls with equal options have in common.
pub struct Shared {
    pub options: Arc<AgentOptions>,
    pub phase: Option<String>,
    /// Why no agent can start with these options.
    pub refusal: Option<String>,
    /// Why no recorded answer serves these calls, and theirs serve no other.
    pub never_replayed: Option<&'static str>,
    /// False for a package's approval, which counts against no cap.
    pub is_agent: bool,
    setup: Arc<Setup>,
    digest: [u8; 16],
}

impl Call {
    pub fn label(&self) -> &str {
        label_of(self.request.label.as_deref(), &self.request.prompt)
    }

    pub fn phase(&self) -> Option<&str> {
        self.shared.phase.as_deref()
    }

    pub fn not_replayed(&self) -> Option<&str> {
        self.miss.as_ref().map(|miss| miss.reason.as_ref())
    }

    /// Roughly the memory that it holds.
    pub fn size(&self) -> usize {
        let label = self.request.label.as_ref().map_or(0, String::len);
        size_of::<Self>() + self.request.prompt.len() + self.request.path.len() + label
    }
}

pub fn label_of<'a>(label: Option<&'a str>, prompt: &'a str) -> &'a str {
    label.unwrap_or_else(|| {
        let prompt = prompt.trim_ascii_start();
        let start = &prompt[..prompt.floor_char_boundary(LONGEST_DEFAULT_LABEL)];
        start[..memchr::memchr(b'\n', start.as_bytes()).unwrap_or(start.len())].trim_ascii_end()
    })
}

/// Turns the interpreter's calls into the engine's.
pub struct Intake<'a> {
    profiles: &'a Profiles,
    package: Option<&'a Package>,
    phase: Option<String>,
    /// The stages of a pipeline take turns, so more than the latest is worth keeping.
    recent: Vec<Arc<Shared>>,
    schemas: HashMap<String, Result<Arc<Schema>, String>>,
    profile_digests: HashMap<String, [u8; 32]>,
}

impl<'a> Intake<'a> {
    const RECENT: usize = 8;

    pub fn new(profiles: &'a Profiles, package: Option<&'a Package>) -> Self {
        let (schemas, profile_digests) = Default::default();
        Self { profiles, package, phase: None, recent: Vec::new(), schemas, profile_digests }
    }

    pub fn enter_phase(&mut self, title: &str) {
        self.phase = Some(super::state::shortened(title).to_owned());
        self.recent.clear();
    }

    pub fn take(&mut self, call: AgentCall, artifacts: &mut Artifacts) -> Call {
        let AgentCall { id, path, prompt, label, line, options, .. } = call;
        let shared = self.shared(options);
        let mut hasher = Sha256::new_with_prefix(shared.digest);
        artifacts.hash_prompt(&prompt, &mut hasher);
        let mut hash = Hash::default();
        // The lengths match, so this cannot fail.
        let _ = hex::encode_to_slice(first_half(hasher), &mut hash);
        let request = Request { label, ..Request::new(prompt, path, shared.setup.clone()) };
        Call { id, line, request, hash, shared, miss: None, is_noted: false }
    }

    fn shared(&mut self, options: Arc<AgentOptions>) -> Arc<Shared> {
        let is_same =
            |shared: &&Arc<Shared>| Arc::ptr_eq(&shared.options, &options) || shared.options == options;
        if let Some(shared) = self.recent.iter().rev().find(is_same) {
            return shared.clone();
        }
        if self.recent.len() == Self::RECENT {
            self.recent.remove(0);
        }
        let shared = Arc::new(self.prepare(options));
        self.recent.push(shared.clone());
        shared
    }

    fn prepare(&mut self, options: Arc<AgentOptions>) -> Shared {
        let profile = self.profiles.get(options.profile.as_deref());
        let schema = options.schema.as_deref().map(|json| self.schema(json)).transpose();
        let refusal = profile.as_ref().err().or(schema.as_ref().err()).cloned();
        let profile = profile.unwrap_or_else(|_| Arc::new(Profile::new("", "")));
        let schema = schema.unwrap_or_default();

        let mut hasher = Sha256::new();
        hasher.update(self.profile_digests.entry(profile.name.clone()).or_insert_with(|| profile.digest()));
        hasher.update(schema.as_ref().map_or([0; 32], |schema| schema.digest()));
        hasher.update([u8::from(refusal.is_some())]);
        hasher.update(options.model.as_deref().unwrap_or_default());

        let timeout = options.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let setup = Arc::new(Setup { model: options.model.clone(), schema, timeout, ..Setup::new(profile) });
        let phase = options.phase.clone().or_else(|| self.phase.clone());
        let (never_replayed, is_agent) = match self.package.zip(options.node) {
            Some((package, node)) => {
                (package.never_replayed(node), package.execution(node).agent().is_some())
            }
            None => (options.isolated.then_some(IN_WORKTREE), true),
        };
        Shared { options, phase, refusal, never_replayed, is_agent, setup, digest: first_half(hasher) }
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

/// With sixteen bytes before it, a short prompt still fits one block of SHA-256.
fn first_half(hasher: Sha256) -> [u8; 16] {
    let digest = hasher.finalize();
    std::array::from_fn(|index| digest[index])
}
