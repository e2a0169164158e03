//! One card in the worker: its context and stream, the work that is bound to it, and a batch of samples.

use std::sync::{Arc, Barrier};

use cudarc::driver::sys::{
    self, CUdevice_attribute as Attribute, CUevent_flags, CUfunction_attribute,
};
use cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaGraph, CudaModule, CudaSlice, CudaStream, DevicePtr,
    DriverError, LaunchConfig, PushKernelArg, result,
};
use cudarc::nvrtc::Ptx;

use super::blocker::{Blocker, Held, Pinned};
use crate::plan::{Argument, Cache, Element, Fill, Launch, Math};

/// PTX 8.0, which any driver since 525 compiles for its card.
const BUILTINS: &str = include_str!("../../../../kernels/builtins.ptx");

/// The number of samples queued during one hold. More save no time: on an H100, a queue of 4 is
/// noisier, and one of 20 reads 0.7 us high.
pub const BATCH: usize = 2;
/// The number of launches in a graph. They amortise the 3 us that a pair of events costs.
const GRAPH_LAUNCHES: u32 = 100;

/// An argument on the device.
pub enum Bound {
    /// A buffer in device memory, which both sides of a pair may have.
    Buffer(Arc<Buffer>),
    /// A scalar's bits.
    Bits32(u32),
    /// A scalar's bits.
    Bits64(u64),
}

/// Device memory, and how it is filled.
pub struct Buffer {
    memory: CudaSlice<u8>,
    pub element: Element,
    fill: Fill,
    seed: i32,
}

/// What is timed.
pub enum Operation {
    /// A kernel launch.
    Kernel(CudaFunction),
    /// A copy from this memory to the first buffer.
    Upload(Pinned),
    /// A copy from the first buffer to this memory.
    Download(Pinned),
}

/// An operation with its arguments, ready to be queued.
pub struct Work {
    /// The launch or copy to time.
    pub operation: Operation,
    /// The operation's arguments.
    pub args: Vec<Bound>,
    config: LaunchConfig,
    graph: Option<Graph>,
}

impl Work {
    /// The arguments that are buffers.
    pub fn buffers(&self) -> impl Iterator<Item = &Arc<Buffer>> {
        self.args.iter().filter_map(|arg| match arg {
            Bound::Buffer(buffer) => Some(buffer),
            _ => None,
        })
    }
}

struct Graph(CudaGraph);

// SAFETY: a graph must not be used by two threads at once, and one thread at a time has the work.
unsafe impl Send for Graph {}

/// A card with a CUDA context and the timer's resources.
pub struct Card {
    /// Its context.
    pub context: Arc<CudaContext>,
    /// The embedded kernels.
    pub builtins: Arc<CudaModule>,
    stream: Arc<CudaStream>,
    events: Vec<(CudaEvent, CudaEvent)>,
    /// As large as the L2 cache, so that writing it evicts everything else.
    flush: CudaSlice<u8>,
    fill: CudaFunction,
    blocker: Blocker,
}

/// Allocates memory with `cuMemAlloc`, as most programs do. A stream-ordered pool lays memory out
/// differently, which moves some figures by 1%.
fn allocate(stream: &Arc<CudaStream>, bytes: usize) -> Result<CudaSlice<u8>, DriverError> {
    stream.context().bind_to_thread()?;
    // SAFETY: the slice takes over an allocation of its size, and any bytes are valid.
    Ok(unsafe { stream.upgrade_device_ptr(result::malloc_sync(bytes)?, bytes) })
}

impl Card {
    /// Loads the timer's own kernels.
    pub fn new(context: Arc<CudaContext>) -> Result<Self, DriverError> {
        // SAFETY: there is one stream, which orders everything. Tracking would add calls between our events.
        unsafe { context.disable_event_tracking() };
        let stream = context.new_stream()?;
        let builtins = context.load_module(Ptx::from_src(BUILTINS))?;
        let event = || context.new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        let l2_bytes = context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?;
        Ok(Self {
            events: (0..BATCH)
                .map(|_| Ok((event()?, event()?)))
                .collect::<Result<_, _>>()?,
            flush: allocate(&stream, l2_bytes.max(1) as usize)?,
            fill: builtins.load_function("perf_gate_fill")?,
            blocker: Blocker::new(&builtins)?,
            context,
            builtins,
            stream,
        })
    }

    /// Gives a launch its arguments. It takes the buffers of `sharing`, or else gets new ones.
    pub fn bind(
        &self,
        operation: Operation,
        launch: &Launch,
        sharing: Option<&Work>,
    ) -> Result<Work, DriverError> {
        if let (Operation::Kernel(function), bytes @ 1..) = (&operation, launch.shared_bytes) {
            // A kernel must opt in to more than 48 KiB of dynamic shared memory.
            function.set_attribute(
                CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                bytes as i32,
            )?;
        }
        let mut shared = sharing.into_iter().flat_map(Work::buffers);
        let mut args = Vec::new();
        for (seed, argument) in (0..).zip(&launch.args) {
            args.push(match *argument {
                Argument::Bits32(bits) => Bound::Bits32(bits),
                Argument::Bits64(bits) => Bound::Bits64(bits),
                Argument::Buffer { element, len, fill } => match shared.next() {
                    Some(buffer) => Bound::Buffer(buffer.clone()),
                    None => {
                        let memory = allocate(&self.stream, (len * element.size()) as usize)?;
                        let buffer = Buffer {
                            memory,
                            element,
                            fill,
                            seed,
                        };
                        self.initialise(&buffer)?;
                        Bound::Buffer(buffer.into())
                    }
                },
            });
        }
        self.stream.synchronize()?;
        let config = LaunchConfig {
            grid_dim: launch.grid.into(),
            block_dim: launch.block.into(),
            shared_mem_bytes: launch.shared_bytes,
        };
        Ok(Work {
            operation,
            args,
            config,
            graph: None,
        })
    }

    /// Queues the writing of a buffer's initial values, which are the same every time.
    pub fn initialise(&self, buffer: &Buffer) -> Result<(), DriverError> {
        self.fill_with(buffer, buffer.fill)
    }

    /// The same with other values than the config asks for.
    pub fn fill_with(&self, buffer: &Buffer, fill: Fill) -> Result<(), DriverError> {
        let Buffer {
            memory,
            element,
            seed,
            ..
        } = buffer;
        if fill == Fill::Zero {
            let (address, _) = memory.device_ptr(&self.stream);
            // SAFETY: the buffer has that many bytes, and the one stream orders all its uses.
            return unsafe {
                result::memset_d8_async(address, 0, memory.len(), self.stream.cu_stream())
            };
        }
        let (len, kind) = (memory.len() as u64 / element.size(), *element as i32);
        let mut call = self.stream.launch_builder(&self.fill);
        call.arg(memory).arg(&len).arg(&kind).arg(seed);
        // SAFETY: these are perf_gate_fill's parameters, and it writes `len` elements.
        unsafe { call.launch(LaunchConfig::for_num_elems(len.min(1 << 22) as u32)) }.map(drop)
    }

    /// Runs the work once without holding the stream, and waits for it.
    pub fn run(&self, work: &mut Work) -> Result<(), DriverError> {
        self.queue(work).and_then(|()| self.stream.synchronize())
    }

    /// Captures many launches in a CUDA graph. Each later sample times that graph.
    pub fn capture(&self, work: &mut Work) -> Result<(), DriverError> {
        self.stream
            .begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        let queued = (0..GRAPH_LAUNCHES).try_for_each(|_| self.queue(work));
        work.graph = self
            .stream
            .end_capture(sys::CUgraphInstantiate_flags(0))?
            .map(Graph);
        queued.and_then(|()| self.run(work))
    }

    /// Copies at most `most` bytes from the start of a buffer to the host.
    pub fn read(&self, buffer: &Buffer, most: usize) -> Result<Vec<u8>, DriverError> {
        let bytes = self
            .stream
            .clone_dtoh(&buffer.memory.slice(..most.min(buffer.memory.len())))?;
        self.stream.synchronize().map(|()| bytes)
    }

    fn queue(&self, work: &mut Work) -> Result<(), DriverError> {
        let stream = &self.stream;
        match (&work.graph, &mut work.operation, &work.args[..]) {
            (Some(graph), ..) => graph.0.launch(),
            (_, Operation::Kernel(function), args) => {
                let mut call = stream.launch_builder(function);
                for arg in args {
                    match arg {
                        Bound::Buffer(buffer) => call.arg(&buffer.memory),
                        Bound::Bits32(bits) => call.arg(bits),
                        Bound::Bits64(bits) => call.arg(bits),
                    };
                }
                // SAFETY: this is the user's code, so nothing can be guaranteed. That is why it
                // runs in a worker process.
                unsafe { call.launch(work.config) }.map(drop)
            }
            // SAFETY: both memories have one size, and every caller waits for the stream before they are dropped.
            (_, Operation::Upload(host), [Bound::Buffer(buffer)]) => unsafe {
                result::memcpy_htod_async(
                    buffer.memory.device_ptr(stream).0,
                    host.bytes(),
                    stream.cu_stream(),
                )
            },
            // SAFETY: as above.
            (_, Operation::Download(host), [Bound::Buffer(buffer)]) => unsafe {
                result::memcpy_dtoh_async(
                    host.bytes(),
                    buffer.memory.device_ptr(stream).0,
                    stream.cu_stream(),
                )
            },
            _ => Err(DriverError(sys::CUresult::CUDA_ERROR_INVALID_VALUE)),
        }
    }

    /// Takes up to [`BATCH`] samples, in seconds. They start when every card of `together` has queued its own.
    pub fn batch(
        &mut self,
        work: &mut Work,
        cache: Cache,
        count: usize,
        together: &Barrier,
    ) -> Result<(Vec<f64>, Held), DriverError> {
        let queued = self.blocker.hold(&self.stream).and_then(|()| {
            (0..count).try_for_each(|sample| {
                if cache == Cache::Cold {
                    self.stream.memset_zeros(&mut self.flush)?;
                }
                let (start, stop) = &self.events[sample];
                start.record(&self.stream)?;
                self.queue(work)?;
                stop.record(&self.stream)
            })
        });
        // This must happen after a failure too, or the other cards and this stream would keep
        // waiting.
        together.wait();
        self.blocker.release();
        queued.and(self.stream.synchronize())?;
        let launches = if work.graph.is_some() {
            f64::from(GRAPH_LAUNCHES)
        } else {
            1.0
        };
        let seconds = self.events[..count]
            .iter()
            .map(|(start, stop)| Ok(f64::from(start.elapsed_ms(stop)?) / 1e3 / launches));
        Ok((seconds.collect::<Result<_, _>>()?, self.blocker.outcome()))
    }

    fn attribute(&self, attribute: Attribute) -> Option<f64> {
        self.context
            .attribute(attribute)
            .ok()
            .filter(|value| *value > 0)
            .map(f64::from)
    }

    /// The peak memory bandwidth in bytes per second: the bus width, at two transfers per clock
    /// cycle.
    pub fn peak_bandwidth(&self) -> Option<f64> {
        let kilohertz = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
        Some(
            2e3 * kilohertz
                * self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?
                / 8.0,
        )
    }

    /// The peak FLOP/s at the card's highest clock, if the compute capability determines it.
    pub fn peak_flops(&self, math: Math) -> Option<f64> {
        let per_sm_and_cycle = match (math, self.context.compute_capability().ok()?) {
            (Math::Fp32, (6, 0) | (7, _) | (8, 0)) => 128.0,
            (Math::Fp32, (6..=12, _)) => 256.0,
            (Math::Tensor, (7, 0)) => 1024.0,
            (Math::Tensor, (8, 0)) => 2048.0,
            (Math::Tensor, (9, 0)) => 4096.0,
            (Math::Tensor, (10, 0)) => 8192.0,
            // For other compute capabilities, the rate differs between products.
            _ => return None,
        };
        let kilohertz = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?;
        Some(
            per_sm_and_cycle
                * 1e3
                * kilohertz
                * self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        )
    }
}
