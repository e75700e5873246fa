"""Whole graphs from end to end: as job files, exported and replayed, and in OurGrid's and Pegasus's formats."""

import hashlib
import json
import random
from textwrap import dedent

import pytest
from ruamel.yaml import YAML

from tests.support.yard import eventually

# A graph is each task's parents, by its name.


def fork_join():
    branches = [f"branch{number}" for number in range(8)]
    return {"fork": set()} | {branch: {"fork"} for branch in branches} | {"join": set(branches)}


def wide_fan_in():
    leaves = [f"leaf{number}" for number in range(150)]
    return {leaf: set() for leaf in leaves} | {"root": set(leaves)}


def random_dag():
    chance, graph = random.Random(0), {}
    for number in range(60):
        graph[f"node{number}"] = set(chance.sample(list(graph), min(number, chance.randrange(5))))
    return graph


def write(folder, name, text, mode=0o644):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(dedent(text))
    (folder / name).chmod(mode)


def stand_in(task, parents):
    """Unless it is marked as broken, it logs its start and its end, and writes a checksum of what its parents wrote."""
    inputs = [f"{parent}.out" for parent in sorted(parents)]
    work = f"echo {task} | cat - {' '.join(inputs)} | cksum > {task}.out"
    line = f"test ! -e {task}.broken && echo start {task} >> log && {work} && echo end {task} >> log"
    return {"after": sorted(parents), "in": inputs, "out": f"{task}.out", "shell": line}


def run_steps(yard, steps, folder, expect=0):
    write(folder, "graph.yaml", json.dumps({"steps": steps}, indent=2))
    yard("run", "-f", folder / "graph.yaml", expect=expect)


def run_graph(yard, graph, folder, expect=0):
    """Children come first in the file, so that its order is of no help."""
    run_steps(yard, {task: stand_in(task, graph[task]) for task in reversed(graph)}, folder, expect=expect)


def assert_ran_once_each_in_order(graph, folder):
    log = (folder / "log").read_text().splitlines()
    assert sorted(log) == sorted(f"{event} {task}" for task in graph for event in ("start", "end"))
    for task, parents in graph.items():
        assert all(log.index(f"end {parent}") < log.index(f"start {task}") for parent in parents), task


def outputs(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.out")}


def export(yard, format):
    return yard("export", "last", "--format", format).stdout


def states(yard):
    return {task["task"]: task["state"] for task in yard.lines("tasks", "last")}


@pytest.fixture
def roomy(yard):
    """With slots to spare, a task that could start too early would."""
    yard("server", "start", "--no-local-worker")
    yard.add_worker("roomy", "--cpus", 6)


@pytest.mark.usefixtures("roomy")
class TestJobFiles:
    @pytest.mark.parametrize("graph", [fork_join(), wide_fan_in(), random_dag()], ids=["fork-join", "fan-in", "random"])
    def test_a_graph_runs_in_order(self, yard, graph):
        run_graph(yard, graph, yard.folder)
        assert_ran_once_each_in_order(graph, yard.folder)

    def test_a_failure_skips_its_descendants_and_a_retry_runs_them(self, yard):
        graph, broken = random_dag(), "node10"
        descendants = set()
        for task, parents in graph.items():
            if parents & (descendants | {broken}):
                descendants.add(task)
        assert 1 < len(descendants) < len(graph) - 1

        (yard.folder / f"{broken}.broken").touch()
        run_graph(yard, graph, yard.folder, expect=1)
        expected = dict.fromkeys(graph, "succeeded") | dict.fromkeys(descendants, "skipped") | {broken: "failed"}
        assert states(yard) == expected

        (yard.folder / f"{broken}.broken").unlink()
        yard("retry", "last")
        yard("wait", "last")
        assert_ran_once_each_in_order(graph, yard.folder)

    def test_a_graph_exported_as_wfformat_replays(self, yard):
        graph, first, second = random_dag(), yard.folder / "first", yard.folder / "second"
        run_graph(yard, graph, first)
        workflow = json.loads(export(yard, "wfformat"))["workflow"]
        tasks, files = workflow["specification"]["tasks"], workflow["specification"]["files"]
        assert {task["id"]: set(task["parents"]) for task in tasks} == graph
        for task in tasks:
            assert set(task["children"]) == {child for child in graph if task["id"] in graph[child]}
        assert {file["id"]: file["sizeInBytes"] for file in files} == {
            name: len(content) for name, content in outputs(first).items()
        }

        commands = {task["id"]: task["command"] for task in workflow["execution"]["tasks"]}
        steps = {
            task["id"]: {
                "after": task["parents"],
                "in": task["inputFiles"],
                "out": task["outputFiles"],
                "command": [commands[task["id"]]["program"], *commands[task["id"]]["arguments"]],
            }
            for task in tasks
        }
        run_steps(yard, steps, second)
        assert_ran_once_each_in_order(graph, second)
        assert outputs(second) == outputs(first)

    def test_kickstart_records_hold_each_task_and_its_files(self, yard):
        run_graph(yard, graph := fork_join(), yard.folder)
        records = YAML(typ="safe").load(export(yard, "kickstart"))
        assert sorted(record["derivation"] for record in records) == sorted(graph)

        contents = outputs(yard.folder)
        for record in records:
            assert (record["resource"], record["mainjob"]["status"]["regular_exitcode"]) == ("roomy", 0)
            for task in {record["derivation"], *graph[record["derivation"]]}:
                file, content = record["files"][f"{task}.out"], contents[f"{task}.out"]
                assert (file["size"], file["sha256"]) == (len(content), hashlib.sha256(content).hexdigest())


class TestJdf:
    def test_files_travel_and_variables_are_filled_in(self, yard):
        write(yard.folder, "shout.sh", "#!/bin/sh\ntr a-z A-Z\n", mode=0o755)
        write(yard.folder, "word-1", "one\n")
        write(yard.folder, "word-2", "two\n")
        jdf = """\
            job :
            label : shouting
            init : store shout.sh shout.sh
                   put word-$TASK word
            remote : shout.sh < $PLAYPEN/word > loud; test -x $STORAGE/shout.sh && echo $JOB $TASK $PROC >> loud
            final : get loud results/loud-$JOB.$TASK

            task :
            task :
            """
        write(yard.folder, "job.jdf", jdf)
        yard("run", "-f", "job.jdf")

        [host] = yard.hosts()
        assert yard.status("last")["name"] == "shouting"
        assert {path.name: path.read_text() for path in (yard.folder / "results").glob("loud*")} == {
            "loud-1.1": f"ONE\n1 1 {host}\n",
            "loud-1.2": f"TWO\n1 2 {host}\n",
        }

    @pytest.mark.parametrize("stored", ["data/word", "data"])
    def test_a_stored_file_is_replaced_whole_and_never_under_a_task_that_uses_it(self, yard, stored):
        (yard.folder / "data").mkdir()
        for content in ("the first, and longer\n", "second\n"):
            write(yard.folder, "data/word", content)
            remote = "cat $STORAGE/data/word; ln $STORAGE/data/word $STORAGE/in-use-$JOB; cat $STORAGE/in-use-1"
            write(yard.folder, "job.jdf", f"job :\ntask :\ninit : store {stored} {stored}\nremote : {remote}\n")
            assert yard("run", "-f", "job.jdf").stdout.decode() == f"{content}the first, and longer\n"

    @pytest.mark.parametrize("site", ["north", "south"])
    def test_requirements_choose_the_host_and_conditions_the_files(self, yard, site):
        yard("server", "start", "--no-local-worker")
        for name in ("north", "south"):
            yard.add_worker(name, "--label", f"site={name}")
            write(yard.folder, f"{name}.map", f"map of the {name}\n")
        jdf = f"""\
            job :
            requirements : os == linux and site == {site}

            task :
            init : if (site == north) then
                       put north.map map
                   else
                       put south.map map
                   endif
            remote : cat map > seen; echo $PROC >> seen
            final : if (site == north) then
                        get seen north.seen
                    else
                        get seen south.seen
                    endif
            """
        write(yard.folder, "job.jdf", jdf)
        yard("run", "-f", "job.jdf")

        seen = {path.name: path.read_text() for path in yard.folder.glob("*.seen")}
        assert seen == {f"{site}.seen": f"map of the {site}\n{site}\n"}

    def test_only_what_passes_the_check_is_published(self, yard):
        jdf = """\
            job :
            final : get answer answer-$TASK
            check : grep -qx 42 answer-$TASK

            task :
            remote : echo 42 > answer
            task :
            remote : echo 41 > answer
            """
        write(yard.folder, "job.jdf", jdf)
        yard("run", "-f", "job.jdf", expect=1)

        assert states(yard) == {"1": "succeeded", "2": "failed"}
        assert set(yard.causes("last.2")) == {"check"}
        assert [path.name for path in yard.folder.glob("answer*")] == ["answer-1"]


class TestPegasus:
    WORKFLOW = """\
        pegasus: "5.0"
        name: words
        replicaCatalog:
          replicas:
            - {lfn: text, pfns: [{site: local, pfn: "${WORDS}/poem.txt"}]}
        transformationCatalog:
          transformations:
            - {name: split, sites: [{name: local, type: stageable, pfn: "${WORDS}/split.sh"}]}
            - {name: grep, sites: [{name: local, type: installed, pfn: /bin/grep}]}
            - {name: cat, sites: [{name: local, type: installed, pfn: /bin/cat}]}
        jobs:
          - type: job
            id: report
            name: cat
            arguments: [roses, others]
            stdout: report
            uses: [{lfn: roses, type: input}, {lfn: others, type: input}, {lfn: report, type: output, stageOut: true}]
          - type: job
            id: roses
            name: grep
            arguments: [-c, rose, words]
            stdout: roses
            uses: [{lfn: words, type: input}, {lfn: roses, type: output, stageOut: true}]
          - type: job
            id: others
            name: grep
            arguments: [-c, -v, rose, words]
            stdout: others
            uses: [{lfn: words, type: input}, {lfn: others, type: output, stageOut: true}]
          - type: job
            id: words
            name: split
            arguments: [text, words]
            uses: [{lfn: text, type: input}, {lfn: words, type: output, stageOut: false}]
        jobDependencies:
          - {id: words, children: [roses, others]}
          - {id: roses, children: [report]}
          - {id: others, children: [report]}
        """

    def run(self, yard, poem, expect):
        folder = yard.folder / "workflow"
        write(folder, "workflow.yml", self.WORKFLOW)
        write(folder, "split.sh", '#!/bin/sh\ntr " " "\\n" < "$1" > "$2"\n', mode=0o755)
        write(folder, "poem.txt", poem)
        yard("run", "-f", folder / "workflow.yml", env=yard.env | {"WORDS": str(folder)}, expect=expect)

    def test_a_diamond_runs_and_frees_what_is_not_staged_out(self, yard):
        self.run(yard, "a rose is a rose is a rose\n", expect=0)

        assert (yard.folder / "output" / "report").read_text() == "3\n5\n"
        assert not (yard.folder / "output" / "words").exists()
        eventually(lambda: not (yard.folder / "scratch" / "words").exists())

    def test_a_failing_job_skips_its_child_and_keeps_its_input(self, yard):
        self.run(yard, "no flowers here\n", expect=1)

        assert states(yard) == {
            "split_words": "succeeded",
            "grep_others": "succeeded",
            "grep_roses": "failed",
            "cat_report": "skipped",
        }
        assert [path.name for path in yard.folder.glob("output/[!.]*")] == ["others"]
        assert (yard.folder / "scratch" / "words").read_text() == "no\nflowers\nhere\n"
