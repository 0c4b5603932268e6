"""The sizing forecast, as an operator sees it."""

import json
import random
import re

from rig import keys_named


def test_status_forecasts_what_other_amounts_of_memory_would_hit(rig):
    """Keys are drawn evenly from over four times what fits, so hits are in proportion to memory."""
    cluster = rig.cluster(3, "-t", 1, "-m", 2, "-I", "1k")
    address = cluster[0].peer_address

    def forecast():
        return json.loads(rig.run("status", address, "--json").stdout)["sizing"]

    assert forecast() is None
    keys, draw = keys_named("key", 60_000), random.Random(1)
    with cluster[0].client() as client:
        client.set_many(dict.fromkeys(keys, bytes(200)), ttl=3600)
        for _ in range(120):
            wanted = draw.sample(keys, 500)
            hits = client.get_many(wanted)
            client.set_many({key: bytes(200) for key in wanted if key not in hits}, ttl=3600)

    ratios = {point["memory_factor"]: point["hit_ratio"] for point in forecast()}
    stats = cluster[0].stats()
    assert abs(ratios[1] - int(stats["get_hits"]) / int(stats["cmd_get"])) < 0.001
    for factor in 0.5, 2, 4:
        assert 0.6 < ratios[factor] / ratios[1] / factor < 1.4, ratios
    pattern = r"^Hit ratio by memory: 0\.5x [\d.]+%, 1x [\d.]+%, 2x [\d.]+%, 4x [\d.]+%$"
    assert re.search(pattern, rig.run("status", address).stdout, re.M)
