"""Main's states over time."""

from dshd.supervisor.timeline import KEPT_SECONDS, MOST_SPANS, Spans


def spans_of(*notes):
    spans = Spans()
    for now, state in notes:
        spans.note(now, state)
    return spans


def test_a_state_that_lasts_is_one_span():
    spans = spans_of((1, "starting"), (2, "healthy"), (9, "healthy"))
    assert (spans.starts, spans.until) == ([(1, "starting"), (2, "healthy")], 9)


def test_a_clock_that_is_set_back_keeps_the_order_and_gives_no_negative_time():
    spans = spans_of((0, "healthy"), (100, "healthy"), (50, "down"))
    assert spans.starts == [(0, "healthy"), (100, "down")]
    assert spans.uptime(60, 3600) == 1


def test_old_spans_go_but_not_the_one_that_reaches_into_the_week():
    spans = spans_of((0, "starting"), (5, "healthy"), (KEPT_SECONDS + 10, "down"))
    assert spans.starts == [(5, "healthy"), (KEPT_SECONDS + 10, "down")]


def test_a_crash_loop_is_bounded():
    spans = spans_of(*((now, ("down", "starting")[now % 2]) for now in range(MOST_SPANS + 10)))
    assert len(spans.starts) == MOST_SPANS and spans.starts[-1][0] == MOST_SPANS + 9


def test_uptime_counts_only_the_window_and_neither_a_stop_nor_dshds_absence():
    spans = spans_of((0, "down"), (100, "healthy"), (120, "stopped"), (150, "unknown"), (180, "degraded"))
    assert spans.uptime(190, 100) == 30 / 40
    assert spans.uptime(190, 5) == 1
    assert spans_of((0, "stopped")).uptime(10, 100) is None and Spans().uptime(10, 100) is None
