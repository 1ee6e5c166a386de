"""Fitting and conformance on the public nets, beside the published figures and Ebi in the same run.

python benchmarks/fitting.py DATA [NET ...]

Times are CPU seconds of compiled code on one thread. A fit and a conformance check each include their own unfolding.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"

import importlib.util
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from public_logs import arguments, table

from foretrace.connectors.models import read_language, read_model, write_model
from foretrace.models.stochastic import measures
from foretrace.models.stochastic.fitting import fit
from foretrace.models.stochastic.language import Language
from foretrace.models.stochastic.net import StochasticNet
from foretrace.models.stochastic.reachability import explore

Result = TypeVar("Result")

REPEATS = 5
REPEAT_SECONDS = 1.0
EBI_SECONDS = 20
EBI = """
import sys, time, pathlib, ebi
log, net = (pathlib.Path(name).read_text() for name in sys.argv[1:])
times = []
while len(times) < 3 and sum(times) < 2:
    start = time.process_time()
    ebi.conformance_jensen_shannon(log, net)
    times.append(time.process_time() - start)
print(min(times))
"""


class Reference(NamedTuple):
    target: str  # cross-entropy in nats
    published: str = ""  # by Cry, Horváth, Ballarini and Le Gall
    remd: str = ""


NETS = {
    "bpic2012_a": Reference("2.413"),
    "bpic2013_closed": Reference("3.545 in 0.15 s", "3.592 in 823 s", "0.039"),
    "bpic2013_incidents": Reference("8.555 in 2 s", "8.576 in 2,153 s"),
    "helpdesk": Reference("5.205"),
    "bpic2013_closed_lifecycle": Reference("5.95 in 20 s"),
    "sepsis": Reference("below 28.76 in 180 s"),
}


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result, and the best time of a few runs."""
    times: list[float] = []
    while True:
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
        if len(times) == REPEATS or sum(times) > REPEAT_SECONDS:
            return result, min(times)


def fitting_row(net: StochasticNet, language: Language, reference: Reference) -> dict[str, object]:
    unfolding, unfolding_seconds = timed(lambda: net.unfold(language.variants))
    parameters, p = net.parameters, language.frequencies
    _, evaluation_seconds = timed(lambda: (unfolding.log_probabilities(parameters), unfolding.gradient(p)))
    fitted, fit_seconds = timed(lambda: fit(net, language))
    return {
        "markings": f"{len(explore(net).markings):,}",
        "pairs": f"{unfolding.pairs:,}",
        "unfolding, ms": f"{1e3 * unfolding_seconds:.1f}",
        "evaluation with gradient, ms": f"{1e3 * evaluation_seconds:.2f}",
        "fit, s": f"{fit_seconds:.3f}",
        "evaluations": fitted.evaluations,
        "cross-entropy": f"{measures.cross_entropy(p, fitted.log_probabilities):.4f}",
        "target": reference.target,
        "published": reference.published,
    }


def remd_row(net: StochasticNet, language: Language, reference: Reference) -> dict[str, object]:
    fitted, seconds = timed(lambda: fit(net, language, "remd"))
    return {"fitted rEMD": f"{fitted.value:.4f}", "fit, s": f"{seconds:.2f}", "published": reference.remd}


def conformance_row(net: StochasticNet, language: Language, log: Path) -> dict[str, object]:
    _, seconds = timed(lambda: measures.conformance(language, net, with_remd=False))
    _, seconds_with_remd = timed(lambda: measures.conformance(language, net))
    row: dict[str, object] = {
        "all measures but rEMD, ms": f"{1e3 * seconds:.1f}",
        "with rEMD, ms": f"{1e3 * seconds_with_remd:.1f}",
    }
    if importlib.util.find_spec("ebi"):
        theirs = ebi_seconds(net, log)
        row["Ebi's Jensen-Shannon, ms"] = f"{1e3 * theirs:.1f}" if theirs else f"no result in {EBI_SECONDS} s"
        row["times as fast"] = f"{theirs / seconds:.1f}" if theirs else ""
        row["with rEMD"] = f"{theirs / seconds_with_remd:.1f}" if theirs else ""
    return row


def ebi_seconds(net: StochasticNet, log: Path) -> float | None:
    """Ebi cannot be interrupted, so it runs in a process of its own. Its time leaves out the start of that."""
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "net.slpn"
        write_model(net, model)
        try:
            output = subprocess.check_output([sys.executable, "-c", EBI, log, model], text=True, timeout=EBI_SECONDS)
        except subprocess.TimeoutExpired:
            return None
    return float(output.split()[-1])


def main() -> None:
    options = arguments(__doc__, list(NETS))
    fits, distances, checks = [], [], []
    for name in options.names:
        log = options.data / "nets" / f"{name}.slang"
        net, language = read_model(log.with_suffix(".pnml")), read_language(log)
        assert isinstance(net, StochasticNet)
        if not fits:
            fit(net, Language.of(language.variants[:2]), "remd", max_iterations=1)  # compiles and imports
        fits.append({"net": name} | fitting_row(net, language, NETS[name]))
        if NETS[name].remd:
            distances.append({"net": name} | remd_row(net, language, NETS[name]))
        # Even weights are the kindest to Ebi's exact fractions.
        checks.append({"net": name} | conformance_row(net, language, log))
    for rows in (fits, distances, checks):
        table(rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"Peak memory: {peak:.0f} MiB")


if __name__ == "__main__":
    main()
