"""The example fits Kubernetes' schema, and uses only settings that exist."""

import re
import subprocess

import kubernetes_validate
import yaml

from harness import ROOT

RESOURCES = list(yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text()))


def test_it_fits_the_schema():
    for resource in RESOURCES:
        kubernetes_validate.validate(resource, "1.32", strict=True)


def test_both_roles_have_its_settings(binary):
    [variables] = (each["data"] for each in RESOURCES if each["kind"] == "ConfigMap")
    shared = {name.removeprefix("PAIMON_FLIGHT").lower().replace("_", "-") for name in variables}
    pods = [each["spec"]["template"]["spec"] for each in RESOURCES if each["kind"] == "Deployment"]
    assert len(pods) == 2
    for role, *words in (pod["containers"][0]["args"] for pod in pods):
        known = re.findall(
            r"--[a-z-]+", subprocess.check_output([binary, role, "--help"], text=True)
        )
        assert {f"-{name}" for name in shared} | {w for w in words if w.startswith("--")} <= set(
            known
        )
