"""Times this client beside the Go client, on one cluster of three. Run: python3 -m tests.bench"""

import asyncio
import atexit
import itertools
import statistics
import time

import ralock

from .cluster import Cluster

SECONDS, ROUNDS = 1, 5
_fresh = (f"fresh/{n}" for n in itertools.count())
WORKLOADS = {"repeat": lambda: "repeat", "fresh": lambda: next(_fresh)}


def go(agent, workload):
    result, = agent.ask("bench", "--workload", workload, "--duration", str(SECONDS))
    return result["locks_per_second"]


def threaded(agent, workload):
    name, count, end = WORKLOADS[workload], 0, time.monotonic() + SECONDS
    with ralock.Client(agent.socket) as client:
        while time.monotonic() < end:
            with client.lock(name()):
                count += 1
    return count / SECONDS


def with_asyncio(agent, workload):
    async def run():
        name, count, end = WORKLOADS[workload], 0, time.monotonic() + SECONDS
        async with ralock.AsyncClient(agent.socket) as client:
            while time.monotonic() < end:
                async with client.lock(name()):
                    count += 1
        return count / SECONDS

    return asyncio.run(run())


def main():
    agent = Cluster(atexit.register).members[0]
    clients = {"Go": go, "Client": threaded, "AsyncClient": with_asyncio}
    print(f"Locks a second, the median (and range) of {ROUNDS} rounds in turn")
    for workload in WORKLOADS:
        rounds = [[measure(agent, workload) for measure in clients.values()] for _ in range(ROUNDS)]
        for client, rates in zip(clients, zip(*rounds)):
            print(f"{workload:7} {client:12} {statistics.median(rates):7,.0f} ({min(rates):,.0f} to {max(rates):,.0f})")


if __name__ == "__main__":
    main()
