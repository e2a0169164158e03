//! Times launches with CUDA events.
//!
//! A batch of flush, start, kernel, stop is queued behind a delay, so the GPU never waits for the
//! host between two events, and the time to launch stays out of the figure.

use std::sync::Arc;

use cudarc::driver::sys::{CUdevice_attribute, CUevent_flags};
use cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaModule, CudaSlice, CudaStream, DriverError, LaunchConfig,
    PushKernelArg,
};

use crate::model::{Argument, Cache, Fill, Launch};

const BATCH: usize = 25;
/// Several times what the host takes to queue one sample.
const DELAY_NS_PER_SAMPLE: u64 = 40_000;
/// GPU time before the first sample: enough for an idle card to raise its clock.
const WARM_UP_SECONDS: f64 = 0.02;
/// As many samples as fit in this much GPU time, within `SAMPLES`.
const SAMPLING_SECONDS: f64 = 0.5;
const SAMPLES: (usize, usize) = (5, 100);

/// An argument on the device.
enum Bound {
    Buffer(CudaSlice<u8>),
    Bits32(u32),
    Bits64(u64),
}

/// A stream, and what timing on it needs.
pub struct Timer {
    stream: Arc<CudaStream>,
    events: Vec<(CudaEvent, CudaEvent)>,
    /// As large as the L2 cache, so that writing it evicts everything else.
    flush: CudaSlice<u8>,
    delay: CudaFunction,
    fill: CudaFunction,
}

impl Timer {
    /// `builtins` holds the delay and fill kernels.
    pub fn new(context: &Arc<CudaContext>, builtins: &Arc<CudaModule>) -> Result<Self, DriverError> {
        // SAFETY: there is one stream, which orders everything. Tracking would add calls between our events.
        unsafe { context.disable_event_tracking() };
        let stream = context.new_stream()?;
        let event = || context.new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        let l2_bytes = context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?;
        Ok(Self {
            events: (0..BATCH).map(|_| Ok((event()?, event()?))).collect::<Result<_, _>>()?,
            flush: stream.alloc_zeros(l2_bytes.max(1) as usize)?,
            delay: builtins.load_function("perf_gate_delay")?,
            fill: builtins.load_function("perf_gate_fill")?,
            stream,
        })
    }

    /// The samples of one launch, in seconds.
    pub fn time(
        &mut self,
        function: &CudaFunction,
        launch: &Launch,
        cache: Cache,
    ) -> Result<Vec<f64>, DriverError> {
        let args =
            (0..).zip(&launch.args).map(|(seed, arg)| self.bind(arg, seed)).collect::<Result<Vec<_>, _>>()?;
        let config = LaunchConfig {
            grid_dim: launch.grid.into(),
            block_dim: launch.block.into(),
            shared_mem_bytes: 0,
        };
        let mut take = |count: usize| {
            let mut samples = Vec::with_capacity(count);
            while samples.len() < count {
                samples.extend(self.batch(
                    function,
                    config,
                    &args,
                    cache,
                    BATCH.min(count - samples.len()),
                )?);
            }
            Ok(samples)
        };
        let first = take(1)?[0];
        let fitting = |seconds: f64| (seconds / first) as usize;
        take(fitting(WARM_UP_SECONDS).min(SAMPLES.1))?;
        take(fitting(SAMPLING_SECONDS).clamp(SAMPLES.0, SAMPLES.1))
    }

    fn bind(&self, argument: &Argument, seed: i32) -> Result<Bound, DriverError> {
        Ok(match *argument {
            Argument::Bits32(bits) => Bound::Bits32(bits),
            Argument::Bits64(bits) => Bound::Bits64(bits),
            Argument::Buffer { element, len, fill } => {
                let buffer = self.stream.alloc_zeros((len * element.size()) as usize)?;
                if fill == Fill::Random {
                    let (kind, mut call) = (element as i32, self.stream.launch_builder(&self.fill));
                    call.arg(&buffer).arg(&len).arg(&kind).arg(&seed);
                    // SAFETY: these are perf_gate_fill's parameters, and it writes `len` elements.
                    unsafe { call.launch(LaunchConfig::for_num_elems(len.min(1 << 22) as u32)) }?;
                }
                Bound::Buffer(buffer)
            }
        })
    }

    fn batch(
        &mut self,
        function: &CudaFunction,
        config: LaunchConfig,
        args: &[Bound],
        cache: Cache,
        count: usize,
    ) -> Result<Vec<f64>, DriverError> {
        let (stream, events) = (&self.stream, &self.events[..count]);
        let one_thread = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: this is perf_gate_delay's one parameter, and it touches no memory.
        unsafe {
            stream.launch_builder(&self.delay).arg(&(DELAY_NS_PER_SAMPLE * count as u64)).launch(one_thread)
        }?;
        for (start, stop) in events {
            if cache == Cache::Cold {
                stream.memset_zeros(&mut self.flush)?;
            }
            let mut call = stream.launch_builder(function);
            for arg in args {
                match arg {
                    Bound::Buffer(buffer) => call.arg(buffer),
                    Bound::Bits32(bits) => call.arg(bits),
                    Bound::Bits64(bits) => call.arg(bits),
                };
            }
            start.record(stream)?;
            // SAFETY: none can be had, for this is the user's code. That is why it runs in a worker.
            unsafe { call.launch(config) }?;
            stop.record(stream)?;
        }
        stream.synchronize()?;
        events.iter().map(|(start, stop)| Ok(f64::from(start.elapsed_ms(stop)?) / 1e3)).collect()
    }
}
