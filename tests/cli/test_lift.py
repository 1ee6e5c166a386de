import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from foretrace.cli.main import app
from foretrace.connectors.lifting import BUILT_IN, load_mapping
from foretrace.engine import InputError


@pytest.fixture(autouse=True)
def ward(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("stays.csv").write_text("id,day\np1,2026-03-01\n")
    Path("ward.toml").write_text(
        'case = "id"\noutcome = "ICU"\ntables.stays.file = "stays.csv"\n'
        '[[events]]\nactivity = "ICU"\ntable = "stays"\ntime = "day"\nplace = "FIRST"\n'
    )


def lift(*arguments):
    return CliRunner().invoke(app, ["lift", *arguments], catch_exceptions=False).stdout


def test_the_log_the_audit_and_the_summary():
    output = lift("ward.toml", "--from", ".", "--out", "out/log.csv", "--audit", "out/audit.csv")
    assert '1 cases reach "ICU"' in output
    assert "p1" not in output
    assert Path("out/log.csv").read_text() == "case,activity,time\np1,ICU,2026-03-01T00:00:00Z\n"
    assert Path("out/audit.csv").read_text().splitlines() == [
        "case,activity,rule,file,row,before,after",
        "p1,ICU,FIRST,stays.csv,1,2026-03-01T00:00:00Z,2026-03-01T00:00:00Z",
    ]


def test_one_file_configures_lift_and_serve():
    Path("config.toml").write_text('from = "kafka://localhost:9092/events"\ntables = "."\nout = "log.xes.gz"')
    lift("ward.toml", "--config", "config.toml")
    assert Path("log.xes.gz").read_bytes()[4:8] == bytes(4)  # gzip's time stamp, which would make runs differ


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_template_is_a_mapping(name):
    Path("own.toml").write_text(lift(name, "--template"), encoding="utf-8")
    assert load_mapping("own.toml").model_dump() == load_mapping(name).model_dump()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ward.toml --out log.csv", "--from DIR"),
        ("ward.toml --from .", "--out"),
        ("ward.toml --from . --out stays.csv", "also reads or writes"),
        ("ward.toml --from . --out log.csv --audit audit.xes", "a table's format"),
        ("mimic --from . --out log.csv", "mimic-iv, divine, cdsl"),
        ("ward.toml --template", "not a built-in"),
    ],
)
def test_mistakes_are_found_before_any_work(arguments, message):
    with pytest.raises(InputError, match=message):
        lift(*arguments.split())
    assert not Path("log.csv").exists()


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from foretrace.cli.main import app; app(['lift', '--help'], standalone_mode=False); "
        "assert not {'polars', 'numpy', 'pydantic'} & set(sys.modules)"
    )
    assert (
        "Examples:" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    )
