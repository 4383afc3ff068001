import pytest
from hypothesis import given
from hypothesis import strategies as st

from provenbench.measure.commands.checking import require_printed
from provenbench.model.workload import Wrong


def passes(pattern, stdout):
    try:
        require_printed(pattern, stdout)
    except Wrong:
        return False
    return True


@pytest.mark.parametrize(
    ("pattern", "right", "wrong"),
    [
        ("sum 42", ["42", "42.", "42.00", "42, fine", "42ms", "42.0e+00", "421 sum 42"], []),
        ("sum 42", [], ["421", "42af", "42b", "42e0", "42e3", "42.5", "42.01", "42,5", "42.0e3"]),
        (r"sum\s(41|42)", ["41", "42"], ["41f", "420", "42_000", "42\u202f000"]),
        ("(?i)SUM 9F3A", ["9f3a"], ["9f3a0", "9f3ab"]),
        ("sum cafe", ["cafe"], ["cafe01"]),
        (
            "42 primes",
            ["42 primes", "n=42 primes"],
            [f"{x}42 primes" for x in ("1", "-", "0.", "0x")],
        ),
        (r"sum 3\.14", ["3.14", "3.14159", "3.14e+00"], ["3.14e-07", "3.141e9", "3.14.1"]),
        ("sum 1,2", ["1,2,3"], ["1,23"]),
        (r"sum \d", ["12.5"], ["x"]),
        ("sum [0-9]{2}", ["123"], ["1"]),
        ("PASS", ["PASSED"], ["FAILED"]),
    ],
)
def test_number_at_either_end_is_meant_whole(pattern, right, wrong):
    assert [text for text in right + wrong if passes(pattern, f"sum {text}\n")] == right


HEX = st.text("0123456789abcdef", min_size=1, max_size=8)


@given(HEX, HEX)
def test_checksum_is_not_found_in_a_longer_one(start, more):
    checksum = f"{start}7"
    assert passes(checksum, f"is {checksum}.")
    assert not passes(checksum, f"is {checksum}{more}")
    assert not passes(checksum, f"is {more}{checksum}")
