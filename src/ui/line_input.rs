//! Whole lines from a pipe, or from a terminal that cannot be drawn on.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::{Mutex, oneshot};

use crate::lock;

pub struct LineInput {
    pub file: Arc<File>,
    reader: Arc<std::sync::Mutex<BufReader<Arc<File>>>>,
    /// A read that outlived the one who asked for it.
    reading: Mutex<Option<oneshot::Receiver<String>>>,
}

impl LineInput {
    pub fn new(file: File) -> Self {
        let file = Arc::new(file);
        Self { reader: Arc::new(BufReader::new(file.clone()).into()), file, reading: Mutex::default() }
    }

    /// None at the end of the input.
    pub async fn next(&self) -> Option<String> {
        self.read(|_| {}).await
    }

    /// Only a line that is typed after the question is shown counts.
    pub async fn answer(&self, show_question: impl FnOnce()) -> Option<String> {
        self.read(|reading| {
            let _ = tcflush(&self.file, QueueSelector::IFlush);
            reading.take_if(|line| !line.is_empty());
            show_question();
        })
        .await
    }

    async fn read(&self, prepare: impl FnOnce(&mut Option<oneshot::Receiver<String>>)) -> Option<String> {
        let mut reading = self.reading.lock().await;
        prepare(&mut reading);
        let line = reading.get_or_insert_with(|| {
            let (sender, receiver) = oneshot::channel();
            let reader = self.reader.clone();
            std::thread::spawn(move || {
                let mut bytes = Vec::new();
                let read = lock(&reader).read_until(b'\n', &mut bytes);
                if read.is_ok_and(|length| length > 0) {
                    let _ = sender.send(String::from_utf8_lossy(&bytes).trim_end().to_owned());
                }
            });
            receiver
        });
        let line = line.await.ok();
        *reading = None;
        line
    }
}
