"""Trying one device step by step."""

import platform
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rfcapture.coordinator.readiness import plan_take
from rfcapture.coordinator.session import connect
from rfcapture.drivers.interface import Step
from rfcapture.node.local import REAL_DEVICES
from rfcapture.protocol import VERSION
from rfcapture.rig import without_password
from rfcapture.study import Study
from rfcore.errors import InputError, suggestion
from rfcore.files import write_text


@dataclass(frozen=True)
class Diagnosis:
    device: str
    steps: list[Step]
    log: Path

    def lines(self) -> list[str]:
        return [f"{'ok' if s.ok else 'FAILED':6}  {s.name}: {s.detail}" for s in self.steps]


def diagnose_device(study: Study, name: str, launcher: Sequence[str] = REAL_DEVICES) -> Diagnosis:
    """Go from rig.toml through the node to the device, and save the steps under reports/.

    Args:
        study: The study.
        name: The device's name in rig.toml.
        launcher: The command that starts a local node. The default runs real devices.

    Returns:
        The steps that were tried, up to the first that failed.

    Examples:
        >>> rfcapture.diagnose_device(study, "horizontal")
    """
    if name not in study.rig.devices:
        raise InputError(f"rig.toml has no device '{name}'. {suggestion(name, study.rig.devices)}")
    config, plan = study.rig.devices[name], plan_take(study)
    own = [p.removeprefix(f"{name}: ") for p in plan.problems if p.startswith(f"{name}: ")]
    steps = [Step("rig.toml", not own, "; ".join(own) or f"driver {config.driver}")]
    if not own:
        with connect(study, [config.node], launcher) as session:
            link = session.links.get(config.node)
            found = f"answers at {link.host}:{link.port}" if link else session.absent[config.node]
            steps.append(Step(f"node {config.node}", bool(link), found))
            if link:
                tried = link.run("diagnose", name=name, spec=plan.specs[config.node][name])
                steps += [Step(**step) for step in tried]
    log = study.reports_dir / f"check-{name}-{time.strftime('%Y%m%d-%H%M%S')}.log"
    diagnosis = Diagnosis(name, steps, log)
    head = [
        f"rfrig {VERSION}, Python {platform.python_version()}, {platform.platform()}",
        *(f"{name}.{key} = {value}" for key, value in config.model_dump().items()),
    ]
    write_text(log, without_password("\n".join([*head, "", *diagnosis.lines(), ""])))
    return diagnosis
