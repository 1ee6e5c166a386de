"""librdkafka's mock cluster, as a process of its own, so that it outlives a killed worker.

It prints its loopback address, then obeys one command a line until its input closes, and answers each with an error
code: `topic NAME PARTITIONS`, `trim NAME PARTITION OFFSET`, `down` or `up`.
"""

import ctypes
import os
import sys
from ctypes import c_char_p, c_int64, c_void_p

from confluent_kafka import cimpl


def main():
    library = ctypes.CDLL(cimpl.__file__)
    library.rd_kafka_conf_new.restype = library.rd_kafka_new.restype = c_void_p
    library.rd_kafka_mock_cluster_new.restype = c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = c_char_p
    settings = c_void_p(library.rd_kafka_conf_new())
    library.rd_kafka_conf_set(settings, b"log_level", b"3", None, 0)
    cluster = c_void_p(library.rd_kafka_mock_cluster_new(c_void_p(library.rd_kafka_new(0, settings, None, 0)), 1))
    library.rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 100)
    commands = {
        b"topic": lambda name, partitions: library.rd_kafka_mock_topic_create(cluster, name, int(partitions), 1),
        b"trim": lambda name, partition, offset: library.rd_kafka_mock_partition_delete_records(
            cluster, name, int(partition), c_int64(int(offset))
        ),
        b"down": lambda: library.rd_kafka_mock_broker_set_down(cluster, 1),
        b"up": lambda: library.rd_kafka_mock_broker_set_up(cluster, 1),
    }
    print(library.rd_kafka_mock_cluster_bootstraps(cluster).decode(), flush=True)
    for line in sys.stdin.buffer:
        command, *arguments = line.split()
        print(commands[command](*arguments), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
