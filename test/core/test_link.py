from collections import Counter

import pytest

from ct_adapt.nodes.link import LOST, Link

OFFSET = 1.7e9  # s between the two machines' clocks


@pytest.fixture
def link():
    link = Link(Counter(), max_age=0.1)
    link.has_one_publisher = True
    return link


def arrive(link, number, sent, delay=0.001):
    info = {"publication_sequence_number": number, "source_timestamp": round((sent + OFFSET) * 1e9)}
    return link.admits(sent + delay, info)


def test_lost_and_late_messages_are_counted_and_a_new_publisher_is_neither():
    dropped = Counter()
    link = Link(dropped, max_age=0.1)
    link.has_one_publisher = True
    delays = {7: 0.001, 8: 0.05, 11: 0.001, 12: 0.15, 1: 9.0}
    used = [arrive(link, number, k, delay) for k, (number, delay) in enumerate(delays.items())]
    assert used == [True, True, True, False, True]
    assert dropped == {LOST: 2, "too long on the way": 1}


def test_a_late_message_is_dropped_without_sequence_numbers_as_on_humble(link):
    infos = [{"source_timestamp": round((sent + OFFSET) * 1e9)} for sent in range(3)]
    assert list(map(link.admits, [0.001, 1.5, 2.001], infos)) == [True, False, True]


def test_a_senders_clock_that_is_set_back_is_believed_after_a_while(link):
    arrive(link, 0, 0.0)
    assert [arrive(link, k, k - 100.0, 100.0) for k in range(1, 10)] == [False] * 6 + [True] * 3


@pytest.mark.parametrize(("idle_at", "is_the_link"), [(1.95, True), (0.05, False)])
def test_only_a_delay_that_the_node_sat_out_is_the_links(link, idle_at, is_the_link):
    arrive(link, 1, 0.0)
    link.idle_at = idle_at
    arrive(link, 2, 0.01, 2.0)
    assert link.was_held_up == is_the_link
