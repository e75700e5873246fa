"""What the dashboard serves, to whom, and what its buttons do."""

import json
import os
import re

import psutil
from prometheus_client.parser import text_string_to_metric_families

import jobyard
from tests.support.hosts import listen, submit_gated, without_local_worker
from tests.support.yard import Yard, eventually

_OWNERS_ONLY = [("jobyard_attempts_total", "exit"), ("jobyard_tasks", "held")]


def tasks_on(page):
    return re.findall(r'<td class="subject"><a href="/jobs/[^"]*" class="">(.*?)</a>', page.text)


def metrics_of(dashboard):
    reply = dashboard.ask("/metrics", Authorization=f"Bearer {dashboard.token}")
    families = text_string_to_metric_families(reply.text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_only_the_holder_of_the_token_gets_in_and_only_from_this_machine(yard, dashboard):
    yard.submit("--hold", "--", "true")
    token, port = dashboard.token, dashboard.port
    listening = [each.laddr for each in psutil.Process(dashboard.process.pid).net_connections("tcp")]
    assert listening == [("127.0.0.1", port)]
    assert f"ssh -N -L {port}:127.0.0.1:{port} " in dashboard.process.stdout.readline().decode()
    for path in ("/", "/jobs/1", "/logs/1", "/metrics", "/static/live.js", "/nowhere"):
        assert [
            dashboard.ask(path + query).status for query in ("", "?token=", "?token=%C3%A9", f"?token={token}x")
        ] == [401] * 4
    release = f"/jobs/1?do=release&on=1&token={token}"
    assert dashboard.ask(release.replace(token, "wrong"), "POST").status == 401
    assert dashboard.ask(release, "POST", Origin="http://127.0.0.1:1").status == 403
    assert dashboard.ask(release, "POST", Origin="null").status == 403
    assert dashboard.ask(release, "POST", Host=f"localhost.example:{port}").status == 403
    tunnelled = dashboard.ask(release, Host="localhost:9")
    assert (tunnelled.status, "set-cookie" in tunnelled.headers) == (200, False)
    assert "default-src 'self'" in tunnelled.headers["content-security-policy"]
    assert yard.counts(1) == {"held": 1}  # a GET does nothing
    assert dashboard.ask(release, "POST", Origin=f"http://127.0.0.1:{port}").status == 303
    yard("wait", 1)


def test_a_token_can_be_kept_and_what_cannot_be_used_is_refused(yard, start_dashboard):
    path = yard.folder / "token"
    first = start_dashboard("--token-file", path)
    assert (path.read_text().strip(), path.stat().st_mode & 0o777) == (first.token, 0o600)
    path.write_bytes(b"\xef\xbb\xbf" + first.token.encode() + b"\r\n")
    assert start_dashboard("--token-file", path).token == first.token
    assert b"Address already in use" in yard("dashboard", "--port", first.port, expect=2).stderr
    path.chmod(0o644)
    assert b"chmod" in yard("dashboard", "--token-file", path, expect=2).stderr
    path.write_text("short")
    assert b"holds no token" in yard("dashboard", "--token-file", path, expect=2).stderr


def test_any_name_leads_to_its_task_and_no_variable_shows_its_value(yard, dashboard):
    keys = ["..", "a/b", "50%25 ?#&+", "<i>'\"", "ü.ñ"]
    (yard.folder / "keys.tsv").write_text("key\n" + "".join(f'"{key.replace(chr(34), chr(34) * 2)}"\n' for key in keys))
    options = ("--each-row", "keys.tsv", "--key", "key", "--env", "GIVEN=hunter2", "--name", b"caf\xe9")
    line = r"printf 'I am %s\n\377\033[31m1%%\r9%%\n' {key}"
    yard("run", *options, "--shell", "--", line, env=yard.env | {"INHERITED": "hunter2"})
    job = dashboard.get("/jobs/1")
    assert r"caf\xe9" in job.text
    links = re.findall(r'<td class="subject"><a href="([^"]*)', job.text)
    for key, link in zip(keys, links, strict=True):
        task = dashboard.get(link)
        assert "\n9%\n" in task.text and "<i>" not in task.text
        assert "GIVEN" in task.text and "INHERITED" in task.text and "hunter2" not in task.text + job.text
        log = dashboard.get(task.link(">stdout<"))
        assert log.body == b"I am %s\n\xff\x1b[31m1%%\r9%%\n" % key.encode()
        assert log.headers["content-type"].startswith("text/plain")
    assert b"hunter2" not in yard("report", "1.a/b", "-o", "-").stdout + yard("report", "1", "-o", "-").stdout


def test_bad_addresses_get_a_notice(yard, dashboard):
    yard.submit("--hold", "--array", "1-3", "--", "true")
    assert "There is no such page" in dashboard.get("/nowhere", expect=404).text
    assert "There is no job 9" in dashboard.get("/jobs/9", expect=400).text
    for path in ("/jobs/", "/jobs/1.%FF%00", "/jobs?before=x", "/logs/1.1?attempt=7", "/jobs/1.1?attempt=-1"):
        dashboard.get(path, expect=400)
    for path in (
        "/?span=9&done=x&count=%C2%B2",
        "/jobs/1?state=x&page=9.9_x&find=%FF",
        "/jobs/1?page=0.999",
        "/hosts?from=9",
    ):
        dashboard.get(path)
    assert "cannot be written" in yard("report", 1, "-o", "no/such/folder", expect=2).stderr.decode()


def test_tasks_are_filtered_searched_and_paged(yard, dashboard):
    lines = "".join(f"{'odd' if number % 2 else 'even'}-{number}\n" for number in range(1, 121))
    yard("run", "--each-line", "-", "--shell", "--", "[[ {item} != *[05] ]]", input=lines.encode(), expect=1)
    page, seen = dashboard.get("/jobs/1?find=odd&state=succeeded"), []
    seen += tasks_on(page)
    page = dashboard.get(page.link(">Next<"))
    assert seen + tasks_on(page) == [str(number) for number in range(1, 121, 2) if number % 5]
    assert ">Next<" not in page.text
    assert tasks_on(dashboard.get(page.link(">Previous<"))) == seen
    assert tasks_on(dashboard.get("/jobs/1?state=failed&find=-11")) == ["110", "115"]
    assert "No such tasks" in dashboard.get("/jobs/1?find=neither").text


def test_a_search_takes_parameters_names_of_steps_and_numbers(yard, dashboard):
    steps = {
        "fit": {"param": ["lr=1,2", "depth=3,4"], "command": ["true"]},
        "plot": {"array": "2-20:2", "command": ["true"]},
    }
    (yard.folder / "job.yaml").write_text(json.dumps({"steps": steps}))
    yard.submit("--hold", "-f", "job.yaml")
    for text, names in {
        "depth=4": ["fit/2", "fit/4"],
        "2": ["fit/2", "fit/3", "fit/4", "plot/2"],
        "plot/12": ["plot/12"],
        "fit": ["fit/1", "fit/2", "fit/3", "fit/4"],
    }.items():
        assert tasks_on(dashboard.get(f"/jobs/1?find={text}")) == names


def test_the_plot_follows_the_cpus_in_use(yard):
    without_local_worker(yard)
    yard.add_worker("c1", "--cpus", 4)
    insight = yard.client().insight
    job = submit_gated(yard, "--array", "1-3")
    eventually(lambda: [(each.offered[-1], each.used[-1]) for each in insight.use(3600).pools] == [(4, 3)])
    yard("cancel", job)
    [use] = eventually(lambda: (pools := insight.use(3600).pools)[0].used[-1] == 0 and pools)
    assert max(use.used) == 3


def test_a_page_stays_small_whatever_its_job_holds(yard, dashboard):
    lines = b"".join(b"%d%s\n" % (number, b'"' * 60_000) for number in range(30))
    line = "head -c 300000 /dev/zero | tr '\\0' '\"' >&2; exit 1"
    yard("run", "--each-line", "-", "--", "sh", "-c", line, "{item}", input=lines, expect=1)
    assert max(len(dashboard.get(path).body) for path in ("/", "/jobs/1", "/jobs/1.1")) < 500_000
    assert "earlier output is left out" in dashboard.get("/jobs/1.1").text


def test_buttons_hold_release_drain_resume_and_raise_a_limit(yard, start_dashboard):
    without_local_worker(yard)
    dashboard = start_dashboard()
    assert "No host has joined" in dashboard.get("/").text
    yard.submit("--time", "1s", "--shell", "--", '[ "$JOBYARD_ATTEMPT" = 2 ] || sleep 600')
    held = dashboard.press(dashboard.get("/jobs/1"), "Hold")
    assert "Held 1 task." in held.text and yard.counts(1) == {"held": 1}
    yard.add_worker("c1", "--cpus", 1)
    drained = dashboard.press(dashboard.get("/hosts"), "Drain")
    assert yard.hosts()["c1"]["state"] == "draining"
    assert "c1 is draining" in dashboard.press(held, "Release").text
    dashboard.press(drained, "Resume")
    yard("wait", 1, expect=1)
    dashboard.press(dashboard.get("/jobs/1"), "Retry with more time")
    yard("wait", 1)
    assert [(each["cause"], each["time_limit_seconds"]) for each in yard.attempts(1)] == [("time", 1), ("ok", 2)]


def test_steps_are_drawn_and_each_has_a_page(yard, dashboard):
    steps = {
        "first": {"array": "1-3", "shell": "[ {item} != 2 ]", "mem": "64M..128M"},
        "second": {"after-each": "first", "command": ["true"]},
        "last": {"after-any": ["first", "second"], "command": ["true"]},
    }
    (yard.folder / "job.yaml").write_text(json.dumps({"steps": steps}))
    yard("run", "-f", "job.yaml", "--notify", "true", expect=1)
    job = dashboard.get("/jobs/1")
    assert sorted(re.findall(r'class="edge (\w+)"', job.text)) == ["any", "any", "each"]
    assert tasks_on(dashboard.get(job.link("<title>second: 2 succeeded, 1 skipped"))) == [f"second/{n}" for n in "123"]
    assert "Attempt 1" in dashboard.get(job.link("<title>last: ")).text
    chain = {f"s{n}": {"command": ["true"], "after": [f"s{n - 1}"] * (n > 0)} for n in range(100)}
    (yard.folder / "job.yaml").write_text(json.dumps({"steps": chain}))
    yard.submit("--hold", "-f", "job.yaml")
    assert dashboard.get("/jobs/2").text.count("<title>10 steps: 10 held") == 10


def test_pools_queues_reservations_and_services_are_shown(yard, start_dashboard):
    listen(yard)
    yard.add_worker("c1", "--cpus", 4)
    yard("queue", "add", "urgent", "--priority", 10)
    yard("reservation", "add", "--name", "workshop", "--cpus", 1, "--start", "2h", "--for", "3h")
    yard("service", "add", "model", "--autostart", "--", "sleep", 600)
    lines = ("--submit", "echo over quota >&2; exit 1", "--list", "true", "--cancel", "true")
    yard("pool", "add", "command", "--name", "cloud", "--cpus", 8, "--time", "2h", *lines)
    yard.submit("--queue", "urgent", "--cpus", 8, "--", "true")
    dashboard = start_dashboard()
    shown = [
        "over quota",
        "8 CPUs, for 2h",
        "priority 10",
        "0 running, 1 waiting",
        "workshop",
        "for 3h",
        "1 of 1 healthy",
    ]
    eventually(lambda: (page := dashboard.get("/").text) and all(each in page for each in shown))
    assert metrics_of(dashboard)["jobyard_service_instances", "model"] == 1
    assert [each["job"] for each in yard.lines("events")] == [2]  # the service is job 1


def test_a_user_sees_only_their_own_work_and_the_owner_all(yard, start_dashboard, tmp_path):
    listen(yard)
    yard.add_worker("shared", "--cpus", 2, "--trust", "ada")
    yard("run", "--name", "secret-plan", "--", "false", expect=1)
    yard.submit("--name", "secret-too", "--hold", "--", "true")
    with Yard(tmp_path / "ada", tmp_path / "ada-work") as ada:
        (ada.folder / "invitation").write_bytes(yard("invite", "user", "ada").stdout)
        ada("join", "invitation")
        ada("run", "--name", "engine", "--", "true")
        hers, owners = start_dashboard(of=ada), start_dashboard()
        assert "engine" in hers.get("/").text and "secret" not in hers.get("/").text + hers.get("/jobs?ended=1").text
        for path in ("/jobs/1", "/jobs/1.1", "/logs/1.1"):
            assert "secret" not in hers.get(path, expect=400).text
        assert hers.ask(f"/?do=release&on=2&token={hers.token}", "POST").status == 400
        seen = [[metrics_of(each)[key] for key in _OWNERS_ONLY] for each in (hers, owners)]
        assert seen == [[0, 0], [1, 1]]
        assert {each["job"] for each in ada.lines("events")} == {3}
        assert "ada · " in owners.get("/").text and b"3    ada " in yard("status").stdout


def test_metrics_count_on_when_jobs_are_forgotten_and_say_when_the_server_is_down(yard, dashboard):
    yard("run", "--array", "1-5", "--shell", "--", "[ {item} != 1 ]", expect=1)
    yard("forget", 1)
    submit_gated(yard, "--array", "1-3", "-j", 1)
    found = eventually(lambda: (found := metrics_of(dashboard))["jobyard_tasks", "running"] and found)
    expected = {
        ("jobyard_up",): 1,
        ("jobyard_jobs", "running"): 1,
        ("jobyard_tasks", "running"): 1,
        ("jobyard_tasks", "waiting"): 2,
        ("jobyard_attempts_total", "ok"): 4,
        ("jobyard_attempts_total", "exit"): 1,
        ("jobyard_attempts_total", "memory"): 0,
        ("jobyard_hosts", "up"): 1,
        ("jobyard_host_cpus_used", os.uname().nodename.partition(".")[0]): 1,
        ("jobyard_queue_waiting", "default"): 2,
    }
    assert {key: found.get(key) for key in expected} == expected
    yard("server", "stop", "--force")
    assert metrics_of(dashboard) == {("jobyard_up",): 0}
    assert yard.server_pid() is None


def test_calls_are_offered_neither_a_retry_nor_a_replay(yard, dashboard):
    yard("server", "start")
    with jobyard.Executor(home=yard.home) as pool:
        pool.submit(divmod, 1, 0)
    for page in map(dashboard.get, ("/jobs/1", "/jobs/1.1")):
        assert "ZeroDivisionError" in page.text and "Retry" not in page.text and "jobyard replay" not in page.text
