"""The benchmarks' load generator counts what a server really did, in each protocol."""

import pytest

from bench.traffic import Load, fill

DATA = "--keys 500 --value-bytes 10"


@pytest.mark.parametrize("protocol", ["text", "meta", "binary"])
def test_its_tally_matches_the_server_s_counters(rig, node, protocol):
    flags = f"{DATA} --protocol {protocol} --seconds 0.1 --depth 4"
    fill(rig, [node], flags)
    assert node.stat("curr_items") == 500
    tally = Load(rig, [node], f"{flags} --keys 1000 --mix get --width 5").result()
    assert (tally.hits, tally.misses) == (node.stat("get_hits"), node.stat("get_misses"))

    tally = Load(rig, [node], f"{flags} --mix get,set,add,cas,incr,touch,delete").result()
    assert tally.errors == 0
    assert all(node.stat(f"{verb}_hits") for verb in ("cas", "incr", "touch", "delete"))


def test_it_notices_a_wrong_value(rig, node):
    fill(rig, [node], DATA)
    with pytest.raises(AssertionError, match="some values were wrong"):
        Load(rig, [node], f"{DATA} --value-bytes 11 --mix get --seconds 0.1").result()
