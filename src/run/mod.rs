//! One run on tokio: caps, cache, journal, artifacts and events.
