import pytest

from jobyard.model.resources import Offer
from jobyard.model.where import matches, names, parse

OFFER = Offer(8000, 64 << 30, "x86_64", ("0",), (("matlab", 2),), (("cuda", "12.4"), ("rack", "4"), ("ssd", "true")))


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ("mem >= 64G and 4 < cpus <= 8", True),
        ("mem > 64GiB or gpus > 1", False),
        ("host in ('c1', '4G') and arch == 'x86_64'", True),
        ("cuda >= 12 and rack == '4' and matlab == 2", True),
        ("ssd and not retired", True),
        ("site != 'lab'", True),
        ("site > 3", False),
        ("host > 3", False),
        ("site > 3 or rack == 4", True),
        ("Host == 'C1' and ARCH in ['X86_64']", True),
    ],
)
def test_a_requirement_is_matched_against_a_host(requirement, expected):
    assert matches(requirement, "c1", OFFER) is expected


@pytest.mark.parametrize("requirement", ["", "host =", "f(1)", "host.upper", "9**9**9", "a\0", "a or " * 500 + "a"])
def test_nothing_that_calls_or_computes_is_accepted(requirement):
    with pytest.raises(ValueError):
        parse(requirement)


def test_names_are_what_it_asks_about():
    assert names("mem > 1G and site == 'lab'") == {"mem", "site"}
