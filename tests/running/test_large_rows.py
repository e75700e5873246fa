"""Batches of quick tasks with very large rows."""


def test_tasks_whose_rows_do_not_fit_their_order_come_back_and_run(yard):
    cells = ",".join(["x" * 125_000] * 8)
    (yard.folder / "wide.csv").write_text("n,a,b,c,d,e,f,g,h\n" + "".join(f"{n},{cells}\n" for n in range(80)))
    done = yard("run", "-k", "--each-row", "wide.csv", "--", "echo", "{n}")
    assert done.stdout.split() == [b"%d" % n for n in range(80)]
