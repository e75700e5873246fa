"""A job's steps as a Mermaid flowchart."""

import re

from jobyard.model.items import Single
from jobyard.model.spec import JobSpec
from jobyard.model.units import counted

_ARROWS = {"success": "-->", "any": "-.->|any|", "each": "-->|each|"}


def flowchart(job: JobSpec) -> str:
    """Users' text stands only in labels, escaped: a step called `end` would be a keyword."""
    nodes, arrows = [], []
    other_jobs: dict[str, str] = {}
    for index, step in enumerate(job.steps):
        if step.chore:
            continue
        size = "" if isinstance(step.items, Single) else f"<br>{counted(step.items.count, 'task')}"
        nodes.append(f'step{index}["{_escaped(step.name or job.name)}{size}"]')
        for wait in step.after:
            start = other_jobs.setdefault(wait.address, f"job{len(other_jobs)}") if wait.address else f"step{wait.step}"
            arrows.append(f"{start} {_ARROWS[wait.kind]} step{index}")
    nodes += (f'{node}(["job {_escaped(address)}"])' for address, node in other_jobs.items())
    return "\n    ".join(["flowchart TD", *nodes, *arrows])


def _escaped(text: str) -> str:
    return re.sub(r"[^\w ./-]|(?<![^\W_])_|_(?![^\W_])", lambda found: f"#{ord(found[0])};", text)
