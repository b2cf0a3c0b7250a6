//! The terminal that a run reports to and asks at, if there is one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::{Mutex, oneshot};

use super::progress::PlainProgress;
use crate::agent::tools::Gate;
use crate::run::EventSink;

#[derive(Clone)]
pub struct Console(Option<Arc<Keyboard>>);

struct Keyboard {
    file: File,
    /// A read that outlived its question.
    reading: Mutex<Option<oneshot::Receiver<String>>>,
}

impl Console {
    /// When standard input carried the script or its `args`, answers come from the terminal itself.
    pub fn new(is_input_taken: bool) -> Self {
        let keyboard = || match io::stdin().is_terminal() {
            true => io::stdin().as_fd().try_clone_to_owned().map(File::from).ok(),
            false => File::open(is_input_taken.then_some("/dev/tty")?).ok(),
        };
        let file = io::stderr().is_terminal().then(keyboard).flatten();
        Self(file.map(|file| Arc::new(Keyboard { file, reading: Mutex::default() })))
    }

    pub fn can_ask(&self) -> bool {
        self.0.is_some()
    }

    /// Where agents ask for permission.
    pub fn gate(&self) -> Arc<Gate> {
        Arc::new(if self.can_ask() { Gate::new(Arc::new(self.clone())) } else { Gate::default() })
    }

    pub fn progress(&self) -> Box<dyn EventSink> {
        Box::new(PlainProgress::default())
    }

    /// Only a yes typed after the question was shown counts.
    pub(super) async fn confirm(&self, question: &str) -> bool {
        let Some(keyboard) = &self.0 else { return false };
        let mut reading = keyboard.reading.lock().await;
        let _ = tcflush(&keyboard.file, QueueSelector::IFlush);
        if reading.as_mut().is_none_or(|line| line.try_recv() != Err(oneshot::error::TryRecvError::Empty)) {
            let (sender, receiver) = oneshot::channel();
            let keyboard = keyboard.clone();
            std::thread::spawn(move || {
                let line = BufReader::new(&keyboard.file).lines().next();
                sender.send(line.and_then(Result::ok).unwrap_or_default())
            });
            *reading = Some(receiver);
        }
        let _ = write!(io::stderr(), "{question} [y/N] ");
        let Some(line) = reading.as_mut() else { return false };
        let answer = line.await.unwrap_or_default();
        *reading = None;
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }
}
