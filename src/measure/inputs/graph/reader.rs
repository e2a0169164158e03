//! Turns the events of one command into processes and products.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;

use indexmap::IndexSet;

use super::{Graph, Process, ProcessIndex, ProductIndex, Use};
use crate::measure::capture::is_scratch;
use crate::measure::inputs::kinds;
use crate::measure::inputs::servers::Address;
use crate::measure::record::{Event, FileId, Kind};

/// What one command did, beside its part in the graph.
#[derive(Debug, Default)]
pub struct Activity {
    pub processes: Range<ProcessIndex>,
    /// The processes that perf-gate started, and those that may have given it their results.
    pub reporters: HashSet<ProcessIndex>,
    /// The files that it wrote, but for logs.
    pub written: IndexSet<PathBuf>,
    pub lookups: IndexSet<PathBuf>,
    /// The servers that it connected to and did not start, each with the program that connected.
    pub connections: IndexSet<(Address, PathBuf)>,
    pub bound: IndexSet<Address>,
    pub unrecorded: IndexSet<PathBuf>,
    pub starts: u32,
    /// How often it opened a file that is no code.
    pub data_opens: u32,
}

/// A process that is running, as far as the events so far tell.
#[derive(Clone, Copy)]
struct Running {
    index: ProcessIndex,
    parent: u32,
    /// Whether it is a copy of its parent, such as a subshell.
    is_fork: bool,
}

pub struct RecordReader<'g> {
    pub graph: &'g mut Graph,
    /// The pipes that some process has as its standard input.
    pub piped: HashSet<FileId>,
    running: HashMap<u32, Running>,
    /// The file that each process's first argument names. An interpreter that reads it runs it.
    first_arguments: HashMap<ProcessIndex, FileId>,
    /// The standard output of the processes that perf-gate started.
    result_pipes: HashSet<FileId>,
    /// The processes that share it, and those that have written a file.
    printers: HashSet<ProcessIndex>,
    writers: HashSet<ProcessIndex>,
    activity: Activity,
}

impl<'g> RecordReader<'g> {
    pub fn new(graph: &'g mut Graph) -> Self {
        let first = graph.processes.len();
        Self {
            graph,
            piped: HashSet::new(),
            running: HashMap::new(),
            first_arguments: HashMap::new(),
            result_pipes: HashSet::new(),
            printers: HashSet::new(),
            writers: HashSet::new(),
            activity: Activity {
                processes: first..first,
                ..Activity::default()
            },
        }
    }

    pub fn finish(mut self) -> Activity {
        let activity = &mut self.activity;
        activity.processes.end = self.graph.processes.len();
        // A `tar` inherits the standard output too, but what it gives is its archive.
        activity
            .reporters
            .extend(self.printers.difference(&self.writers));
        self.activity
    }

    pub fn take(&mut self, event: Event) {
        match event.kind {
            Kind::Start | Kind::Fork => self.start(&event),
            Kind::Script => {
                let process = self.process(&event);
                self.first_arguments.insert(process, event.file);
            }
            Kind::Map | Kind::Read => self.read(&event),
            Kind::Create | Kind::Write | Kind::Append => self.write(&event),
            Kind::Lookup => _ = self.activity.lookups.insert(event.path),
            Kind::Unrecorded => _ = self.activity.unrecorded.insert(event.path),
            Kind::Bind => self.activity.bound.extend(Address::parse(event.text())),
            Kind::Connect => {
                let process = self.process(&event);
                let program = self
                    .graph
                    .program(process)
                    .map(PathBuf::from)
                    .unwrap_or_default();
                let address = Address::parse(event.text());
                self.activity
                    .connections
                    .extend(address.map(|it| (it, program)));
            }
            Kind::Repeats => self.activity.data_opens += 100,
            Kind::Replace => {}
        }
    }

    /// The process of an event. One that `vfork` or `clone` made is first seen here.
    fn process(&mut self, event: &Event) -> ProcessIndex {
        match self.running.get(&event.process) {
            Some(running) => running.index,
            None => self.add_process(event, self.running.get(&event.parent).copied()),
        }
    }

    fn add_process(&mut self, event: &Event, from: Option<Running>) -> ProcessIndex {
        let from = from.map(|it| (it.index, &self.graph.processes[it.index]));
        let process = Process {
            command: self.graph.commands.len() - 1,
            parent: from.map(|(index, it)| (index, it.uses.len())),
            program: from.and_then(|(_, it)| it.program),
            uses: Vec::new(),
        };
        let index = self.graph.processes.len();
        self.graph.processes.push(process);
        let running = Running {
            index,
            parent: event.parent,
            is_fork: event.kind != Kind::Start,
        };
        self.running.insert(event.process, running);
        if event.parent == std::process::id() {
            self.activity.reporters.insert(index);
        }
        index
    }

    fn start(&mut self, event: &Event) {
        // An orphan's parent is perf-gate. Any other new parent means that the id has been used again.
        let is_same = |it: &&Running| {
            event.kind == Kind::Start && [it.parent, std::process::id()].contains(&event.parent)
        };
        let itself = self.running.get(&event.process).filter(is_same);
        let index = self.add_process(event, itself.or(self.running.get(&event.parent)).copied());
        if event.kind == Kind::Start {
            self.activity.starts += 1;
            self.graph.processes[index].program = Some(self.graph.intern(&event.path));
            self.read(event);
        }
    }

    fn read(&mut self, event: &Event) {
        let process = self.process(event);
        let is_code = event.kind != Kind::Read || kinds::is_named_as_code(&event.path);
        self.activity.data_opens += u32::from(!is_code);
        let program = self.graph.program(process);
        if event.kind == Kind::Read
            && program.is_some_and(|it| kinds::only_inspects(it, &event.path))
        {
            return;
        }
        // A pipe's reader may start before its writer.
        if event.is_of_pipe() && !self.graph.current.contains_key(&event.file) {
            let pipe = self.graph.add_product(Vec::new(), None);
            self.graph.current.insert(event.file, pipe);
        }
        let mut used = match kinds::source_of_bytecode(&event.path) {
            Some(source) => Use(
                self.graph.intern(&source),
                event.kind,
                self.graph.product_at(&source),
            ),
            None => self.use_of(event),
        };
        if event.kind == Kind::Read && self.first_arguments.get(&process) == Some(&event.file) {
            used.1 = Kind::Script;
        }
        self.graph.processes[process].uses.push(used);
    }

    fn use_of(&mut self, event: &Event) -> Use {
        // An empty file, such as a lock, holds nothing of what its maker read.
        let product = self.graph.product_of(event.file, event.changed);
        let product = product.filter(|_| event.size > 0 || event.is_of_pipe());
        let is_run =
            matches!(event.kind, Kind::Start | Kind::Map) || kinds::is_named_as_code(&event.path);
        let product = product.filter(|it| !(is_run && self.graph.is_overwritten(*it, &event.path)));
        Use(self.graph.intern(&event.path), event.kind, product)
    }

    fn write(&mut self, event: &Event) {
        let process = self.process(event);
        if event.is_of_pipe() && self.graph.program(process).is_some_and(kinds::only_copies) {
            return;
        }
        let command = self.graph.commands.len() - 1;
        let known = self.graph.current.get(&event.file).copied();
        let product = match known.filter(|it| self.graph.product(*it).command == command) {
            Some(product) if event.kind != Kind::Create => {
                self.graph.products[product as usize].makers.push(process);
                product
            }
            _ => {
                let earlier =
                    (event.kind != Kind::Create && event.size > 0).then(|| self.use_of(event));
                let product = self.graph.add_product(vec![process], earlier);
                self.graph.current.insert(event.file, product);
                if event.is_of_pipe() {
                    self.open_pipe(event, product);
                }
                product
            }
        };
        if event.is_of_pipe() {
            if self.result_pipes.contains(&event.file) {
                self.printers.insert(process);
            }
            return;
        }
        self.activity.data_opens += u32::from(!kinds::is_named_as_code(&event.path));
        self.writers.insert(process);
        // `{output}` lies in a scratch folder.
        if is_scratch(&event.path) {
            self.activity.reporters.extend(self.graph.lineage(product));
        }
        if event.kind != Kind::Append {
            self.activity.written.insert(event.path.clone());
        }
    }

    /// Finds who reads a pipe, at its first writer. If no process has it as its input, the writer's
    /// parent does, as in `$(cat file)`. One that carries errors too is a log, which nothing is made from.
    fn open_pipe(&mut self, event: &Event, pipe: ProductIndex) {
        if event.parent == std::process::id() {
            self.result_pipes.insert(event.file);
        }
        if event.kind == Kind::Append || self.piped.contains(&event.file) {
            return;
        }
        let used = Use(self.graph.intern(&event.path), Kind::Read, Some(pipe));
        let mut next = self.running.get(&event.parent);
        while let Some(reader) = next {
            self.graph.processes[reader.index].uses.push(used);
            next = self
                .running
                .get(&reader.parent)
                .filter(|it| reader.is_fork && it.index < reader.index);
        }
    }
}
