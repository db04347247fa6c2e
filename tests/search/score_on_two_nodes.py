"""`compare` in one process, on two nodes, and on two of which one is killed midway.

Run it only where there is no network but loopback, with a store that holds versions 1 and 2 of `m`.
"""

import json

from ray.cluster_utils import Cluster

from churnflow.data import parquet
from churnflow.evaluator import streaming
from churnflow.workflows import streams
from churnflow.workflows.compare import compare


def metrics(address):
    found = compare("log.parquet", "y", champion="models:/m/1", candidate="models:/m/2", ray_address=address)
    return found.metrics | {"left_out": found["left_out"]}


if __name__ == "__main__":
    parquet._BATCH_ROWS = 10_000
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
    try:
        second, found, counted = cluster.add_node(num_cpus=1), {}, streaming._counted
        found["every row"] = metrics(None), metrics(cluster.address)

        def killing(summaries, update):
            for number, summary in enumerate(counted(summaries, update)):
                if number == 3:
                    cluster.remove_node(second, allow_graceful=False)
                    found["killed"] = True
                yield summary

        streams.MOST_ROWS = 1000
        alone, streaming._counted = metrics(None), killing
        found["histogram"] = alone, metrics(cluster.address)
    finally:
        cluster.shutdown()
    print(json.dumps(found))
