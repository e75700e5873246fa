class BrokenPromise(AssertionError):
    pass


def require(condition, promise, *evidence):
    if not condition:
        raise BrokenPromise(f"{promise}: {', '.join(map(str, evidence))}")
