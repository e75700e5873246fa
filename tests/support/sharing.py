"""What tests of queues, reservations and services share."""

from tests.support.yard import eventually


def listed(yard, topic, key="name"):
    return {each[key]: each for each in yard.lines(topic, "list")}


def await_state(yard, topic, name, state, key="name"):
    return eventually(lambda: (found := listed(yard, topic, key)[name])["state"] == state and found)


def waiting_for(yard, job):
    """All that `why` says of the job's waiting tasks."""
    [explanation] = yard.lines("why", job)
    waiting = [finding for finding in explanation["findings"] if finding["state"] == "waiting"]
    return "\n".join(line for each in waiting for line in (each["summary"], *each["details"], *each["next"]))


def refusal(yard, *arguments):
    return yard(*arguments, expect=2).stderr.decode()
