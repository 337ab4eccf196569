//! How CPU time grows with ten times the input, where objects share little. Needs GNU time and timeout.
//!
//! `cargo bench --bench growth [-- SHAPE...]`, where `others` stands for the inputs that are no whole cluster.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::process::{Command, Stdio};

use taintctl_testbed::shapes::{self, SHAPES, Shape, THIRD};

const MOST_GROWTH: f64 = 15.0;
const MOST_CPU_SECONDS: f64 = 30.0;
const MOST_MEBIBYTES: f64 = 2048.0;
const TIME_LIMIT_SECONDS: u32 = 120;
/// The exit code of `timeout` when it has stopped its command.
const TIMED_OUT: i32 = 124;
/// GNU time counts in hundredths of a second, so a small input is run this often and timed as a whole.
const SMALL_RUNS: u32 = 5;
const OTHERS: &str = "others";

#[derive(Clone, Copy)]
struct Cost {
    cpu_seconds: f64,
    mebibytes: f64,
}

struct Bench {
    folder: tempfile::TempDir,
}

impl Bench {
    fn file(&self, name: &str, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        let mut out = BufWriter::new(File::create(self.folder.path().join(name)).unwrap());
        write(&mut out).and_then(|()| out.flush()).unwrap();
    }

    /// The mean of `runs` runs, or `None` if one of them reaches the time limit.
    fn measure(&self, arguments: &str, runs: u32) -> Option<Cost> {
        // Exit code 1 is an answer, and anything above it a failure.
        let script = format!(
            r#"for _ in $(seq {runs}); do
                timeout {TIME_LIMIT_SECONDS} "$@"; code=$?; [ $code -le 1 ] || exit $code
            done"#
        );
        let mut timed = Command::new("time");
        timed.args(["-q", "-f", "%U %S %M", "-o", "cost", "sh", "-c", &script, "sh", env!("CARGO_BIN_EXE_taintctl")]);
        timed.args(arguments.split_whitespace()).current_dir(self.folder.path()).stdout(Stdio::null());
        let output = timed.output().expect("GNU time is installed");
        if output.status.code() == Some(TIMED_OUT) {
            return None;
        }
        assert!(output.status.success(), "{arguments} failed: {}", String::from_utf8_lossy(&output.stderr));
        let report = fs::read_to_string(self.folder.path().join("cost")).unwrap();
        let figures: Vec<f64> = report.split_whitespace().map(|it| it.parse().unwrap()).collect();
        Some(Cost { cpu_seconds: (figures[0] + figures[1]) / f64::from(runs), mebibytes: figures[2] / 1024.0 })
    }

    /// Runs `command` on the files `small` and `large`.
    fn row(&self, input: &str, name: &str, command: &str) {
        let small = self.measure(&format!("{command} -f small"), SMALL_RUNS);
        let large = small.and_then(|_| self.measure(&format!("{command} -f large"), 1));
        let stopped = format!("**stopped after {TIME_LIMIT_SECONDS} s**");
        let cells = match (small, large) {
            (Some(small), Some(large)) => [
                figure(small.cpu_seconds, 3, MOST_CPU_SECONDS),
                figure(large.cpu_seconds, 3, MOST_CPU_SECONDS),
                figure(large.cpu_seconds / small.cpu_seconds, 1, MOST_GROWTH),
                figure(large.mebibytes, 0, MOST_MEBIBYTES),
            ],
            (Some(small), None) => {
                [figure(small.cpu_seconds, 3, MOST_CPU_SECONDS), stopped, String::new(), String::new()]
            }
            (None, _) => [stopped, String::new(), String::new(), String::new()],
        };
        println!("| {input} | {name} | {} |", cells.join(" | "));
    }

    fn cluster(&self, shape: Shape) {
        self.file("small", |out| shape.write(500, out));
        self.file("large", |out| shape.write(5000, out));
        self.file("agents", shapes::write_agents);
        for (name, command) in [
            ("check", "check".to_owned()),
            ("plan drain", format!("plan drain -l {THIRD}=0 --ignore-daemonsets")),
            ("plan fail", format!("plan fail -l {THIRD}=0")),
            ("fix", "fix".to_owned()),
            ("survive", "survive".to_owned()),
            ("plan roll", "plan roll --all".to_owned()),
        ] {
            self.row(shape.name, name, &format!("{command} -f agents"));
        }
    }

    fn others(&self) {
        type Writer = fn(usize, &mut BufWriter<File>) -> io::Result<()>;
        let inputs: [(&str, usize, Writer, &str); 6] = [
            ("10,000 documents", 10_000, |size, out| shapes::write_manifests(size, false, out), "check --full"),
            ("1,000 documents, an anchor", 1000, |size, out| shapes::write_manifests(size, true, out), "fix"),
            ("A List of 1,000, an anchor", 1000, shapes::write_list, "fix"),
            ("1,000 gaps, the first refused", 2000, shapes::write_gaps, "fix"),
            ("5,000 workloads that select no node", 5000, shapes::write_homeless, "check"),
            ("20,000 taints on one node", 20_000, shapes::write_taints, "plan roll --all"),
        ];
        for (input, size, write, command) in inputs {
            self.file("small", |out| write(size / 10, out));
            self.file("large", |out| write(size, out));
            self.row(input, command, command);
        }
    }
}

fn figure(value: f64, decimals: usize, most: f64) -> String {
    if value > most { format!("**{value:.decimals$}**") } else { format!("{value:.decimals$}") }
}

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let known: Vec<_> = SHAPES.iter().map(|shape| shape.name).chain([OTHERS]).collect();
    assert!(asked.iter().all(|word| known.contains(&word.as_str())), "the shapes are {}", known.join(", "));
    let is_asked = |name: &str| asked.is_empty() || asked.iter().any(|word| word == name);

    println!("A whole cluster has 5,000 nodes and 50,000 pods. A drain and a failure are of a third of its nodes.");
    println!("Bold misses the target: {MOST_GROWTH} times the CPU, {MOST_CPU_SECONDS} s and {MOST_MEBIBYTES} MiB.\n");
    println!("| Input | Command | CPU s, a tenth | CPU s, whole | Growth | Peak MiB |");
    println!("|---|---|--:|--:|--:|--:|");
    let bench = Bench { folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap() };
    SHAPES.into_iter().filter(|shape| is_asked(shape.name)).for_each(|shape| bench.cluster(shape));
    if is_asked(OTHERS) {
        bench.others();
    }
}
