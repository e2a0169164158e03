//! From the calls of a process run to its metrics.

use super::protocol::Call;
use crate::formats::{Data, Error, FileContext, Metric, Results, ResultsBuilder};
use crate::model::{Method, Reader, WorkloadFacts};

/// The results of some calls, each with its id.
pub fn of(calls: &[(String, Call)], reader: &Reader) -> Result<Results, Error> {
    let mut builder = ResultsBuilder::new(reader, FileContext::NONE);
    for (id, call) in calls {
        if let Some(cause) = &call.failure {
            builder.fail(id, cause.clone())?;
            continue;
        }
        let workload = WorkloadFacts::of([("elements", call.elements.map(|it| it.to_string()))]);
        let mut put = |name, unit, method: &str, data| {
            builder.put(
                id,
                Metric::main(name, unit)
                    .lower_is_better()
                    .method(Some(method.into()))
                    .workload(&workload)
                    .tuning(call.tuning.clone().filter(|_| unit == "s")),
                data,
            )
        };
        if call.gpu_time.is_empty() {
            put("time", "s", Method::CALL, Data::Samples(&call.time))?;
            continue;
        }
        put(
            "time",
            "s",
            Method::CALL_WITH_GPU_WORK,
            Data::Samples(&call.time),
        )?;
        put(
            "gpu_time",
            "s",
            Method::GPU_WORK_OF_CALL,
            Data::Samples(&call.gpu_time),
        )?;
        for (name, unit, value) in [
            ("peak_memory", "B", call.peak_memory),
            ("syncs", "syncs", call.syncs),
        ] {
            if let Some(value) = value {
                put(name, unit, Method::GPU_WORK_OF_CALL, Data::Value(value))?;
            }
        }
    }
    Ok(Results {
        is_timed_by_call: true,
        ..builder.finish()?
    })
}
