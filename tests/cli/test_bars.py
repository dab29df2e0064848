from streamvec import Progress
from streamvec.cli.bars import Bars


def test_a_resumed_stage_has_its_own_speed_and_time_left():
    bars = Bars()
    clock = [0]
    bars.get_time = lambda: clock[0]
    bars.show(Progress("reading", 1500, None, "words"))
    assert bars.plain_line() == "reading: 1.5k words"
    for minute in range(3):
        clock[0] = 60 * minute
        bars.show(Progress("training", 360_000 + 120_000 * minute, 1_200_000, "words", {"loss": 2}))
    assert bars.plain_line() == "training: 50%, 2.0k words/s, 0:05:00 left, loss 2.000"
    bars.show(Progress("training", 0, 10, "words"))
    assert bars.plain_line() == "training: 0%"
