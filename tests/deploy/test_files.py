"""What can be checked without a container engine or a cluster."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
import typer
import yaml

from foretrace.cli.config import load_config
from foretrace.cli.main import app
from foretrace.engine import Settings


def load(path):
    return yaml.safe_load(path.read_text())


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def parsed(name, *arguments):
    """The options as the real command reads them. It raises on any that it does not know."""
    return typer.main.get_command(app).commands[name].make_context(name, list(arguments)).params


def config_of(arguments):
    assert arguments[0] == "serve"
    return load_config({key: value for key, value in parsed(*arguments).items() if value not in (None, ())})


@pytest.fixture
def dockerfile(deploy):
    return (deploy / "Dockerfile").read_text()


def test_the_image_runs_real_commands_and_not_as_root(deploy, dockerfile):
    config = config_of(json.loads(re.findall(r"^CMD (.*)", dockerfile, re.MULTILINE)[0]))
    assert f"EXPOSE {config.port}\n" in dockerfile
    assert f"VOLUME {config.state}\n" in dockerfile
    parsed(*shlex.split(re.findall(r"with-kernels foretrace (.*) \\", dockerfile)[0]))
    assert re.search(r"^USER [1-9]\d*:[1-9]\d*$", dockerfile.rpartition("\nFROM ")[2], re.MULTILINE)

    project = tomllib.loads((deploy.parent / "pyproject.toml").read_text())
    assert set(re.findall(r"EXTRAS=(.*)", dockerfile)[0].split(",")) <= set(project["project"]["optional-dependencies"])
    sent = set(re.findall(r"^!(.*)", (deploy.parent / ".dockerignore").read_text(), re.MULTILINE))
    assert sent >= {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]}


@pytest.mark.skipif(sys.platform != "linux", reason="it is for the image")
def test_the_entry_point_gives_numba_a_copy_of_the_cache_that_fits_other_cpus(deploy, tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "step.nbi").touch()
    script = shutil.copy(deploy / "with-kernels", tmp_path)
    program = "import numba; print(numba.config.CACHE_DIR, numba.config.CPU_NAME, repr(numba.config.CPU_FEATURES))"
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    cache, cpu, features = run(script, sys.executable, "-c", program, env=environment).split()
    assert cache == str(tmp_path / "scratch" / "kernels")
    assert (tmp_path / "scratch" / "kernels" / "step.nbi").exists()
    assert cpu in ("x86-64-v3", "generic")
    assert features == "''"


def test_compose_publishes_on_loopback_and_has_no_default_secret(deploy):
    services = load(deploy / "compose.yaml")["services"]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        assert all((deploy / each.split(":")[0]).exists() for each in service.get("volumes", ()) if each[0] == ".")
        for name, value in service.get("environment", {}).items():
            assert not re.search("TOKEN|PASSWORD|SECRET", name) or re.fullmatch(r"\$\{\w+:\?.*\}", value)
    worker = services["foretrace"]
    config = config_of(worker["command"])
    assert "FORETRACE_TOKEN" in worker["environment"]
    assert int(worker["stop_grace_period"].removesuffix("s")) > 2 * config.drain_timeout.total_seconds()
    assert f"state:{config.state}" in worker["volumes"]
    scraped = load(deploy / "prometheus" / "prometheus.yml")["scrape_configs"][0]["dns_sd_configs"][0]
    assert (scraped["names"], scraped["port"]) == (["foretrace"], config.port)


def test_compose_accepts_the_file(deploy):
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose")
    secrets = {"FORETRACE_TOKEN": "unused", "GRAFANA_PASSWORD": "unused"}
    run("docker-compose", "config", "--quiet", cwd=deploy, env=os.environ | secrets)


def test_the_pods_fit_the_image_and_the_service(deploy, dockerfile):
    folder = deploy / "kubernetes"
    resources = [load(folder / name) for name in load(folder / "kustomization.yaml")["resources"]]
    by_kind = {each["kind"]: each for each in resources}
    assert "Secret" not in by_kind
    template = by_kind["Deployment"]["spec"]["template"]
    pod, (container,) = template["spec"], template["spec"]["containers"]
    config = config_of(container["args"])

    assert by_kind["Service"]["spec"]["selector"] == template["metadata"]["labels"]
    assert container["ports"][0]["containerPort"] == config.port
    # Requests in flight get drain_timeout, and then the sinks get it again.
    assert pod["terminationGracePeriodSeconds"] > 2 * config.drain_timeout.total_seconds()
    assert container["startupProbe"]["periodSeconds"] * container["startupProbe"]["failureThreshold"] >= 300
    assert [each["name"] for each in container["env"] if "secretKeyRef" in each["valueFrom"]] == ["FORETRACE_TOKEN"]
    assert f"USER {pod['securityContext']['runAsUser']}:" in dockerfile
    assert {each["mountPath"] for each in container["volumeMounts"]} == {config.state, "/tmp"}
    assert by_kind["PersistentVolumeClaim"]["spec"]["accessModes"] == ["ReadWriteMany"]
    assert int(container["resources"]["limits"]["memory"].removesuffix("Gi")) << 10 > Settings().refit_memory_mib


def test_the_docs_give_real_commands(deploy):
    lines = re.findall(r"^foretrace (.*)", (deploy.parent / "docs" / "deploy.md").read_text(), re.MULTILINE)
    assert lines
    for line in lines:
        parsed(*shlex.split(line))


@pytest.mark.usefixtures("prometheus_installed")
def test_the_rules_pass_their_tests(deploy):
    run("promtool", "check", "config", "prometheus.yml", cwd=deploy / "prometheus")
    run("promtool", "test", "rules", "rules_test.yml", cwd=deploy / "prometheus")


def test_each_rule_is_seen_to_fire_and_is_documented(deploy):
    folder = deploy / "prometheus"
    rules = {
        rule["alert"]: rule["labels"]["severity"]
        for group in load(folder / "rules.yml")["groups"]
        for rule in group["rules"]
    }
    checks = [check for test in load(folder / "rules_test.yml")["tests"] for check in test["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == rules.keys()
    page = (deploy.parent / "docs" / "metrics.md").read_text()
    assert dict(re.findall(r"^\| `(Foretrace\w+)` \| (\w+) ", page, re.MULTILINE)) == rules
