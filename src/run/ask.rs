//! Asking the user.

use std::io::{self, IsTerminal};

use tokio::sync::oneshot;

use super::context::Run;
use crate::event::{Event, LayerResult};

pub fn can_ask() -> bool {
    io::stdin().is_terminal()
}

impl Run {
    /// Shows `layers` and the question. Only `yes` is a yes.
    pub(super) async fn ask(&self, layers: Vec<LayerResult>, question: &str) -> bool {
        let _one_at_a_time = self.asking.lock().await;
        if self.stop.requested() {
            return false;
        }
        self.events.emit(Event::Question { layers, text: format!("{question} Only `yes` goes ahead:") });
        let (sender, receiver) = oneshot::channel();
        // A read cannot be cancelled, and the runtime would wait for one of its own threads.
        std::thread::spawn(move || sender.send(io::stdin().lines().next()));
        let yes = tokio::select! {
            line = receiver => matches!(line, Ok(Some(Ok(line))) if line.trim() == "yes"),
            () = self.stop.wait() => false,
        };
        self.events.emit(Event::Answered { yes });
        yes
    }
}
