import numpy as np

from driftline.engine.state_store import StateStore


def test_waiting_payloads_stay_whole_and_take_at_most_twice_their_rows():
    store, numbers = StateStore(), list(range(10_000))
    store.keep_waiting(numbers, [b"%d" % number for number in numbers])
    order = np.random.default_rng(0).permutation(numbers).tolist()
    while order:
        store.drop_waiting(order[:700])
        order = order[700:]
        assert store.read_waiting(order) == [b"%d" % number for number in sorted(order)]
        assert len(store.read_waiting(numbers)) <= 2 * len(order)
