"""Times the auction in CPU time, on one core.

Run `python benchmarks/auction.py [PART…]`. The parts are live, billing, http, simulation and
command, and the default is all of them.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient

from steadyarm.auction import Auction, ExpertTable, Market, compare, read_market, simulate
from steadyarm.live.stored import Store
from steadyarm.service import create_app

CONTEXT_COUNT = 50
EXAMPLE = Path(__file__).parents[1] / "examples" / "advertisers.csv"
random = np.random.default_rng(1)


def measure_micros(call: Callable[[int], object], count: int, repeats: int = 3) -> float:
    """The lowest mean over `repeats` batches. `call` receives a running number."""
    seconds = []
    for repeat in range(repeats):
        start = time.process_time()
        for number in range(repeat * count, (repeat + 1) * count):
            call(number)
        seconds.append(time.process_time() - start)
    return 1e6 * min(seconds) / count


def report(label: str, micros: float) -> None:
    print(f"{label}: {micros:,.{1 if micros >= 1 else 3}f} µs", flush=True)


def create_bids(ad_count: int) -> list[dict[str, float]]:
    names = [f"ad {index}" for index in range(ad_count)]
    return [dict(zip(names, row, strict=True)) for row in random.random((16, ad_count)).tolist()]


def create_experts(expert_count: int, ad_count: int) -> ExpertTable:
    return ExpertTable(random.integers(ad_count, size=(expert_count, CONTEXT_COUNT)))


def time_allocation(ad_count: int, slot_count: int, expert_count: int, source_count: int) -> None:
    """Each round has new bids, and every 25th is clicked. The script only ranks and prices."""
    bids, effects = create_bids(ad_count), np.linspace(1, 0.1, slot_count)
    experts = create_experts(expert_count, ad_count) if expert_count else None
    auction = Auction(list(bids[0]), experts, position_effects=effects, seed=1)
    table = random.random((expert_count, ad_count) if expert_count else ad_count)

    def run_round(number: int) -> None:
        context, source = number % CONTEXT_COUNT, f"visitor {number % source_count}"
        decisions = auction.allocate_slots(bids[number % 16], context, source=source)
        if number % 25 == 0:
            auction.click(decisions[0].id)

    def run_script(number: int) -> object:
        amounts = np.array([bids[number % 16][name] for name in bids[0]])
        if expert_count:
            best = (welfare := table @ amounts).argmax()
            others = welfare - amounts[0] * table[:, 0]
            return (others.max() - others[best]) / table[best, 0]
        top = np.argsort(scores := amounts * table)[: -slot_count - 2 : -1]
        return scores[top[1:]] / table[top[:-1]]

    count = 100_000 // (10 + ad_count * (1 + slot_count // 8) // 8 + ad_count * expert_count // 999)
    label = f"{ad_count:,} ads, {slot_count} slots, {expert_count:,} experts"
    script = f"a NumPy script without learning or billing {measure_micros(run_script, count):,.1f}"
    report(f"{label}, {source_count:,} sources; {script}", measure_micros(run_round, count))


def time_live() -> None:
    for ad_count in (4, 100, 1000, 10_000):
        time_allocation(ad_count, 1, 0, 30_000)
    time_allocation(4, 1, 0, 100)
    for ad_count in (100, 10_000):
        time_allocation(ad_count, 32, 0, 30_000)
    for ad_count, expert_count in [(10, 1000), (10, 10_000), (100, 10_000)]:
        time_allocation(ad_count, 1, expert_count, 30_000)
    for ad_count in (100, 10_000):
        add = Auction(list(create_bids(ad_count)[0])).add_advertiser
        report(f"Adding an ad to {ad_count:,}", measure_micros(lambda n, add=add: add(str(n)), 3))


def time_ledger(count: int) -> None:
    """All `count` decisions are pending at once, and each has its own source."""
    auction, ids = Auction(["a", "b", "c", "d"], reserve_price=0.1, seed=1), []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "state")
        for label, call, calls in [
            ("allocate", lambda n: ids.append(auction.allocate([4, 3, 2, 1], source=n).id), count),
            ("click", lambda n: auction.click(ids[n]), count),
            ("export", lambda _: auction.export_ledger(path), 1),
            ("save", lambda _: auction.save(path), 1),
            ("load", lambda _: Auction.load(path), 1),
            ("trim", lambda _: auction.trim_ledger(count // 2), 1),
            ("revoke", lambda _: auction.revoke(range(count)), 1),
        ]:
            report(
                f"{label}, per entry of {count:,}", measure_micros(call, calls, 1) * calls / count
            )


def time_capped_owner(ad_count: int) -> None:
    bids = create_bids(ad_count)[0]
    auction = Auction(list(bids), owners=dict.fromkeys(bids, "x"), spending_caps={"x": 1e6})
    ids = [auction.allocate(bids).id for _ in range(150)]
    micros = measure_micros(lambda n: auction.click(ids[n]), 50)
    report(f"A click under a cap on {ad_count:,} ads", micros)


def time_billing() -> None:
    for count in (10_000, 100_000):
        time_ledger(count)
    for ad_count in (10, 1000):
        time_capped_owner(ad_count)


def time_http() -> None:
    """The figures include the test client, and exclude waiting for the disk."""
    with tempfile.TemporaryDirectory() as directory:
        store = Store(Path(directory, "auctions.db"))
        with TestClient(create_app(store), "http://localhost") as client:
            for ad_count in (4, 1000, 10_000):
                body, path = {"bids": create_bids(ad_count)[0]}, f"/auctions/a{ad_count}"
                config = {"name": f"a{ad_count}", "advertisers": list(body["bids"])}
                client.post("/auctions", json=config).raise_for_status()

                def allocate(_: int, body: object = body, path: str = path) -> None:
                    client.post(f"{path}/allocations", json=body).raise_for_status()

                report(f"An allocation over HTTP, {ad_count:,} ads", measure_micros(allocate, 15))
        store.close()


def time_rounds(mechanism: str, ad_count: int, expert_count: int, max_rate: float = 0.1) -> None:
    market = Market(random.random(ad_count), max_rate * random.random((CONTEXT_COUNT, ad_count)))
    experts, rounds = create_experts(expert_count, ad_count), 1_000_000
    options = {"experts": experts, "runs": 1, "seed": 1, "workers": 1, "checkpoints": 1}
    simulate(mechanism, market, 10, **options)
    micros = measure_micros(lambda _: simulate(mechanism, market, rounds, **options), 1, 2)
    label = f"{ad_count:,} ads, {expert_count:,} experts, mean click rate {max_rate / 2:.0%}"
    report(f"A simulated round of {mechanism}, {label}", micros / rounds)


def time_simulation() -> None:
    for max_rate in (0.1, 1.0):
        time_rounds("contextual", 10, 1000, max_rate)
    time_rounds("calibrated-contextual", 10, 1000)
    for ad_count in (4, 1000):
        time_rounds("calibrated", ad_count, 1)


def time_command() -> None:
    """The work of `steadyarm auction examples/advertisers.csv`, after compilation."""
    market = read_market(EXAMPLE)
    compare(market, 100, runs=1, identity_limits=())
    start, cpu_start = time.perf_counter(), time.process_time()
    compare(market, seed=1, progress=False)
    cpu, elapsed = time.process_time() - cpu_start, time.perf_counter() - start
    print(f"The default comparison: {cpu:.1f} s of CPU, {elapsed:.1f} s on all cores")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["live", "billing", "http", "simulation", "command"]:
        globals()[f"time_{part}"]()
