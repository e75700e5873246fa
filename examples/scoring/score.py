"""Scores documents on two workers with a model that is slow to load. One worker is killed midway, and nothing is lost.

python score.py [DOCUMENTS]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import as_completed

import jobyard

MOODS = {"good": 1, "great": 2, "fine": 0, "dull": -1, "awful": -2}
LOAD_SECONDS, SCORE_SECONDS = 0.5, 0.005

model = None


def load_model():
    """Once in each process. It stands for minutes of reading weights."""
    global model
    time.sleep(LOAD_SECONDS)
    model = MOODS


def score(document):
    time.sleep(SCORE_SECONDS)
    return sum(model[word] for word in document.split()), os.environ["JOBYARD_HOST"]


def start_worker(home, name):
    """On a cluster, a pool would start these."""
    argv = [sys.executable, "-m", "jobyard", "worker", "--name", name, "--cpus", "1"]
    return subprocess.Popen(argv, env=os.environ | {"JOBYARD_HOME": home}, stderr=subprocess.DEVNULL)


def score_all(home, documents, workers):
    scores, hosts = {}, Counter()
    with jobyard.Executor(initializer=load_model, home=home, name="scores") as pool:
        numbers = {pool.submit(score, document): number for number, document in enumerate(documents)}
        for future in as_completed(numbers):
            scores[numbers[future]], host = future.result()
            hosts[host] += 1
            if len(scores) == len(documents) // 2:
                print(f"Killing {host}, with {len(scores)} of {len(documents)} documents scored.")
                workers[host].kill()
    print("Results by host:", dict(hosts))
    return [scores[number] for number in range(len(documents))], pool.job


def main(count):
    chance = random.Random(0)
    documents = [" ".join(chance.choices(list(MOODS), k=30)) for _ in range(count)]
    with tempfile.TemporaryDirectory() as home, jobyard.Client(home) as client:
        client.start_server(local_worker=False)
        workers = {name: start_worker(home, name) for name in ("alder", "birch")}
        try:
            scores, job = score_all(home, documents, workers)
            attempts = list(job.attempts())
        finally:
            for worker in workers.values():
                worker.terminate()
                worker.wait()
            client.stop_server(force=True)
    print("Attempts by verdict:", dict(Counter(attempt.cause for attempt in attempts)))
    print("Loads of the model:", sum(phase.name == "init" for attempt in attempts for phase in attempt.phases))
    assert scores == [sum(map(MOODS.get, document.split())) for document in documents]
    assert sorted(int(attempt.task) for attempt in attempts if attempt.cause == "ok") == list(range(1, count + 1))
    print(f"All {count} scores are right, and each arrived once.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
