"""Says whether CLBlast was tuned, since its speed depends on that."""

from collections.abc import Mapping

from provenbench.model.axes import Value

_TUNING = {
    "no": "CLBlast was not tuned for the device: it ran with generic parameters",
    "database": "CLBlast was not tuned here, but its own database has parameters for the device",
    "here": "CLBlast ran with parameters that were tuned for the device",
}


def tuning_caution(axes: Mapping[str, Value], details: Mapping[str, Value]) -> str | None:
    name, tuned = axes.get("implementation"), str(details.get("tuned"))
    if name in ("clblast", "clblast-tuned") and tuned in _TUNING:
        return f"{name}: {_TUNING[tuned]}"
    return None
