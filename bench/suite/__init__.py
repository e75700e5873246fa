"""Every benchmark, by the name that `ONLY=` takes. Each is given the plan, and yields figures."""

from bench.suite import core, faults, history, idle, pipelines, sandboxes, scheduling, sharing, submitting, throughput

BENCHMARKS = {
    "spawn": throughput.spawn,
    "lines": throughput.lines,
    "start": submitting.start,
    "huge-array": submitting.huge_array,
    "million-lines": submitting.million_lines,
    "mixed": scheduling.mixed,
    "idle": idle.idle,
    "broken-host": faults.broken_host,
    "broken-job": faults.broken_job,
    "records": history.records,
    "restart": history.restart,
    "why": history.why,
    "core": core.core,
    "pipeline": pipelines.pipeline,
    "large-pipeline": pipelines.large_pipeline,
    "staging": sandboxes.staging,
    "replicas": sandboxes.replicas,
    "weights": sharing.weights,
    "workload": sharing.workload_log,
    "backlog": sharing.backlog,
}
