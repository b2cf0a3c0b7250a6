//! The one thread that draws and reads keys, for as long as anything is live.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rustix::process::{Signal, kill_current_process_group};

use super::scene::Scene;
use super::terminal::{self, Key, Surface};
use crate::lock;

const FRAME: Duration = Duration::from_millis(50);

/// There is one terminal, so there is one stage.
static STAGE: OnceLock<Stage> = OnceLock::new();

pub struct Stage(Mutex<Inner>);

struct Inner {
    scene: Scene,
    surface: Surface,
    has_thread: bool,
}

impl Stage {
    pub fn get(keyboard: Option<&File>) -> &'static Self {
        STAGE.get_or_init(|| {
            let surface = Surface::new(keyboard.and_then(|keyboard| keyboard.try_clone().ok()));
            Self(Mutex::new(Inner { scene: Scene::default(), surface, has_thread: false }))
        })
    }

    pub fn existing() -> Option<&'static Self> {
        STAGE.get()
    }

    /// The next frame shows the change. If it leaves nothing live, the terminal is restored and
    /// all is printed before this returns.
    pub fn update<T>(&'static self, change: impl FnOnce(&mut Scene) -> T) -> T {
        let mut inner = lock(&self.0);
        if inner.scene.is_empty() {
            inner.scene = Scene::default();
        }
        let value = change(&mut inner.scene);
        if !inner.scene.is_empty() && !inner.has_thread {
            inner.has_thread = std::thread::Builder::new().spawn(|| self.serve()).is_ok();
        }
        if inner.scene.is_empty() || !inner.has_thread {
            inner.close();
        }
        value
    }

    /// A fault in drawing must not take a run with it, nor leave it waiting for an answer.
    fn serve(&self) {
        while catch_unwind(AssertUnwindSafe(|| while self.play_frame() {})).is_err() {
            lock(&self.0).close();
        }
    }

    /// False once nothing is live.
    fn play_frame(&self) -> bool {
        let mut inner = lock(&self.0);
        if inner.scene.is_empty() {
            inner.close();
            inner.has_thread = false;
            return false;
        }
        let Inner { scene, surface, .. } = &mut *inner;
        if let Some(edit) = scene.start_entry(surface) {
            drop(inner);
            let key = edit();
            lock(&self.0).surface.take();
            key.into_iter().for_each(|key| self.press(key));
            return true;
        }
        let keyboard = scene.draw(surface).then(|| surface.listening_keyboard()).flatten();
        drop(inner);
        match keyboard.map(|keyboard| terminal::read_keys(&keyboard, FRAME)) {
            Some(Ok(keys)) => keys.into_iter().for_each(|key| self.press(key)),
            Some(Err(_)) => {
                lock(&self.0).scene.lose_keyboard();
                std::thread::sleep(FRAME);
            }
            None => std::thread::sleep(FRAME),
        }
        true
    }

    fn press(&self, key: Key) {
        let mut inner = lock(&self.0);
        let signal = match key {
            Key::Control('z') => Signal::TSTP,
            // Terminals send Ctrl-\ as they do Ctrl-4.
            Key::Control('4') => Signal::QUIT,
            key => return inner.scene.press(key),
        };
        inner.surface.release();
        let _ = kill_current_process_group(signal);
        // Another thread may be the one that takes the signal.
        std::thread::sleep(FRAME);
    }
}

impl Inner {
    fn close(&mut self) {
        self.surface.release();
        terminal::write(self.scene.clear().as_bytes());
    }
}
