import pytest
from hypothesis import given
from hypothesis import strategies as st

from fas_sdk.parallel import map_in_threads


@given(st.integers(0, 400))
def test_answers_come_in_order(count):
    assert list(map_in_threads(str, range(count))) == [str(number) for number in range(count)]


def test_every_answer_before_an_error_arrives_and_little_is_started_after_it():
    started, answers = [], []

    def invert(number):
        started.append(number)
        return 1 / (number - 70)

    with pytest.raises(ZeroDivisionError):
        for answer in map_in_threads(invert, range(10_000)):
            answers.append(answer)
    assert len(answers) == 70 and len(started) < 300
