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


@pytest.mark.threads
def test_a_cluster_serves_heavy_mixed_load_with_right_values(rig):
    cluster = rig.cluster(3, "-t", 2, "-m", 16)
    mix = "--mix get=4,set=4,add,cas,touch,delete --width 4 --depth 8 --ttls 0,1,3600"
    tally = Load(rig, cluster.nodes, f"--keys 100000 --etc-sizes {mix} --connections 12").result()
    assert tally.hits > 0
    assert tally.errors == 0
