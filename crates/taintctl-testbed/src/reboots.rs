//! A shell command that asks for a node's reboot, and the thread that hears of it.

use std::path::PathBuf;
use std::time::Duration;

use crate::ControlPlane;

/// The command adds a line with its node's name to this file.
#[derive(Clone)]
pub struct Reboots(PathBuf);

impl Reboots {
    /// Each reboot gets a thread of its own.
    pub(crate) fn serve(plane: &ControlPlane, reboot: impl Fn(&Self, &str) + Clone + Send + 'static) -> Self {
        let reboots = Self(plane.write("reboots", ""));
        let (own, api) = (reboots.clone(), plane.api.clone());
        std::thread::spawn(move || {
            let mut seen = 0;
            while !api.is_stopped() {
                for node in own.requested().into_iter().skip(seen) {
                    seen += 1;
                    let (reboot, own) = (reboot.clone(), own.clone());
                    std::thread::spawn(move || reboot(&own, &node));
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        reboots
    }

    /// It reboots `$NODE`, and returns before that is down.
    pub fn command(&self) -> String {
        format!("echo \"$NODE\" >> '{}'", self.0.display())
    }

    /// The nodes for which the command has run, in order.
    pub fn requested(&self) -> Vec<String> {
        let text = std::fs::read_to_string(&self.0).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|line| Some(line.strip_suffix('\n')?.to_owned())).collect()
    }
}
