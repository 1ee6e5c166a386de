import json
import math
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from scipy.optimize import linprog
from scipy.spatial.distance import jensenshannon

from foretrace.models.errors import InputError
from foretrace.models.stochastic import measures, transport
from foretrace.models.stochastic.language import Language
from foretrace.models.stochastic.measures import Gap, conformance, conformance_of


def log(**counts):
    return Language(tuple(map(tuple, counts)), np.array(list(counts.values()), float))


@pytest.mark.parametrize(
    "name", ["bpic2012_a", "bpic2012_a_unfit", "bpic2013_closed", "bpic2013_incidents_top50", "helpdesk"]
)
def test_measures_agree_with_exact_arithmetic(shared, name):
    oracle = json.loads((shared / "nets" / "oracle" / f"{name}.json").read_text())
    rows = oracle["variants"]
    language = Language(tuple(tuple(row["trace"]) for row in rows), np.array([row["count"] for row in rows], float))
    log_q = np.array([math.log(row["probability"]) if row["probability"] else -math.inf for row in rows])
    result = conformance_of(language, log_q, with_remd=False)
    for measure in ("uemsc", "entropic_relevance", "jensen_shannon"):
        assert getattr(result, measure) == pytest.approx(oracle[measure], abs=1e-9)


def test_two_logs_by_hand():
    result = conformance(log(ab=3, ac=1), log(ab=1, ac=2, d=1))
    assert result.uemsc == pytest.approx(0.5)
    assert result.cross_entropy == pytest.approx(0.75 * math.log(4) + 0.25 * math.log(2))
    assert result.fitting_cross_entropy == pytest.approx(result.cross_entropy)
    assert result.kld == pytest.approx(0.75 * math.log(3) + 0.25 * math.log(0.5))
    assert result.entropic_relevance == pytest.approx(1.75)
    assert result.jensen_shannon == pytest.approx(1 - jensenshannon([3, 1, 0], [1, 2, 1], base=2))
    assert result.remd == pytest.approx((3 / 4 - 1 / 3) / 2)
    assert result.gaps == (Gap(("a", "b"), 0.75, 0.25, True),)
    assert result.reasons == {}


def test_a_log_matches_itself():
    language = Language.of(np.random.default_rng(0).choice(list("abc"), (300, 4)).tolist())
    result = conformance(language, language)
    assert result.jensen_shannon == 1
    assert (result.uemsc, result.kld, result.remd) == pytest.approx((1, 0, 0), abs=1e-12)
    assert result.gaps == ()


def test_unfit_variants_leave_kld_without_a_value():
    result = conformance(log(ab=3, abc=1), log(ab=1))
    assert (result.kld, result.cross_entropy, result.fitting_cross_entropy) == (None, None, 0)
    assert (result.unfit_variants, result.unfit_mass) == (1, 0.25)
    assert "1 of 2 variants, 25% of the cases" in result.reasons["kld"]
    assert result.remd == pytest.approx(0.25 / 3)
    assert result.entropic_relevance == pytest.approx(0.8112781244591328 + 0.25 * 4 * 2)
    assert result.gaps == (Gap(("a", "b", "c"), 0.25, 0, False),)


def test_logs_with_nothing_in_common_survive_strict_json():
    result = json.loads(json.dumps(msgspec.to_builtins(conformance(log(a=1), log(b=1))), allow_nan=False))
    assert (result["uemsc"], result["jensen_shannon"], result["remd"], result["unfit_mass"]) == (0, 0, None, 1)
    assert {name for name, value in result.items() if value is None} == set(result["reasons"])


def test_probabilities_too_small_for_a_float_still_fit():
    result = conformance_of(log(a=1, b=1), np.array([-5000, -5000 + math.log(3)]))
    assert result.unfit_variants == 0
    assert result.cross_entropy == pytest.approx(5000 - math.log(3) / 2)
    assert result.remd == pytest.approx(0.25)
    assert [gap.fits for gap in result.gaps] == [True, True]


def test_remd_compares_whole_activities_and_takes_the_empty_trace():
    variants = [(), ("pay",), ("pay", "paid")]
    assert measures.remd(np.array([0.2, 0.7, 0.1]), np.log([0.1, 0.5, 0.4]), variants) == pytest.approx(0.2)


@pytest.mark.parametrize("seed", range(6))
def test_transport_agrees_with_the_whole_linear_programme(seed):
    random = np.random.default_rng(seed)
    variants = Language.of(random.choice(list("abc"), random.integers(7)).tolist() for _ in range(60)).variants
    size = len(variants)
    costs = [Levenshtein.normalized_distance(first, second) for first in variants for second in variants]
    margins = np.vstack([np.repeat(np.eye(size), size, axis=1), np.tile(np.eye(size), size)])
    strict = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    solver, p = transport.Transport(variants), random.dirichlet(np.ones(size))
    for q in (random.dirichlet(np.ones(size)), random.multinomial(20, p) / 20, np.eye(size)[3], p):
        expected = linprog(costs, A_eq=margins, b_eq=np.concatenate([p, q]), options=strict).fun
        assert solver.solve(p, q)[0] == pytest.approx(expected, abs=1e-9)


def test_remd_is_declined_past_its_limit(monkeypatch):
    monkeypatch.setattr(transport, "MAX_VARIANTS", 2)
    result = conformance(log(a=1, b=1, c=2), log(a=1, b=1, c=2))
    assert (result.remd, result.uemsc) == (None, 1)
    assert "at most 2 variants, and the log has 3" in result.reasons["remd"]


def test_an_empty_log_is_refused():
    with pytest.raises(InputError, match="no cases"):
        conformance(Language.of([]), log(a=1))


def test_the_solvers_are_imported_only_on_use():
    code = "import sys, foretrace.models.stochastic.fitting; print({'ot', 'scipy.optimize'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
