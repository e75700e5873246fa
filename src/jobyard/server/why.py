"""Answers `why`: what failed, grouped into problems; what waits, and for what; and what to type next."""

import shlex
from collections import Counter
from collections.abc import Iterator

from jobyard.core.explain import Delay
from jobyard.model.codec import Text
from jobyard.model.records import signal_name
from jobyard.model.units import counted, show_duration, show_size
from jobyard.model.views import Explanation, Finding
from jobyard.server.addresses import NOTICE, Part, Target, task_name, whole_step
from jobyard.server.gists import Problem, problems
from jobyard.server.statuses import status
from jobyard.store.archive import FailureGroup, HostTotals, StoredAttempt
from jobyard.store.store import Store

MOST_PROBLEMS = 7
MOST_HOSTS = 50
GROSS = 4  # times what was used, for asking too much
WORTH_MENTION_BYTES = 512 << 20
ALONE = 3  # failures on a host with no success, while others have some, that point at the host


def explain(store: Store, target: Target, delays: list[Delay]) -> Explanation:
    standing = status(store, target)
    findings: list[Finding] = []
    for part in target.parts:
        findings += _StepInquiry(store, target, part).findings()
    for delay in sorted(delays, key=lambda delay: (delay.reason.state == "running", -delay.count)):
        findings.append(_delay(store, target, delay))
    # The core counts every task that is handed out as running. Users count those that have started.
    for state in ("running", "waiting"):
        if len(same := [each for each in findings if each.state == state]) == 1 and standing.counts[state]:
            same[0].count = standing.counts[state]
    if target.whole:
        findings += _failed_notices(store, target)
    return Explanation(standing, sorted(findings, key=lambda finding: finding.state is None))


def _address(store: Store, job: int, step: int, position: int) -> Text:
    return Text(f"{job}.{task_name(store, step, position)}")


def _subject(store: Store, target: Target) -> str:
    part = target.parts[0]
    return str(target.id) if target.whole else shlex.quote(_address(store, target.id, part.step.id, part.start))


def _delay(store: Store, target: Target, delay: Delay) -> Finding:
    reason = delay.reason
    commands = [Text(command.replace("{}", _subject(store, target))) for command in reason.next]
    finding = Finding(reason.state, reason.cause, delay.count, reason.summary, list(reason.details), next=commands)
    if reason.state == "held" and (past := store.archive.attempts_of(delay.step, delay.example)):
        finding.example, finding.last_words = (
            _address(store, target.id, delay.step, delay.example),
            past[-1].record.last_words,
        )
        finding.details += filter(None, [past[-1].record.error])
    return finding


def _failed_notices(store: Store, target: Target) -> Iterator[Finding]:
    for part in (whole_step(step) for step in target.job.steps if step.notice and step.counts.get("failed")):
        if (past := store.archive.attempts_of(part.step.id, part.stop - 1)) and past[-1].cause != "ok":
            command = Text(f"jobyard logs {target.id}.{NOTICE} --stderr")
            yield Finding(
                None, "notify", 1, "the --notify line failed", last_words=past[-1].record.last_words, next=[command]
            )


class _StepInquiry:
    def __init__(self, store: Store, target: Target, part: Part) -> None:
        self._store = store
        self._job = target.id
        self._subject = _subject(store, target)
        self._part = part
        self._step = part.step
        self._totals: dict[str, HostTotals] = store.archive.host_totals(part.step.id)

    def findings(self) -> Iterator[Finding]:
        part = self._part
        groups = self._store.archive.failures(part.step.id, part.start, part.stop)
        broken = self._broken_hosts(groups)
        on_hosts = [group for group in groups if group.host in broken and group.cause in ("start", "exit", "signal")]
        found = problems(
            group for group in groups if not (group.host in broken and group.cause in ("start", "exit", "signal"))
        )
        findings = [self._failure(problem) for problem in found[:MOST_PROBLEMS]]
        findings += [
            self._broken_host(host, problems(each for each in on_hosts if each.host == host)) for host in broken
        ]
        yield from sorted(findings, key=lambda finding: -finding.count)
        if rest := found[MOST_PROBLEMS:]:
            count = sum(problem.hosts.total() for problem in rest)
            command = Text(f"jobyard attempts {self._subject}")
            yield Finding(
                "failed", "various", count, f"in {counted(len(rest), 'other way')}", blame="job", next=[command]
            )
        yield from self._cancellations()
        yield from self._over_asking()

    def _broken_hosts(self, groups: list[FailureGroup]) -> list[str]:
        """Those that the core suspects; and those that never once succeeded, where no other host fails as they do."""
        hosts_of: dict[tuple[str, int, str], set[str]] = {}
        for group in groups:
            hosts_of.setdefault((group.cause, group.status, group.gist), set()).add(group.host)
        alone: Counter[str] = Counter()
        for group in groups:
            if len(hosts_of[group.cause, group.status, group.gist]) == 1 and group.cause in ("start", "exit", "signal"):
                alone[group.host] += group.count
        healthy = {host for host, totals in self._totals.items() if totals.successes}
        hopeless = {host for host, count in alone.items() if count >= ALONE and healthy and host not in healthy}
        # A suspect that fails just as the others do has only been unlucky.
        suspects = {host for host, tally in self._step.suspects.items() if tally.blamed or alone[host]}
        return sorted(hopeless | suspects)[:MOST_PROBLEMS]

    def _broken_host(self, host: str, found: list[Problem]) -> Finding:
        drain = Text(f"jobyard host drain {host}")
        if not found:
            summary = (
                f"{host} failed {counted(self._step.suspects[host].streak, 'task')} in a row that other hosts can run"
            )
            return Finding(None, "host", self._step.suspects[host].streak, summary, blame="host", next=[drain])
        finding = self._failure(found[0])
        finding.count = sum(problem.hosts.total() for problem in found)
        finding.summary = f"failed on {host} alone, while other hosts succeed: {finding.summary}"
        finding.blame, finding.hosts = "host", {host: finding.count}
        finding.next = [drain, Text(f"jobyard retry {self._subject}")]
        return finding

    def _failure(self, problem: Problem) -> Finding:
        example = _address(self._store, self._job, self._step.id, problem.example)
        attempt = self._store.archive.attempts_of(self._step.id, problem.example)[-1]
        [(_, standing)] = self._store.reader.spans(self._step.id, problem.example, problem.example + 1)
        count = problem.hosts.total()
        summary, options = self._describe(problem, attempt)
        details = [
            detail for detail in (standing.history.note, attempt.record.error) if detail and detail not in summary
        ]
        retry = Text(f"jobyard retry {self._subject}{options}")
        commands = (
            [retry] if options or problem.cause == "lost" else [Text(f"jobyard replay {shlex.quote(example)}"), retry]
        )
        hosts = dict(problem.hosts.most_common(MOST_HOSTS))
        return Finding(
            "failed",
            problem.cause,
            count,
            summary,
            details,
            attempt.blame,
            example,
            attempt.record.last_words,
            hosts,
            commands,
        )

    def _describe(self, problem: Problem, attempt: StoredAttempt) -> tuple[str, str]:
        """In a few words; and the options with which a retry might fare better."""
        record, limits = attempt.record, self._store.archive.circumstances(attempt.report).limits
        match problem.cause:
            case "memory":
                needed = max(limits.mem or 0, record.peak)
                return (
                    f"out of memory: {record.error} (peak {show_size(record.peak)})",
                    f" --mem {_above(needed)}..{_above(4 * needed)}",
                )
            case "time":
                seconds = limits.time or record.wall
                return (
                    f"out of time: {record.error}",
                    f" --time {show_duration(2 * seconds)}..{show_duration(8 * seconds)}",
                )
            case "start":
                return f"could not start: {record.error if problem.hosts.total() == 1 else problem.gist}", ""
            case "exit" | "signal":
                ending = (
                    f"killed by {signal_name(-problem.status)}" if problem.status < 0 else f"exit code {problem.status}"
                )
                return f"{ending}: {problem.gist}" if problem.gist and problem.hosts.total() > 1 else ending, ""
            case "lost":
                return f"lost: {record.error}", ""
        return f"{problem.cause} too often", ""

    def _cancellations(self) -> Iterator[Finding]:
        part, notes = self._part, Counter[str]()
        if part.step.counts.get("cancelled"):
            for span in self._store.reader.piles(part.step.id, part.start, part.stop, ["cancelled"]):
                notes[span.standing.history.note] += len(span.tasks)
        for note, count in notes.most_common():
            summary = f"cancelled: {note}" if note else "cancelled by the user"
            yield Finding("cancelled", "cancelled", count, summary, next=[Text(f"jobyard retry {self._subject}")])

    def _over_asking(self) -> Iterator[Finding]:
        policy, totals = self._step.policy, self._totals.values()
        if not any(each.successes for each in totals):
            return
        peak, longest = max(each.peak_memory for each in totals), max(each.longest for each in totals)
        if policy.mem and policy.mem.first >= max(GROSS * peak, WORTH_MENTION_BYTES):
            summary = f"asked {show_size(policy.mem.first)}, peak {show_size(peak)}"
            advice = f"More tasks would fit at once with --mem {_above(peak)}..{show_size(policy.mem.last)}."
            yield Finding(None, "over-asking", 0, summary, [advice])
        if policy.time and policy.time.first >= max(100 * longest, 3600):
            yield Finding(
                None, "over-asking", 0, f"asked {show_duration(policy.time.first)}, longest {show_duration(longest)}"
            )


def _above(size: float) -> str:
    """The next power of two that leaves some room."""
    return show_size(1 << max(int(size * 1.25).bit_length(), 25))
