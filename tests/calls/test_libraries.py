"""Libraries that take an executor, the example, and the manual's examples."""

import os
import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent.parent
MANUAL = (CHECKOUT / "docs" / "python.md").read_text()
EXAMPLES = re.findall(r"```(python|sh)\n(.*?)```\n\n```text\n(.*?)```", MANUAL, re.DOTALL)


def test_dasks_local_scheduler_gives_its_usual_answers(pool):
    dask = pytest.importorskip("dask")
    squares = [dask.delayed(lambda x: x * x)(number) for number in range(40)]
    total = dask.delayed(sum)(squares)
    assert total.compute(scheduler=pool) == total.compute(scheduler="synchronous") == 20540
    assert dask.delayed(os.getpid)().compute(scheduler=pool) != os.getpid()
    with pytest.raises(ZeroDivisionError):
        (total / 0).compute(scheduler=pool)


def test_a_grid_search_gives_its_usual_answers(script, yard):
    printed = script("""
        import joblib, jobyard
        from sklearn.datasets import load_iris
        from sklearn.model_selection import GridSearchCV
        from sklearn.svm import SVC

        def search(n_jobs):
            found = GridSearchCV(SVC(), {"C": [0.01, 1, 100], "kernel": ["linear", "rbf"]}, n_jobs=n_jobs)
            found.fit(*load_iris(return_X_y=True))
            return found.best_params_, list(found.cv_results_["mean_test_score"])

        jobyard.register_joblib()
        with joblib.parallel_config("jobyard", name="search"):
            print(search(-1) == search(1))
    """)
    assert printed == "True\n"
    assert (yard.status("last")["name"], list(yard.counts("last"))) == ("search", ["succeeded"])


def test_joblib_keeps_its_processes_and_recovers_from_an_error(yard, script):
    script("""
        import os, jobyard, pytest
        from joblib import Parallel, delayed, parallel_config

        jobyard.register_joblib()
        with parallel_config("jobyard", n_jobs=2):
            assert Parallel()(delayed(abs)(-number) for number in range(1000)) == list(range(1000))
            assert Parallel()([delayed(os.getenv)("OMP_NUM_THREADS")]) == ["1"]
            assert jobyard.Client().job("last").id == 1
            with pytest.raises(ZeroDivisionError):
                Parallel()(delayed(divmod)(1, number) for number in range(10))
            assert list(Parallel(return_as="generator")(delayed(abs)(-number) for number in range(3))) == [0, 1, 2]
    """)
    yard("wait", "--all", expect=None)
    assert yard.status("last")["ended_at"]


def test_the_example_loses_a_worker_and_no_result(script):
    text = (CHECKOUT / "examples" / "scoring" / "score.py").read_text()
    printed = script(text.replace("else 2000", "else 600"))
    assert "with 300 of 600" in printed
    assert re.search("Loads of the model: [2-9]\\n", printed)
    assert "All 600 scores are right, and each arrived once." in printed


def test_every_example_in_the_manual_says_what_it_prints():
    assert len(EXAMPLES) == len(re.findall("```(python|sh)", MANUAL)) > 0


@pytest.mark.parametrize(("language", "code", "printed"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_in_the_manual(script, yard, language, code, printed):
    assert (script(code) if language == "python" else yard.shell(code).stdout.decode()) == printed
