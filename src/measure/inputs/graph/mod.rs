//! What was made from what: the processes of a check's commands, and the files that pass between them.

mod reader;

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::contents::modified_at;
use super::servers::Address;
use crate::measure::record::{FileId, Kind, Moment, Record, changed_at};
pub use reader::Activity;
use reader::RecordReader;

/// Places in the tables of a [`Graph`].
pub type ProcessIndex = usize;
pub type ProductIndex = u32;

/// What a command is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Build,
    Activate,
    Server,
    Run,
}

/// One recorded command.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    pub role: Role,
    /// The top of the checkout in which it ran.
    pub root: PathBuf,
    /// A hash of its text and of the variables that the config sets for it.
    pub recipe: u64,
    /// Whether it ran in an earlier check.
    pub is_earlier: bool,
}

impl Command {
    /// A command of this check.
    pub fn new(role: Role, root: &Path, recipe: u64) -> Self {
        Self {
            role,
            root: root.into(),
            recipe,
            is_earlier: false,
        }
    }
}

/// A process, from the start of one program until it ends or starts another.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Process {
    command: usize,
    /// What started it, and how many files that had used by then. Only those can have shaped its arguments.
    parent: Option<(ProcessIndex, usize)>,
    program: Option<u32>,
    uses: Vec<Use>,
}

/// A use of a file: its path, its kind, and the product that it was then, if any.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Use(u32, Kind, Option<ProductIndex>);

/// A file or a pipe that recorded processes wrote.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Product {
    command: usize,
    makers: Vec<ProcessIndex>,
    /// What the file held before, if it was not emptied.
    earlier: Option<Use>,
    /// Whether all that is known is that it changed during a command, part of which went unrecorded.
    pub is_guess: bool,
}

/// A file that some processes depend on.
#[derive(Debug, Clone, Copy)]
pub struct Input<'g> {
    pub path: &'g Path,
    pub kind: Kind,
    pub product: Option<ProductIndex>,
    /// The program that used it.
    pub user: Option<&'g Path>,
    /// The file through which those processes depend on it. That is itself, if one of them used it.
    pub through: &'g Path,
    /// The product that `through` is, if any.
    pub through_product: Option<ProductIndex>,
}

impl Input<'_> {
    pub fn is_pipe(&self) -> bool {
        self.path.is_relative()
    }
}

/// The commands of one check, and those of earlier checks whose products are still there.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Graph {
    paths: IndexSet<PathBuf>,
    commands: Vec<Command>,
    processes: Vec<Process>,
    products: Vec<Product>,
    /// The product that each file now is.
    #[serde(skip)]
    current: HashMap<FileId, ProductIndex>,
    /// By when each product of a step had been written.
    #[serde(skip)]
    written_at: HashMap<ProductIndex, SystemTime>,
    /// When a step ran that went partly unrecorded, and the product that stands for whatever changed then.
    #[serde(skip)]
    blind_spans: Vec<(Moment, Moment, ProductIndex)>,
}

impl Graph {
    /// Takes in the record of a command.
    pub fn add(&mut self, command: Command, record: &Record) -> io::Result<Activity> {
        let is_step = matches!(command.role, Role::Build | Role::Activate);
        self.commands.push(command);
        let mut reader = RecordReader::new(self);
        // Two things are needed before their events come.
        let mut is_thin = false;
        for event in record.log.events()? {
            if event.kind == Kind::Read && event.is_of_pipe() {
                reader.piped.insert(event.file);
            }
            is_thin |= event.kind == Kind::Unrecorded
                || event.kind == Kind::Connect
                    && Address::parse(event.text()).is_some_and(|it| it.is_local());
        }
        let guess = (is_step && is_thin).then(|| reader.graph.add_blind_span(record.span));
        for event in record.log.events()? {
            reader.take(event);
        }
        let activity = reader.finish();
        if let Some(guess) = guess {
            self.products[guess as usize].makers = activity.processes.clone().collect();
        }
        // gVisor corrects a file's time later on, and a file server's clock may be ahead.
        let now = SystemTime::now();
        for path in activity.written.iter().filter(|_| is_step) {
            let latest = modified_at(path).map(|it| it.max(now));
            self.written_at.extend(self.product_at(path).zip(latest));
        }
        Ok(activity)
    }

    /// Whether something else, such as another job, has written over a step's product.
    fn is_overwritten(&self, product: ProductIndex, path: &Path) -> bool {
        let then = self.written_at.get(&product);
        then.is_some_and(|then| modified_at(path).is_some_and(|now| now > *then))
    }

    fn add_blind_span(&mut self, (start, end): (Moment, Moment)) -> ProductIndex {
        let guess = self.add_product(Vec::new(), None);
        self.products[guess as usize].is_guess = true;
        self.blind_spans.push((start, end, guess));
        guess
    }

    fn add_product(&mut self, makers: Vec<ProcessIndex>, earlier: Option<Use>) -> ProductIndex {
        self.products.push(Product {
            command: self.commands.len() - 1,
            makers,
            earlier,
            is_guess: false,
        });
        self.products.len() as ProductIndex - 1
    }

    fn intern(&mut self, path: &Path) -> u32 {
        let known = self.paths.get_index_of(path);
        known.unwrap_or_else(|| self.paths.insert_full(path.into()).0) as u32
    }

    fn product_of(&self, file: FileId, changed: Moment) -> Option<ProductIndex> {
        let recorded = self.current.get(&file).copied();
        let is_later = |guess: &ProductIndex| {
            recorded.is_none_or(|it| self.product(it).command < self.product(*guess).command)
        };
        let mut spans = self.blind_spans.iter();
        let blind = spans.find(|(start, end, _)| (start..=end).contains(&&changed));
        blind
            .map(|(.., guess)| *guess)
            .filter(is_later)
            .or(recorded)
    }

    /// The product that a file is now, if it is one.
    pub fn product_at(&self, path: &Path) -> Option<ProductIndex> {
        let metadata = path.metadata().ok()?;
        self.product_of(FileId::of(&metadata), changed_at(&metadata))
    }

    pub fn product(&self, index: ProductIndex) -> &Product {
        &self.products[index as usize]
    }

    /// The command that last wrote a product.
    pub fn maker(&self, index: ProductIndex) -> &Command {
        &self.commands[self.product(index).command]
    }

    /// Whether some process has read a file as it was before the check.
    pub fn has_found(&self, path: &Path) -> bool {
        let index = self.paths.get_index_of(path).map(|it| it as u32);
        let mut uses = self.processes.iter().flat_map(|it| &it.uses);
        uses.any(|Use(path, _, product)| Some(*path) == index && product.is_none())
    }

    /// Whether a command with this recipe has run in a checkout.
    pub fn has_run(&self, recipe: u64, root: &Path) -> bool {
        let mut commands = self.commands.iter();
        commands.any(|it| it.recipe == recipe && it.root == root)
    }

    fn program(&self, process: ProcessIndex) -> Option<&Path> {
        Some(&self.paths[self.processes[process].program? as usize])
    }

    fn input(
        &self,
        Use(path, kind, product): Use,
        user: Option<ProcessIndex>,
        through: Option<Use>,
    ) -> Input<'_> {
        let Use(through, _, through_product) = through.unwrap_or(Use(path, kind, product));
        Input {
            path: &self.paths[path as usize],
            kind,
            product,
            user: user.and_then(|it| self.program(it)),
            through: &self.paths[through as usize],
            through_product,
        }
    }

    /// The files that a process has used itself.
    pub fn inputs_of(&self, process: ProcessIndex) -> impl Iterator<Item = Input<'_>> {
        let uses = self.processes[process].uses.iter();
        uses.map(move |used| self.input(*used, Some(process), None))
    }

    /// Visits all that some processes depend on, nearest first. `visit` says whether to go on to a product's own inputs.
    pub fn trace<'g>(&'g self, processes: &[ProcessIndex], visit: impl FnMut(Input<'g>) -> bool) {
        let mut walk = Walk::default();
        for &process in processes {
            walk.enter(self, process, None);
        }
        walk.run(self, visit);
    }

    /// The same for the processes that made a product.
    pub fn trace_product<'g>(
        &'g self,
        product: ProductIndex,
        visit: impl FnMut(Input<'g>) -> bool,
    ) {
        let mut walk = Walk::default();
        walk.enter_product(self, product, None);
        walk.run(self, visit);
    }

    /// Products with the same key have the same inputs.
    pub fn lineage(&self, product: ProductIndex) -> &[ProcessIndex] {
        &self.product(product).makers
    }

    /// The part of the graph that some files were made from, and each one's product in that part.
    pub fn extract(
        &self,
        files: &[(PathBuf, ProductIndex)],
    ) -> (Self, Vec<(PathBuf, ProductIndex)>) {
        let mut walk = Walk::default();
        for (_, product) in files {
            walk.enter_product(self, *product, None);
        }
        walk.run(self, |_| true);
        let mut part = Self::default();
        let places = part.copy_from(self, &walk.entered, &walk.products);
        let files = files
            .iter()
            .map(|(path, product)| (path.clone(), places[product]));
        (part, files.collect())
    }

    /// Takes in what [`Graph::extract`] gave in an earlier check.
    pub fn absorb(&mut self, mut earlier: Self, files: &[(PathBuf, ProductIndex)]) {
        for command in &mut earlier.commands {
            command.is_earlier = true;
        }
        let processes = earlier.processes.iter().map(|it| it.uses.len()).enumerate();
        let products = 0..earlier.products.len() as ProductIndex;
        let places = self.copy_from(&earlier, &processes.collect(), &products.collect());
        for (path, product) in files {
            if let Ok(metadata) = path.metadata() {
                self.current.insert(FileId::of(&metadata), places[product]);
            }
        }
    }

    /// Copies some processes, each with this many of its uses, and some products. Gives the products' new places.
    fn copy_from(
        &mut self,
        other: &Self,
        processes: &HashMap<ProcessIndex, usize>,
        products: &HashSet<ProductIndex>,
    ) -> HashMap<ProductIndex, ProductIndex> {
        let process_places: HashMap<_, _> = processes
            .keys()
            .copied()
            .zip(self.processes.len()..)
            .collect();
        let first_product = self.products.len() as ProductIndex;
        let places: HashMap<_, _> = products.iter().copied().zip(first_product..).collect();
        let mut commands = IndexSet::new();
        let first_command = self.commands.len();
        let mut command = |index| first_command + commands.insert_full(index).0;
        let copy = |into: &mut Self, Use(path, kind, product): Use| {
            Use(
                into.intern(&other.paths[path as usize]),
                kind,
                product.map(|it| places[&it]),
            )
        };
        for (&index, &count) in processes {
            let process = &other.processes[index];
            let process = Process {
                command: command(process.command),
                parent: process
                    .parent
                    .map(|(parent, uses)| (process_places[&parent], uses)),
                program: other.program(index).map(|it| self.intern(it)),
                uses: process.uses[..count]
                    .iter()
                    .map(|it| copy(self, *it))
                    .collect(),
            };
            self.processes.push(process);
        }
        for &index in products {
            let product = other.product(index);
            let product = Product {
                command: command(product.command),
                makers: product.makers.iter().map(|it| process_places[it]).collect(),
                earlier: product.earlier.map(|it| copy(self, it)),
                is_guess: product.is_guess,
            };
            self.products.push(product);
        }
        self.commands
            .extend(commands.into_iter().map(|it| other.commands[it].clone()));
        places
    }
}

/// A breadth-first walk from some processes to all that they depend on.
#[derive(Default)]
struct Walk {
    /// How many of each process's uses have been queued.
    entered: HashMap<ProcessIndex, usize>,
    products: HashSet<ProductIndex>,
    /// Each use has its user, and the use through which the walk came to it.
    queue: VecDeque<(Use, Option<ProcessIndex>, Option<Use>)>,
}

impl Walk {
    fn enter(&mut self, graph: &Graph, process: ProcessIndex, through: Option<Use>) {
        let mut next = Some((process, graph.processes[process].uses.len()));
        while let Some((index, count)) = next {
            let process = &graph.processes[index];
            next = process
                .parent
                .filter(|_| !self.entered.contains_key(&index));
            let done = self.entered.entry(index).or_default();
            let uses = process.uses.get(*done..count).unwrap_or_default();
            self.queue
                .extend(uses.iter().map(|it| (*it, Some(index), through)));
            *done = count.max(*done);
        }
    }

    fn enter_product(&mut self, graph: &Graph, index: ProductIndex, through: Option<Use>) {
        if !self.products.insert(index) {
            return;
        }
        let product = graph.product(index);
        self.queue
            .extend(product.earlier.map(|it| (it, None, through)));
        for &maker in &product.makers {
            self.enter(graph, maker, through);
        }
    }

    fn run<'g>(&mut self, graph: &'g Graph, mut visit: impl FnMut(Input<'g>) -> bool) {
        while let Some((used, user, through)) = self.queue.pop_front() {
            let input = graph.input(used, user, through);
            let is_pipe = input.is_pipe();
            if (is_pipe || visit(input))
                && let Some(product) = input.product
            {
                self.enter_product(graph, product, through.or((!is_pipe).then_some(used)));
            }
        }
    }
}
